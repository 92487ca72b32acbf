"""What a plug-in implements: a data source, an algorithm, and the task that judges it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

from netsim.base import seeds
from netsim.base.config import Config
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import TIME, Count
from netsim.graphs.topology import Topology
from netsim.layers.compression import Compression
from netsim.protocols import Codec, Guarantee, Traffic
from netsim.site.payload import is_tensor
from netsim.site.port import Wrap
from netsim.site.site import Site
from netsim.site.tensors import as_array

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

    from netsim.experiment.result import Result

Recorded = dict[str, Any]  # the latest value that a site recorded under each name
LARGE_STACK = 2**28  # bytes


class Evaluation(Config):
    """How sites are scored. The scoring stands outside the network, and feeds nothing back.

    Final metrics use all held-out samples and up to 100 live sites. Curves use the subsets below,
    so a curve may end a little off the final value.
    """

    holdout: float = Field(0.1, ge=0, lt=1, description="The share of samples kept for testing.")
    samples: Count = Field(2000, description="Held-out samples behind each point of a curve.")
    sites: Count = Field(10, description="Sites scored for each point of a curve.")
    every: int | str = Field(
        1,
        description="The steps between the points of a curve, or a time such as `2s`, at which "
        "every site's newest state is scored. `auto` takes times that are 6% apart, and is the "
        "default if there is a `target`, or the method's sites don't keep step.",
    )
    target: float | None = Field(
        None, description="A value of the main metric. The result says what reaching it took."
    )

    @field_validator("every", mode="before")
    @classmethod
    def _steps_or_time(cls, every: Any) -> Any:
        if every == "auto":
            return every
        if isinstance(every, str) and not every.strip().isdecimal():
            seconds: Any = TIME.parse(every)
            if 1e-9 <= seconds <= 1e9 and every.strip()[-1].isalpha():
                return TIME.exact(seconds)
        elif isinstance(every, Real | str) and float(every) >= 1 and float(every) % 1 == 0:
            return int(every)  # type: ignore[arg-type]
        raise ValueError(f"should be a number of steps, or a time such as 2s, not {every!r}")

    @property
    def steps(self) -> int:
        """Between the points of a curve that goes by steps, as a baseline's always does."""
        return self.every if isinstance(self.every, int) else 1

    @property
    def interval(self) -> Any:
        """The seconds between points, if they are given."""
        return (
            None if isinstance(self.every, int) or self.every == "auto" else TIME.parse(self.every)
        )


@dataclass(frozen=True)
class Setting:
    """All that data may depend on. Links and faults are left out, so they can't change the data.

    Attributes:
        sites: Every site's id, by its index.
        seed: The scenario's seed.
        evaluation: The scenario's `evaluation` block.
        hosted: The indexes of the sites whose data this process needs. A cluster's worker needs
            only its own.
        secret_seed: At a real site with a privacy guarantee, a seed that it alone knows, and that
            is the same in all its runs.
        without_data: The indexes of the algorithm's `sites_without_data`.
        private: Whether the algorithm gives a privacy guarantee. Whether an individual is trained
            on, and at which site, must then depend on no other individual, nor on their number.
    """

    sites: tuple[Hashable, ...]
    seed: int
    evaluation: Evaluation
    hosted: Sequence[int]
    secret_seed: int | None = field(default=None, repr=False)
    without_data: frozenset[int] = frozenset()
    private: bool = False

    @property
    def holders(self) -> list[int]:
        """The hosted sites that hold data."""
        return [index for index in self.hosted if index not in self.without_data]

    def rng(self, *names: object) -> np.random.Generator:
        """A generator that depends only on the seed and on these names."""
        return seeds.stream(self.seed, "data", *names)


