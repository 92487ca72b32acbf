"""MATLAB's files before version 7.3, through SciPy. Later ones are HDF5."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import numpy as np

from algorithms.data.formats import Unfit, starts_with
from algorithms.data.formats.arrays import Npy, as_stored, name_of
from algorithms.data.recording import Recording

HEADER = 128  # bytes
OBJECTS = slice(116, 124)  # where the header says that the data of objects begins


class Matlab(Npy):
    name = "a MATLAB file"
    suffixes = (".mat",)

    def is_own(self, recording: Recording) -> bool:
        """SciPy writes version 5, in the machine's order of bytes."""
        version = b"\0\1IM" if sys.byteorder == "little" else b"\1\0MI"
        return super().is_own(recording) and starts_with(recording.path, version, HEADER - 4)

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if recording.values.dtype.name == "float16":
            raise Unfit("has no floats of 16 bits")
        lost = super().loses(recording, path)
        if self.is_own(recording) and "." in (name := name_of(recording)):
            struct = name.partition(".")[0] + "."
            for field, own in recording.source.arrays.found.items():
                unwritten = own.dtype.kind == "c" or type(own) is not np.ndarray
                if field.startswith(struct) and unwritten:
                    lost.add(f"field {field}")
        return lost | {"shape, since a vector becomes a row"} if recording.values.ndim < 2 else lost

    def write(self, recording: Recording, path: Path) -> None:
        """The other variables are copied as they are, since SciPy can't write all kinds."""
        from scipy import sparse
        from scipy.io import matlab

        values, name = as_stored(recording), name_of(recording)
        if not self.is_own(recording):
            return matlab.savemat(path, {name.rpartition("/")[2]: values}, appendmat=False)
        with recording.path.open("rb") as file:
            variables = matlab.varmats_from_mat(file)
        first, *fields = name.split(".")
        stored = struct = matlab.loadmat(dict(variables)[first], mat_dtype=True)[first]
        if fields:
            for field in fields[:-1]:
                struct = struct[field].item()
            struct[fields[-1]][0, 0] = values
        else:
            stored = sparse.csc_array(values) if sparse.issparse(stored) else values
        matlab.savemat(new := io.BytesIO(), {first: stored}, long_field_names=True)
        content = bytearray(variables[0][1].getvalue()[:HEADER])
        for own, variable in variables:
            if not own:
                content[OBJECTS] = len(content).to_bytes(8, sys.byteorder)
            content += (new if own == first else variable).getvalue()[HEADER:]
        path.write_bytes(content)
        return None
