"""Distances and compiled kernels: arrays in, arrays out."""
