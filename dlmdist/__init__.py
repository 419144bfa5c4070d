"""Decision lists and on-line learners with a proven bound on their error."""
