"""The kernels of refinement: what a rule would gain on each row, and the search for the rule that gains most."""
