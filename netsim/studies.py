"""The calls that run and read sweeps."""
