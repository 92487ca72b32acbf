"""The report that ends a run."""

from __future__ import annotations

from pathlib import Path

from netsim.experiment.result import Result
from netsim.report.console import show
from netsim.report.run import joining, summary
from netsim.report.tables import Tabulation
from netsim.report.text import printable

FILES = (
    "report.html",
    "figures",
    "trace.json",
    "result.json",
    "state.npz",
    "adapted.npz",
    "scenario.yaml",
)


def print_result(result: Result) -> None:
    tables = [
        joining.table(result),
        joining.table(result, "new"),
        summary.accuracy(result),
        summary.messages(result),
        Tabulation([], [*summary.traffic_facts(result), *summary.run_facts(result)], names=2),
    ]
    show(
        f"{summary.method(result)}: {summary.network(result)}",
        summary.answer(result),
        *(table for table in tables if table.rows),
        *summary.privacy(result),
        *(f"warning: {warning}" for warning in result.warnings),
    )
    if result.folder:
        print_files(result.folder)


def print_files(folder: Path) -> None:
    """Not wrapped, so that the path can be copied."""
    paths = [folder / name for name in (*FILES, "public")]
    names = [path.name + "/" * path.is_dir() for path in paths if path.exists()]
    print(printable(f"\nFiles in {folder}:\n  {'  '.join(names)}"))
