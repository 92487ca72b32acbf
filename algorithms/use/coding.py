"""The tasks of `netsim apply` that turn the input into codes, and codes back into a file."""

from __future__ import annotations

import hashlib
import io
import math
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter
from scipy import sparse

import netsim
from algorithms.coding.coders import Coder, Features
from algorithms.data import writing
from algorithms.data.cuts import Cuts, in_batches
from algorithms.data.formats import named_by
from algorithms.data.preparation import Preparation
from algorithms.data.recording import AxisName, Recording, nearest
from algorithms.use import charts, outputs
from algorithms.use.inputs import Input
from algorithms.use.outputs import Applied, counted
from netsim import Config, InputError

SUFFIXES = (".npz", *outputs.ARRAYS)


class Coded(Config):
    """What it takes to put one recording together again from its rows."""

    name: str
    shape: tuple[int, ...]
    axes: tuple[AxisName, ...]
    type: str
    unit: float
    size: tuple[int, ...]
    hop: tuple[int, ...]
    offset: tuple[float, ...]
    stretches: list[list[int]] | None  # of the first axis, if there are several
    channels: tuple[str, ...]
    rate: float | None
    colour: bool

    @staticmethod
    def of(given: Input, cuts: list[Cuts]) -> Coded:
        own = given.layout.shown(given.recording)
        stretches = given.layout.stretches(own)
        floats = "float32" if own.rate and own.full_scale else "float64"
        first = int(given.layout.transpose)  # the axis that comes first in the file
        return Coded(
            name=(given.place or Path(own.path.name)).as_posix(),
            shape=own.values.shape[first:] + own.values.shape[:first],
            axes=own.axes[first:] + own.axes[:first],
            type=own.values.dtype.name if own.typed and not own.scale else floats,
            unit=given.unit,
            size=cuts[0].size,
            hop=cuts[0].hop,
            offset=given.preparation.offset,
            stretches=[np.r_[rows].tolist() for rows in stretches] if len(cuts) > 1 else None,
            channels=tuple(own.channels),
            rate=own.rate,
            colour=own.colour,
        )

    def rebuilt(self, take: Callable[[Cuts], Iterable[np.ndarray]]) -> Recording:
        """`take` gives the next rows, as many as there are of some cuts."""
        netsim.fit_in_memory(32 * math.prod(self.shape), f"decoding {self.name}")
        values = np.empty(self.shape)
        whole = Recording(Path(), values, self.axes).arranged()
        stretches: Any = self.stretches or [slice(None)]
        for stretch in stretches:
            cuts = Cuts(whole[stretch], self.size, self.hop, cover=True)
            whole[stretch] = cuts.join(rows + np.array(self.offset or 0.0) for rows in take(cuts))
        values *= self.unit
        values = values if np.isnan(values).any() else nearest(values, self.type)
        kept = self.model_dump(include={"axes", "channels", "rate", "colour"})
        return Recording(Path(self.name), values, **kept)


class _Batch(NamedTuple):
    """A row is its length times what its code stands for, plus its mean."""

    codes: sparse.csr_array
    lengths: np.ndarray
    means: np.ndarray
    error: float
    energy: float


def _coded(rows: np.ndarray, preparation: Preparation, coder: Coder) -> tuple[_Batch, dict]:
    """And the busiest few, before and after."""
    codes = coder.encode(preparation.prepare(rows))
    norms = np.linalg.norm(np.nan_to_num(preparation.centred(rows)), axis=1)
    lengths = norms if preparation.normalize or isinstance(coder, Features) else np.ones(len(rows))
    fitted = lengths[:, None] * coder.decode(codes) + np.array(preparation.offset or 0.0)
    means = np.ma.masked_invalid(rows - fitted).mean(axis=1).filled(np.nan) * preparation.center
    fitted += means[:, None]
    busiest = np.argsort(-norms)[: charts.ROWS]
    versions = {"before": rows[busiest].astype(float), "from its codes": fitted[busiest]}
    return _Batch(codes, lengths, means, np.nansum((rows - fitted) ** 2), norms @ norms), versions


