"""A decision list and its kinds of test."""
