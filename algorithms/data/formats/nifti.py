"""NIfTI volumes, through nibabel."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, is_own
from algorithms.data.recording import IN_MEMORY, Recording, slabs, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

ORDER = ("x", "y", "z", "time", "channel")


class Nifti(Format):
    name = "NIfTI"
    suffixes = (".nii",)
    holds = "pictures"
    gzips = True

    def read(self, path: Path, keys: Selection) -> Recording:
        nibabel = netsim.require("nibabel", "medical")
        image = nibabel.load(path, mmap=False)
        data = image.dataobj
        if data.dtype.kind not in "iuf" or not 2 <= data.ndim <= len(ORDER):
            raise InputError(f"{path} holds {data.shape} of {data.dtype}, and no volume of numbers")
        size = np.prod(data.shape) * data.dtype.itemsize
        if size > IN_MEMORY and path.suffix.lower() != ".gz":
            values: np.ndarray = np.memmap(path, data.dtype, "r", data.offset, data.shape, "F")
        else:
            layout = (data.shape, data.dtype, data.offset)
            unscaled = nibabel.arrayproxy.ArrayProxy(path, layout, mmap=False, keep_file_open=True)
            values = spooled(data.shape[::-1], data.dtype).T
            for slab in slabs(values.T):
                values.T[slab] = unscaled[..., *slab[::-1]].T
        return Recording(
            path,
            values,
            ORDER[: data.ndim],
            scale=Scale.linear(float(data.slope), float(data.inter)),
            metadata={"NIfTI header, with its spacing and orientation": None},
            source=image,
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not is_own(recording, path):
            raise Unfit("is written only from NIfTI, since it needs a spacing and an orientation")
        return set()

    def write(self, recording: Recording, path: Path) -> None:
        old = recording.source
        new = type(old)(recording.values, None, old.header)
        new.header.set_slope_inter(old.dataobj.slope, old.dataobj.inter)
        new.to_filename(path)
