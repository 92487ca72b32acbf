"""Figures of a run's metrics as it went on, with its faults marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netsim.base.units import SIZE, TIME
from netsim.emulator.injector import FaultSpan
from netsim.experiment.interfaces import Chart
from netsim.experiment.observer import AXES, NOT_METRICS, WAITING
from netsim.experiment.result import Curve, Result
from netsim.report import style
from netsim.report.axes import (
    count_axis,
    is_leftmost,
    legend_above,
    panels,
    plotted,
    quantity_axis,
    unit_axis,
    value_axis,
)
from netsim.report.run import summary
from netsim.report.text import duration, finite, shorten

WITH_CRASHED = "disagreement_with_crashed"
MEANINGS = {
    "disagreement": "Disagreement is the largest relative distance of a live site from their mean.",
    WITH_CRASHED: "The dash-dotted line also counts crashed sites, as they last were.",
    "staleness_s": "Staleness is the mean age, in seconds, of what sites hold from neighbours.",
}
MOST_PANELS = 9
MOST_FAULTS = 40
FAULT_COLORS = (style.VERMILION, style.GREEN, style.PURPLE, style.ORANGE, style.SKY)
FAULT_HATCHES = ("", "///", "\\\\\\", "...", "xxx")


def column(curve: Curve, name: str) -> np.ndarray:
    """With NaN where the value is missing or not finite."""
    values = np.array(curve.get(name) or [None] * len(curve.get("step", ())), float)
    return np.where(np.isfinite(values), values, np.nan)


def has(curve: Curve, name: str) -> bool:
    return not np.isnan(column(curve, name)).all()


def cost_axes(results: Sequence[Result]) -> list[str]:
    """The columns that are worth plotting a metric against."""
    spent = [x for x in ("wire_bytes", "time_s") if any(any(r.curve.get(x, ())) for r in results)]
    return spent[::-1] if spent and all(r.by_clock for r in results) else ["step", *spent]


def name_cost(axes: Axes, x: str, clock: str) -> None:
    """Once the data is plotted."""
    name = {"step": "iteration", "wire_bytes": "bytes sent", "time_s": clock}[x]
    axes.set_xlabel(name)
    if x == "step":
        count_axis(axes.xaxis)
    elif axes.get_xscale() == "log":
        quantity_axis(axes.xaxis, duration if x == "time_s" else SIZE.show, most=3)
    else:
        axes.set_xlim(left=0)
        unit_axis(axes.xaxis, name, TIME if x == "time_s" else SIZE)


def share_values(row: Sequence[Axes], metric: str) -> None:
    """One y axis for a row of panels."""
    for axes in row[1:]:
        axes.sharey(row[0])
    for axes in row:
        axes.tick_params(labelleft=is_leftmost(axes))
        value_axis(axes, shorten(metric) if is_leftmost(axes) else "", plotted(row))


def line(axes: Axes, curve: Curve, x: str, y: str, **look: Any) -> None:
    """A point without neighbours would be invisible, so it gets a marker."""
    values = column(curve, y)
    known = np.pad(~np.isnan(values), 1)
    if (lone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
        look = {"marker": "o", "markevery": lone.tolist(), **look}
    axes.plot(column(curve, x), values, **look)


def charts(result: Result) -> Iterator[Chart]:
    curve, headline = result.curve, result.headline
    drawable = [name for name in curve if name not in NOT_METRICS and has(curve, name)]
    if headline in drawable:
        yield _progress(result)
    others = [name for name in drawable if name != headline and not summary.is_detail(name)]
    if result.topology.sites == 1:
        others = [name for name in others if name != "disagreement"]
    # These show what the network did, so they get a figure to themselves when it misbehaved.
    agreement = [name for name in others if name.startswith(("disagreement", "staleness"))]
    if agreement and (result.faults or result.drops or agreement != ["disagreement"]):
        others = [name for name in others if name not in agreement]
        caption = " ".join(MEANINGS[name] for name in MEANINGS if name in agreement)
        yield _other_metrics(result, "agreement", "Agreement among the sites", agreement, caption)
    if others:
        yield _other_metrics(result, "metrics", "The other metrics", others, "")


def _progress(result: Result) -> Chart:
    name, costs = result.headline, cost_axes([result])
    baselines = [baseline for baseline, curve in result.baseline_curves.items() if has(curve, name)]
    against = {"step": "iteration", "wire_bytes": "bytes", "time_s": summary.clock(result)}
    *first, last = (against[x] for x in costs)
    caption = f"{'Higher' if name in result.higher_is_better else 'Lower'} is better."
    caption += " Curves are of a sample of the sites and data, so may end off the final value."
    if len(early := column(result.curve, "time_s")[column(result.curve, WAITING) > 0]):
        caption += f" Until {duration(early[-1])}, some sites had nothing to score."
    if baselines and len(costs) > 1:
        caption += " Except by iteration, baselines show their last value."
    return Chart(
        "progress",
        f"Progress: {name} against {' and '.join(filter(None, [', '.join(first), last]))}",
        partial(_draw_progress, result, costs, baselines),
        _table(result, AXES, [name]),
        caption + _fault_caption(result),
    )


def _draw_progress(result: Result, costs: list[str], baselines: list[str], figure: Figure) -> None:
    name, row = result.headline, panels(figure, len(costs), gap=0.3)
    for axes, x in zip(row, costs, strict=True):
        line(axes, result.curve, x, name, label=shorten(summary.method(result), 20))
        for baseline in baselines:
            baseline_line(axes, baseline, result.baseline_curves[baseline], x, name)
        name_cost(axes, x, summary.clock(result))
        _mark_faults(axes, result, x)
        if result.target is not None:
            axes.axhline(result.target, color=style.GREY, linewidth=0.8, label="target")
    share_values(row, name)
    legend_above(figure)


def baseline_line(axes: Axes, baseline: str, curve: Curve, x: str, name: str) -> None:
    if x == "step" and len(curve[name]) > 1:
        line(axes, curve, x, name, label=baseline, **style.BASELINES[baseline])
    elif finite(last := curve[name][-1]):
        axes.axhline(last or 0, label=baseline, **style.BASELINES[baseline])


def _other_metrics(
    result: Result, name: str, title: str, metrics: list[str], caption: str
) -> Chart:
    shown = [metric for metric in metrics if metric != WITH_CRASHED or len(metrics) == 1]
    if len(shown) > MOST_PANELS:
        caption += f" The first {MOST_PANELS} are drawn, and the CSV file has all."
    draw = partial(_draw_metrics, result, shown[:MOST_PANELS])
    table = _table(result, ["step", "time_s"], metrics)
    return Chart(name, title, draw, table, caption + _fault_caption(result))


def _draw_metrics(result: Result, metrics: list[str], figure: Figure) -> None:
    across, x = 2 if len(metrics) == 4 else 3, cost_axes([result])[0]
    grid = panels(figure, len(metrics), across=across, height=1.6, left=0.68, gap=0.7)
    for axes, name in zip(grid, metrics, strict=True):
        line(axes, result.curve, x, name, label=shorten(summary.method(result), 20))
        if name == "disagreement" and has(result.curve, WITH_CRASHED):
            _with_crashed(axes, result.curve, x)
        for baseline, curve in result.baseline_curves.items():
            if has(curve, name) and not summary.is_zero_for(baseline, name):
                baseline_line(axes, baseline, curve, x, name)
        value_axis(axes, shorten(name, 26), plotted([axes]))
        name_cost(axes, x, summary.clock(result))
        _mark_faults(axes, result, x)
    legend_above(figure)


def _with_crashed(axes: Axes, curve: Curve, x: str) -> None:
    """While no site is down it is the plain disagreement, so the line leaves that and returns."""
    with_crashed = column(curve, WITH_CRASHED)
    values = np.where(np.isnan(with_crashed), column(curve, "disagreement"), with_crashed)
    look: dict[str, Any] = {"color": style.VERMILION, "linestyle": style.DASHES[2], "zorder": 1.9}
    axes.plot(column(curve, x), values, label="with crashed sites", **look)


def _table(result: Result, costs: Sequence[str], metrics: Sequence[str]) -> dict[str, list[Any]]:
    """A row for each point of each line."""
    curves = [(summary.method(result), result.curve), *result.baseline_curves.items()]
    return stacked("method", curves, [*costs, *metrics])


def stacked(
    key: str, curves: Sequence[tuple[str, Curve]], names: Sequence[str]
) -> dict[str, list[Any]]:
    table: dict[str, list[Any]] = {name: [] for name in (key, *names)}
    for owner, curve in curves:
        rows = len(curve.get("step", ()))
        for name, values in table.items():
            values += [owner] * rows if name == key else curve.get(name, [None] * rows)
    return table


def _throughout(fault: FaultSpan) -> bool:
    return not fault.start_s and fault.end_s is None


def _shaded(result: Result) -> list[FaultSpan]:
    return [fault for fault in result.faults if not _throughout(fault)][:MOST_FAULTS]


def _fault_caption(result: Result) -> str:
    caption, shaded = "", len(_shaded(result))
    if shaded:
        which = f"the first {shaded} faults" if shaded == MOST_FAULTS else "faults"
        caption += f" Shading shows when {which} held."
    if kinds := dict.fromkeys(fault.kind for fault in result.faults if _throughout(fault)):
        caption += f" Faults that held throughout are not shaded: {', '.join(kinds)}."
    return caption


def _mark_faults(axes: Axes, result: Result, x: str) -> None:
    faults = _shaded(result)
    kinds = list(dict.fromkeys(fault.kind for fault in faults))
    limits = axes.get_xlim()
    for kind, (start, end) in dict.fromkeys((f.kind, _extent(result, f, x)) for f in faults):
        look = kinds.index(kind) % len(FAULT_COLORS)
        axes.axvspan(
            limits[0] if start is None else start,
            limits[1] if end is None else end,
            label=shorten(kind.rpartition(":")[2].replace("_", " "), 16),
            facecolor=(FAULT_COLORS[look], 0.1),
            edgecolor=(FAULT_COLORS[look], 0.4),
            hatch=FAULT_HATCHES[look],
            linewidth=0.5,
            zorder=0,
        )
    axes.set_xlim(limits)


def _extent(result: Result, fault: FaultSpan, x: str) -> tuple[float | None, float | None]:
    """Where a fault starts and ends on this axis; None for the axis's own end."""
    if x == "time_s":
        return fault.start_s, fault.end_s
    steps, positions = column(result.curve, "step"), column(result.curve, x)
    if result.by_clock:
        times = [fault.start_s, fault.end_s or 0]
        first, last = np.interp(times, column(result.curve, "time_s"), positions).tolist()
        return first, None if fault.end_s is None else last

    def at(step: int | None) -> float:
        return float(np.interp(-1 if step is None else step, steps, positions))

    start = None if fault.start_step is None else at(fault.start_step)
    return start, None if fault.end_s is None else at(fault.end_step)
