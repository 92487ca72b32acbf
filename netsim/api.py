"""The calls that run things."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal, get_args

import networkx as nx

from netsim.base.config import Block
from netsim.base.errors import InputError, require, suggest
from netsim.base.threads import one_blas_thread
from netsim.destination import Destination
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Emulation, Program
from netsim.emulator.outcome import Outcome
from netsim.emulator.trace import TraceWindow
from netsim.experiment.experiment import Experiment
from netsim.experiment.interfaces import Task
from netsim.experiment.result import Result
from netsim.experiment.sensors import sensor_warnings
from netsim.experiment.source import Source
from netsim.experiment.warnings import unapplied
from netsim.graphs.topology import Topology, WeightRule
from netsim.layers.codecs import Codec
from netsim.layers.compression import Compression
from netsim.site.port import Wrap

Backend = Literal["emulator", "dask"]


def simulate(
    program: Program,
    graph: nx.Graph | Topology,
    *,
    links: Block | None = None,
    faults: Iterable[Block] = (),
    data: Mapping[Hashable, Any] | None = None,
    seed: int = 0,
    engine: Literal["auto", "messages"] = "auto",
    weights: WeightRule = "metropolis",
    compute: Block | None = None,
    stop: Block | None = None,
    compression: Block | str | None = None,
    backend: Backend = "emulator",
    scheduler: Any = None,
    cluster: Block | None = None,
    trace: bool | Block = False,
    tap: Iterable[Hashable] = (),
) -> Outcome:
    """Run one coroutine at every site of a graph, and return what happened.

    Raises `Stalled` or `SiteFailed`, whose `result` holds what was measured until then.

    Args:
        program: An async function that takes a `Site`.
        graph: A networkx graph, whose nodes are the sites' ids.
        links: As in a scenario, and so are `faults`, `seed`, `engine`, `compute`, `stop` and
            `cluster`.
        data: By site id. Each site gets a copy of its own as `site.data`.
        weights: The rule for the weights of `mix`, as in a scenario's `topology`.
        compression: A codec's block, for every array of floats that is sent.
        backend: With "dask", it runs in real time on Dask's workers.
        scheduler: The address or `Client` of that cluster; by default one on this machine.
        trace: Keep single messages in the outcome's `trace`. A dict may give the window's start
            `at`, its end `until`, and a `limit` on the events.
        tap: Sites to listen to. The outcome's `overheard` lists all that they sent.
    """
    blocks: dict[str, Any] = {"links": links, "compute": compute, "stop": stop, "cluster": cluster}
    blocks |= {"faults": list(faults), "seed": seed, "engine": engine}
    topology, conditions, by_index, layers = _prepare(graph, data, weights, compression, blocks)
    _check_tap(tap, backend)
    options: dict[str, Any] = {"layers": layers, "trace": TraceWindow.of(trace)}
    with ExitStack() as stack:
        if _on_cluster(backend, scheduler):
            from netsim.cluster.run import cluster_run

            opening = cluster_run(scheduler, program, topology, conditions, by_index, options)
            runner: Any = stack.enter_context(opening)
        else:
            runner = Emulation(program, topology, conditions, data=by_index.get, tap=tap, **options)
        with one_blas_thread():
            outcome: Outcome = runner.run()
    if runner.error:
        raise runner.error
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    outcome.warnings.extend(unapplied(conditions.faults, outcome))
    outcome.warnings.extend(sensor_warnings(conditions.links, topology, outcome))
    return outcome


def emulate(
    program: Program,
    graph: nx.Graph | Topology,
    *,
    data: Mapping[Hashable, Any] | None = None,
    weights: WeightRule = "metropolis",
    compression: Block | str | None = None,
    tap: Iterable[Hashable] = (),
    **blocks: Any,
) -> Emulation:
    """An emulation that has not started, from the arguments of `simulate`."""
    topology, conditions, by_index, layers = _prepare(graph, data, weights, compression, blocks)
    return Emulation(program, topology, conditions, data=by_index.get, layers=layers, tap=tap)


def _prepare(
    graph: nx.Graph | Topology,
    data: Mapping[Hashable, Any] | None,
    weights: WeightRule,
    compression: Block | str | None,
    blocks: Block,
) -> tuple[Topology, Conditions, dict[int, Any], list[Wrap]]:
    topology = graph if isinstance(graph, Topology) else Topology(graph, weights)
    try:
        by_index = {topology.index(site): value for site, value in (data or {}).items()}
    except InputError as error:
        raise error.under("data") from None
    conditions = Conditions.parse({key: it for key, it in blocks.items() if it is not None})
    if conditions.stop.target:
        raise InputError("only a scenario has metrics; use `netsim.run`", "stop", "target")
    layers: list[Wrap] = (
        [functools.partial(Compression, Codec.parse(compression))] if compression else []
    )
    return topology, conditions, by_index, layers


def _check_tap(tap: Iterable[Hashable], backend: str) -> None:
    if tap and backend == "dask":
        raise InputError("`tap` is for the emulator; leave out `backend`")


def _on_cluster(backend: str, scheduler: Any) -> bool:
    if backend not in (backends := get_args(Backend)):
        raise InputError(f"unknown backend {backend!r}; {suggest(backend, backends)}")
    if backend == "dask":
        require("distributed", "dask")
    elif scheduler is not None:
        raise InputError("a scheduler is for the dask backend; add --backend dask")
    return backend == "dask"


@contextmanager
def prepared(source: Source, backend: str, scheduler: Any) -> Iterator[Experiment]:
    """The experiment, checked, with its cluster if it has one."""
    with ExitStack() as stack:
        with source.locating():
            if _on_cluster(backend, scheduler):
                from netsim.experiment.on_cluster import cluster_experiment

                experiment = stack.enter_context(cluster_experiment(source.parse(), scheduler))
            else:
                experiment = Experiment(source.parse())
        yield experiment


def run(
    scenario: str | os.PathLike | Block,
    *,
    set: Block | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    backend: Backend = "emulator",
    scheduler: Any = None,
    trace: bool | Block = False,
    tap: Iterable[Hashable] = (),
) -> Result:
    """Run a scenario, and return its result.

    Raises `InputError`, `Stalled` or `SiteFailed`. It also works where an event loop is already
    running, as in Jupyter.

    Args:
        scenario: The path of a YAML file, or the same as a dict.
        set: Other values for some keys, as in `{"links.loss": 0.1}`.
        out: A folder for the result and its report, which are stored even if the run fails or is
            interrupted. Without it, nothing is written.
        overwrite: Replace a result that is in `out`.
        resume: Go on from the last checkpoint in `out`.
        backend: As for `simulate`, and so are `scheduler`, `trace` and `tap`.
    """
    source = Source.of(scenario).with_values(set or {})
    _check_tap(tap, backend)
    if resume and out is None:
        raise InputError("`resume` needs `out`, the folder of the unfinished run")
    destination = None if out is None else Destination(Path(out), overwrite, resume)
    with prepared(source, backend, scheduler) as experiment:
        if destination and (finished := destination.finished(experiment)):
            return finished
        checkpoints = destination.checkpoints(experiment) if destination else None
        result = experiment.run(trace=TraceWindow.of(trace), checkpoints=checkpoints, tap=tap)
    if destination:
        destination.publish(result)
    if experiment.error:
        raise experiment.error
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


def load_task(scenario: str | os.PathLike | Block, *, set: Block | None = None) -> Task:
    """A scenario's task, without running it: its `data`, `algorithm` and `setting`, as in a run."""
    source = Source.of(scenario).with_values(set or {})
    with source.locating():
        return Experiment(source.parse()).evaluator.task
