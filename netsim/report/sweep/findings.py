"""What a sweep found: the numbers behind its page, its figures and its terminal report."""

from __future__ import annotations

import math
from collections import Counter
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from netsim.sweeps.manifest import FINISHED, Cell, Contents, Manifest, Run
from netsim.sweeps.result import SweepResult, intervals

BYTES, VIRTUAL_TIME = "bytes.wire", "virtual_time_s"
JOULES = "energy.total_j"
TIME_TO_TARGET = "time_to_target_s"
GAP = "gap_to_centralized"  # the leading metric less that baseline's, in the same trial
ROUNDING = 1e-12


class Estimate(NamedTuple):
    """A mean over trials, and the ends of its confidence interval."""

    trials: int = 0
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan


class Findings:
    """`metric` is the one that the report leads with, or empty if no run gave any.

    `cut_off` counts the runs that a budget stopped, and `targets` has each target, by cell id.
    """

    def __init__(self, contents: Contents, folder: Path) -> None:
        self.contents, self.manifest, self.folder = contents, contents.manifest, folder
        self.result = SweepResult(contents, folder)
        self.finished = [run for _, _, run in contents.finished()]
        self.cut_off = Counter(c.id for c, _, run in contents.in_order() if _is_cut_off(c, run))
        targets = {c.id: c.settings["evaluation"].get("target") for c in self.manifest.cells}
        self.targets = {cell: value for cell, value in targets.items() if value is not None}
        self.headline = next((run.headline for run in self.finished), "")  # which they are of
        names = dict.fromkeys(name for run in self.finished for name in run.columns)
        self.metrics = [n.removeprefix("metrics.") for n in names if n.startswith("metrics.")]
        self.manifest = _titled_apart(self.manifest, self.metrics)
        wanted = (self.manifest.metric, *(run.headline for run in self.finished))
        self.metric = next((name for name in wanted if name and name in self.metrics), "")
        self.measure = f"metrics.{self.metric}"
        self.higher_is_better = any(self.metric in run.higher_is_better for run in self.finished)
        columns = {name: f"baselines.{name}.{self.metric}" for name in ("centralized", "local")}
        self.baselines = {name: column for name, column in columns.items() if column in names}
        pooled = (run.columns.get(columns["centralized"]) or 0 for run in self.finished)
        if all(abs(float(value)) < ROUNDING for value in pooled):  # as its disagreement is
            self.baselines.pop("centralized", None)

    def of(self, cell: Cell, measure: str | None = None) -> Estimate:
        """By default, of the leading metric."""
        return self._estimates.get((cell.label, measure or self.measure), Estimate())

    @cached_property
    def _estimates(self) -> dict[tuple[str, str], Estimate]:
        rows = self.result.summary[["cell", "measure", *Estimate._fields]].itertuples(index=False)
        found = {(cell, measure): Estimate(*rest) for cell, measure, *rest in rows}
        if baseline := self.baselines.get("centralized"):
            gaps = self._rows.assign(value=self._rows[self.measure] - self._rows[baseline])
            found |= {(cell, GAP): gap for cell, gap in _by_cell(gaps).items()}
        return found

    def mean(self, cell: Cell, measure: str | None = None) -> float:
        """Rounded so that equal cells are equal: a cost as it is shown, a metric to 12 places."""
        mean = self.of(cell, measure).mean
        return float(f"{mean:.3g}") if measure in (BYTES, VIRTUAL_TIME, JOULES) else round(mean, 12)

    @cached_property
    def has_energy(self) -> bool:
        """Whether every run counted its joules."""
        return bool(self.finished) and all(JOULES in run.columns for run in self.finished)

    def costs(self, cell: Cell) -> tuple[float, float]:
        return self.mean(cell, BYTES), self.mean(cell, VIRTUAL_TIME)

    def badness(self, cell: Cell) -> float:
        return -self.mean(cell) if self.higher_is_better else self.mean(cell)

    @cached_property
    def ranked(self) -> list[Cell]:
        """The cells that have the metric, best first, and among equals cheapest first.

        Those that a budget cut off stay out, unless all were, or the budget is what is varied.
        """
        cells = [cell for cell in self.manifest.cells if self.of(cell).trials]
        if not any(key.partition(".")[0] == "stop" for key in self.manifest.varied):
            cells = [cell for cell in cells if not self.cut_off[cell.id]] or cells
        return sorted(cells, key=lambda cell: (self.badness(cell), *self.costs(cell)))

    def equals(self, cell: Cell, measure: str | None = None) -> list[Cell]:
        """The ranked cells that have the same mean as this one, itself among them."""
        return [c for c in self.ranked if self.mean(c, measure) == self.mean(cell, measure)]

    def frontier(self, cost: str) -> list[Cell]:
        """The cells that no other beats in both the metric and `cost`, cheapest first."""
        found: list[Cell] = []
        for cell in sorted(self.ranked, key=lambda cell: self.mean(cell, cost)):
            if not found or self.badness(cell) < self.badness(found[-1]):
                found.append(cell)
        return found

    @cached_property
    def leads(self) -> dict[str, Estimate]:
        """How much better the best cell is than each that does not equal it, the closest first.

        They are taken trial by trial, since pairing cancels the luck of the draw.
        """
        rows, best = self._rows, self.ranked[0]
        own = rows[rows["cell"] == best.label].set_index("trial")[self.measure]
        ahead = (rows["trial"].map(own) - rows[self.measure]) * (1 if self.higher_is_better else -1)
        found = _by_cell(rows.assign(value=ahead))
        return {c.label: found[c.label] for c in self.ranked[len(self.equals(best)) :]}

    @cached_property
    def by_time_to_target(self) -> list[Cell]:
        """The cells with a target, by the trials in which they reached it, and then by time."""

        def rank(cell: Cell) -> tuple[int, float]:
            time = self.of(cell, TIME_TO_TARGET)
            return -time.trials, time.mean if time.trials else 0

        return sorted((cell for cell in self.manifest.cells if cell.id in self.targets), key=rank)

    def always_reaches(self, cell: Cell) -> bool:
        return self.of(cell, TIME_TO_TARGET).trials == self.manifest.trials

    def lead(self, cell: Cell, other: Cell, cost: str) -> Estimate:
        """How much less it costs than the other, trial by trial."""
        costs = self._rows.pivot(index="trial", columns="cell", values=cost).astype(float)
        saved = costs.assign(cell="", value=costs[other.label] - costs[cell.label])
        return _by_cell(saved)[""]

    @cached_property
    def _rows(self) -> Any:
        """Those of results.csv that means are taken over."""
        rows = self.result.runs[self.result.runs["status"].isin(FINISHED)]
        return rows.astype(dict.fromkeys([self.measure, *self.baselines.values()], float))


def _is_cut_off(cell: Cell, run: Run) -> bool:
    arrived = cell.settings["stop"].get("target") and run.columns.get(TIME_TO_TARGET) is not None
    return run.status == "budget" and not arrived


def _by_cell(rows: Any) -> dict[str, Estimate]:
    found = intervals(rows, ["cell"]).itertuples(index=False)
    return {cell: Estimate(*rest) for cell, *rest in found}


def _titled_apart(manifest: Manifest, metrics: list[str]) -> Manifest:
    """A varied key keeps its full name if a metric has its short one, as `loss` may."""
    axes = [
        factor.model_copy(update={"title": ", ".join(factor.keys)})
        if set(factor.title.split(", ")) & set(metrics)
        else factor
        for factor in manifest.axes
    ]
    return manifest.model_copy(update={"axes": axes})
