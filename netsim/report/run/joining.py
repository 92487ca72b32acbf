"""Who gained by joining, in the same words for an emulated run and at a real site."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Iterator
from typing import TYPE_CHECKING

from netsim.experiment.interfaces import Chart
from netsim.experiment.joining import MODELS, ROWS, column
from netsim.experiment.result import Result
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, finite, number, shorten

if TYPE_CHECKING:
    from matplotlib.figure import Figure

LEVEL = 0.01  # a change in the error that counts as none
LISTED = 12  # sites; of more, those that gained most and least
SAMPLES = {
    "own": "its own held-out samples",
    "others": "the other sites' held-out samples",
    "new": "new persons or files",
}
MEANINGS = (
    "Alone is what a site learns from its own samples, and shared is what the sites learned "
    "together. Adapted is what a site chose at home, on samples that it set aside for that: one "
    "of those two, or the shared model refined on its own samples. The gain is the share of the "
    "error alone that joining takes off."
)


def verdict(result: Result) -> str:
    """Who gained and by how much; nothing if no site was compared with learning alone."""
    if not (gains := _gains(result, "own")):
        return ""
    ids, model = result.sites["id"], _kept(result)
    if len(gains) == 1:
        [(place, gain)] = gains.items()
        did = "gained" if gain > LEVEL else "lost" if gain < -LEVEL else "neither gained nor lost"
        text = (
            f"Site {ids[place]} {did} by joining. On its own held-out samples, against learning "
            f"alone, the {model} model has {_change(gain)}."
        )
    else:
        gained, lost = (sum(side * gain > LEVEL for gain in gains.values()) for side in (1, -1))
        worst, best = (end(gains, key=gains.__getitem__) for end in (min, max))
        most, least = _change(gains[best]), _change(gains[worst])
        span = f"{most} at best (site {ids[best]}) and {least} at worst (site {ids[worst]})"
        text = (
            f"{gained:,} of {len(gains):,} sites gained by joining, and {lost or 'none'} lost. "
            f"On a site's own held-out samples, against learning alone, the {model} model has "
            f"{f'{most} at every site' if most == least else span}."
        )
    if new := _gains(result, "new"):
        text += f" On new persons or files it has {_change(statistics.fmean(new.values()))}."
    return text


def table(result: Result, rows: str = "own") -> Tabulation:
    """Each site's errors on one kind of samples; with no rows if there is nothing to compare."""
    models = [model for model in MODELS if column(rows, model) in result.sites]
    gains, chosen = _gains(result, rows), result.sites.get("chosen") if rows == "own" else None
    places, title = list(gains), f"Each site's error on {SAMPLES[rows]}"
    if len(places) > LISTED:
        places.sort(key=lambda place: -gains[place])
        places[LISTED // 2 : -LISTED // 2] = []
        title += f", for the {LISTED} of {len(gains):,} sites that gained most and least"

    def cells(place: int) -> Iterator[str]:
        yield str(result.sites["id"][place])
        for model in models:
            error = result.sites[column(rows, model)][place]
            yield NOTHING if error is None else number(error)
        yield f"{gains[place]:+z.1%}" if finite(gains[place]) else "lost"
        yield from [chosen[place]] if chosen else []

    header = ["Site", *models, "gain", *["chosen"] * bool(chosen)]
    return Tabulation(header, [list(cells(place)) for place in places], title)


def section(result: Result) -> Iterator[str | Tabulation | Chart]:
    """For the page."""
    if not (kinds := [rows for rows in ROWS if _gains(result, rows)]):
        return
    yield table(result, kinds[0])
    yield MEANINGS if _kept(result) == "adapted" else MEANINGS.partition(" Adapted")[0]
    if len(result.sites["id"]) > 1:
        shown = {name: own for name, own in result.sites.items() if "_error" in name}
        yield Chart(
            "joining",
            "Each site's error, as a multiple of its error alone",
            functools.partial(_draw, result, kinds),
            {"id": result.sites["id"], **shown},
            "To the left of the line, joining pays.",
        )
    yield from (table(result, rows) for rows in kinds[1:])


def _kept(result: Result) -> str:
    """The model that a site ends with."""
    return "adapted" if "chosen" in result.sites else "shared"


def _gains(result: Result, rows: str, model: str | None = None) -> dict[int, float]:
    """By place in the table of sites."""
    if result.topology.sites == 1:
        return {}
    alone, joined = (
        result.sites.get(column(rows, m), ()) for m in ("alone", model or _kept(result))
    )
    pairs = enumerate(zip(alone, joined, strict=False))
    known = {place: (a, b) for place, (a, b) in pairs if finite(a) and finite(b)}
    return {p: 1 - b / a if a else -math.inf if b else 0 for p, (a, b) in known.items()}


def _change(gain: float) -> str:
    if gain == -math.inf:
        return "errors that it would not make alone"
    if abs(gain) < 0.0005:
        return "the same error"
    digits = int(abs(gain) < 0.095)
    return f"{abs(gain):,.{digits}%} {'less' if gain >= 0 else 'more'} error"


def _draw(result: Result, kinds: list[str], figure: Figure) -> None:
    from netsim.report import style
    from netsim.report.axes import inches, is_leftmost, legend_above, panels

    sites = len(result.sites["id"])
    names = [shorten(site, 18) for site in result.sites["id"]] if sites <= 2 * LISTED else []
    height = max(0.9, 0.17 * sites) if names else 1.8
    row = panels(figure, len(kinds), across=3, height=height, left=0.35 + inches(names or ["0"]))
    for axes, rows in zip(row, kinds, strict=True):
        for model, color, marker in (("shared", style.ORANGE, "s"), ("adapted", style.BLUE, "o")):
            if gains := _gains(result, rows, model):
                ratios = [1 - gain for gain in gains.values()]
                axes.plot(ratios, list(gains), marker, color=color, markersize=4, label=model)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.set(xlabel=f"on {rows} samples".replace("others", "others'"), yticks=[])
        axes.set_ylim(sites - 0.4, -0.6)
        axes.grid(axis="x")
    for axes in filter(is_leftmost, row):
        axes.set_yticks(range(len(names)), names)
        axes.set_ylabel("site")
    legend_above(figure)
