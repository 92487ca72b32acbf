"""HDF5, and MATLAB's version 7.3, through h5py."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import netsim
from algorithms.data.formats import starts_with, suffix
from algorithms.data.formats.arrays import Bare, InArrays, as_stored, chosen, name_of
from algorithms.data.recording import IN_MEMORY, Recording, slabs, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import Arrays, InputError


class Hdf5(Bare):
    """The attributes scale_factor, add_offset and _FillValue mean what they do in NetCDF."""

    name = "HDF5"
    suffixes = (".h5", ".hdf5", ".hdf")

    def recognises(self, path: Path) -> bool:
        return suffix(path) == ".mat" and starts_with(path, b"\x89HDF", 512)

    def is_own(self, recording: Recording) -> bool:
        own = isinstance(recording.source, InArrays) and self.recognises(recording.path)
        return own or super().is_own(recording)

    def read(self, path: Path, keys: Selection) -> Recording:
        h5py, matlab = netsim.require("h5py", "hdf5"), self.recognises(path)
        items, found = dict[str, Any](), dict[str, Any]()
        with h5py.File(path, "r") as file:
            file.visititems(items.__setitem__)
            for name, item in items.items():
                if isinstance(item, h5py.Dataset) and not name.startswith("#"):
                    found[name.replace("/", ".") if matlab else name] = item
            name = Arrays(path, found).choose(keys.wanted and keys.wanted.lstrip("/"))
            data = found[name]
            if data.is_virtual or data.external:
                raise InputError(f"{path} keeps {name} in other files; save it in one")
            stored = _values(path, data)
            found[name] = stored.T if matlab else stored  # MATLAB stores columns first
            recording = chosen(Arrays(path, found), name, keys)
            slope, intercept, blank = (
                np.ravel(data.attrs.get(key, usual))[0]
                for key, usual in {"scale_factor": 1, "add_offset": 0, "_FillValue": np.nan}.items()
            )
            attributes = any(len(item.attrs) for item in (file, *items.values()))
        metadata = {**recording.metadata, **({"attributes": None} if attributes else {})}
        scale = Scale.linear(float(slope), float(intercept), float(blank))
        return replace(recording, metadata=metadata, scale=scale)

    def write(self, recording: Recording, path: Path) -> None:
        values, name = as_stored(recording), name_of(recording)
        if own := self.is_own(recording):
            shutil.copyfile(recording.path, path)
            if self.recognises(recording.path):
                values, name = values.T, name.replace(".", "/")
        with netsim.require("h5py", "hdf5").File(path, "r+" if own else "w") as file:
            data = file[name] if own else file.create_dataset(name, values.shape, values.dtype)
            # All at once, each compressed chunk is written only once.
            for slab in [()] if values.flags.c_contiguous else slabs(values):
                data[slab] = values[slab]


def _values(path: Path, data: Any) -> np.ndarray:
    """Mapped, if they are many and lie in one piece."""
    if data.nbytes > IN_MEMORY and (offset := data.id.get_offset()) is not None:
        return np.memmap(path, data.dtype, "r", offset, data.shape)
    data.read_direct(values := spooled(data.shape, data.dtype))
    return values
