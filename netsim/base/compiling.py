"""Compiles inner loops with numba, and keeps them for later runs."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.registry import cpu_target

_njit: Any = numba.njit  # whose stubs leave out some options
_CONSTANTS = int, float, str, tuple, np.generic, np.dtype


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A decorator that compiles a function on first use, as `numba.njit` does with these options.

    The result is kept for later runs, until the function's file changes, or a kernel or constant
    that it takes from another file. With nowhere to write, it is compiled anew in each run.
    """
    if function is None:
        return functools.partial(kernel, **options)
    compiled = _njit(**{"nogil": True, "no_cfunc_wrapper": True, **options})(function)
    with contextlib.suppress(RuntimeError):  # numba found no writable folder
        compiled._cache = _Cache(function)  # noqa: SLF001
    return compiled


def inner(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """A function that only kernels call. It compiles sooner, having no way in from Python."""
    if function is None:
        return functools.partial(inner, **options)
    return _njit(no_cfunc_wrapper=True, no_cpython_wrapper=True, **options)(function)


# For the parts of a kernel that allocates nothing, and hands many arrays around.
inlined = inner(_nrt=False, error_model="numpy", forceinline=True)


def unchecked(compiled: Any, *examples: Any) -> Callable[..., Any]:
    """A kernel for arguments of just these types, without the microseconds that checking takes."""
    return compiled.compile(tuple(map(numba.typeof, examples)))


def load() -> None:
    """Do now what numba does for the first kernel, so that a fork need not do it again."""
    cpu_target.target_context.refresh()


class _Cache(FunctionCache):
    """numba's own looks at one file, though what it stores holds code and values from others."""

    def _index_key(self, signature: Any, codegen: Any) -> tuple:
        return *super()._index_key(signature, codegen), _fingerprint(self._py_func.__module__)

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            found = super().load_overload(signature, context)
        except (AttributeError, ImportError):  # it was kept before an upgrade, for a class now gone
            found = None
            self.flush()
        if found is None:
            _announce()
        return found

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk should not end the run
            super().save_overload(signature, compiled)


@functools.cache
def _announce() -> None:
    print("netsim is compiling its inner loops; later runs will start sooner", file=sys.stderr)


def _fingerprint(module: str) -> str:
    """Of a module's source and constants, and those of the modules that its kernels draw on."""
    digest, names = hashlib.sha256(), [module]
    for name in names:  # which grows
        namespace = vars(sys.modules[name])
        with contextlib.suppress(KeyError, OSError):  # a notebook has no file
            digest.update(Path(namespace["__file__"]).read_bytes())
        for key, value in namespace.items():
            if key.isupper() and isinstance(value, _CONSTANTS):
                digest.update(f"{key}={value!r}".encode())
            elif (source := _source_of(value, module)) and source not in names:
                names.append(source)
    return digest.hexdigest()


def _source_of(value: object, module: str) -> str | None:
    """The module that a kernel, a named tuple or a module of the same package comes from."""
    if isinstance(value, Dispatcher) or (isinstance(value, type) and issubclass(value, tuple)):
        return value.__module__
    if isinstance(value, ModuleType) and value.__name__.split(".")[0] == module.split(".")[0]:
        return value.__name__
    return None
