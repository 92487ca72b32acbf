"""Results, outcomes, traces and sweeps as fragments of HTML, for Jupyter."""

from __future__ import annotations

import base64
import functools
import io
import itertools
from collections.abc import Iterable, Iterator
from html import escape
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from netsim.base.units import SIZE
from netsim.emulator.outcome import Outcome
from netsim.emulator.trace import Trace
from netsim.experiment.interfaces import Chart
from netsim.experiment.result import Result
from netsim.report import charts
from netsim.report.run import curves, summary
from netsim.report.run.timeline import timeline
from netsim.report.sweep import summary as sweep_summary
from netsim.report.sweep.finals import finals
from netsim.report.sweep.findings import Findings
from netsim.report.tables import Tabulation
from netsim.report.text import counted, duration, printable, shorten
from netsim.sweeps.result import SweepResult

MOST_ROWS = 12
Part = str | Tabulation | Chart


def html(shown: Any) -> str:
    return f"<div>{''.join(map(_fragment, _parts(shown)))}</div>"


def figure(trace: Trace) -> Figure:
    with charts.drawn(timeline(trace)) as drawn:
        return drawn


@functools.singledispatch
def _parts(shown: Any) -> Iterator[Part]:
    raise NotImplementedError


@_parts.register
def _(result: Result) -> Iterator[Part]:
    yield f"{summary.answer(result)} {summary.network(result)}."
    yield from _warnings([*filter(None, [result.cause]), *result.warnings])
    yield from (summary.accuracy(result), summary.messages(result))
    yield from summary.privacy(result)
    yield from itertools.islice(curves.charts(result), 1)


@_parts.register
def _(outcome: Outcome) -> Iterator[Part]:
    messages, drops = outcome.messages, outcome.ledger.drops.items()
    causes = f" ({', '.join(f'{count:,} by {cause}' for cause, count in drops)})" if drops else ""
    yield (
        f"Status: {outcome.status}, after {duration(outcome.virtual_time_s)} of virtual time. "
        f"Sites sent {SIZE.show(outcome.bytes.wire)} in {counted(messages.sent, 'message')}, "
        f"of which {messages.dropped:,} were dropped{causes}."
    )
    yield from _warnings([*filter(None, [outcome.cause]), *outcome.warnings])
    sites = list(outcome.alive)[:MOST_ROWS]
    values = [outcome.values.get(site, "nothing") for site in sites]
    yield Tabulation.of(
        {
            "site": map(str, sites),
            "returned": [shorten(" ".join(repr(value).split()), 60) for value in values],
            "messages sent": [outcome.ledger.where(sender=site).messages.sent for site in sites],
            "up": ["yes" if outcome.alive[site] else "no" for site in sites],
        }
    )
    if len(sites) < len(outcome.alive):
        yield f"These are the first {len(sites)} of {len(outcome.alive):,} sites."


@_parts.register
def _(trace: Trace) -> Iterator[Part]:
    yield timeline(trace)
    yield Tabulation.of(trace.table().head(MOST_ROWS).astype(object).fillna("").to_dict("list"))
    yield f"`table()` has all {counted(len(trace.messages), 'message')}."


@_parts.register
def _(sweep: SweepResult) -> Iterator[Part]:
    findings = Findings(sweep.contents, sweep.folder or Path())
    yield sweep_summary.verdict(findings)
    yield from _warnings(sweep_summary.warnings(findings))
    if findings.finished:
        yield sweep_summary.by_cell(findings, sweep_summary.main_columns(findings), 3 * MOST_ROWS)
    if findings.ranked:
        yield from itertools.islice(finals(findings), 1)


def _warnings(warnings: Iterable[str]) -> Iterator[str]:
    return (f"Warning: {warning}" for warning in warnings)


def _fragment(part: Part) -> str:
    if isinstance(part, Chart):
        picture = io.BytesIO()
        with charts.drawn(part) as figure:
            figure.savefig(picture, format="png", dpi=200)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return f'<img src="{source}" alt="{escape(part.title)}" width="720">'
    if isinstance(part, Tabulation):
        rows = [_row("th", part.header), *(_row("td", row) for row in part.rows)]
        return f"<table>{''.join(rows)}</table>" if part.rows else ""
    return f'<p style="white-space: pre-wrap">{escape(printable(part))}</p>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return f"<tr>{''.join(f'<{tag}>{escape(printable(cell))}</{tag}>' for cell in cells)}</tr>"
