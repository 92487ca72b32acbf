"""The result of a sweep, as tables."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from netsim.base.display import Displayed
from netsim.experiment.result import Curve
from netsim.sweeps.folder import scenario_file
from netsim.sweeps.jobs import COLUMNS
from netsim.sweeps.manifest import Contents, Run

if TYPE_CHECKING:
    from pandas import DataFrame

CONFIDENCE = 0.95
MOST_TIMES = 200


class SweepResult(Displayed):
    """What `netsim.sweep` returns and `netsim.load_sweep` reads. The tables are pandas frames.

    Attributes:
        folder: Where it is stored, if it is.
        varied: The keys that it varies.
        missing: How many runs are still to do.
    """

    def __init__(self, contents: Contents, folder: Path | None) -> None:
        self.contents = contents
        self.folder = folder
        self.varied = contents.manifest.varied
        self.missing = contents.total - len(contents.runs)  # runs still to do

    def __repr__(self) -> str:
        return f"<SweepResult of {len(self.contents.runs)} runs over {self.varied}>"

    @cached_property
    def runs(self) -> DataFrame:
        """A row for each run, as in results.csv.

        The columns are each varied key; `cell`, `trial`, `seed` and `algorithm.kind`; `status`,
        `cause` and `warnings`; the fields of a `Result` joined by dots, such as `metrics.error` and
        `bytes.wire`; and `scenario`, the cell's file. There is no wall time, so that the table is
        the same however many jobs ran.
        """
        import pandas as pd

        return pd.DataFrame(run_columns(self.contents))

    @cached_property
    def summary(self) -> DataFrame:
        """A row for each cell and `measure`: `trials`, `mean`, and the 95% `low` and `high`."""
        import pandas as pd

        values = [
            (cell.label, name, float(value))
            for cell, _, run in self.contents.finished()
            for name, value in run.columns.items()
            if isinstance(value, int | float) and not isinstance(value, bool)
        ]
        frame = pd.DataFrame(values, columns=["cell", "measure", "value"])
        return self._with_varied(intervals(frame, ["cell", "measure"]))

    @cached_property
    def curves(self) -> DataFrame:
        """The same for each step, of the network and of each baseline: curves.csv."""
        points: dict[str, list[tuple]] = {}
        for cell, runs in self._by_cell().items():
            steps = sorted(
                {step or 0 for run in runs for step in run.curves["network"].get("step", ())}
            )
            for run in runs:
                curves = dict(run.curves)
                if run.by_clock:
                    curves["network"] = _held(curves["network"], "step", steps)
                points.setdefault(cell, []).extend(_points(cell, curves, "step"))
        return self._estimates(points, "step")

    @cached_property
    def curves_by_time(self) -> DataFrame:
        """The same for the network at each `time_s`, from each trial's latest point by then.

        A trial that has ended counts with its last point. Of many times, 200 are kept.
        """
        points: dict[str, list[tuple]] = {}
        for cell, runs in self._by_cell().items():
            own = [curve for run in runs if (curve := run.curves["network"])]
            start = max((curve["time_s"][0] or 0 for curve in own), default=0)
            times = sorted({time or 0 for curve in own for time in curve["time_s"]})
            times = [time for time in times if time >= start]
            times = times[:: -(len(times) // MOST_TIMES + 1)][::-1]
            held = ({"network": _held(curve, "time_s", times)} for curve in own)
            points[cell] = [point for curves in held for point in _points(cell, curves, "time_s")]
        return self._estimates(points, "time_s")

    def _by_cell(self) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = {}
        for cell, _, run in self.contents.finished():
            runs.setdefault(cell.label, []).append(run)
        return runs

    def _estimates(self, points: dict[str, list[tuple]], axis: str) -> DataFrame:
        import pandas as pd

        by = ["cell", "series", "measure", axis]
        frames = (pd.DataFrame(rows, columns=[*by, "value"]) for rows in points.values() or [[]])
        return self._with_varied(pd.concat([intervals(frame, by) for frame in frames]))

    def _with_varied(self, frame: DataFrame) -> DataFrame:
        manifest = self.contents.manifest
        cells = {cell.label: manifest.values(cell) for cell in manifest.cells}
        for place, key in enumerate(self.varied):
            frame.insert(place, key, [cells[label][key] for label in frame["cell"]])
        return frame.reset_index(drop=True)


def _points(cell: str, curves: Mapping[str, Curve], axis: str) -> Iterator[tuple]:
    for series, curve in curves.items():
        for name in [name for name in curve if name != axis]:
            yield from (
                (cell, series, name, *at) for at in zip(curve[axis], curve[name], strict=True)
            )


def _held(curve: Curve, axis: str, places: list[Any]) -> Curve:
    """The curve at these places on an axis: at each, its latest row that is not beyond it."""
    rows = {place: bisect.bisect(curve.get(axis, []), place) - 1 for place in places}  # type: ignore[type-var]
    rows = {place: row for place, row in rows.items() if row >= 0}
    return {name: [own[row] for row in rows.values()] for name, own in curve.items()} | {
        axis: list(rows)
    }


def intervals(frame: DataFrame, by: list[str]) -> DataFrame:
    """Each group's mean `value` and t interval. One trial has none; NaN is left out."""
    from scipy.special import stdtrit

    groups = frame.astype({"value": float}).groupby(by, sort=False)["value"]
    found = groups.agg(trials="count", mean="mean", error="sem").reset_index()
    half = stdtrit(found["trials"] - 1, (1 + CONFIDENCE) / 2) * found.pop("error")
    return found.assign(low=found["mean"] - half, high=found["mean"] + half)


def run_columns(contents: Contents) -> dict[str, list[Any]]:
    rows = [
        {
            **run.columns,
            "algorithm.kind": cell.settings["algorithm"]["kind"],
            **contents.manifest.values(cell),
            "cell": cell.label,
            "trial": trial,
            "seed": cell.seed + trial,
            "status": run.status,
            "cause": brief(run.cause) if run.cause else None,
            "warnings": "; ".join(run.warnings) or None,
            "scenario": scenario_file(cell),
        }
        for cell, trial, run in contents.in_order()
    ]
    measured = dict.fromkeys(name for _, _, run in contents.in_order() for name in run.columns)
    names = [
        *(*contents.manifest.varied, "cell", "trial", "seed", "algorithm.kind", "status"),
        *(name for key in COLUMNS for name in measured if name.partition(".")[0] == key),
        *("cause", "warnings", "scenario"),
    ]
    return {name: [row.get(name) for row in rows] for name in names}


def brief(cause: str) -> str:
    """On one line, without the frames of a traceback."""
    lines = cause.splitlines()
    if any("Traceback (most recent call last)" in line for line in lines):
        lines = [line for line in lines if not line.startswith((" ", "Traceback"))]
    return " ".join(" ".join(lines).split())
