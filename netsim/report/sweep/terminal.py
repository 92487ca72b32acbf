"""The report that ends a sweep."""

from __future__ import annotations

from netsim.report.console import show
from netsim.report.sweep import summary, targets
from netsim.report.sweep.findings import Findings
from netsim.report.tables import Tabulation
from netsim.report.text import printable

MOST_ROWS = 40


def print_sweep(findings: Findings, problems: list[str]) -> None:
    """`problems` are those met in drawing the page."""
    blocks: list[str | Tabulation] = [
        " ".join([summary.verdict(findings), *summary.coverage(findings)])
    ]
    if findings.targets and findings.finished:
        blocks.append(targets.table(findings, MOST_ROWS))
    if findings.finished:
        blocks.append(summary.by_cell(findings, summary.main_columns(findings), MOST_ROWS))
    if warnings := [*summary.warnings(findings), *problems]:
        blocks.append("\n".join(f"warning: {warning}" for warning in warnings))
    intervals = ", with 95% confidence intervals" if findings.manifest.trials > 1 else ""
    folder = findings.folder
    show(*blocks, f"{summary.extent(findings)}{intervals}.")
    lines = [f"Rows:   {folder / 'results.csv'}", f"Report: {folder / 'report.html'}"]
    if findings.ranked:
        best = findings.ranked[0]
        lines += [
            f"For a full report of {best.label}:",
            f"  {summary.report_command(best, 0, folder)}",
        ]
    print(printable("\n".join(lines)))  # not wrapped, so that it can be copied