def encode(
    inputs: Iterable[Input], coder_for: Callable[[Input], Coder], hop: int | None, out: Path
) -> Applied:
    batches, parts, notes = list[_Batch](), [], list[str]()
    for given in inputs:
        cuts, coder = given.cut(hop), coder_for(given)
        rows = given.rows(cuts)
        for some in in_batches(*rows.shape):
            batch, versions = _coded(rows.stored(some), rows.preparation, coder)
            if not batches:
                chart = charts.some_rows(versions, given, "Some samples before and after coding")
            batches.append(batch)
        parts.append(Coded.of(given, cuts))
        notes += given.notes
    codes, lengths, means, errors, energies = zip(*batches, strict=True)
    joined = sparse.vstack(codes, format="csr")
    beside = {"length": np.concatenate(lengths), "mean": np.concatenate(means)}
    beside["recordings"] = np.array(TypeAdapter(list[Coded]).dump_json(parts))
    beside["model"] = np.array(_digest(coder))
    _write(out, joined, beside)
    answer = (
        f"Coded {counted(joined.shape[0], given.noun)} by {coder}, with "
        f"{joined.nnz / joined.shape[0]:.1f} atoms each on average. The codes leave "
        f"{sum(errors) / (sum(energies) or 1):.1%} of the energy unexplained."
    )
    return Applied(answer, [chart], notes)


def decode(source: Path, coder: Coder, out: Path, suffix: str | None) -> Applied:
    """Several recordings go into a folder."""
    codes, beside, parts = _read(source)
    if beside["model"] != _digest(coder):
        raise InputError(
            f"{source} was coded with another model; give the run, and the site, that made it"
        )
    done = 0

    def take(cuts: Cuts) -> Iterable[np.ndarray]:
        nonlocal done
        for batch in in_batches(*cuts.shape):
            own = slice(done, done := done + len(range(len(cuts))[batch]))
            yield beside["length"][own, None] * coder.decode(codes[own]) + beside["mean"][own, None]

    for part in parts:
        name = Path(*(own for own in Path(part.name).parts if own.strip("/\\.")))  # stays inside
        file = out if len(parts) == 1 and named_by(out) else out / writing.renamed(name, suffix)
        writing.write(part.rebuilt(take), file, lossy=True)
    answer = f"Decoded {counted(len(parts), 'recording')} from {counted(done, 'code')}."
    return Applied(answer, [], [])


def _digest(coder: Coder) -> str:
    return hashlib.sha256(np.ascontiguousarray(coder.atoms, "<f4").tobytes()).hexdigest()


def _beside(path: Path) -> Path:
    """The file that holds what decoding needs, since a dense one holds only the codes."""
    return path if path.suffix.lower() == ".npz" else path.with_name(f"{path.name}.cuts.npz")


def _write(out: Path, codes: sparse.csr_array, beside: dict) -> None:
    """Dense codes are written a batch at a time, since they can be far larger than the input."""
    if (kind := out.suffix.lower()) == ".npz":
        sparse.save_npz(saved := io.BytesIO(), codes, compressed=False)
        beside = {**np.load(io.BytesIO(saved.getvalue())), **beside}
    else:
        with out.open("wb") as file:
            if kind == ".npy":
                header = {"descr": "<f8", "fortran_order": False, "shape": codes.shape}
                np.lib.format.write_array_header_1_0(file, header)
            else:
                file.write(",".join(f"atom_{k}" for k in range(codes.shape[1])).encode() + b"\n")
            for batch in in_batches(*codes.shape):
                dense = codes[batch].toarray().astype("<f8")
                dense.tofile(file) if kind == ".npy" else np.savetxt(file, dense, "%.17g", ",")
    with _beside(out).open("wb") as file:
        np.savez_compressed(file, **beside)


def _read(source: Path) -> tuple[np.ndarray | sparse.csr_array, dict, list[Coded]]:
    try:
        with np.load(_beside(source), allow_pickle=False) as saved:
            beside = {name: saved[name] for name in ("length", "mean", "model", "recordings")}
        parts = TypeAdapter(list[Coded]).validate_json(beside["recordings"].item())
        if source.suffix.lower() == ".npz":
            codes = sparse.csr_array(sparse.load_npz(source))
        elif source.suffix.lower() == ".npy":
            codes = np.load(source, "r", allow_pickle=False)
        else:
            codes = np.loadtxt(source, delimiter=",", skiprows=1, ndmin=2)
        if codes.shape[0] != len(beside["mean"]):
            raise ValueError(f"it has {codes.shape[0]:,} codes, and not {len(beside['mean']):,}")
    except Exception as error:
        raise InputError(
            f"can't decode {source}: {error}; it takes what --task encode wrote, with any "
            ".cuts.npz beside it"
        ) from None
    return codes, beside, parts
