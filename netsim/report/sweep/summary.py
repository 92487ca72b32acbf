"""A sweep in sentences and tables, for the page and the terminal alike."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from netsim.base.errors import suggest
from netsim.base.units import ENERGY, SIZE
from netsim.report.sweep import targets
from netsim.report.sweep.findings import BYTES, JOULES, VIRTUAL_TIME, Estimate, Findings
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, counted, duration, finite, number, shorten
from netsim.sweeps.folder import scenario_file
from netsim.sweeps.manifest import FINISHED, Cell, Factor, Run
from netsim.sweeps.result import brief

CLOSE = 0.05  # of the best value: a cheaper cell this close to it is worth a mention
MOST_WARNINGS = 8
Column = Callable[[Cell], str]


def extent(findings: Findings) -> str:
    cells, trials = len(findings.manifest.cells), findings.manifest.trials
    if cells == 1:
        return counted(trials, "trial")
    return f"{counted(cells, 'cell')}, {counted(trials, 'paired trial')} each"


def verdict(findings: Findings) -> str:
    """Runs that end at their target all end alike, so only the way there tells them apart."""
    cells, sentences = findings.manifest.cells, []
    if findings.targets and findings.ranked:
        sentences.append(targets.answer(findings))
    if not (sentences and all(cell.settings["stop"].get("target") for cell in cells)):
        sentences += [answer(findings), *remarks(findings)]
    return " ".join(sentences)


def answer(findings: Findings) -> str:
    if not findings.ranked:
        if findings.finished:
            return f"{counted(len(findings.finished), 'run')} finished, none with a finite metric."
        return "No run has finished."
    best, trials = findings.ranked[0], findings.manifest.trials
    value = findings.of(best)
    if len(findings.ranked) == 1:
        text = f"{best.label} reaches {findings.metric} {plus_minus(value)}"
    elif not findings.leads:
        text = f"All {len(findings.ranked):,} cells reach the same {findings.metric}, "
        text += plus_minus(value)
    else:
        most = "highest" if findings.higher_is_better else "lowest"
        text = f"The {most} {findings.metric} is {plus_minus(value)}, with {who(findings, best)}"
    if value.trials < trials:
        text += f" (in {value.trials} of {trials} trials)"
    others = [
        f"{number(findings.of(best, column).mean)} {name}"
        for name, column in findings.baselines.items()
        if findings.of(best, column).trials
    ]
    if others:
        text += f", against {' and '.join(others)}"
    if findings.cut_off[best.id]:
        text += ", when its budget stops it"
    dearer = len({findings.costs(cell) for cell in findings.equals(best)}) > 1
    takes = f"The cheapest, {best.label}, takes" if dearer else "That takes"
    text += f". {takes} {_cost(findings, best)}."
    if apart := len(_unranked(findings)):
        return f"A budget cut off {counted(apart, 'cell')}, which the ranking leaves out. {text}"
    return text


def who(findings: Findings, cell: Cell, measure: str | None = None) -> str:
    """The cell's label, without hiding that others have the same value."""
    others = len(findings.equals(cell, measure)) - 1
    if others == len(findings.ranked) - 1:
        return f"the same in every {'ranked ' * bool(_unranked(findings))}cell"
    tie = f" and {counted(others, 'equal')}" if others else ""
    return shorten(cell.label, 80) + tie


def tells_apart(findings: Findings) -> bool:
    """Whether the best cell leads any other by more than chance."""
    return any(lead.low > 0 for lead in findings.leads.values())


def _unranked(findings: Findings) -> list[Cell]:
    ranked = {cell.id for cell in findings.ranked}
    return [c for c in findings.manifest.cells if findings.cut_off[c.id] and c.id not in ranked]


def remarks(findings: Findings) -> Iterator[str]:
    """Whether the trials bear the ranking out, and whether nearly as much can be had for less."""
    if not findings.ranked or not findings.leads:
        return
    best, (second, lead) = findings.ranked[0], next(iter(findings.leads.items()))
    if lead.trials < 2:
        yield "One trial can't tell a difference from chance: ask for more with --trials."
    elif len(findings.leads) > 1 and not tells_apart(findings):
        yield "Its lead over every other cell may be chance."
    else:
        verdict = "is more than chance" if lead.low > 0 else "may be chance"
        yield f"Its lead over {second}, {plus_minus(lead)} trial by trial, {verdict}."
    enough = findings.badness(best) + CLOSE * abs(findings.badness(best))
    cost, unit = (JOULES, "joules") if findings.has_energy else (BYTES, "bytes")
    cheap = next(cell for cell in findings.frontier(cost) if findings.badness(cell) <= enough)
    if findings.of(cheap, cost).mean < 0.9 * findings.of(best, cost).mean:
        yield (
            f"Within {CLOSE:.0%} of it, the fewest {unit} go with {cheap.label}: "
            f"{plus_minus(findings.of(cheap))} for {_cost(findings, cheap)}."
        )


def _cost(findings: Findings, cell: Cell) -> str:
    size, time = (findings.of(cell, measure).mean for measure in (BYTES, VIRTUAL_TIME))
    joules = f", {ENERGY.show(findings.of(cell, JOULES).mean)}" if findings.has_energy else ""
    return f"{SIZE.show(size)}{joules} and {duration(time)} of virtual time"


