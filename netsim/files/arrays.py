"""Binary tables: NumPy's and MATLAB's arrays, and Parquet. Sizes are checked before reading."""

from __future__ import annotations

import fnmatch
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from netsim.base import limits
from netsim.base.errors import InputError, require, suggest
from netsim.files.cells import Table
from netsim.files.reading import suffix

BYTES_A_CELL = 24  # as stored, as float64, and once more when dealt out
MAPPED_ABOVE = 2**24  # bytes


@dataclass(frozen=True)
class Arrays:
    """The arrays of one file.

    Attributes:
        path: The file.
        found: Each array by its name, with a dot before a struct's field. That of a .npy file has
            an empty name. Anything with a `shape` that numpy can convert will do.
    """

    path: Path
    found: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> Arrays:
        """From .npy, .npz or .mat. A large .npy is mapped and not read. Nothing is unpickled."""
        if suffix(path) != ".npy":
            return cls(path, _npz(path) if suffix(path) == ".npz" else _mat(path))
        array = np.lib.format.open_memmap(path, "r")
        # A mapping holds its file open, and a run may have thousands of small ones.
        return cls(path, {"": array if array.nbytes > MAPPED_ABOVE else np.array(array)})

    def choose(self, variable: str | None) -> str:
        """The name that a name or pattern stands for; by default that of the only matrix."""
        if variable is not None and "" not in self.found:
            names = [variable] if variable in self.found else fnmatch.filter(self.found, variable)
            if not names:
                hint = suggest(variable, self.found)
                raise InputError(f"{self.path} has no variable {variable!r}; {hint}")
        else:
            sizes = {name: math.prod(it.shape or ()) for name, it in self.found.items()}
            tables = [name for name, it in self.found.items() if it.shape and not _is_vector(it)]
            # A vector that is larger than the matrix is no list of its labels, and may be meant.
            least = min(map(sizes.__getitem__, tables), default=-1)
            names = [name for name in sizes if name in tables or sizes[name] > least]
        if len(names) != 1:
            shapes = ", ".join(f"{name} {self.found[name].shape}" for name in names[:12])
            raise InputError(f"{self.path} holds {shapes or 'no arrays'}; name one as `variable`")
        array = self.found[names[0]]
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{self.path} holds values of type {array.dtype}, and not real numbers"
            )
        if not array.shape:
            raise InputError(f"{self.path} holds one number, and not a table")
        return names[0]

    def table(self, name: str, transpose: bool = False, as_stored: bool = False) -> Table:
        """That array as a table, with the file's vectors beside it."""
        import pandas as pd

        array = np.moveaxis(self.found[name], -1, 0) if transpose else self.found[name]
        if not (as_stored and isinstance(array, np.memmap) and array.dtype.isnative):
            size = array.nbytes if as_stored else BYTES_A_CELL * array.size
            limits.fit_in_memory(size, f"{self.path}, of shape {array.shape},")
            array = np.array(
                array, array.dtype.newbyteorder("=") if as_stored else float, order="C"
            )
        rows = array.reshape(len(array), math.prod(array.shape[1:]))
        rows = rows.view(np.uint8) if rows.dtype == bool else rows
        return Table(
            self.path,
            pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), copy=False),
            vectors={key: np.ravel(it) for key, it in self.found.items() if key and _is_vector(it)},
            array=rows,
            sample_shape=array.shape[1:] if array.ndim > 2 else (),
        )


def read_parquet(path: Path) -> Table:
    import pandas as pd

    with path.open("rb") as file:
        stored = require("pyarrow.parquet", "parquet").ParquetFile(file)
        size = stored.metadata.num_rows * stored.metadata.num_columns
        limits.fit_in_memory(BYTES_A_CELL * size, f"reading {path}")
        cells = stored.read().to_pandas()
    cells = cells.reset_index([name for name in cells.index.names if name is not None])
    cells.index = pd.RangeIndex(1, len(cells) + 1)
    return Table(path, cells, [str(heading) for heading in cells.columns])


def _is_vector(array: np.ndarray) -> bool:
    return bool(array.shape) and math.prod(array.shape) == max(array.shape)


def _npz(path: Path) -> dict[str, np.ndarray]:
    """numpy's `read_array` refuses Python objects."""
    with zipfile.ZipFile(path) as archive:
        members = [item for item in archive.infolist() if item.filename.endswith(".npy")]
        limits.fit_in_memory(2 * sum(item.file_size for item in members), f"reading {path}")
        found = {it.filename[:-4]: np.lib.format.read_array(archive.open(it)) for it in members}
    if {"format", "shape", "data"} <= found.keys():
        raise InputError(f"{path} holds a sparse matrix; save its toarray()")
    return found


def _mat(path: Path) -> dict[str, np.ndarray]:
    from scipy.io import matlab

    with path.open("rb") as file:
        if matlab.matfile_version(file)[0] == 2:
            raise InputError(f"{path} has MATLAB's format 7.3; save it with the option -v7")
        shapes = {name: shape for name, shape, _ in matlab.whosmat(file)}
        limits.fit_in_memory(BYTES_A_CELL * sum(map(math.prod, shapes.values())), f"reading {path}")

        def fields(as_in_matlab: bool) -> dict[str, np.ndarray]:
            stored = matlab.loadmat(file, mat_dtype=as_in_matlab)
            return dict(field for name in shapes for field in _fields(name, stored[name]))

        with warnings.catch_warnings(record=True, action="always") as heard:
            found = fields(True)
        # Asked for MATLAB's own types, SciPy drops imaginary parts with no more than a warning.
        if any(own.category is np.exceptions.ComplexWarning for own in heard):
            found |= {name: own for name, own in fields(False).items() if own.dtype.kind == "c"}
    return found


def _fields(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    from scipy.sparse import issparse

    if issparse(value):
        yield name, value.toarray()
    elif value.dtype.names and value.size == 1 and type(value) is np.ndarray:  # a struct
        for field in value.dtype.names:
            yield from _fields(f"{name}.{field}", value[field].item())
    elif value.dtype == object and all(np.size(cell) == 1 for cell in value.flat):
        yield name, np.array([np.ravel(cell)[0] for cell in value.flat])  # a cell array
    else:
        yield name, value
