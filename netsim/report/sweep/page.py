"""A sweep's report.html."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from netsim.base.units import SIZE
from netsim.experiment.source import write_yaml
from netsim.experiment.tasks import find_task
from netsim.report.glossary import COST_TERMS, glossary
from netsim.report.page import Command, Content, Listing, Page, Section, remove_page, write_page
from netsim.report.sweep import summary, targets
from netsim.report.sweep.curves import curves
from netsim.report.sweep.finals import finals
from netsim.report.sweep.findings import BYTES, GAP, VIRTUAL_TIME, Findings
from netsim.report.sweep.frontier import frontier
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, counted, duration, number, shorten
from netsim.sweeps.manifest import FINISHED, Manifest

MOST_ROWS = 500
MOST_CAUSES = 20
METRICS_ACROSS = 5


def draw_report(findings: Findings, folder: Path) -> list[str]:
    """Returns what could not be drawn."""
    sections = [Section("Runs that did not finish", _failures(findings))]
    if findings.ranked:
        sections[:0] = [
            Section("The task's own figures", _task_figures(findings)),
            Section("The way to the target", _to_target(findings)),
            Section("Results", _results(findings)),
            Section("Learning", curves(findings)),
            Section("What it costs", frontier(findings)),
        ]
    sections += [
        Section("Every metric", _metrics(findings)),
        Section("What the words mean", _meanings(findings)),
        Section("One cell in full", _cell_reports(findings)),
        Section("How it was made", _provenance(findings)),
    ]
    varied = ", ".join(findings.manifest.varied)
    page = Page(
        title=findings.manifest.name,
        answer=summary.verdict(findings),
        sections=sections,
        subtitle=f"A sweep{f' of {varied}' if varied else ''}: {summary.extent(findings)}",
        key_figures=list(key_figures(findings)),
        warnings=summary.warnings(findings),
    )
    remove_page(folder)  # with its figures, some of which this page may not have
    return write_page(page, folder)


def key_figures(findings: Findings) -> Iterator[tuple[str, str, str]]:
    if len(findings.ranked) < 2 or findings.targets:
        return
    best, worst = findings.ranked[0], findings.ranked[-1]
    if summary.tells_apart(findings):
        for name, cell in (("best", best), ("worst", worst)):
            value = summary.plus_minus(findings.of(cell))
            yield f"{name} {findings.metric}", value, summary.who(findings, cell)
    elif findings.leads:
        low, high = sorted(findings.of(cell).mean for cell in (best, worst))
        yield findings.metric, f"{number(low)} to {number(high)}", "the differences may be chance"
    else:
        yield findings.metric, summary.plus_minus(findings.of(best)), summary.who(findings, best)
    for name, least, cost, show in (
        ("bytes on the wire", "fewest bytes", BYTES, SIZE.show),
        ("virtual time", "quickest", VIRTUAL_TIME, duration),
    ):
        cell = findings.frontier(cost)[0]
        title = name if findings.equals(cell, cost) == findings.ranked else least
        yield title, show(findings.of(cell, cost).mean), summary.who(findings, cell, cost)


def _task_figures(findings: Findings) -> Iterator[Content]:
    ended = [run for _, _, run in findings.contents.in_order()]
    tasks = [find_task(run.task) if run.task and run.status in FINISHED else None for run in ended]
    for task in dict.fromkeys(filter(None, tasks)):
        places = [n for n, own in enumerate(tasks) if own is task]
        records = [ended[place].curves for place in places]
        runs = findings.result.runs.iloc[places].assign(
            curve=[own["network"] for own in records],
            baseline_curves=[{n: c for n, c in own.items() if n != "network"} for own in records],
        )
        yield from task.sweep_figures(runs, findings.manifest.varied)


def _to_target(findings: Findings) -> Iterator[Content]:
    if findings.targets:
        yield from targets.chart(findings)
        yield targets.table(findings, MOST_ROWS)


def _results(findings: Findings) -> Iterator[Content]:
    yield from finals(findings)
    columns = summary.main_columns(findings)
    note = "Means over trials, \N{PLUS-MINUS SIGN} half the 95% confidence interval (Student's t)."
    if "centralized" in findings.baselines:
        columns["gap"] = lambda cell: summary.plus_minus(findings.of(cell, GAP))
        note += f" The gap is {findings.metric} less the centralized baseline's, trial by trial."
    yield summary.by_cell(findings, columns, MOST_ROWS)
    if findings.cut_off:
        note += " Cut off counts the trials that a budget stopped before their last iteration."
    yield " ".join([note, *summary.coverage(findings)])


def _metrics(findings: Findings) -> Iterator[Content]:
    def column(name: str) -> summary.Column:
        return lambda cell: summary.plus_minus(findings.of(cell, f"metrics.{name}"))

    for start in range(0, len(findings.metrics), METRICS_ACROSS):
        names = findings.metrics[start : start + METRICS_ACROSS]
        table = summary.by_cell(findings, {name: column(name) for name in names}, MOST_ROWS)
        yield replace(table, rows=[r for r in table.rows if set(r[table.names :]) != {NOTHING}])


def _failures(findings: Findings) -> Iterator[Content]:
    for (cell, trial, run), *rest in list(summary.failures(findings).values())[:MOST_CAUSES]:
        again = summary.report_command(cell, trial)
        alike = f", and {counted(len(rest), 'run')} like it" if rest else ""
        yield Listing(
            f"Trial {trial} of {cell.label}{alike}: {run.status}",
            f"{run.cause or run.status}\n\nTo see it again, from this folder:\n{again}",
        )


def _meanings(findings: Findings) -> Iterator[Content]:
    tasks = (run.task for run in findings.finished if run.task)
    yield glossary(tasks, findings.metrics, ["cell", "trial", *findings.baselines, *COST_TERMS])


def _cell_reports(findings: Findings) -> Iterator[Content]:
    yield (
        "A sweep keeps only the numbers of its runs. Each of these commands, given in the sweep's "
        "folder, repeats a cell's first trial and writes its own page. For trial t, add t to the "
        "seed."
    )
    cells = findings.manifest.cells
    if len(cells) > MOST_ROWS:
        cells = findings.ranked[:MOST_ROWS]
        yield "These are the best cells; results.csv has the scenario and the seed of every run."
    commands = (f"# {shorten(cell.label, 200)}\n{summary.report_command(cell)}" for cell in cells)
    yield Listing("The command for each cell", "\n\n".join(commands))


def _repeating(manifest: Manifest) -> Iterator[Content]:
    changes = (f"{key}={json.dumps(value)}" for key, value in manifest.changes.items())
    file, options = f"{manifest.name}-again.yaml", [w for c in changes for w in ("--set", c)]
    yield "To repeat the sweep, save this scenario beside the one that it began from, and run:"
    yield Command(["netsim", "sweep", file, *options, "--out", "repeated"])
    yield Listing("The sweep's scenario", write_yaml(manifest.scenario), file)


def _provenance(findings: Findings) -> Iterator[Content]:
    cells, runs = findings.manifest.cells, findings.finished
    spent = duration(sum(run.wall_time_s for run in runs))
    yield (
        "Trial t adds t to the seed, so cells with the same topology and data blocks meet the same "
        f"graph and data in it. The runs took {spent} in all, apart from the baselines they shared."
    )
    if findings.manifest.scenario:
        yield from _repeating(findings.manifest)
    versions = sorted({pair for run in runs for pair in run.versions.items()})
    files = sorted({pair for cell in cells for pair in cell.files.items()})
    for header, rows in ((("package", "version"), versions), (("file", "SHA-256"), files)):
        if rows:
            yield Tabulation(header, rows[:MOST_ROWS], names=2)
    yield Listing(f"The scenario of {cells[0].label}", write_yaml(cells[0].settings))
