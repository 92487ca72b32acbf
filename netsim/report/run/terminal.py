"""The report that ends a run."""

from __future__ import annotations

from netsim.experiment.result import Result
from netsim.report.console import show
from netsim.report.run import joining, summary
from netsim.report.tables import Tabulation
from netsim.report.text import printable

FILES = "report.html figures trace.json result.json state.npz adapted.npz scenario.yaml public"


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
    print_files(result, FILES)


def print_files(result: Result, names: str) -> None:
    """Those that are stored. They are not wrapped, so that the path can be copied."""
    if result.folder:
        paths = [result.folder / name for name in names.split()]
        found = [path.name + "/" * path.is_dir() for path in paths if path.exists()]
        print(printable(f"\nFiles in {result.folder}:\n  {'  '.join(found)}"))
