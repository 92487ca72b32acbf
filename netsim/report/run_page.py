"""A run's report.html."""

from pathlib import Path

from netsim.experiment.result import Result


def write_report(result: Result, folder: Path) -> None:
    pass
