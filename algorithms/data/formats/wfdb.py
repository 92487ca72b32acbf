"""PhysioNet's records, through wfdb. A record is named by its .hea file."""

from __future__ import annotations

import copy
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import netsim
from algorithms.data.formats import Format, Unfit, is_own
from algorithms.data.recording import Recording, spooled
from algorithms.data.scale import Scale
from algorithms.data.selection import Selection
from netsim import InputError

# The bits of each way to store a signal. The lowest number marks a missing value.
BITS = {"80": 8, "508": 8, "310": 10, "311": 10, "212": 12, "24": 24, "524": 24, "32": 32}
BITS |= {"16": 16, "61": 16, "160": 16, "516": 16}
APPENDED, FLAC = {"80", "212", "16", "24", "32"}, {"508", "516", "524"}  # which wfdb can write
FRAMES = 2**17  # read or written at once


class Wfdb(Format):
    name = "a WFDB record"
    suffixes = (".hea",)
    holds = "signals"

    def recognises(self, path: Path) -> bool:
        """Its signal file, or its bare name, will do as well."""
        return path.suffix in ("", ".dat") and path.with_suffix(".hea").is_file()

    def read_all(self, files: Sequence[Path], keys: Selection) -> Iterator[Recording]:
        return super().read_all([file for file in files if file.suffix == ".hea"], keys)

    def read(self, path: Path, keys: Selection) -> Recording:
        wfdb, path = netsim.require("wfdb", "medical"), path.with_suffix(".hea")
        header = wfdb.rdheader(_record(path))
        if isinstance(header, wfdb.MultiRecord):
            raise InputError(f"{path} lists segments; give their own .hea files")
        header.sig_len = header.sig_len or wfdb.rdrecord(_record(path), channels=[0]).sig_len
        picked = keys.picked_channels(path, header.sig_name)

        def own(field: str) -> list:
            return [getattr(header, field)[channel] for channel in picked]

        each = one_rate(path, own("sig_name"), [header.fs * n for n in own("samps_per_frame")])
        bits = np.array([BITS.get(fmt, 32) for fmt in own("fmt")])
        step = own("samps_per_frame")[0]
        values = spooled((header.sig_len * step, len(picked)), "i2" if bits.max() <= 16 else "i4")
        for first, part in _parts(path, header, picked, FRAMES):
            values[first * step : (first + FRAMES) * step] = np.column_stack(part)
        return Recording(
            path,
            values,
            ("time", "channel"),
            scale=Scale.of(own("baseline"), own("adc_gain"), -(2.0 ** (bits - 1))),
            limits=(1 - 2 ** (bits - 1), 2 ** (bits - 1) - 1),
            channels=[name or "" for name in own("sig_name")],
            units=own("units"),
            rate=each,
            metadata={"WFDB header": None},
            source=(header, picked),
            other_files=[path.with_name(name) for name in dict.fromkeys(header.file_name)],
        )

    def loses(self, recording: Recording, path: Path) -> set[str]:
        if not is_own(recording, path):
            raise Unfit("is written only from WFDB, since it needs gains and units")
        header, _ = recording.source
        if unwritten := set(header.fmt) - APPENDED - FLAC:
            raise Unfit(f"is not written in signal format {min(unwritten)}")
        if not path.stem.replace("_", "").replace("-", "").isalnum():
            raise Unfit("needs a name of letters, digits, - and _")
        return set()

    def write(self, recording: Recording, path: Path) -> None:
        """wfdb writes whole records only, so long ones are written in parts and joined."""
        header, picked = recording.source
        record, step = _renamed(header, path.stem), header.samps_per_frame[picked[0]]
        sums, firsts = np.zeros(header.n_sig, int), None
        frames = header.sig_len if FLAC & set(header.fmt) else FRAMES
        for first, part in _parts(recording.path, header, list(range(header.n_sig)), frames):
            for channel, values in zip(picked, recording.values.T, strict=True):
                part[channel] = values[first * step : (first + frames) * step].astype(int)
            sums += [own.sum() for own in part]
            firsts = firsts or [int(own[0]) for own in part]
            record.e_d_signal, record.sig_len = part, len(part[0]) // header.samps_per_frame[0]
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                record.wr_dat_files(expanded=True, write_dir=scratch)
                for file in Path(scratch).iterdir():
                    with file.open("rb") as new, path.with_name(file.name).open("ab") as whole:
                        shutil.copyfileobj(new, whole)
        record.sig_len, record.init_value = header.sig_len, firsts
        record.checksum = ((sums + 2**15) % 2**16 - 2**15).tolist()
        record.wrheader(str(path.parent), expanded=max(header.samps_per_frame) > 1)


def one_rate(path: Path, names: list[str], rates: list[float]) -> float:
    """The rate that these channels share."""
    if len(set(rates)) != 1:
        listed = ", ".join(map("{} at {:g} Hz".format, names, rates)) or "no signals"
        raise InputError(f"{path} has {listed}; list those of one rate as `columns`")
    return rates[0]


def _record(path: Path) -> str:
    return str(path.absolute().with_suffix(""))


def _parts(path: Path, header: Any, channels: list[int], frames: int) -> Iterator[tuple[int, list]]:
    """The first frame of each stretch, and the numbers that each channel stores for it."""
    read = netsim.require("wfdb", "medical").rdrecord
    for first in range(0, header.sig_len, frames):
        last = min(first + frames, header.sig_len)
        part = read(_record(path), first, last, channels, physical=False, smooth_frames=False)
        yield first, part.e_d_signal


def _renamed(header: Any, name: str) -> Any:
    """A header for signal files that have this name, and start at their first byte."""
    record, files = copy.deepcopy(header), list(dict.fromkeys(header.file_name))
    endings = [Path(file).suffix for file in files]
    if len(set(endings)) < len(files):
        endings = [f"_{number}.dat" for number in range(len(files))]
    record.record_name = name
    record.file_name = [name + endings[files.index(file)] for file in header.file_name]
    record.skew, record.byte_offset = [None] * header.n_sig, [None] * header.n_sig
    return record
