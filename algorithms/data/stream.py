"""The online settings of the review's section 2: samples arrive in time, at all sites or some."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

import netsim
from algorithms.data.rows import AsFloats, Rows
from algorithms.data.samples import Samples
from algorithms.data.synthetic import Synthetic
from netsim import InputError, Setting


@dataclass(kw_only=True)
class Streamed(Samples):
    """Samples to be played as a stream. Each observer holds all of them, and other sites none."""

    rate: float
    drift: float
    observers: tuple[int, ...]  # by index; none if each site has a stream of its own

    def raw(self, index: int) -> Iterator[np.ndarray]:
        """A common stream counts once, however many see it."""
        return iter(()) if index in self.observers[1:] else super().raw(index)


class Stream(netsim.DataSource):
    """Plays another source's samples in virtual time, again and again in fresh orders."""

    kind: str = "stream"
    source: SerializeAsAny[netsim.DataSource] = Field(
        default_factory=Synthetic, description="Any other `data` block."
    )
    rate: float = Field(20.0, ge=1e-3, description="Samples a second, in each stream.")
    drift: float = Field(
        0.0,
        ge=0,
        description="Radians a second by which the samples, and so the true atoms, turn. Each "
        "entry in the first half of a sample turns towards its counterpart in the second half.",
    )
    observers: tuple[int | str, ...] | None = Field(
        None,
        min_length=1,
        description="The sites that see one common stream. By default each site has its own.",
    )

    @field_validator("source")
    @classmethod
    def _not_nested(cls, source: netsim.DataSource) -> netsim.DataSource:
        if isinstance(source, Stream):
            raise InputError("a stream can't play another stream; name the data itself")
        return source

    def load(self, setting: Setting) -> Streamed:
        observers = self._indices(setting)
        watching = set(observers) & set(setting.hosted)
        whole = replace(setting, hosted=range(len(setting.sites))) if watching else setting
        try:
            samples = self.source.load(whole)
        except InputError as error:
            raise error.under("source") from error.__cause__
        if not isinstance(samples, Samples):
            raise InputError("a stream needs a source that gives `Samples`", "source")
        parts = {field.name: getattr(samples, field.name) for field in fields(Samples)}
        if observers:
            pooled = Rows.joined([samples.rows(index) for index in sorted(samples.local)])
            nothing = pooled.take(slice(0))
            parts["local"] = AsFloats(
                {i: pooled if i in watching else nothing for i in samples.local}
            )
            parts["persons"] = samples.persons and _gathered(samples.persons, watching)
            parts["labels"] = samples.labels and _gathered(samples.labels, watching)
        return Streamed(**parts, rate=self.rate, drift=self.drift, observers=observers)

    def _indices(self, setting: Setting) -> tuple[int, ...]:
        by_name = {str(site): index for index, site in enumerate(setting.sites)}
        for site in self.observers or ():
            if str(site) not in by_name:
                some = ", ".join(list(by_name)[:10])
                raise InputError(f"there is no site {site!r}; the first are {some}", "observers")
        return tuple(sorted({by_name[str(site)] for site in self.observers or ()}))


def _gathered(table: Mapping[int, np.ndarray], observers: set[int]) -> dict[int, np.ndarray]:
    pooled = np.concatenate([table[index] for index in sorted(table)])
    return {index: pooled if index in observers else pooled[:0] for index in table}


def batch_warning(algorithm: netsim.Algorithm, task: Any) -> list[str]:
    """Tells the user if a batch method was given a stream."""
    if not isinstance(task.data, Streamed) or getattr(task, "plays_streams", False):
        return []
    return [
        f"{algorithm.kind} is a batch method, so each site has all of its stream from the start, "
        "without drift; drls, d4l and partial take samples as they arrive"
    ]
