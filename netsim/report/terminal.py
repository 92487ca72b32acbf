"""The report that ends a run."""

from __future__ import annotations

from netsim.experiment.result import Result


def print_result(result: Result) -> None:
    print(result.metrics, result.baselines, result.messages, result.engine, sep="\n")
