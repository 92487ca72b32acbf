"""The report of one real site, for its owner."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from netsim.base.units import SIZE
from netsim.experiment.observer import AXES
from netsim.experiment.result import PhaseTraffic, Result, SiteRun
from netsim.experiment.source import write_yaml
from netsim.experiment.tasks import find_task
from netsim.experiment.took_part import iterations
from netsim.report.console import show
from netsim.report.glossary import glossary
from netsim.report.page import Content, Listing, Page, Section, remove_page, write_page
from netsim.report.run import curves, joining, summary
from netsim.report.run.terminal import print_files
from netsim.report.tables import Tabulation
from netsim.report.text import counted, duration, number

FILES = "report.html result.json state.npz adapted.npz public sent.jsonl"
LOG = (
    "sent.jsonl lists every frame that left, with its bytes. Frames are the payload, netsim's "
    "framing and whatever was sent again after a break; TLS and gRPC add to them. The phase "
    "named connection is greetings and receipts. Nothing was sent for evaluation."
)


def print_site(result: Result, site: SiteRun) -> None:
    tables = [joining.table(result), joining.table(result, "new"), summary.accuracy(result)]
    tables.append(_traffic("Sent to", site.sent_to))
    show(
        f"\n{_answer(result, site)}",
        *(table for table in tables if table.rows),
        *_privacy(result, site),
        *(f"warning: {warning}" for warning in result.warnings),
    )
    print_files(result, FILES)


def draw_site_report(result: Result, site: SiteRun, folder: Path) -> list[str]:
    """Returns what could not be drawn, and why."""
    sent: list[Content] = [_traffic("Sent to", site.sent_to), _traffic("Phase", result.phases), LOG]
    page = Page(
        title=f"{summary.method(result)} at {site.name}",
        subtitle=_company(result, site),
        answer=_answer(result, site),
        warnings=result.warnings,
        sections=[
            Section("Whether joining paid", joining.section(result)),
            Section("Accuracy on this site's own data", _progress(result)),
            Section("Who took part", _attendance(site)),
            Section("Privacy", _privacy(result, site)),
            Section("What was learned", _learned(result)),
            Section("What left this site", sent),
            Section("About this run", _about(result, site)),
        ],
    )
    remove_page(folder)
    return write_page(page, folder)


def _company(result: Result, site: SiteRun) -> str:
    text = f"A real run among {counted(result.topology.sites, 'site')}"
    steps = [sum(b - a + 1 for a, b in stretches) for stretches in site.took_part.values()]
    absent = sum(count < max(steps) for count in steps)
    return f"{text}, of which {absent} missed a part" if absent else text


def _attendance(site: SiteRun) -> Iterator[Content]:
    rows = [[name, iterations(it) if it else "none"] for name, it in site.took_part.items()]
    if any(site.took_part.values()):
        yield Tabulation(["Site", "contributed to"], rows, names=2)


def _answer(result: Result, site: SiteRun) -> str:
    name, text = result.headline, f"{site.name} finished"
    if verdict := joining.verdict(result):
        text = verdict.removesuffix(".")
    elif name in result.metrics:
        text = f"{site.name} reached {name} {number(result.metrics[name])} on its held-out data"
        if name in (alone := result.baselines.get("local", {})):
            text += f", against {number(alone[name])} by learning alone"
    restarts = f", with {counted(site.restarts, 'restart')}" if site.restarts else ""
    return (
        f"{text}. The site sent {SIZE.show(result.bytes.payload)} of payload in "
        f"{counted(result.messages.sent, 'message')}, and took "
        f"{duration(result.virtual_time_s)}{restarts}."
    )


def _progress(result: Result) -> Iterator[Content]:
    yield summary.accuracy(result)
    if result.headline in result.curve:
        shown = {name: result.curve[name] for name in (*AXES, result.headline)}
        yield from curves.charts(result.model_copy(update={"curve": shown}))
    yield glossary([result.task], result.metrics, result.baselines)


def _learned(result: Result) -> Iterator[Content]:
    yield from find_task(result.task).figures(result)


def _privacy(result: Result, site: SiteRun) -> list[str]:
    if result.privacy is None:
        return [
            f"{summary.method(result)} promises no privacy: what it sent can give samples away."
        ]
    total = "have no guarantee, since an earlier one gave none, or a lesser one"
    if site.epsilon_of_all_runs is not None:
        total = (
            f"have spent epsilon {site.epsilon_of_all_runs:.3g} at delta {result.privacy.delta:g}"
        )
    return [
        result.privacy.summary,
        f"All of {site.name}'s runs together {total}. The errors here are taken from "
        "the samples without noise, so they lie outside the guarantee.",
    ]


def _traffic(heading: str, parts: Mapping[str, PhaseTraffic]) -> Tabulation:
    rows = [
        [name, f"{part.messages.sent:,}", SIZE.show(part.bytes.payload), SIZE.show(part.bytes.wire)]
        for name, part in parts.items()
    ]
    return Tabulation([heading, "messages", "payload", "frames"], rows)


def _about(result: Result, site: SiteRun) -> Iterator[Content]:
    facts = [
        ("Terms", f"{site.terms}, the digest of what all sites agreed on"),
        *((f"Certificate of {peer}", text) for peer, text in site.certificates.items()),
        ("Versions", ", ".join(f"{name} {version}" for name, version in result.versions.items())),
    ]
    yield Tabulation([], facts, names=2)
    yield Listing("Scenario", write_yaml(result.scenario), "scenario.yaml")
