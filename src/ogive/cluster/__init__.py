"""Fit and score on a Dask cluster: each worker runs the whole job on its own persons."""
