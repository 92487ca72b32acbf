"""The European Data Format, and BioSemi's variant of 24 bits, through edfio."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, suffix
from algorithms.data.formats.wfdb import one_rate
from algorithms.data.recording import Recording, slabs, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError


class InEdf(NamedTuple):
    channels: list[int]


class Edf(Format):
    name = "EDF"
    suffixes = (".edf", ".bdf")
    holds = "signals"

    def read(self, path: Path, keys: Selection) -> Recording:
        file = _opened(path)
        if file.reserved.endswith("+D") and not file.is_continuous:
            raise InputError(f"{path} has pauses; save each stretch as a file of its own")
        picked = keys.picked_channels(path, file.labels)
        signals = [file.signals[channel] for channel in picked]
        names = [own.label for own in signals]
        rate = one_rate(path, names, [own.sampling_frequency for own in signals])
        length = file.num_data_records * signals[0].samples_per_data_record
        values = spooled((length, len(signals)), "i2" if suffix(path) == ".edf" else "i4")
        for slab in slabs(values):
            seconds = slab.start / rate, min(slab.stop, length) / rate
            values[slab] = np.column_stack([own.get_digital_slice(*seconds) for own in signals])
        low, high = np.array([own.digital_range for own in signals]).T
        least, most = np.array([own.physical_range for own in signals]).T
        per_unit = (high - low) / (most - least)
        return Recording(
            path,
            values,
            ("time", "channel"),
            scale=Scale.of(low - least * per_unit, per_unit),
            limits=(low, high),
            channels=names,
            units=[own.physical_dimension for own in signals],
            rate=rate,
            metadata={"EDF header and annotations": None},
            source=InEdf(picked),
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not isinstance(recording.source, InEdf) or suffix(path) != suffix(recording.path):
            raise Unfit("is written only from a file of its own kind")
        netsim.fit_in_memory(3 * recording.path.stat().st_size, f"writing {path}")
        return set()

    def write(self, recording: Recording, path: Path) -> None:
        file = _opened(recording.path)
        for channel, values in zip(recording.source.channels, recording.values.T, strict=True):
            file.signals[channel].digital[:] = values
        file.write(path)


def _opened(path: Path) -> Any:
    """edfio only warns of a file that is cut short."""
    edfio = netsim.require("edfio", "medical")
    read = edfio.read_edf if suffix(path) == ".edf" else edfio.read_bdf
    with warnings.catch_warnings():
        warnings.filterwarnings("error", r"Incomplete data record|.*header indicates \d")
        return read(path, header_encoding="latin-1")