@dataclass(kw_only=True)
class Data:
    """What a source loads. Subclass it to carry held-out samples or a known truth.

    Attributes:
        local: Each site's data, by its index, for at least the hosted sites.
        files: The files that it was read from. Results record their hashes, and a sweep copies them
            to its workers.
        notes: Sentences to show the user as warnings.
        unit: What one individual is, whom a privacy guarantee must protect: a `row`, a `person`
            with many rows, or a `file` that was cut into rows.
    """

    local: Mapping[int, Any]
    files: Sequence[Path] = ()
    notes: Sequence[str] = ()
    unit: Literal["row", "person", "file"] = "row"

    def raw(self, index: int) -> Iterable[Any]:
        """The site's training data as arrays, in the type that its files store, in any pieces.

        Reports set the run's traffic beside the cost of sending these to one place. Of large data
        they read only some pieces, so a piece may be anything with `nbytes`, `dtype` and
        `__array__`.
        """
        return [self.local[index]]

    def terms(self) -> dict[str, Any]:
        """What real sites' data must have in common, as plain values. Neighbours get to see it."""
        return {}

    def scale(self, index: int) -> float:
        """The typical size of the site's values, or 0 if there is none.

        Real sites that promise no privacy compare it, to notice data in other units.
        """
        return 0.0


class DataSource(Plugin):
    """What each site holds: the `data` block. A subclass's fields are its keys.

    Data depend only on the seed, the sites and `evaluation`, never on links or faults.
    """

    family: ClassVar[str] = "data"

    def load(self, setting: Setting) -> Data:
        """Read or make the data of the sites in `setting.hosted`."""
        raise NotImplementedError

    def belongs_to_sites(self) -> bool:
        """Whether each site has files of its own, which a cluster should keep to that site."""
        return False

    def at_site(self, name: str) -> DataSource:
        """The source as that real site should read it, on a machine with only its own files."""
        return self


class Mean(NamedTuple):
    """A metric that is an average over data, in the form that adds up across machines.

    Attributes:
        total: The sum over this worker's samples: a number or an array.
        count: How many samples that was.
    """

    total: Any
    count: Any


class Adapted(NamedTuple):
    """What a site ends with, once it has adapted the shared model at home.

    Attributes:
        state: The arrays of its model, under the names that sites record them by.
        chosen: Which model that is: `shared`, `adapted` or `alone`.
        note: A sentence to warn its owner with.
    """

    state: Recorded
    chosen: str
    note: str = ""


@dataclass(frozen=True)
class Snapshot:
    """What sites have recorded, at one step. Mappings are by site index.

    Attributes:
        states: The latest values of up to `Task.watched` live sites, by name.
        scored: Those of them on which to compute costly metrics.
        final: Whether the run has ended. If not, this is a point of a curve, and
            `evaluation.samples` should bound its cost.
        down: The last states of crashed sites.
        centralized: That baseline's state at the same step, if it was run.
        baseline: Which baseline these states are of, if of any.
    """

    states: Mapping[int, Recorded]
    scored: Sequence[int]
    final: bool
    down: Mapping[int, Recorded] = field(default_factory=dict)
    centralized: Recorded | None = None
    baseline: str | None = None


@dataclass(frozen=True)
class Chart:
    """A figure for a report. It is also saved as SVG, PDF and PNG, with its numbers as CSV.

    Attributes:
        name: The name of its files.
        title: Its heading on the page.
        draw: A function that draws on an empty matplotlib figure. It is called a second time for a
            narrow screen. For a formula, pass `parse_math=True` to matplotlib.
        table: The numbers shown, as a dict of columns.
        caption: A sentence below it.
    """

    name: str
    title: str
    draw: Callable[[Figure], object]
    table: Mapping[str, Sequence[Any] | np.ndarray]
    caption: str = ""


