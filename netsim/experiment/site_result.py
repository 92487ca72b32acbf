"""The result of one real site, from its checkpoint and its log of what it sent."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from netsim.base.units import SECOND
from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.identity import fingerprint
from netsim.deploy.roster import Roster, digest
from netsim.deploy.sent_log import read_sent
from netsim.emulator.outcome import EngineUse
from netsim.experiment.experiment import Experiment, summarize, versions
from netsim.experiment.interfaces import Recorded, Task
from netsim.experiment.observer import AXES
from netsim.experiment.result import Curve, PhaseTraffic, Privacy, RawData, Result, SiteRun
from netsim.experiment.tasks import name_of
from netsim.experiment.took_part import absences, stretches
from netsim.network.ledger import Bytes, Counts

CONTROL = "connection"  # the phase of greetings, receipts and the like, which are not messages


class Point(NamedTuple):
    """One `site.record`."""

    step: int
    now: int
    timestamp: str
    values: Recorded


def site_result(
    experiment: Experiment,
    roster: Roster,
    checkpoint: SiteCheckpoint,
    metrics: dict[str, float],
    baselines: dict[str, dict[str, float]],
    scores: list[tuple[Point, dict[str, float]]],
    epsilon: float,
) -> Result:
    """`epsilon` is that of all the site's runs."""
    scenario, task, kept = experiment.scenario, experiment.evaluator.task, checkpoint.kept
    sent, curve = _tally(read_sent(checkpoint.folder), scores)

    def traffic(peer: str | None = None, phase: str | None = None) -> PhaseTraffic:
        pairs = [pair for pair in sent if peer in (None, pair[0]) and phase in (None, pair[1])]
        count, payload, wire = sum((sent[pair] for pair in pairs), np.zeros(3, int)).tolist()
        seen = sum(kept.confirmed.get(pair, 0) for pair in pairs)
        messages = Counts(count, seen, 0, 0, count - seen, 0, count)
        return PhaseTraffic(messages=messages, bytes=Bytes(payload, wire))

    names = {str(roster.topology.ids[peer]): peer for peer in roster.peers}
    states = [kept.recorded or None]
    deploy = scenario.deploy and scenario.deploy.model_dump(mode="json")
    total, name, took_part = traffic(), roster.name, stretches(roster.topology.ids, kept.spans)
    name = name if isinstance(name, int) else str(name)
    # Notes on the data may count its rows or name its persons, so they are only printed.
    warnings = [it for it in experiment.warnings if it not in experiment.evaluator.data.notes]
    arrays = task.arrays(states) if task.watched else Task.arrays(task, states)
    warnings += task.doubts(arrays, [0]) if task.watched and kept.recorded else ()
    return Result(
        status="completed",
        backend="site",
        site=SiteRun(
            name=str(name),
            terms=digest(roster.terms),
            restarts=max(0, kept.lives - 1),
            epsilon_of_all_runs=epsilon if math.isfinite(epsilon) else None,
            certificates={peer: fingerprint(roster.certificates[n]) for peer, n in names.items()},
            sent_to={peer: traffic(peer) for peer in names},
            took_part=took_part,
        ),
        warnings=[*absences(took_part, str(name), kept.step), *warnings, *kept.warnings],
        algorithm=scenario.algorithm.kind,
        headline=task.headline,
        higher_is_better=sorted(task.higher_is_better),
        metrics={**metrics},
        scored_sites=1,
        baselines={name: {**scores} for name, scores in baselines.items()},
        messages=total.messages,
        bytes=total.bytes,
        drops={},
        phases={phase: traffic(phase=phase) for phase in sorted({phase for _, phase in sent})},
        virtual_time_s=kept.elapsed / SECOND,
        baseline_times_s={},
        wall_time_s=0,
        topology=summarize(roster.topology),
        raw_data=RawData(bytes=0, moved_bytes=0, site=str(name), exact=True),
        privacy=Privacy.of(experiment.guarantee, seeded=False),
        engine=EngineUse(0, {}),
        detector="timeout",
        prior_knowledge=sorted(kept.prior_used),
        faults=[],
        versions=versions(),
        data_hashes={},
        task=name_of(scenario.algorithm.task),
        curve=curve,
        baseline_curves={},
        sites={"id": [name], "alive": [True], "sent": [total.messages.sent]},
        links={},
        scenario=scenario.resolved() | {"deploy": deploy},
        arrays={
            **arrays,
            "site_ids": np.array([name]),
            "alive": np.array([True]),
        },
    )


def _tally(
    lines: Iterable[dict[str, Any]], scores: list[tuple[Point, dict[str, float]]]
) -> tuple[dict[tuple[str, str], np.ndarray], Curve]:
    """Messages, payload bytes and frame bytes by neighbour and phase; and by each point."""
    sent: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(3, int))
    due, rows = deque(scores), []

    def plot() -> None:
        point, metrics = due.popleft()
        place = point.step, point.now / SECOND, *sum(sent.values(), np.zeros(3, int)).tolist()
        rows.append(metrics | dict(zip(AXES, place, strict=True)))

    for line in lines:
        while due and due[0][0].timestamp < line["time"]:
            plot()
        is_new = "phase" in line and not line["again"]
        counts = is_new, line["payload_bytes"] if is_new else 0, line["frame_bytes"]
        sent[line["to"], line.get("phase", CONTROL)] += counts
    while due:
        plot()
    names = dict.fromkeys(name for row in rows for name in row)
    return sent, {name: [row.get(name) for row in rows] for name in names}
