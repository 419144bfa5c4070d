"""Dask tasks, the zarr store, reductions, checkpoints and clusters."""
