"""A run's report.html."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from netsim.base.units import ENERGY, SIZE
from netsim.experiment.observer import NOT_METRICS
from netsim.experiment.result import Result
from netsim.experiment.source import write_yaml
from netsim.experiment.tasks import find_task
from netsim.report.glossary import COST_TERMS, glossary
from netsim.report.page import Command, Content, Listing, Page, Section, remove_page, write_page
from netsim.report.run import curves, energy, graph, joining, sites, summary
from netsim.report.run.trace import write_trace
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, counted, duration, share

MOST_LINKS = 5
MOST_FAULTS = 20


def write_report(result: Result, folder: Path) -> None:
    """For a result that is already stored. What goes wrong here joins its warnings."""
    try:
        remove_page(folder)  # of a run that this one replaced
        (folder / "trace.json").unlink(missing_ok=True)
        if result.trace:
            write_trace(result, result.trace, folder / "trace.json")
        result.warnings += draw_report(result, folder)
    except Exception as error:
        result.warnings.append(
            f"the result is stored, but its report could not be written: {error!r}; "
            f"`netsim report {folder}` tries again"
        )


def draw_report(result: Result, folder: Path) -> list[str]:
    """Write the page and its figures. Returns what could not be drawn, and why."""
    seed = f"; seed {result.scenario['seed']}" if "seed" in result.scenario else ""
    page = Page(
        title=summary.title(result),
        subtitle=summary.network(result) + seed,
        answer=summary.answer(result),
        key_figures=list(_key_figures(result)),
        warnings=[result.cause, *result.warnings] if result.cause else result.warnings,
        sections=[
            Section("Who gained by joining", joining.section(result)),
            Section("Accuracy", _accuracy(result)),
            Section("Energy", energy.section(result)),
            Section("Privacy", summary.privacy(result)),
            Section("What was learned", _learned(result)),
            Section("Messages", _messages(result)),
            Section("Sites and faults" if result.faults else "Sites", _sites(result)),
            Section("What the words mean", _meanings(result)),
            Section("About this run", _about(result)),
        ],
    )
    return write_page(page, folder)


def _key_figures(result: Result) -> Iterator[tuple[str, str, str]]:
    counts, name = result.messages, result.headline
    if name in result.metrics:
        others = [f"{b} {summary.metric_cell(m, name, b)}" for b, m in result.baselines.items()]
        yield name, summary.metric_cell(result.metrics, name), "\n".join(others)
    raw, remark = result.raw_data, ""
    if raw.moved_bytes and counts.sent:
        what = f"pooling the data{', compressed' if raw.compressed_moved_bytes else ''}"
        size = raw.compressed_moved_bytes or raw.moved_bytes
        remark = f"payload {summary.against(result, size, f'the cost of {what}')}"
    yield "bytes on the wire", SIZE.show(result.bytes.wire), remark
    dropped = f"{share(counts.dropped, counts.sent)} dropped" if counts.dropped else "none dropped"
    yield "messages", f"{counts.sent:,}", dropped if counts.sent else ""
    if used := result.energy:
        yield "energy", ENERGY.show(used.total_j), summary.deaths(result)
    spent = "\n".join(summary.time_spent(result))
    yield summary.clock(result), duration(result.virtual_time_s), spent


def _accuracy(result: Result) -> Iterator[Content]:
    yield summary.accuracy(result)
    if result.baselines:
        yield (
            "Another seed gives other values, so a small gap to a baseline may be chance. "
            "`netsim sweep scenario.yaml --trials 5` gives it with a confidence interval."
        )
    yield from curves.charts(result)


def _meanings(result: Result) -> Iterator[Content]:
    metrics = [*result.metrics, *(name for name in result.curve if name not in NOT_METRICS)]
    graph_terms = ["spectral gap"] if result.topology.edges and not result.topology.directed else []
    yield glossary([result.task], metrics, [*result.baselines, *COST_TERMS, *graph_terms])


def _learned(result: Result) -> Iterator[Content]:
    try:
        yield from find_task(result.task).figures(result)
    finally:
        yield summary.accuracy(result, details=True)


def _messages(result: Result) -> Iterator[Content]:
    yield summary.messages(result)
    yield Tabulation([], list(summary.traffic_facts(result)), names=2)
    listed = len(result.links["sender"]) / (1 if result.topology.directed else 2)
    if 0 < result.topology.edges <= listed:  # an overlay lists only the links that were used
        yield graph.chart(result)
    if len(set(result.links["wire_bytes"])) > 1 or result.drops:
        yield _busiest_links(result)


def _busiest_links(result: Result) -> Tabulation:
    links, counts = result.links, ["sent", "delivered", "dropped"]
    busiest = summary.busiest_first(result)[:MOST_LINKS]
    rows = [
        [
            summary.link_name(result, link),
            *(f"{links[count][link]:,}" for count in counts),
            *(SIZE.show(links[size][link]) for size in ("payload_bytes", "wire_bytes")),
        ]
        for link in busiest
    ]
    return Tabulation(["Busiest links", *counts, "payload", "on wire"], rows)


def _sites(result: Result) -> Iterator[Content]:
    if chart := sites.chart(result):
        yield chart
    yield _faults(result)


def _faults(result: Result) -> Tabulation:
    def moment(seconds: float | None, step: int | None) -> str:
        time = "the end" if seconds is None else duration(seconds)
        return time if step is None else f"{time} (iteration {step:,})"

    rows = [
        [
            fault.kind,
            summary.hit(result, fault, 20) or NOTHING,
            moment(fault.start_s, fault.start_step),
            moment(fault.end_s, fault.end_step),
        ]
        for fault in result.faults[:MOST_FAULTS]
    ]
    more = len(result.faults) > MOST_FAULTS
    title = f"The first {MOST_FAULTS} of {counted(len(result.faults), 'fault')}" if more else ""
    return Tabulation(["Fault", "hit", "from", "until"], rows, title, names=2)


def _about(result: Result) -> Iterator[Content]:
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    facts = [
        *summary.run_facts(result),
        ("Run in", f"{duration(result.wall_time_s)}, baselines and evaluation included."),
        ("Versions", versions),
    ]
    yield Tabulation([], facts, names=2)
    if result.data_hashes:
        hashes = (f"{digest}  {path}" for path, digest in result.data_hashes.items())
        yield Listing("SHA-256 of the files read", "\n".join(hashes))
    yield "To repeat the run, save the scenario below, which is also in its folder, and run:"
    yield Command([*summary.command(result, "scenario.yaml"), "--out", "repeated"])
    yield Listing("Scenario", write_yaml(result.scenario), "scenario.yaml")
