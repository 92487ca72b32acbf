"""A sweep's report.html."""

from pathlib import Path

from netsim.experiment.sweep.result import SweepResult


def write_report(result: SweepResult, folder: Path) -> list[str]:
    return []
