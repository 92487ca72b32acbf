"""The European Data Format, and BioSemi's variant of 24 bits, through edfio."""

from __future__ import annotations

import io
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, is_own, suffix
from algorithms.data.formats.wfdb import one_rate
from algorithms.data.recording import Recording, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

PART = 2**24  # bytes that are read or written at once
RECORDS, SIGNALS = slice(236, 244), slice(252, 256)  # where the header counts them
EVENTS = "Status"  # the channel in which BioSemi keeps codes, and no signal


class Edf(Format):
    name = "EDF"
    suffixes = (".edf", ".bdf")
    holds = "signals"

    def read(self, path: Path, keys: Selection) -> Recording:
        records = _Records.of(path)
        file = records.opened(0, 1)
        picked = keys.picked_channels(path, file.labels)
        picked = [own for own in picked if keys.columns or file.labels[own] != EVENTS]
        signals = [file.signals[channel] for channel in picked]
        names = [own.label for own in signals]
        rate = one_rate(path, names, [own.sampling_frequency for own in signals])
        step = signals[0].samples_per_data_record
        values = spooled((records.number * step, len(picked)), signals[0].digital.dtype)
        for first, part in records.parts():
            if part.reserved.endswith("+D") and not part.is_continuous:
                raise InputError(f"{path} has pauses; save each stretch as a file of its own")
            block = np.column_stack([part.signals[channel].digital for channel in picked])
            values[first * step :][: len(block)] = block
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
            source=picked,
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not is_own(recording, path):
            raise Unfit("is written only from a file of its own kind")
        return set()

    def write(self, recording: Recording, path: Path) -> None:
        records = _Records.of(recording.path)
        with shutil.copyfile(recording.path, path).open("r+b") as file:
            for first, part in records.parts():
                for number, channel in enumerate(recording.source):
                    signal = part.signals[channel]
                    values = recording.values[first * signal.samples_per_data_record :, number]
                    signal.digital[:] = values[: len(signal.digital)]
                part.write(written := io.BytesIO())
                file.seek(len(records.header) + first * records.size)
                file.write(written.getvalue()[len(records.header) :])


class _Records(NamedTuple):
    """edfio holds whole files in memory, so it is given a few data records at a time."""

    path: Path
    header: bytes
    size: int  # of one, in bytes
    number: int

    @staticmethod
    def of(path: Path) -> _Records:
        try:
            with path.open("rb") as file:
                signals = int((header := file.read(256))[SIGNALS])
                header += file.read(256 * signals)
            lengths = np.frombuffer(header, "S8", signals, 256 + 216 * signals).astype(int)
            stated = int(header[RECORDS])
        except ValueError:  # which quotes the bytes, and those may be of a patient's name
            raise ValueError("its header is damaged") from None
        size = int(lengths.sum()) * (2 if suffix(path) == ".edf" else 3)
        number, rest = divmod(path.stat().st_size - len(header), size)
        if rest or not number or stated not in (number, -1):  # -1 is left by a running recorder
            held = number + rest / size
            raise ValueError(f"it holds {held:,.1f} data records, but its header says {stated:,}")
        return _Records(path, header, size, number)

    def opened(self, first: int, count: int) -> Any:
        edfio = netsim.require("edfio", "medical")
        content = bytearray(self.header)
        content[RECORDS] = b"%-8d" % count
        with self.path.open("rb") as file:
            file.seek(len(self.header) + first * self.size)
            content += file.read(count * self.size)
        read = edfio.read_edf if suffix(self.path) == ".edf" else edfio.read_bdf
        return read(io.BytesIO(content), header_encoding="latin-1")

    def parts(self) -> Iterator[tuple[int, Any]]:
        """Each with the number of its first record. They overlap by one, so that pauses show."""
        step = max(1, PART // self.size)
        for first in range(0, self.number, step):
            yield first, self.opened(first, min(step + 1, self.number - first))
