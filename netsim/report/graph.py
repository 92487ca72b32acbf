"""The network, drawn with the load on its links."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from netsim.experiment.interfaces import Chart
from netsim.experiment.result import Result
from netsim.report import style
from netsim.report.axes import size_axis
from netsim.report.layout import positions
from netsim.report.text import counted, label

LEVELS = 16  # of load; each is one path, which draws far faster than a path for every edge
INK = 500  # the most line to draw, in widths of the drawing; any more is a solid blot
NAMED_UP_TO = 50  # sites
ARROWS_UP_TO = 500  # links
SHADES = ListedColormap(colormaps["viridis_r"](np.linspace(0.15, 1, LEVELS)))


def chart(result: Result) -> Chart:
    points, located = positions(result)
    ends, loads = _edges(result)
    lengths = np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1)
    # Ties are shuffled, so that equal links are thinned evenly.
    order = np.lexsort((np.random.default_rng(0).random(len(loads)), -loads))
    shown = order[np.cumsum(lengths[order]) <= INK * np.ptp(points, axis=0).max()]

    directed = result.topology.directed
    caption = f"Darker, wider lines carried more bytes{'' if directed else ', both ways together'}."
    if len(shown) < len(loads):
        caption += f" The busiest {len(shown):,} of {len(loads):,} are drawn."
    if located.any():
        caption += " Sites are placed by longitude and latitude."
        if missing := int((~located).sum()):
            caption += f" Hollow marks are {counted(missing, 'site')} without coordinates."
    if not all(result.sites["alive"]):
        caption += " Crosses are sites that were down at the end."
    ids = result.sites["id"]
    names = {end: [ids[site] for site in result.links[end]] for end in ("sender", "receiver")}
    draw = partial(_draw, result, points, located, ends[shown], loads[shown])
    return Chart("network", "The network and its load", draw, result.links | names, caption)


def _edges(result: Result) -> tuple[np.ndarray, np.ndarray]:
    """The two sites of each edge, and its bytes."""
    sites, links = result.topology.sites, result.links
    ends = np.array([links["sender"], links["receiver"]])
    if not result.topology.directed:
        ends.sort(axis=0)
    keys, edge = np.unique(ends[0] * sites + ends[1], return_inverse=True)
    return np.column_stack(np.divmod(keys, sites)), np.bincount(edge, links["wire_bytes"])


def _draw(
    result: Result,
    points: np.ndarray,
    located: np.ndarray,
    ends: np.ndarray,
    loads: np.ndarray,
    figure: Figure,
) -> None:
    wide, tall = np.ptp(points, axis=0)
    figure.set_layout_engine("none")
    figure.set_size_inches(style.WIDTH, np.clip(5.6 * tall / (wide or 1e-9), 1.8, 4))
    axes = figure.add_axes((0.01, 0.01, 0.85, 0.98))
    axes.set_axis_off()
    axes.set_aspect("equal", adjustable="datalim")
    axes.margins(0.07)
    scale = ScalarMappable(Normalize(0, loads.max() or 1), SHADES)
    _draw_edges(axes, points[ends], loads / (loads.max() or 1), result.topology.directed)
    _draw_sites(axes, result, points, hollow=~located & located.any())
    bar = figure.colorbar(scale, figure.add_axes((0.875, 0.2, 0.014, 0.6)), label="bytes sent")
    bar.outline.set_visible(False)
    size_axis(bar.ax.yaxis)


def _draw_edges(axes: Axes, segments: np.ndarray, loads: np.ndarray, directed: bool) -> None:
    """`loads` are shares of the largest."""
    widest = float(np.clip(12 / np.sqrt(len(segments)), 0.12, 2.2))
    levels = np.where(loads > 0, np.minimum(loads * LEVELS, LEVELS - 1).astype(int), -1)
    for level in np.unique(levels):
        own = segments[levels == level]
        broken = np.concatenate([own, np.full((len(own), 1, 2), np.nan)], axis=1).reshape(-1, 2)
        color = SHADES(level) if level >= 0 else "#cfcfcf"
        width = widest * (0.4 + 0.6 * (level + 1) / LEVELS)
        axes.plot(*broken.T, color=color, linewidth=width, solid_capstyle="round")
        if directed and len(segments) <= ARROWS_UP_TO:
            along = own[:, 1] - own[:, 0]
            along /= np.linalg.norm(along, axis=1, keepdims=True).clip(1e-12)
            head: dict[str, Any] = {"headwidth": 7, "headlength": 10, "headaxislength": 9}
            axes.quiver(
                *(0.3 * own[:, 0] + 0.7 * own[:, 1]).T,
                *along.T,
                **head,
                color=color,
                pivot="middle",
                units="inches",
                width=0.006 + 0.002 * width,
                scale_units="width",
                scale=55,
                zorder=2,
            )


def _draw_sites(axes: Axes, result: Result, points: np.ndarray, hollow: np.ndarray) -> None:
    alive = np.array(result.sites["alive"])
    size = float(np.clip(45 / np.sqrt(len(points)), 0.9, 5.5))
    dot: dict[str, Any] = {"linestyle": "", "marker": "o", "markersize": size, "zorder": 3}
    axes.plot(*points[alive & ~hollow].T, **dot, color="#222", mec="white", mew=size / 10)
    axes.plot(*points[alive & hollow].T, **dot, color="white", mec="#222", mew=size / 8)
    cross = dot | {"marker": "X", "markersize": max(3, 1.7 * size)}
    axes.plot(*points[~alive].T, **cross, color=style.VERMILION, mec="white", mew=0.4)
    if len(points) <= NAMED_UP_TO:
        _name_sites(axes, result, points)


def _name_sites(axes: Axes, result: Result, points: np.ndarray) -> None:
    """The busiest first, leaving out a name that would cover another."""
    axes.autoscale_view()
    axes.apply_aspect()
    backing = {"boxstyle": "round,pad=0.12", "facecolor": (1, 1, 1, 0.85), "linewidth": 0}
    taken: list[Any] = []
    for site in np.argsort(-np.array(result.sites["wire_bytes"]), kind="stable"):
        name = axes.annotate(
            label(result.sites["id"][site], 18),
            tuple(points[site]),
            (0, 5),
            textcoords="offset points",
            ha="center",
            fontsize=6.5,
            bbox=backing,
            zorder=4,
        )
        box = name.get_window_extent()
        if box.count_overlaps(taken):
            name.remove()
        else:
            taken.append(box)
