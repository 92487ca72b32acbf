"""Numerical libraries' own threads."""

from __future__ import annotations

from contextlib import AbstractContextManager


def one_blas_thread() -> AbstractContextManager:
    """Products here are small, and one thread keeps results the same on any number of cores."""
    import scipy.linalg  # noqa: F401 (compiled kernels use its BLAS, which must be loaded to limit)
    from threadpoolctl import threadpool_limits

    return threadpool_limits(1)
