"""The figure of where each cell of a sweep ends up, and at what cost."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netsim.experiment.interfaces import Chart
from netsim.report import style
from netsim.report.axes import (
    inches,
    is_narrow,
    legend_above,
    named_rows,
    panels,
    plotted,
    value_axis,
    width_of,
)
from netsim.report.sweep import charts
from netsim.report.sweep.charts import COSTS, band, cost_axis, estimates
from netsim.report.sweep.families import Families, spread
from netsim.report.sweep.findings import GAP, Findings
from netsim.report.text import shorten
from netsim.sweeps.manifest import Cell

MOST_ROWS = 40


def finals(findings: Findings) -> Iterator[Chart]:
    """The metric, bytes and time of every cell."""
    families, cells = Families(findings.manifest), charts.scored(findings)
    if len(cells) < 2:
        return
    if families.along.ordered:
        shown = charts.some_families(families, cells)
        draw = partial(_draw_along, findings, families, shown)
    else:
        best = {cell.id for cell in sorted(cells, key=findings.badness)[:MOST_ROWS]}
        shown = [cell for cell in cells if cell.id in best]
        draw = partial(_draw_rows, findings, shown)
    measures = [*_scores(findings), *findings.baselines.values(), *COSTS]
    title = f"Final {findings.metric}, bytes and time"
    caption = charts.about_bands(findings)
    if "centralized" in findings.baselines:
        caption += " The gap is to the cell's own baseline in the same trial."
    caption += charts.omitted(shown, cells)
    yield Chart("comparison", title, draw, charts.table_of(findings, cells, measures), caption)


def _scores(findings: Findings) -> dict[str, str]:
    """The measures of quality to draw, with their names."""
    gap = {GAP: "gap to centralized"} if "centralized" in findings.baselines else {}
    return {findings.measure: findings.metric, **gap}


def _draw_along(findings: Findings, families: Families, cells: list[Cell], figure: Figure) -> None:
    places = families.numbers() or list(range(len(families.along.levels)))
    columns: dict[float, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: places[families.level(cell)]):
        columns.setdefault(places[families.level(cell)], []).append(cell)
    scores = _scores(findings)
    grid = panels(figure, len(scores) + 2, across=4 - len(scores), left=0.75, gap=0.8)
    for axes, measure in zip(grid, (*scores, *COSTS), strict=True):
        for place, (name, family) in enumerate(families.among(cells).items()):
            family.sort(key=lambda cell: places[families.level(cell)])
            x = [places[families.level(cell)] for cell in family]
            look = style.series(place) | {"label": shorten(name or "network", 48)}
            values = estimates(findings, family, measure)
            band(axes, x, values, **look)
            charts.mark_cut_off(axes, findings, family, x, values[0])
        for name in findings.baselines if axes is grid[0] else ():
            best, look = charts.best_baseline(findings, name, list(columns.values()))
            axes.plot(list(columns), best, **look)
        if measure in COSTS:
            cost_axis(axes, "y", measure, plotted([axes]))
        else:
            value_axis(axes, scores[measure], plotted([axes]))
        if measure == GAP and axes.get_yscale() == "linear":
            axes.axhline(0, **style.BASELINES["centralized"], zorder=1)
        _mark_levels(axes, families, list(columns))
    legend_above(figure)


def _mark_levels(axes: Axes, families: Families, places: list[float]) -> None:
    factor = families.along
    axes.set_xlabel(shorten(factor.keys[0] if families.numbers() else factor.title, 34))
    if not families.numbers():
        names = [shorten(factor.levels[int(place)].short, 16) for place in places]
        fitting = width_of(axes) / (0.1 + inches(names))
        stride = math.ceil(len(names) / fitting)
        axes.set_xticks(places[::stride], names[::stride])
    elif places[0] > 0 and places[-1] > 20 * places[0]:
        axes.set_xscale("log")
        ticks = spread(places, 4)
        axes.set_xticks(ticks, [f"{place:g}" for place in ticks])
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        whole = all(float(place).is_integer() for place in places)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))


def _draw_rows(findings: Findings, cells: list[Cell], figure: Figure) -> None:
    characters, pitch = (22, 0.32) if is_narrow(figure) else (44, 0.2)
    names = [textwrap.fill(shorten(cell.label, 40), characters) for cell in cells]
    rows, scores = np.arange(len(cells)), _scores(findings)
    grid = named_rows(figure, len(scores) + 2, names, pitch, across=4 - len(scores))
    for axes, measure in zip(grid, (*scores, *COSTS), strict=True):
        mean, low, high = estimates(findings, cells, measure)
        axes.hlines(rows, low, high)
        axes.plot(mean, rows, "o", label="network")
        charts.mark_cut_off(axes, findings, cells, mean, rows)
        if measure in COSTS:
            cost_axis(axes, "x", measure, mean)
        else:
            axes.set_xlabel(scores[measure])
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
    for (name, column), marker in zip(findings.baselines.items(), "|x", strict=False):
        mean, color = estimates(findings, cells, column)[0], style.BASELINES[name]["color"]
        grid[0].plot(mean, rows, marker, color=color, markersize=6, label=name)
    legend_above(figure)
