"""A sweep's figures. Every band and bar is a 95% confidence interval of a mean over trials."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure

from netsim.experiment.interfaces import Chart
from netsim.experiment.sweep.manifest import Cell
from netsim.report import style
from netsim.report.axes import (
    inches,
    legend_above,
    legend_room,
    panels,
    size_axis,
    time_axis,
    value_axis,
)
from netsim.report.sweep_findings import BYTES, GAP, TIME, Estimate, Findings
from netsim.report.sweep_layout import Layout, spread
from netsim.report.text import label

FONT = style.RC["font.size"]
MOST_LINES = len(style.COLORS) - 1  # in a panel of curves; black is the baseline's
MOST_FAMILIES = 12
MOST_ROWS = 40
COSTS: dict[str, tuple[str, Callable[[Axis], None]]] = {
    BYTES: ("bytes on the wire", size_axis),
    TIME: ("virtual time", time_axis),
}


class _Legend:
    """Cells first, then what they are set against. A user may well call a cell "local"."""

    def __init__(self, names: Sequence[str]) -> None:
        """`names` are all that will come, so that the panels can leave `room` inches for them."""
        entry = 0.55 + inches((label(name, 48) for name in names), FONT)
        rows = math.ceil(len(names) / max(1, int(style.WIDTH / entry)))
        self._across = math.ceil(len(names) / rows)
        self.room = legend_room(len(names), self._across)
        self.cells: dict[str, Any] = {}
        self.others: dict[str, Any] = {}

    def draw(self, figure: Figure) -> None:
        entries = [*self.cells.items(), *self.others.items()]
        legend_above(figure, [(label(name, 48), line) for name, line in entries], self._across)


def comparison(findings: Findings) -> Iterator[Chart]:
    """The metric, bytes and time of every cell."""
    layout, cells = Layout.of(findings.manifest), _scored(findings)
    if len(cells) < 2:
        return
    if layout.is_ordered:
        shown = _some_families(layout, cells)
        draw = partial(_draw_along, findings, layout, shown)
    else:
        best = {cell.id for cell in findings.ranked[:MOST_ROWS]}
        shown = [cell for cell in cells if cell.id in best]
        draw = partial(_draw_rows, findings, shown)
    table = _table(findings, cells, [*_scores(findings), *findings.baselines.values(), *COSTS])
    title = f"Final {findings.metric}, bytes and time"
    caption = _bands(findings)
    if "centralized" in findings.baselines:
        caption += " The gap is to the cell's own baseline in the same trial."
    yield Chart("comparison", title, draw, table, caption + _omitted(shown, cells))


def _scores(findings: Findings) -> dict[str, str]:
    """The measures of quality to draw, with their names."""
    gap = {GAP: "gap to centralized"} if "centralized" in findings.baselines else {}
    return {findings.measure: findings.metric, **gap}


def _draw_along(findings: Findings, layout: Layout, cells: list[Cell], figure: Figure) -> None:
    assert layout.axis
    families, numbers = layout.families(cells), layout.numbers()
    places = numbers or list(range(len(layout.axis.levels)))
    columns: dict[float, list[Cell]] = {}
    for cell in sorted(cells, key=lambda cell: places[layout.level(cell)]):
        columns.setdefault(places[layout.level(cell)], []).append(cell)
    names = [name or "network" for name in families]
    entries = [_best_baseline(findings, n, list(columns.values()))[0] for n in findings.baselines]
    legend = _Legend([*names, *entries])
    scores = _scores(findings)
    grid = panels(
        figure, len(scores) + 2, across=4 - len(scores), top=legend.room, left=0.75, gap=0.8
    )
    for axes, measure in zip(grid, (*scores, *COSTS), strict=True):
        drawn = []
        for place, (name, family) in enumerate(zip(names, families.values(), strict=True)):
            family.sort(key=lambda cell: places[layout.level(cell)])
            x = [places[layout.level(cell)] for cell in family]
            values = _estimates(findings, family, measure)
            legend.cells[name] = _band(axes, x, values, **style.series(place))
            drawn.append(values[0])
        for name in findings.baselines if axes is grid[0] else ():
            entry, best = _best_baseline(findings, name, list(columns.values()))
            [legend.others[entry]] = axes.plot(
                list(columns), best, **style.BASELINES[name], zorder=1
            )
            drawn.append(best)
        if measure in COSTS:
            _cost_axis(axes, "y", measure, np.concatenate(drawn))
        else:
            value_axis(axes, scores[measure], drawn)
        if measure == GAP and axes.get_yscale() == "linear":
            axes.axhline(0, **style.BASELINES["centralized"], zorder=1)
        _mark_levels(axes, layout, {place: column[0] for place, column in columns.items()})
    legend.draw(figure)


def _best_baseline(
    findings: Findings, name: str, groups: list[list[Cell]]
) -> tuple[str, np.ndarray]:
    """Its entry in a legend, and its best mean in each group: methods have their own baselines."""
    means = [_estimates(findings, cells, findings.baselines[name])[0] for cells in groups]
    best = (np.fmax if findings.higher_is_better else np.fmin).reduce
    differ = any(len(np.unique(own[np.isfinite(own)])) > 1 for own in means)
    return f"best {name}" if differ else name, np.array([best(own) for own in means])


def _mark_levels(axes: Axes, layout: Layout, cells: dict[float, Cell]) -> None:
    assert layout.axis
    places, keys = sorted(cells), layout.axis.keys
    axes.set_xlabel(label(keys[0] if layout.numbers() else layout.axis.title, 34))
    if not layout.numbers():
        ticks = spread(places, 5)
        axes.set_xticks(ticks, [label(layout.tick(cells[place]), 9) for place in ticks])
    elif places[0] > 0 and places[-1] > 20 * places[0]:
        axes.set_xscale("log")
        ticks = spread(places, 4)
        axes.set_xticks(ticks, [f"{place:g}" for place in ticks])
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    else:
        whole = all(float(place).is_integer() for place in places)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=whole))


def _draw_rows(findings: Findings, cells: list[Cell], figure: Figure) -> None:
    names, rows = [label(cell.label, 40) for cell in cells], np.arange(len(cells))
    scores, legend = _scores(findings), _Legend(["network", *findings.baselines])
    grid = panels(
        figure,
        len(scores) + 2,
        across=2 if len(scores) == 2 else 3,
        height=0.3 + 0.2 * len(cells),
        left=0.25 + inches(names, FONT),
        gap=0.35,
        top=legend.room,
    )
    for axes, measure in zip(grid, (*scores, *COSTS), strict=True):
        mean, low, high = _estimates(findings, cells, measure)
        legend.cells["network"] = axes.errorbar(mean, rows, xerr=(mean - low, high - mean), fmt="o")
        leftmost = axes.get_position().x0 == grid[0].get_position().x0
        axes.set_yticks(rows, names if leftmost else [""] * len(rows))
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.grid(axis="y")
        if measure in COSTS:
            _cost_axis(axes, "x", measure, mean)
        else:
            axes.set_xlabel(scores[measure])
            axes.xaxis.set_major_locator(ticker.MaxNLocator(3))
    for (name, column), marker in zip(findings.baselines.items(), "|x", strict=False):
        mean, color = _estimates(findings, cells, column)[0], style.BASELINES[name]["color"]
        [legend.others[name]] = grid[0].plot(mean, rows, marker, color=color, markersize=6)
    legend.draw(figure)


def frontier(findings: Findings) -> Iterator[Chart]:
    layout, cells = Layout.of(findings.manifest), _scored(findings)
    if len(cells) < 2:
        return
    table = _table(findings, cells, [findings.measure, *COSTS])
    for cost in COSTS:
        efficient = {cell.id for cell in findings.frontier(cost)}
        table[f"{cost}.on_frontier"] = [cell.id in efficient for cell in cells]
    names = [cell.label for cell in spread(findings.frontier(BYTES), MOST_FAMILIES)]
    sizes = ""
    if layout.axis and len(_marked_alike(layout, cells)) < len(cells):
        first, last = layout.axis.levels[0].label, layout.axis.levels[-1].label
        sizes = f" Markers shrink from {first} to {last}."
    yield Chart(
        "frontier",
        f"The frontier of {findings.metric} against bytes, and against time",
        partial(_draw_frontier, findings, layout, cells),
        table,
        f"{_bands(findings)}{sizes} The frontier is the best that any cell reaches for at "
        f"most that cost. For bytes, from the cheapest: {'; '.join(names)}.",
    )


def _marked_alike(layout: Layout, cells: list[Cell]) -> dict[str, list[Cell]]:
    families = layout.families(cells)
    if len(cells) <= MOST_FAMILIES and (len(families) == 1 or not layout.is_ordered):
        return {cell.label: [cell] for cell in cells}
    return families if len(families) <= MOST_FAMILIES else {"": cells}


def _draw_frontier(findings: Findings, layout: Layout, cells: list[Cell], figure: Figure) -> None:
    families = _marked_alike(layout, cells)
    baselines = {name: _best_baseline(findings, name, [cells]) for name in findings.baselines}
    legend = _Legend([*families, *(entry for entry, _ in baselines.values()), "frontier"])
    grid = panels(figure, 2, top=legend.room, height=2.4)
    for axes, cost in zip(grid, COSTS, strict=True):
        for place, (name, family) in enumerate(families.items()):
            x, (y, low, high) = _estimates(findings, family, cost)[0], _estimates(findings, family)
            look = style.series(place)
            sizes = [48 - 36 * layout.share(cell) if family[1:] else 32 for cell in family]
            axes.vlines(x, low, high, color=look["color"], linewidth=0.8, alpha=0.5)
            legend.cells[name or "cells"] = axes.scatter(
                x, y, sizes, look["color"], marker=look["marker"], edgecolors="white", lw=0.15
            )
        costs, drawn = _estimates(findings, cells, cost)[0], [_estimates(findings, cells)[0]]
        x, y = (_estimates(findings, findings.frontier(cost), m)[0] for m in (cost, None))
        look = {"color": style.GREY, "linewidth": 2.5, "alpha": 0.35, "zorder": 0.9}
        [legend.others["frontier"]] = axes.step(
            [*x, costs.max()], [*y, y[-1]], where="post", **look
        )
        for name, (entry, best) in baselines.items():
            legend.others[entry] = axes.axhline(best[0], **style.BASELINES[name], zorder=1)
            drawn.append(best)
        value_axis(axes, findings.metric, drawn)
        _cost_axis(axes, "x", cost, costs)
    legend.draw(figure)


def curves(findings: Findings) -> Iterator[Chart]:
    """The metric by iteration, a panel for each family; and by bytes, across the families."""
    frame, layout = findings.result.curves, Layout.of(findings.manifest)
    frame = frame[frame["measure"].isin([findings.metric, "wire_bytes"])]
    points = dict(iter(frame.groupby(["cell", "series", "measure"])))
    cells = [c for c in _scored(findings) if (c.label, "network", findings.metric) in points]
    if not cells or frame["step"].nunique() < 2:
        return
    levels = set(spread(sorted({layout.level(cell) for cell in cells}), MOST_LINES))
    shown = [cell for cell in _some_families(layout, cells) if layout.level(cell) in levels]
    by_family = (layout.family, layout.level_label)
    caption = f"{_bands(findings)} Curves use the evaluation's subsets of samples and sites."
    yield Chart(
        "curves",
        f"Mean {findings.metric} by iteration",
        partial(_draw_curves, findings, points, shown, *by_family, False),
        frame[frame["measure"] == findings.metric].to_dict("list"),
        caption + _omitted(shown, cells),
    )
    shown = [cell for cell in shown if findings.of(cell, BYTES).mean > 0]
    if len(shown) > 1:
        split = by_family[::-1] if len(layout.families(shown)) > 1 else by_family
        yield Chart(
            "curves_by_bytes",
            f"Mean {findings.metric} by bytes sent",
            partial(_draw_curves, findings, points, shown, *split, True),
            frame[frame["series"] == "network"].to_dict("list"),
            "Each point is an iteration, at the mean of the bytes sent by then."
            + _omitted(shown, cells),
        )


def _draw_curves(
    findings: Findings,
    points: dict[tuple[str, str, str], Any],
    cells: list[Cell],
    panel_of: Callable[[Cell], str],
    line_of: Callable[[Cell], str],
    by_bytes: bool,
    figure: Figure,
) -> None:
    titles, lines = (list(dict.fromkeys(map(name, cells))) for name in (panel_of, line_of))
    baselines = [] if by_bytes else list(findings.baselines)
    legend = _Legend([*lines, *baselines])
    grid = _titled_panels(figure, titles, legend.room)
    drawn, spent = [], []
    for cell in cells:
        axes, name = grid[panel_of(cell)], line_of(cell)
        own = points[cell.label, "network", findings.metric]
        x = own["step"].to_numpy() + 1
        if by_bytes:
            sent = points[cell.label, "network", "wire_bytes"].set_index("step")["mean"]
            x = sent[own["step"]].where(lambda size: size > 0).to_numpy()
        look = style.series(lines.index(name)) | {"markevery": max(1, len(x) // 6)}
        legend.cells[name] = _band(axes, x, own[["mean", "low", "high"]].to_numpy().T, **look)
        drawn.append(own["mean"].to_numpy())
        spent.append(x)
    for title, axes in grid.items():
        family = [cell.label for cell in cells if panel_of(cell) == title]
        for name in baselines:
            found = (points.get((cell, name, findings.metric)) for cell in family)
            for own in {tuple(own["mean"]): own for own in found if own is not None}.values():
                values = own[["mean", "low", "high"]].to_numpy().T
                legend.others[name] = _band(axes, own["step"] + 1, values, **style.BASELINES[name])
                drawn.append(values[0])
    for axes in grid.values():
        value_axis(axes, findings.metric, drawn)
        if by_bytes:
            _cost_axis(axes, "x", BYTES, np.concatenate(spent))
        else:
            axes.set_xlabel("iterations done")
            axes.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    _fit_means(grid[titles[0]], np.concatenate(drawn))
    legend.draw(figure)


def _fit_means(axes: Axes, means: np.ndarray) -> None:
    """Let the bands of a few trials run off the panel, or they would flatten the curves."""
    least, most, (bottom, top) = np.nanmin(means), np.nanmax(means), axes.get_ylim()
    if most > least and axes.get_yscale() == "linear":
        margin = 0.2 * (most - least)
        axes.set_ylim(max(bottom, least - margin), min(top, most + margin))
    elif most > least:
        axes.set_ylim(least / 2, most * 2)


def _titled_panels(figure: Figure, titles: list[str], room: float) -> dict[str, Axes]:
    """Panels on one vertical scale."""
    across = 2 if len(titles) == 4 else 3
    grid = panels(figure, len(titles), across=across, top=room, height=1.9 if titles[1:] else 2.8)
    for title, axes in zip(titles, grid, strict=True):
        if title:
            box = axes.get_position()
            axes.set_position((box.x0, box.y0, box.width, 0.87 * box.height))
            axes.set_title(label(title, round(14 * box.width * style.WIDTH)), pad=3)
        if axes is not grid[0]:
            axes.sharey(grid[0])
    return dict(zip(titles, grid, strict=True))


def _band(axes: Axes, x: Any, values: np.ndarray, **look: Any) -> Any:
    mean, low, high = values
    [line] = axes.plot(x, mean, **look)
    axes.fill_between(
        x, low, high, color=look["color"], alpha=0.14 if "marker" in look else 0.07, linewidth=0
    )
    return line


def _cost_axis(axes: Axes, which: str, cost: str, values: np.ndarray) -> None:
    axis, (name, set_ticks) = getattr(axes, f"{which}axis"), COSTS[cost]
    least, most = np.nanmin(values), np.nanmax(values)
    if least > 0 and most > 20 * least:
        axes.set(**{f"{which}scale": "log"})
    else:
        axes.set(**{f"{which}lim": (0, 1.08 * most or 1)})
    axis.set_label_text(name)
    set_ticks(axis)


def _scored(findings: Findings) -> list[Cell]:
    return [cell for cell in findings.manifest.cells if findings.of(cell).trials]


def _some_families(layout: Layout, cells: list[Cell]) -> list[Cell]:
    families = spread(list(layout.families(cells).values()), MOST_FAMILIES)
    return [cell for family in families for cell in family]


def _bands(findings: Findings) -> str:
    if (trials := findings.manifest.trials) == 1:
        return "One trial."
    return f"Means over {trials:,} trials, with 95% confidence intervals."


def _omitted(shown: list[Cell], cells: list[Cell]) -> str:
    if len(shown) == len(cells):
        return ""
    return f" {len(shown):,} of {len(cells):,} cells are drawn; the CSV file has all."


def _estimates(findings: Findings, cells: list[Cell], measure: str | None = None) -> np.ndarray:
    """Three rows: the means, and the intervals' ends."""
    return np.array([findings.of(cell, measure)[1:] for cell in cells]).T


def _table(findings: Findings, cells: list[Cell], measures: list[str]) -> dict[str, list[Any]]:
    values = [findings.manifest.values(cell) for cell in cells]
    return {
        **{key: [own[key] for own in values] for key in findings.manifest.varied},
        "cell": [cell.label for cell in cells],
        "trials": [findings.of(cell).trials for cell in cells],
        **{
            f"{measure}.{part}": [getattr(findings.of(cell, measure), part) for cell in cells]
            for measure in measures
            for part in Estimate._fields[1:]
        },
    }
