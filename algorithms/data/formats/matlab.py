"""MATLAB's files before version 7.3, through SciPy. Later ones are HDF5."""

from __future__ import annotations

from pathlib import Path

from algorithms.data.formats import Unfit, starts_with
from algorithms.data.formats.arrays import Npy, as_stored, name_of
from algorithms.data.recording import Recording


class Matlab(Npy):
    name = "a MATLAB file"
    suffixes = (".mat",)

    def is_own(self, recording: Recording) -> bool:
        return super().is_own(recording) and not starts_with(recording.path, b"MATLAB 7.3")

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if recording.values.dtype.name == "float16":
            raise Unfit("has no floats of 16 bits")
        lost = super().loses(recording, path)
        return lost | {"shape, since a vector becomes a row"} if recording.values.ndim < 2 else lost

    def write(self, recording: Recording, path: Path) -> None:
        from scipy import io, sparse

        values, name = as_stored(recording), name_of(recording)
        if not self.is_own(recording):
            return io.savemat(path, {name.rpartition("/")[2]: values}, appendmat=False)
        stored = io.loadmat(recording.path, mat_dtype=True)
        first, *fields = name.split(".")
        if fields:
            struct = stored[first]
            for field in fields[:-1]:
                struct = struct[field].item()
            struct[fields[-1]][0, 0] = values
        else:
            stored[first] = sparse.csc_array(values) if sparse.issparse(stored[first]) else values
        variables = {key: own for key, own in stored.items() if not key.startswith("__")}
        return io.savemat(path, variables, appendmat=False, long_field_names=True)
