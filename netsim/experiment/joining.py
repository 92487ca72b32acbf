"""Whether each site gained by joining: its model alone, shared, and adapted at home."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netsim.base.beside import shared_out
from netsim.experiment.evaluator import Evaluator
from netsim.experiment.interfaces import Adapted, Recorded, Task
from netsim.experiment.result import Result
from netsim.experiment.store import ADAPTED

ROWS = "own", "others", "new"  # on which a model is scored
MODELS = {"alone": "_alone", "shared": "", "adapted": "_adapted"}  # with their columns' endings
NOT_FOR_PUBLISHING = (
    "adapted.npz is not for publishing: a model adapted at home is fitted to its site's samples "
    "without noise, so it lies outside the guarantee"
)


def column(rows: str, model: str) -> str:
    """Its name in a result's `sites`, such as own_error_alone."""
    return f"{rows}_error{MODELS[model]}"


@dataclass
class Joining:
    """What is to be added to a result. Columns are by site index, and lack the sites not judged."""

    columns: dict[str, dict[int, Any]] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    centralized: dict[int, float] = field(default_factory=dict)  # its error on each site's samples

    def add_to(self, result: Result, indexes: Sequence[int]) -> None:
        """`indexes` are those of the sites in the result's table."""
        result.sites |= {name: list(map(own.get, indexes)) for name, own in self.columns.items()}
        result.arrays |= self.arrays
        result.warnings += self.warnings
        for metrics, name, own in (
            (result.metrics, "own_error", self.columns.get("own_error")),
            (result.metrics, "own_error_adapted", self.columns.get("own_error_adapted")),
            (result.baselines.get("local", {}), "own_error", self.columns.get("own_error_alone")),
            (result.baselines.get("centralized", {}), "own_error", self.centralized),
        ):
            if own:
                metrics[name] = float(np.mean([*own.values()]))


def judge_sites(
    evaluator: Evaluator,
    shared: Mapping[int, Recorded],
    alone: Mapping[int, Recorded],
    adapt: bool,
    progress: Callable[[float, float | None], None] = lambda *_: None,
    centralized: Recorded | None = None,
) -> Joining:
    """From sites' last states in the run and in the baselines. No site sends anything.

    To `adapt`, a site that is not in `alone` first learns alone.
    """
    joining, ids, noted = Joining(), evaluator.setting.sites, dict[str, list[str]]()
    if evaluator.scenario.algorithm.task.site_errors is Task.site_errors and not adapt:
        return joining
    holders = sorted(shared.keys() - evaluator.setting.without_data)
    states = {"alone": dict(alone), "shared": dict(shared), "adapted": dict[int, Recorded]()}

    def at_home(done: int, index: int) -> tuple[Recorded, Adapted]:
        progress(done, len(holders))
        return evaluator.at(
            index, functools.partial(_adapt, index, shared[index], alone.get(index))
        )

    jobs = [functools.partial(at_home, *pair) for pair in enumerate(holders) if adapt]
    for index, (lone, adapted) in zip(holders, shared_out(jobs), strict=False):
        states["alone"][index] = lone
        states["adapted"][index] = adapted.state
        joining.columns.setdefault("chosen", {})[index] = adapted.chosen
        for name, array in adapted.state.items():
            joining.arrays[f"{ADAPTED}{ids[index]}.{name}"] = array
        if adapted.note:
            noted.setdefault(adapted.note, []).append(str(ids[index]))
    states["centralized"] = dict.fromkeys(holders, centralized) if centralized else {}

    def judge(index: int) -> dict[str, dict[str, float]]:
        known = {model: own[index] for model, own in states.items() if own.get(index)}
        return {model: _errors(evaluator, index, state) for model, state in known.items()}

    judged = list(shared_out([functools.partial(judge, index) for index in holders]))
    for model, (index, errors) in itertools.product(MODELS, zip(holders, judged, strict=True)):
        for rows, error in errors.get(model, {}).items():
            joining.columns.setdefault(column(rows, model), {})[index] = error
    for index, errors in zip(holders, judged, strict=True):
        if "own" in errors.get("centralized", {}):
            joining.centralized[index] = errors["centralized"]["own"]
    for note, names in noted.items():
        some = ", ".join(names[:6]) + f" and {len(names) - 6:,} more" * (len(names) > 6)
        joining.warnings.append(f"site{'s' * (len(names) > 1)} {some}: {note}")
    if joining.arrays and evaluator.setting.private:
        joining.warnings.append(NOT_FOR_PUBLISHING)
        joining.arrays[f"{ADAPTED}warning"] = np.array(NOT_FOR_PUBLISHING)
    return joining


def _adapt(
    index: int, shared: Recorded, alone: Recorded | None, evaluator: Evaluator
) -> tuple[Recorded, Adapted]:
    task, latest = evaluator.task, dict(alone or {})
    if not latest and task.raw_bytes(index):
        algorithm = evaluator.scenario.algorithm.alone(index, task)
        evaluator.alone(algorithm, index, lambda record: latest.update(record.values))
    return latest, task.adapt(index, shared, latest or None)


def _errors(evaluator: Evaluator, index: int, state: Recorded) -> dict[str, float]:
    totals: dict[str, np.ndarray] = {}
    for part in evaluator.site_errors(index, state):
        for rows, mean in part.items():
            totals[rows] = totals.get(rows, 0) + np.array(mean, float)
    return {rows: float(total / count) for rows, (total, count) in totals.items() if count}
