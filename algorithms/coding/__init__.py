"""Sparse coding."""
