"""Fitted models as plain data: rules, prediction and the file format."""