class Task:
    """Gives sites their data, and judges what they record. This one averages recorded numbers.

    A metric with a dot in its name, such as `detection.3`, is listed on the page, but left out of
    the terminal's table and the curves.

    Attributes:
        headline: The metric that reports lead with.
        higher_is_better: The metrics of which more is better.
        meanings: A sentence on each metric, by its name, for the reports.
        adapts: Whether it has `adapt`.
        watched: The most sites in a `Snapshot`; None for all.
        data: What the `DataSource` loaded.
        algorithm: The scenario's `Algorithm`.
        setting: The run's `Setting`.
    """

    headline: ClassVar[str] = "error"
    higher_is_better: ClassVar[frozenset[str]] = frozenset()
    meanings: ClassVar[Mapping[str, str]] = {}
    watched: ClassVar[int | None] = 100
    adapts: bool = False

    def __init__(self, data: Any, algorithm: Any, setting: Setting) -> None:
        self.data, self.algorithm, self.setting = data, algorithm, setting

    def site_data(self, index: int) -> Any:
        """What the site finds as `site.data`."""
        return self.data.local[index]

    def pooled_data(self) -> Any:
        """`site.data` for the centralized baseline."""
        if len(self.setting.hosted) < len(self.setting.sites):
            raise InputError(
                "the task asks for pooled data, but a worker has only that of its own sites; "
                "on a cluster, give each metric as a `netsim.Mean` over `setting.hosted`"
            )
        return np.concatenate([self.site_data(index) for index in self.setting.holders])

    def guarantee(self) -> Guarantee | None:
        """The algorithm's guarantee, as it holds for this data."""
        guarantee, unit = self.algorithm.guarantee(), getattr(self.data, "unit", "row")
        if guarantee and guarantee.unit == "row" != unit:
            raise InputError(
                f"its guarantee covers one row, but one {unit} of this data has many rows",
                "algorithm",
            )
        return guarantee

    def raw_bytes(self, index: int) -> int:
        """The size of the site's data, to compare with sending it all to one place."""
        return sum(getattr(block, "nbytes", 0) for block in self.data.raw(index))

    def evaluate(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        """Metrics. On a cluster each worker does this on its own data, and `Mean`s are pooled."""
        numbers: dict[str, list[float]] = {}
        for state in snapshot.states.values():
            for name, value in state.items():
                value = as_array(value)[()] if getattr(value, "ndim", None) == 0 else value
                if isinstance(value, Real):
                    numbers.setdefault(name, []).append(float(value))
        return {name: float(np.mean(values)) for name, values in numbers.items()}

    def summarize(self, metrics: dict[str, Any]) -> dict[str, float]:
        """Turn pooled metrics into numbers. Needed only if `evaluate` gave a `Mean` of arrays."""
        return metrics

    def site_errors(self, index: int, state: Recorded) -> dict[str, Mean]:
        """The error of one site's model on held-out samples, which shows whether it gained.

        The keys are `own`, `others` and `new`: the site's samples, the other sites', and those of
        persons or files that no site learned from. Each counts only those of `setting.hosted`.
        """
        return {}

    def adapt(self, index: int, shared: Recorded, alone: Recorded | None) -> Adapted:
        """The model that a site makes of its last state in the run, and of that learning alone.

        It may read only that site's training data. `alone` is None if the site has none.
        """
        raise NotImplementedError

    def arrays(self, states: Sequence[Recorded | None]) -> dict[str, np.ndarray]:
        """What state.npz holds, from every site's last state; None if it recorded nothing.

        The arrays in a dict or list get dotted names, such as `weights.hidden` or `layers.0`.
        """
        found = [dict(_arrays_in(state or {})) for state in states]
        return {
            name: _stacked([own.get(name) for own in found], value)
            for name, value in next(filter(None, found), {}).items()
            if all(own.get(name, value).shape == value.shape for own in found)
        }

    def doubts(self, arrays: Mapping[str, np.ndarray], sites: Sequence[int]) -> Iterable[str]:
        """Warnings about a finished run's `arrays`, in which `sites` are the live, honest ones."""
        return ()

    @classmethod
    def figures(cls, result: Result) -> Iterable[Chart]:
        """The task's own figures for a run's report, from the stored result alone."""
        return ()

    @classmethod
    def sweep_figures(cls, runs: DataFrame, varied: Sequence[str]) -> Iterable[Chart]:
        """Its own figures for a sweep's report.

        `runs` holds the finished rows of results.csv, with the further columns `curve` and
        `baseline_curves`. `varied` names the keys that the sweep varies.
        """
        return ()


def _stacked(arrays: list[Any], like: np.ndarray) -> np.ndarray:
    """NaN stands in for None. Very many times one array are a read-only view of it."""
    if len(arrays) * like.nbytes > LARGE_STACK and all(array is like for array in arrays):
        return np.broadcast_to(like, (len(arrays), *like.shape))
    return np.array([np.nan * like if array is None else array for array in arrays])


def _arrays_in(value: Any, *names: object) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(value, dict | list | tuple):
        for name, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _arrays_in(item, *names, name)
    elif isinstance(value, np.ndarray) or is_tensor(value):
        array = np.asarray(as_array(value))
        if array.dtype.kind in "fiu":
            yield ".".join(map(str, names)), array


class Algorithm(Plugin):
    """What every site does: the `algorithm` block. A subclass's fields are its keys.

    Attributes:
        task: The `Task` that gives its sites their data and scores them.
        synchronous: False if its sites don't keep step. Its curves then go by the clock.
        compresses: If True, `run` and `traffic` apply `compression` themselves.
        sites_without_data: The ids of sites, such as a server, whose `site.data` is None.
        has_baselines: False if it makes no sense for one site to run it alone.
    """

    family: ClassVar[str] = "algorithms"
    task: ClassVar[type[Task]] = Task
    synchronous: ClassVar[bool] = True
    compresses: ClassVar[bool] = False
    sites_without_data: ClassVar[Sequence[Hashable]] = ()
    has_baselines: ClassVar[bool] = True

    compression: SerializeAsAny[Codec] | None = Field(
        None, description="How to shrink every array that a site sends."
    )

    async def run(self, site: Site) -> Any:
        """The coroutine that every site runs. What it returns is in `Result.values`."""
        raise NotImplementedError

    def steps(self, task: Any) -> int | None:
        """How many steps a site records, for the progress bar."""
        return getattr(self, "iterations", None)

    def check(self, topology: Topology, task: Any) -> list[str]:
        """Raise `InputError` if it can't run on this graph or data; return warnings."""
        return []

    def remarks(self, topology: Topology, task: Any) -> list[str]:
        """Sentences for `netsim check` to print that are no warnings."""
        return []

    def enough_data(self, topology: Topology, task: Any, elsewhere: int) -> tuple[bool, str] | None:
        """Whether the task's individuals and so many at other sites are enough, and why.

        `netsim site --check` asks this of a method that has a guarantee.
        """
        return None

    def ends_alike(self) -> bool:
        """Whether all sites end with the same recorded arrays, which none need hide from another.

        Real sites then make sure of it, and hand them to a site that returns after the end.
        """
        return False

    def guarantee(self) -> Guarantee | None:
        """The differential privacy that it promises for all that its sites send, if any."""
        return None

    def traffic(self, topology: Topology, task: Any) -> Traffic | None:
        """What it sends without faults or compression, if there is a formula."""
        return None

    def memory(self, topology: Topology, task: Any) -> float:
        """Roughly the bytes that all sites need, so that a run that can't fit is refused."""
        return 0

    def work(self, topology: Topology, task: Any) -> float:
        """Roughly the seconds of real time that all sites' own arithmetic takes, for `check`."""
        return 0

    def shipping(self, budget: int | None) -> Algorithm:
        """Its simplest rival: one that sends samples to one site, in so many bytes on the wire."""
        raise InputError(f"{self.kind} has no rival that ships samples", "baselines")

    def baseline(self, name: str, task: Any) -> Algorithm:
        """What a lone site runs for "centralized", on all data, or for "local", on its own.

        A sweep shares equal baselines, so it must carry every parameter that the task reads.
        """
        return self

    def alone(self, index: int, task: Any) -> Algorithm:
        """What this one site would run if it did not join, to judge its adapting by."""
        return self.baseline("local", task)


def site_layers(algorithm: Algorithm) -> list[Wrap]:
    """What stands between its sites and the network."""
    if algorithm.compression is None or algorithm.compresses:
        return []
    return [functools.partial(Compression, algorithm.compression)]
