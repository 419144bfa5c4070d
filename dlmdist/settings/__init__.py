"""The settings of every estimator, with their defaults and ranges. Nothing heavy is imported here."""
