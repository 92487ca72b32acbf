"""The same sites in real time, on the workers of a Dask cluster."""
