"""Before and after, for the page of `netsim apply`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from algorithms.use.inputs import Input
from netsim import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Versions = Mapping[str, np.ndarray]  # of the same values, by title; the result comes last
ROWS = 6  # shown one by one
WINDOWS = 8  # the length of the stretch of a signal that is shown
DETAIL = 128  # the side of the enlarged part of a picture, in pixels
MISSING = (0.8, 0.1, 0.2)  # the colour of a missing pixel
INKS = ("black", "#a0a0a0", "#0072b2")  # counted from the end: the result, the input, the original


def side_by_side(given: Input, versions: Versions, start: int) -> Chart:
    """A tile that begins at `start` on the first axis. Of rows, the first few are shown."""
    title = "Before and after"
    if given.kind == "rows":
        rows = {name: own[:ROWS].reshape(len(own[:ROWS]), -1) for name, own in versions.items()}
        return some_rows(rows, given, title)
    *_, before, after = versions.values()
    change = np.abs(np.nan_to_num(after - before)) + np.isnan(before) * np.ptp(_range(after))
    stacked = change.ndim - (2 if given.kind == "signal" else 3)
    totals = change.sum(axis=tuple(range(stacked, change.ndim)))
    place = np.unravel_index(totals.argmax(), totals.shape)
    versions = {name: own[place] for name, own in versions.items()}
    if given.kind == "signal":
        return _signal(versions, change[place], given, 0 if stacked else start, title)
    if not given.recording.colour:
        channel = change[place].sum(axis=(0, 1)).argmax()
        versions = {name: own[..., channel] for name, own in versions.items()}
    kind = given.recording.values.dtype
    return _picture(versions, kind == np.uint8 and not given.recording.scale, title)


def _picture(versions: Versions, in_bytes: bool, title: str) -> Chart:
    result = list(versions.values())[-1]
    low, high = (0, 255) if in_bytes else _range(result)
    part = tuple(slice(max(0, (n - DETAIL) // 3), None) for n in result.shape[:2])
    enlarged = min(result.shape[:2]) >= 2 * DETAIL

    def draw(figure: Figure) -> None:
        across = figure.get_figwidth() / len(versions)
        heights = [min(result.shape[0] / result.shape[1], 2)] + [1] * enlarged
        figure.set_figheight(0.35 + across * sum(heights))
        grid = figure.subplots(len(heights), len(versions), squeeze=False, height_ratios=heights)
        for column, (name, pixels) in zip(grid.T, versions.items(), strict=True):
            colours = _colours(pixels, low, high)
            column[0].imshow(colours)
            column[0].set_title(name, fontsize=min(10, 6 * across))
            if enlarged:
                column[1].imshow(colours[part][:DETAIL, :DETAIL], interpolation="nearest")
        for axes in grid.flat:
            axes.set_axis_off()

    gaps = [int(np.isnan(pixels).sum()) for pixels in versions.values()]
    notes = ["A detail is enlarged below." * enlarged, "Red is missing." * any(gaps)]
    table: dict[str, list] = {"picture": list(versions), "missing": gaps}
    return Chart("before_and_after", title, draw, table, " ".join(filter(None, notes)))


def _range(values: np.ndarray) -> tuple[float, float]:
    known = values[~np.isnan(values)]
    return (known.min(), known.max()) if known.size else (0, 1)


def _colours(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    shades = np.atleast_3d((pixels - low) / (high - low or 1)).clip(0, 1)
    return np.where(np.isnan(shades).any(axis=2, keepdims=True), MISSING, shades)


def _signal(versions: Versions, change: np.ndarray, given: Input, start: int, title: str) -> Chart:
    window, names = given.layout.window or 1, given.recording.channels
    peak, channel = np.unravel_index(change.argmax(), change.shape)
    first = max(0, min(int(peak) - WINDOWS * window // 2, len(change) - WINDOWS * window))
    time = np.arange(first, min(len(change), first + WINDOWS * window))
    shown = {name: signal[time, channel] for name, signal in versions.items()}
    time += start

    def draw(figure: Figure) -> None:
        grid = figure.subplots(len(shown), sharex=True, sharey=True)
        for axes, (name, signal) in zip(grid, shown.items(), strict=True):
            axes.plot(time, signal, linewidth=0.9, marker="." * bool(np.isnan(signal).any()), ms=2)
            axes.set_title(name)
        grid[-1].set_xlabel("position in the signal")

    lead = names[int(channel)] if names else channel + 1
    where = f"Channel {lead}, around the place that changed most."
    return Chart("before_and_after", title, draw, {"position": time, **shown}, where)


def some_rows(shown: Versions, given: Input, title: str) -> Chart:
    image = given.image_shape
    count, dim = next(iter(shown.values())).shape

    def as_lines(figure: Figure) -> None:
        grid = figure.subplots(-(-count // 2), min(count, 2), sharex=True, squeeze=False).ravel()
        for row, axes in enumerate(grid[:count]):
            for (name, rows), ink in zip(shown.items(), INKS[-len(shown) :], strict=True):
                axes.plot(rows[row], ".-", color=ink, lw=0.9, ms=2, label=name if not row else None)
        for axes in grid[count:]:
            axes.set_axis_off()
        figure.legend(loc="outside upper center", ncols=len(shown))

    def as_pictures(figure: Figure) -> None:
        grid = figure.subplots(len(shown), count, squeeze=False)
        ranges = [_range(row) for row in list(shown.values())[-1]]
        for line, (name, rows) in zip(grid, shown.items(), strict=True):
            for axes, row, (low, high) in zip(line, rows, ranges, strict=True):
                axes.imshow(_colours(row.reshape(image), low, high), interpolation="nearest")
                axes.set_axis_off()
            line[0].set_title(name, loc="left")

    table = {"sample": np.arange(count).repeat(dim), **{n: r.ravel() for n, r in shown.items()}}
    pictures = len(image) == 2 or (image[2:] == (3,) and len(given.layout.sides) < 3)
    return Chart("before_and_after", title, as_pictures if pictures else as_lines, table)


def scores_chart(given: Input, scores: np.ndarray) -> Chart:
    """`scores` has the shape of the grid of cuts, or one number for each row."""

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        if given.kind == "picture":
            *stack, height, width, _ = given.recording.arranged().shape
            others = [axis for axis in range(scores.ndim) if axis - len(stack) not in (0, 1)]
            highest = np.fmax.reduce(scores, axis=tuple(others))
            shown = axes.imshow(highest, cmap="magma", extent=(0, width, height, 0))
            figure.colorbar(shown, label="score")
            axes.grid(visible=False)
        else:
            points = scores.reshape(-1, scores.shape[-1]) if scores.ndim > 2 else scores
            axes.plot(points, ".", markersize=3, rasterized=len(scores) > 5000)
            axes.set(xlabel=given.noun, ylabel="score")

    caption = "A score is the squared residual: what the dictionary can't explain of a sample."
    caption += " Each place shows its highest." * (given.kind == "picture" and scores.ndim > 2)
    return Chart("scores", "Anomaly scores", draw, {"score": scores.ravel()}, caption)
