"""Sweeps: a scenario over a grid of values and paired trials, stored run by run."""