def plus_minus(estimate: Estimate) -> str:
    """The mean and half its interval, to the digits that the interval supports."""
    half = estimate.high - estimate.mean
    if not estimate.trials:
        return NOTHING
    if not finite(half) or half <= 1e-12 * abs(estimate.mean):
        return number(estimate.mean)
    size = max(abs(estimate.mean), half)
    if not 1e-3 <= size < 1e7 or half < 1e-5 * size:
        return f"{number(estimate.mean)} \N{PLUS-MINUS SIGN} {half:.1e}"
    digits = max(0, 1 - math.floor(math.log10(half)))
    return f"{estimate.mean:z,.{digits}f} \N{PLUS-MINUS SIGN} {half:,.{digits}f}"


def main_columns(findings: Findings) -> dict[str, Column]:
    def mean(measure: str, show: Callable[[float], str]) -> Column:
        def text(cell: Cell) -> str:
            estimate = findings.of(cell, measure)
            return show(estimate.mean) if estimate.trials else NOTHING

        return text

    columns: dict[str, Column] = {}
    if findings.metric:
        if any(findings.of(c).trials != findings.manifest.trials for c in findings.manifest.cells):
            columns["trials"] = lambda cell: str(findings.of(cell).trials)
        if findings.cut_off:
            columns["cut off"] = lambda cell: str(findings.cut_off[cell.id] or NOTHING)
        columns[findings.metric] = lambda cell: plus_minus(findings.of(cell))
    columns |= {name: mean(column, number) for name, column in findings.baselines.items()}
    if findings.has_energy:
        columns["energy"] = mean(JOULES, ENERGY.show)
    return columns | {"on wire": mean(BYTES, SIZE.show), "time": mean(VIRTUAL_TIME, duration)}


def by_cell(findings: Findings, columns: dict[str, Column], most: int) -> Tabulation:
    """A row for each cell or, if there are more than `most`, for the best of them."""
    cells, factors, title = findings.manifest.cells, findings.manifest.axes, ""
    if len(cells) > most:
        cells = findings.ranked[:most] or cells[:most]
        title = f"The best {len(cells)} cells; summary.csv has all"
    rows = [
        [*_names(factors, cell), *(column(cell) for column in columns.values())] for cell in cells
    ]
    header = [factor.title for factor in factors] or ["algorithm"]
    return Tabulation([*header, *columns], rows, title, names=len(header))


def _names(factors: Sequence[Factor], cell: Cell) -> list[str]:
    names = [factor.levels[level].short for factor, level in zip(factors, cell.levels, strict=True)]
    return names or [cell.label]


def failures(findings: Findings) -> dict[str, list[tuple[Cell, int, Run]]]:
    """The runs that did not finish, by the end of their cause, which names no site or time."""
    found: dict[str, list[tuple[Cell, int, Run]]] = {}
    for cell, trial, run in findings.contents.in_order():
        if run.status not in FINISHED:
            kind = (
                run.cause.splitlines()[-1] if run.cause and run.status == "failed" else run.status
            )
            found.setdefault(kind, []).append((cell, trial, run))
    return found


def warnings(findings: Findings) -> list[str]:
    found, asked = [], findings.manifest.metric
    if missing := findings.result.missing:
        found.append(f"{missing:,} of {findings.contents.total:,} runs are still to do")
    for (cell, trial, run), *rest in failures(findings).values():
        found.append(
            f"{counted(1 + len(rest), 'run')} left out of the means, such as trial {trial} of "
            f"{cell.label}: {shorten(brief(run.cause or run.status), 400)}"
        )
    if cut := sum(findings.cut_off.values()):
        text = f"a `stop` budget cut off {cut:,} of the {len(findings.finished):,} runs"
        if apart := _unranked(findings):
            text += f"; their cells, such as {apart[0].label}, are shown but not ranked"
        found.append(text)
    if asked and findings.metric not in (asked, ""):
        found.append(f"no run has the metric {asked!r}; {suggest(asked, findings.metrics)}")
    if len({tuple(sorted(run.versions.items())) for run in findings.finished}) > 1:
        found.append("the runs were made with different versions of netsim or what it uses")
    found += _said(findings)
    if len(found) > MOST_WARNINGS:
        found[MOST_WARNINGS:] = [f"and {len(found) - MOST_WARNINGS:,} more, in results.csv"]
    return found


def _said(findings: Findings) -> Iterator[str]:
    """What runs warned of, the commonest first. Warnings that differ only in numbers are one."""
    alike: dict[str, dict[tuple[str, int], str]] = {}
    for cell, trial, run in findings.contents.finished():
        for warning in run.warnings:
            kind = re.sub(r"(?<![\w.])\d[\d.,]*( [num]?s\b)?", "", warning)
            alike.setdefault(kind, {}).setdefault((cell.label, trial), warning)
    for runs in sorted(alike.values(), key=len, reverse=True):
        (label, trial), warning = next(iter(runs.items()))
        where = f"trial {trial} of {label}"
        yield f"{warning} ({f'{len(runs):,} runs, such as {where}' if len(runs) > 1 else where})"


def coverage(findings: Findings) -> Iterator[str]:
    """Owns up to metrics that leave sites out."""
    counts = [
        (int(run.columns.get("scored_sites") or 0), int(run.columns.get("topology.sites") or 0))
        for run in findings.finished
    ]
    if partial := [(scored, sites) for scored, sites in counts if 0 < scored < sites]:
        scored, sites = min(partial, key=lambda pair: pair[0] / pair[1])
        yield (
            f"In {counted(len(partial), 'run')} the metrics are of only some sites, "
            f"as few as {scored:,} of {sites:,}."
        )


def report_command(cell: Cell, trial: int = 0, folder: Path = Path()) -> str:
    """The command that runs one trial of a cell alone, and so writes its full report."""
    file = shlex.quote((folder / scenario_file(cell)).as_posix())
    return f"netsim run {file} --set seed={cell.seed + trial}"
