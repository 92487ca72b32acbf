"""Panels, ticks and legends that figures share."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from netsim.base.units import SIZE, Dimension
from netsim.report.style import WIDTH
from netsim.report.text import duration

ACROSS = 3  # panels in a row
LEGEND_ROW = 0.17  # inches


def panels(
    figure: Figure,
    count: int,
    *,
    across: int = ACROSS,
    height: float = 1.8,
    left: float = 0.62,
    gap: float = 0.62,
    top: float = 0.1,
) -> list[Axes]:
    """A grid with margins fixed in inches: measuring them takes longer than all the drawing."""
    columns, rows, bottom = min(count, across), math.ceil(count / across), 0.45
    width, tall = (WIDTH - left - 0.25 - gap * (columns - 1)) / columns, height + bottom
    figure.set_layout_engine("none")
    figure.set_size_inches(WIDTH, top + rows * tall)
    inch = np.tile(1 / figure.get_size_inches(), 2)
    corners = [divmod(place, columns) for place in range(count)]
    return [
        figure.add_axes(
            tuple(inch * (left + x * (width + gap), (rows - 1 - y) * tall + bottom, width, height))
        )
        for y, x in corners
    ]


def legend_above(figure: Figure, entries: Iterable[tuple[str, Any]], across: int = 5) -> None:
    """Of labels and their artists. Leave `legend_room` for it."""
    labels, artists = zip(*entries, strict=True)
    figure.legend(artists, labels, loc="upper center", ncols=across, borderaxespad=0.1)


def legend_room(entries: int, across: int = 5) -> float:
    return 0.15 + LEGEND_ROW * math.ceil(entries / across)


def inches(names: Iterable[str], points: float) -> float:
    """The width of the widest name."""
    font, measure = FontProperties(size=points), text_to_path.get_text_width_height_descent
    return max(measure(name, font, ismath=False)[0] for name in names) / 72


def size_axis(axis: Axis, most: int = 4) -> None:
    """Ticks such as 10 MB."""
    _few_ticks(axis, most)
    axis.set_major_formatter(lambda value, _: SIZE.show(value) if value > 0 else "0")


def time_axis(axis: Axis, most: int = 4) -> None:
    """Ticks such as 5 ms."""
    _few_ticks(axis, most)
    axis.set_major_formatter(lambda value, _: duration(value) if value > 0 else "0")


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


def value_axis(axes: Axes, name: str, series: Iterable[Sequence[float] | np.ndarray]) -> None:
    """The y axis of a metric: logarithmic where the values span decades."""
    values = np.concatenate([np.empty(0), *series])
    values = values[np.isfinite(values)]
    axes.set_ylabel(name)
    axes.grid(axis="y")
    if len(values) and values.min() > 0 and values.max() / 100 > values.min():
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(numticks=7))
        axes.yaxis.set_minor_locator(ticker.NullLocator())
    else:
        axes.yaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="y", scilimits=(-3, 4), useOffset=False)
