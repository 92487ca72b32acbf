"""An audit in words and pictures."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import netsim
from algorithms.audit.findings import Audit
from algorithms.audit.listening import Matches
from algorithms.coding.atoms import unit
from netsim import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN = 6
UNLIKELY = 0.01  # the chance below which matches count as a leak
PLACES = {"messages": "its messages", "dictionary": "the final dictionary"}
NO_PROOF = (
    "Finding nothing is no proof of privacy. This audit only looks for samples that stand in an "
    "array as they are; a listener who combines messages, or knows other samples, may learn more. "
    "Only a method with a guarantee, such as private_ksvd, bounds what any listener can learn."
)


def answer(audit: Audit) -> str:
    facts = (
        f"{audit.recovered(audit.own).sum():,} of {audit.tried:,} samples of site {audit.site} "
        "show in its messages or the final dictionary more clearly than any of as many samples "
        "that it never held."
    )
    if audit.chance < UNLIKELY:
        return f"{facts} The method leaks samples."
    return f"{facts} That {'is no more than' if audit.chance > 0.1 else 'may be'} chance."


def next_step(audit: Audit, scenario: Path, settings: list[str], out: Path) -> list[str]:
    """What to do about a leak, and the command for it, which has passed a run's checks."""
    if audit.chance >= UNLIKELY:
        return []

    def command(name: str, more: Mapping[str, Any], *options: str) -> str:
        pairs = [*settings, *(f"{key}={value}" for key, value in more.items())]
        words = (word for pair in pairs for word in ("--set", pair))
        return shlex.join(["netsim", name, str(scenario), *words, *options])

    kind = "private" if "model" in audit.result.scenario["algorithm"] else "private_ksvd"
    private = {"algorithm.kind": kind, "algorithm.epsilon": 1}
    try:
        netsim.load_task(scenario, set=audit.changes | private)
    except netsim.InputError as error:
        cause = str(error).rpartition("as changed: ")[2]
        return [
            f"Privacy at epsilon 1 would stop that, but is refused here: {cause}. Until then, "
            "keep the data at home. This shows what each site gets alone, as `local`:",
            command("run", {"baselines": "[local]"}),
        ]
    again = "--site", str(audit.site), "--out", f"{out}-private"
    return ["Learn privately instead. This audits that:", command("audit", private, *again)]


def counts(audit: Audit) -> dict[str, list[Any]]:
    return {
        "read off": list(PLACES.values()),
        "threshold": [f"{audit.control[place].threshold:.3f}" for place in PLACES],
        "own samples above it": [f"{audit.recovered(audit.own, it).sum():,}" for it in PLACES],
    }


def blocks(audit: Audit) -> Iterator[Any]:
    yield NO_PROOF
    yield counts(audit)
    yield (
        f"Site {audit.site} holds {audit.held:,} training samples, and sent "
        f"{len(audit.result.overheard):,} messages. A sample counts as recovered if the cosine "
        "between it and a row of some array is above the threshold in size. That is the best "
        "match among held-out samples, which no site learned from, so data of this kind matches "
        f"no better by itself. The chance of so many matches without a leak is {audit.chance:.1g}."
    )
    for place, words in PLACES.items():
        if audit.own[place].likeness.any():
            yield _side_by_side(audit, place, f"The closest matches in {words}")
    yield _spread(audit)


def _side_by_side(audit: Audit, place: str, title: str) -> Chart:
    groups = {"own": audit.own[place], "never held": audit.control[place]}
    best = {name: np.argsort(-found.likeness)[:SHOWN] for name, found in groups.items()}

    def draw(figure: Figure) -> None:
        figure.set_figheight(0.3 + 0.8 * figure.get_figwidth())
        panels = figure.subplots(4, len(best["own"]), squeeze=False)
        for pair, (name, found) in zip(np.split(panels, 2), groups.items(), strict=True):
            for column, number in zip(pair.T, best[name], strict=True):
                _draw_pair(column, found, number, audit.image_shape)
            pair[0, 0].set_ylabel(name)
            pair[1, 0].set_ylabel("found")

    table = {name: groups[name].likeness[numbers] for name, numbers in best.items()}
    caption = "Each sample stands above the row that is most like it, and under their cosine."
    return Chart(place, title, draw, table, caption)


def _draw_pair(column: np.ndarray, found: Matches, number: int, shape: tuple | None) -> None:
    rows = unit(found.samples[number]), found.rows[number]
    low, high = np.min(rows), np.max(rows)
    for axes, row in zip(column, rows, strict=True):
        if shape:
            picture = ((row - low) / (high - low or 1)).reshape(shape)
            axes.imshow(picture, cmap="gray", vmin=0, vmax=1, interpolation="none")
        else:
            axes.plot(row, linewidth=1)
        axes.set(xticks=[], yticks=[], frame_on=False)
    column[0].set_title(f"{found.likeness[number]:.2f}")


def _spread(audit: Audit) -> Chart:
    table = {
        "own samples": np.sort(audit.own["messages"].likeness)[::-1],
        "samples never held": np.sort(audit.control["messages"].likeness)[::-1],
    }

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        for (name, likeness), line in zip(table.items(), ("-", "--"), strict=True):
            axes.plot(np.arange(1, audit.tried + 1), likeness, line, label=name)
        axes.axhline(audit.control["messages"].threshold, color="grey", linewidth=0.8)
        axes.set(xlabel="samples, the best matched first", ylabel="cosine with the closest row")
        axes.legend()

    caption = "Where the lines part, messages tell the site's samples from others like them."
    return Chart("likeness", "How well each sample is matched in messages", draw, table, caption)
