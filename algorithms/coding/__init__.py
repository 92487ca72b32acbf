"""Sparse coding."""

import functools
import importlib
from typing import Any

POWER_STEPS = 3  # towards the main direction of an atom's residuals


@functools.cache
def compiled() -> Any:
    """The kernels, on first use: numba is slow to load."""
    return importlib.import_module("algorithms.coding.kernels")
