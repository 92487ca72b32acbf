"""Which cell of a sweep reaches its target soonest, and for how many bytes and joules."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure

from netsim.base.units import ENERGY, SIZE
from netsim.experiment.interfaces import Chart
from netsim.report import style
from netsim.report.axes import legend_above, named_rows
from netsim.report.sweep import charts
from netsim.report.sweep.findings import BYTES, JOULES, TIME_TO_TARGET, VIRTUAL_TIME, Findings
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, duration, number, shorten
from netsim.sweeps.manifest import Cell

MOST_ROWS = 40
# By its column: each cost's name, how to show it, and the cost of a whole run that it is part of.
COSTS: dict[str, tuple[str, Callable[[float], str], str]] = {
    TIME_TO_TARGET: ("time", duration, VIRTUAL_TIME),
    "bytes_to_target": ("bytes", SIZE.show, BYTES),
    "joules_to_target": ("joules", ENERGY.show, JOULES),
}
NOTE = (
    "Means are of the trials that reached the target, so they flatter a cell in which some did "
    "not. Such cells come last."
)


def goal(findings: Findings) -> str:
    """The target in words."""
    value, *others = set(findings.targets.values())
    return "its target" if others else f"{findings.headline} {number(value)}"


def answer(findings: Findings) -> str:
    """Who is first and whether that is chance, who is cheapest, and who never gets there."""
    whole = [cell for cell in findings.by_time_to_target if findings.always_reaches(cell)]
    if not whole:
        return f"No cell reaches {goal(findings)} in every trial."
    first, *rest = whole
    text = f"The first to reach {goal(findings)} is {first.label}, in {_cost(findings, first)}."
    if rest and (lead := findings.lead(first, rest[0], TIME_TO_TARGET)).trials > 1:
        verdict = "is more than chance" if lead.low > 0 else "may be chance"
        text += f" Its lead over {rest[0].label} {verdict}."
    for cost in _costs(findings)[1:] if rest else ():
        least = min(whole, key=lambda cell: findings.of(cell, cost).mean)
        text += f" {least.label} needs the fewest {COSTS[cost][0]}, {_cost(findings, least, cost)}."
    if short := findings.by_time_to_target[len(whole) :]:
        more = f" and {len(short) - 1:,} more" * (len(short) > 1)
        text += f" {short[0].label}{more} did not always get there."
    return text


def table(findings: Findings, most: int) -> Tabulation:
    costs = _costs(findings)
    rows = [
        [
            shorten(cell.label, 60),
            _reached(findings, cell),
            *(_cost(findings, cell, c) for c in costs),
        ]
        for cell in findings.by_time_to_target[:most]
    ]
    return Tabulation([f"To {goal(findings)}", "reached", *(COSTS[c][0] for c in costs)], rows)


def chart(findings: Findings) -> Iterator[Chart]:
    cells, costs = findings.by_time_to_target, _costs(findings)
    if any(findings.of(cell, TIME_TO_TARGET).trials for cell in cells):
        reached = {"reached": [findings.of(cell, TIME_TO_TARGET).trials for cell in cells]}
        yield Chart(
            "to_target",
            f"What it takes to reach {goal(findings)}",
            partial(_draw, findings, cells[:MOST_ROWS], costs),
            charts.table_of(findings, cells, costs) | reached,
            f"{charts.about_bands(findings)} {NOTE}{charts.omitted(cells[:MOST_ROWS], cells)}",
        )


def _costs(findings: Findings) -> list[str]:
    return list(COSTS)[: 3 if findings.has_energy else 2]


def _reached(findings: Findings, cell: Cell) -> str:
    count = findings.of(cell, TIME_TO_TARGET).trials
    return f"{count} of {findings.manifest.trials}" if count else "never"


def _cost(findings: Findings, cell: Cell, cost: str = TIME_TO_TARGET) -> str:
    trials, mean, _, high = findings.of(cell, cost)
    show = COSTS[cost][1]
    if not trials:
        return NOTHING
    return f"{show(mean)} \N{PLUS-MINUS SIGN} {show(high - mean)}" if high > mean else show(mean)


def _draw(findings: Findings, cells: list[Cell], costs: list[str], figure: Figure) -> None:
    whole = np.array(list(map(findings.always_reaches, cells)))
    names = [
        textwrap.fill(shorten(cell.label, 40), 22) + f" ({_reached(findings, cell)})" * (not all_)
        for cell, all_ in zip(cells, whole, strict=True)
    ]
    grid, rows = named_rows(figure, len(costs), names, 0.3), np.arange(len(cells))
    for axes, cost in zip(grid, costs, strict=True):
        mean, low, high = charts.estimates(findings, cells, cost)
        axes.hlines(rows, low, high, color=style.BLUE)
        for some, fill, label in ((whole, style.BLUE, "every trial"), (~whole, "white", "some")):
            if np.isfinite(mean[some]).any():
                look = {"color": style.BLUE, "mfc": fill, "label": f"reached in {label}"}
                axes.plot(mean[some], rows[some], "o", **look)  # type: ignore[arg-type]
        charts.cost_axis(axes, "x", COSTS[cost][2], mean)
    legend_above(figure)
