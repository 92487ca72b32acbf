"""Panels, ticks and legends that figures share."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from netsim.base.units import Dimension
from netsim.report.style import FONT, WIDTH

LEGEND_ROW = 0.17  # inches


def panels(
    figure: Figure,
    count: int,
    *,
    across: int = 3,
    height: float = 1.8,
    left: float = 0.62,
    gap: float = 0.62,
) -> list[Axes]:
    """A grid with margins fixed in inches: measuring them takes longer than all the drawing."""
    whole, bottom = figure.get_figwidth(), 0.45
    columns = 1 if is_narrow(figure) else min(count, across)
    rows = math.ceil(count / columns)
    width, tall = (whole - left - 0.25 - gap * (columns - 1)) / columns, height + bottom
    figure.set_layout_engine("none")
    figure.set_figheight(0.1 + rows * tall)
    inch = np.tile(1 / figure.get_size_inches(), 2)
    corners = [divmod(place, columns) for place in range(count)]
    return [
        figure.add_axes(
            tuple(inch * (left + x * (width + gap), (rows - 1 - y) * tall + bottom, width, height))
        )
        for y, x in corners
    ]


def named_rows(
    figure: Figure, count: int, names: list[str], pitch: float, across: int = 3
) -> list[Axes]:
    """Panels with a row for each name, from 0 at the top, `pitch` inches apart."""
    left = 0.25 + inches(line for name in names for line in name.split("\n"))
    height = 0.3 + pitch * len(names)
    grid = panels(figure, count, across=across, height=height, left=left, gap=0.35)
    for axes in grid:
        axes.set_yticks(range(len(names)), names if is_leftmost(axes) else [""] * len(names))
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.grid(axis="y")
    return grid


def is_narrow(figure: Figure) -> bool:
    """Whether it is for a phone, where panels stand one above the other."""
    return figure.get_figwidth() < WIDTH


def is_leftmost(axes: Axes) -> bool:
    return axes.get_position().x0 == axes.figure.axes[0].get_position().x0


def width_of(axes: Axes) -> float:
    """In inches."""
    return axes.bbox.width / axes.figure.dpi


def legend_above(figure: Figure) -> None:
    """Of all that was drawn with a label, in a strip that is added above the panels."""
    entries = {}  # by colour too: a user may well give a line the name of a baseline
    for axes in figure.axes:
        for artist, name in zip(*axes.get_legend_handles_labels(), strict=True):
            entries[name, isinstance(artist, Line2D) and str(artist.get_color())] = artist
    names = [name for name, _ in entries]
    rows = math.ceil(len(names) / max(1, int(figure.get_figwidth() / (0.55 + inches(names)))))
    before = figure.get_figheight()
    figure.set_figheight(before + 0.05 + LEGEND_ROW * rows)
    shrink = np.tile([1, before / figure.get_figheight()], 2)
    for axes in figure.axes:
        axes.set_position(tuple(shrink * axes.get_position().bounds))
    across = math.ceil(len(names) / rows)
    figure.legend(entries.values(), names, loc="upper center", ncols=across, borderaxespad=0.1)


def inches(names: Iterable[str], points: float = FONT) -> float:
    """The width of the widest name."""
    font, measure = FontProperties(size=points), text_to_path.get_text_width_height_descent
    return max(measure(name, font, ismath=False)[0] for name in names) / 72


def quantity_axis(axis: Axis, show: Callable[[float], str], most: int = 4) -> None:
    """Ticks such as 10 MB or 5 ms."""
    _few_ticks(axis, most)
    axis.set_major_formatter(lambda value, _: show(value) if value > 0 else "0")


def unit_axis(axis: Axis, name: str, dimension: Dimension, most: int = 4) -> None:
    """A linear axis with its unit in its name. Call it once the data is plotted."""
    unit = dimension.show(max(0, axis.get_data_interval()[1])).split()[1]
    axis.set_label_text(f"{name} ({unit.replace('us', 'µs')})")
    _few_ticks(axis, most)
    axis.set_major_formatter(lambda value, _: f"{value / dimension.units[unit]:,.10g}")


def count_axis(axis: Axis, most: int = 4) -> None:
    """Whole ticks, such as 20 k."""
    _few_ticks(axis, most, whole=True)
    axis.set_major_formatter(ticker.EngFormatter(useMathText=False))


def _few_ticks(axis: Axis, most: int, whole: bool = False) -> None:
    """At most `most` ticks besides the first."""
    if axis.get_scale() == "log":
        axis.set_major_locator(ticker.LogLocator(numticks=most + 1))
        axis.set_minor_locator(ticker.NullLocator())
    else:
        axis.set_major_locator(
            ticker.MaxNLocator(most + 1, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
        )


def plotted(grid: Iterable[Axes], which: str = "y") -> np.ndarray:
    """The finite coordinates of the lines in these panels."""
    lines = [getattr(line, f"get_{which}data")() for axes in grid for line in axes.lines]
    values = np.concatenate([np.empty(0), *lines])
    return values[np.isfinite(values)]


def value_axis(axes: Axes, name: str, values: np.ndarray) -> None:
    """The y axis of a metric: logarithmic where its `values` span decades."""
    axes.set_ylabel(name)
    axes.grid(axis="y")
    if len(values) and values.min() > 0 and values.max() / 100 > values.min():
        axes.set_yscale("log")
        _few_ticks(axes.yaxis, 6)
    else:
        _few_ticks(axes.yaxis, 4)
        axes.ticklabel_format(axis="y", scilimits=(-4, 4), useOffset=False)
