"""The figures of how the cells of a sweep learn."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from netsim.experiment.interfaces import Chart
from netsim.experiment.observer import WAITING
from netsim.report import style
from netsim.report.axes import count_axis, legend_above, panels, plotted, value_axis, width_of
from netsim.report.sweep.charts import about_bands, band, cost_axis, omitted, scored, some_families
from netsim.report.sweep.families import Families, spread
from netsim.report.sweep.findings import BYTES, VIRTUAL_TIME, Findings
from netsim.report.text import shorten
from netsim.sweeps.manifest import Cell

MOST_LINES = len(style.COLORS) - 1  # in a panel of curves; black is the baseline's


def curves(findings: Findings) -> Iterator[Chart]:
    """The metric by iteration, a panel for each family; and by time and bytes, across them."""
    frame, families = findings.result.curves, Families(findings.manifest)
    frame = frame[frame["measure"].isin([findings.metric, "wire_bytes"])]
    points = dict(iter(frame.groupby(["cell", "series", "measure"])))
    cells = [c for c in scored(findings) if (c.label, "network", findings.metric) in points]
    if not cells or frame["step"].nunique() < 2:
        return
    levels = set(spread(sorted({families.level(cell) for cell in cells}), MOST_LINES))
    shown = [cell for cell in some_families(families, cells) if families.level(cell) in levels]
    by_family = (families.name, families.level_label)
    caption = f"{about_bands(findings)} Curves use the evaluation's subsets of samples and sites."
    if findings.manifest.trials > 1:
        caption += " The scale fits the means, so a wide band runs off it."
    yield Chart(
        "curves",
        f"Mean {findings.metric} by iteration",
        partial(_draw, findings, points, shown, *by_family, None),
        frame[frame["measure"] == findings.metric].to_dict("list"),
        caption + omitted(shown, cells),
    )
    split = by_family[::-1] if len(families.among(shown)) > 1 else by_family
    timed = findings.result.curves_by_time
    timed = timed[timed["measure"].isin([findings.metric, WAITING]) & (timed["time_s"] > 0)]
    by_time = dict(iter(timed.groupby(["cell", "series", "measure"])))
    if racing := [cell for cell in shown if (cell.label, "network", findings.metric) in by_time]:
        yield Chart(
            "curves_by_time",
            f"Mean {findings.metric} by virtual time",
            partial(_draw, findings, by_time, racing, *split, VIRTUAL_TIME),
            timed.to_dict("list"),
            "A trial that has ended counts with its last value. A line is faint while some sites "
            "have recorded nothing, and so are left out of it." + omitted(racing, cells),
        )
    shown = [cell for cell in shown if findings.of(cell, BYTES).mean > 0]
    if len(shown) > 1:
        split = by_family[::-1] if len(families.among(shown)) > 1 else by_family
        yield Chart(
            "curves_by_bytes",
            f"Mean {findings.metric} by bytes sent",
            partial(_draw, findings, points, shown, *split, BYTES),
            frame[frame["series"] == "network"].to_dict("list"),
            "Each point is an iteration, at the mean of the bytes sent by then."
            + omitted(shown, cells),
        )


def _draw(
    findings: Findings,
    points: dict[tuple[str, str, str], Any],
    cells: list[Cell],
    panel_of: Callable[[Cell], str],
    line_of: Callable[[Cell], str],
    cost: str | None,
    figure: Figure,
) -> None:
    titles, lines = (list(dict.fromkeys(map(name, cells))) for name in (panel_of, line_of))
    grid = _titled_panels(figure, titles, bool(cost))
    for cell in cells:
        axes, name = grid[panel_of(cell)], line_of(cell)
        own = points[cell.label, "network", findings.metric]
        x = own["time_s"].to_numpy() if cost == VIRTUAL_TIME else own["step"].to_numpy() + 1
        if cost == BYTES:
            sent = points[cell.label, "network", "wire_bytes"].set_index("step")["mean"]
            x = sent[own["step"]].where(lambda size: size > 0).to_numpy()
        look = style.series(lines.index(name)) | {"markevery": max(1, len(x) // 6)}
        values = own[["mean", "low", "high"]].to_numpy().T
        if (waiting := points.get((cell.label, "network", WAITING))) is not None:
            whole = min(len(x) - 1, np.flatnonzero(waiting["mean"]).max(initial=-1) + 1)
            axes.plot(x[: whole + 1], values[0, : whole + 1], color=look["color"], alpha=0.3)
            x, values = x[whole:], values[:, whole:]
        band(axes, x, values, label=shorten(name, 48), **look)
    spent = plotted(grid.values(), "x")
    for title, axes in grid.items():
        family = [cell.label for cell in cells if panel_of(cell) == title]
        if findings.metric == findings.headline:
            for value in {findings.targets.get(c.id) for c in cells if panel_of(c) == title} - {
                None
            }:
                axes.axhline(value or 0, color=style.GREY, linewidth=0.8, label="target")
        for name in () if cost else findings.baselines:
            found = (points.get((cell, name, findings.metric)) for cell in family)
            for own in {tuple(own["mean"]): own for own in found if own is not None}.values():
                values = own[["mean", "low", "high"]].to_numpy().T
                band(axes, own["step"] + 1, values, label=name, **style.BASELINES[name])
    means = plotted(grid.values())
    for axes in grid.values():
        value_axis(axes, findings.metric, means)
        if cost:
            cost_axis(axes, "x", cost, spent)
        else:
            axes.set_xlabel("iterations done")
            count_axis(axes.xaxis, most=5)
    _fit_means(grid[titles[0]], means)
    legend_above(figure)


def _fit_means(axes: Axes, means: np.ndarray) -> None:
    """Let the bands of a few trials run off the panel, or they would flatten the curves."""
    least, most, (bottom, top) = np.nanmin(means), np.nanmax(means), axes.get_ylim()
    if most > least and axes.get_yscale() == "linear":
        margin = 0.2 * (most - least)
        axes.set_ylim(max(bottom, least - margin), min(top, most + margin))
    elif most > least:
        axes.set_ylim(least / 2, most * 2)


def _titled_panels(figure: Figure, titles: list[str], share_x: bool) -> dict[str, Axes]:
    """Panels on one vertical scale."""
    across = 2 if len(titles) == 4 else 3
    grid = panels(figure, len(titles), across=across, height=1.9 if titles[1:] else 2.8)
    for title, axes in zip(titles, grid, strict=True):
        if title:
            box = axes.get_position()
            axes.set_position((box.x0, box.y0, box.width, 0.87 * box.height))
            width = round(15 * width_of(axes))  # characters
            axes.set_title(
                textwrap.fill(shorten(title, 2 * width - 4), width), pad=3, fontsize=style.FONT
            )
        if axes is not grid[0]:
            axes.sharey(grid[0])
            if share_x:
                axes.sharex(grid[0])
    return dict(zip(titles, grid, strict=True))
