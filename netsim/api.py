"""The calls that run things."""

from __future__ import annotations

import functools
import os
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal

import networkx as nx

from netsim.base.errors import InputError
from netsim.experiment import store
from netsim.experiment.experiment import Experiment
from netsim.experiment.result import Result
from netsim.experiment.source import Source
from netsim.network.topology import Topology, WeightRule
from netsim.protocols.compression import Codec, Compressor
from netsim.runtime.emulation import Emulation, Program
from netsim.runtime.outcome import Outcome
from netsim.runtime.settings import Conditions

Block = Mapping[str, Any]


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
) -> Outcome:
    """Run `program` at every site of `graph`. The blocks are those of a scenario.

    Raises `Stalled` or `SiteFailed`, whose `result` holds what was measured until then.
    """
    emulation = emulate(
        program,
        graph,
        data=data,
        weights=weights,
        compression=compression,
        **{"links": links, "faults": list(faults), "compute": compute, "stop": stop},
        **{"seed": seed, "engine": engine},
    )
    outcome = emulation.run()
    if emulation.error:
        raise emulation.error
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    return outcome


def emulate(
    program: Program,
    graph: nx.Graph | Topology,
    *,
    data: Mapping[Hashable, Any] | None = None,
    weights: WeightRule = "metropolis",
    compression: Block | str | None = None,
    **conditions: Any,
) -> Emulation:
    """An emulation that has not started, from the arguments of `simulate`."""
    topology = graph if isinstance(graph, Topology) else Topology(graph, weights)
    try:
        by_index = {topology.index(site): value for site, value in (data or {}).items()}
    except InputError as error:
        raise error.under("data") from None
    return Emulation(
        program,
        topology,
        Conditions.parse({key: block for key, block in conditions.items() if block is not None}),
        data=by_index.get,
        encoder=functools.partial(Compressor, Codec.parse(compression)) if compression else None,
    )


def run(
    scenario: str | os.PathLike | Block,
    *,
    set: Block | None = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> Result:
    """Run a scenario, given as a path or a dict, with dotted keys `set` to other values.

    With `out`, the result and its report are stored there, also if the run fails or is
    interrupted. Raises `InputError`, `Stalled` or `SiteFailed`.
    """
    source = Source.of(scenario).with_values(set or {})
    with source.locating():
        experiment = Experiment(source.parse())
    if out is not None:
        store.check_destination(Path(out), overwrite)
    result = experiment.run()
    if out is not None:
        publish(result, Path(out), overwrite)
    if experiment.error:
        raise experiment.error
    if result.status == "interrupted":
        raise KeyboardInterrupt
    return result


def publish(result: Result, folder: Path, overwrite: bool) -> None:
    """Store a result and draw its report. `result.folder` says where."""
    from netsim.report.run_page import write_report

    if not overwrite and (folder / "result.json").exists():  # another run got there meanwhile
        folder = store.new_folder(folder.resolve())
    store.save(result, folder)
    write_report(result, folder)
