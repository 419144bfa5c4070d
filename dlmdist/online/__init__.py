"""On-line learners, and the conversion of a run into a certified hypothesis."""
