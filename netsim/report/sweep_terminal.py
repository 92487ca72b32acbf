"""The report that ends a sweep."""

from netsim.experiment.sweep.result import SweepResult


def print_sweep(result: SweepResult, problems: list[str]) -> None:
    print(result.summary)
