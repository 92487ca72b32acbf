"""What a run cost in joules: what they bought, what they went on, and which sites paid."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from netsim.base.units import ENERGY
from netsim.experiment.interfaces import Chart
from netsim.experiment.observer import JOULES
from netsim.experiment.result import Result
from netsim.report import style
from netsim.report.axes import legend_above, panels, plotted, unit_axis, value_axis
from netsim.report.page import Content
from netsim.report.run import curves, summary
from netsim.report.run.positions import positions
from netsim.report.tables import Tabulation
from netsim.report.text import share, shorten

MOST_LINES = 5000
NAMED = 3  # of the sites that spent most
COLOR_BAR = 0.75  # inches


def section(result: Result) -> Iterator[Content]:
    if not (energy := result.energy):
        return
    yield summary.energy(result)
    if curves.has(result.curve, result.headline) and curves.has(result.curve, JOULES):
        yield _bought(result)
    for title, parts in (("By cause", energy.by_cause), ("By phase", energy.by_phase)):
        largest_first = sorted(parts.items(), key=lambda part: -part[1])
        rows = [[name, ENERGY.show(j), share(j, energy.total_j)] for name, j in largest_first if j]
        yield Tabulation([title, "energy", "share"], rows)
    yield _map(result)


def _bought(result: Result) -> Chart:
    name = result.headline
    better = "Higher" if name in result.higher_is_better else "Lower"
    return Chart(
        "energy",
        f"What a joule buys: {name} against energy",
        partial(_draw_bought, result),
        {column: result.curve[column] for column in ("step", JOULES, name)},
        f"{better} is better. Each point is an iteration, at the joules that all sites had used.",
    )


def _draw_bought(result: Result, figure: Figure) -> None:
    name, [axes] = result.headline, panels(figure, 1)
    look = {"label": shorten(summary.method(result), 20), "marker": "o"}
    curves.line(axes, result.curve, JOULES, name, **look)
    for baseline, curve in result.baseline_curves.items():
        if curves.has(curve, name):
            curves.baseline_line(axes, baseline, curve, JOULES, name)
    axes.set_xlim(left=0)
    unit_axis(axes.xaxis, "energy used", ENERGY)
    value_axis(axes, shorten(name), plotted([axes]))
    legend_above(figure)


def _map(result: Result) -> Chart:
    sites = result.sites
    left = any(joules is not None for joules in sites["remaining_j"])
    caption = "Sites are where they ended." if "x_m" in sites else "Sites are laid out by links."
    caption += " Lines join those between which a message passed."
    spent = (f"{sites['id'][n]} ({ENERGY.show(sites[JOULES][n])})" for n in _spenders(result))
    caption += f" The sites that spent most are named: {', '.join(spent)}."
    columns = ["id", *(name for name in sites if name.endswith(("_j", "_m"))), "died_s"]
    return Chart(
        "energy_map",
        "The energy left at each site" if left else "The energy used at each site",
        partial(_draw_map, result, "remaining_j" if left else JOULES),
        {name: sites[name] for name in columns},
        caption,
    )


def _spenders(result: Result) -> np.ndarray:
    return np.argsort(-np.array(result.sites[JOULES]), kind="stable")[:NAMED]


def _draw_map(result: Result, column: str, figure: Figure) -> None:
    sites, links, (points, _) = result.sites, result.links, positions(result)
    width = min(figure.get_figwidth() - 0.6 - COLOR_BAR, 4.2)
    across, up = np.ptp(points, axis=0) + 0.1 * np.ptp(points, axis=0).max() + 1e-9
    height = float(np.clip(width * up / across, 1.2, 3.6))
    [axes] = panels(figure, 1, height=height)
    box, inch = axes.get_position(), 1 / figure.get_figwidth()
    left = (1 - (width + COLOR_BAR - 0.5) * inch) / 2
    axes.set_position((left, box.y0, width * inch, box.height))
    bar = figure.add_axes((left + (width + 0.08) * inch, box.y0, 0.1 * inch, box.height))

    ends = np.array([links["sender"], links["receiver"]], int).T[np.array(links["delivered"]) > 0]
    ends = np.unique(np.sort(ends), axis=0)[:MOST_LINES]
    axes.add_collection(LineCollection(list(points[ends]), colors="#cfcfcf", lw=0.5, zorder=1))
    joules = np.array(sites[column], float)
    dead, mains = ~np.isnan(np.array(sites["died_s"], float)), np.isnan(joules)
    size, live = float(np.clip(700 * width / len(points), 4, 45)), ~dead & ~mains
    least, most = np.nanmin(joules), np.nanmax(joules)
    scale = Normalize(least if least < (1 - 1e-6) * most else 0, most or 1)
    x, y = points.T
    dots = axes.scatter(x[live], y[live], size, joules[live], norm=scale, ec=style.BLACK, lw=0.4)
    others = ((dead, "X", style.VERMILION, "battery empty"), (mains, "s", style.GREEN, "on mains"))
    for chosen, marker, color, label in others:
        if chosen.any():
            axes.scatter(x[chosen], y[chosen], size, color, marker=marker, lw=0, label=label)
    for site, side in zip(_spenders(result), ((5, 5), (-5, 5), (5, -11)), strict=False):
        axes.annotate(
            shorten(str(sites["id"][site]), 12),
            points[site],
            side,  # each its own, since the busiest sites are often neighbours
            textcoords="offset points",
            ha="left" if side[0] > 0 else "right",
            weight="bold",
            bbox={"fc": "white", "alpha": 0.8, "lw": 0, "pad": 0.5},
        )
    axes.set_aspect("equal", "datalim")
    if "x_m" in sites:
        axes.set(xlabel="x (m)", ylabel="y (m)")
    else:
        axes.set_axis_off()
    figure.colorbar(dots, bar)
    unit_axis(bar.yaxis, "energy used" if column == JOULES else "energy left", ENERGY)
    if not live.all():
        legend_above(figure)
