"""The five shipped scenarios: cloud K-SVD on 20 sites, against the same runs without faults."""

import functools

import numpy as np
import pytest

import netsim
from netsim.experiment.source import Source

NAMES = ["loss", "bursty", "crash", "restart", "partition"]
SEEDS = range(1, 6)
CALM = {"links.loss": 0, "faults": []}


def test_they_differ_only_in_what_goes_wrong(scenarios):
    sources = [Source.of(scenarios / f"faults/{name}.yaml") for name in NAMES]
    calm = [source.with_values(CALM).parse() for source in sources]
    assert all(scenario == calm[0] for scenario in calm)
    iterations = calm[0].algorithm.iterations
    for fault in (fault for source in sources for fault in source.parse().faults):
        end = fault.until.iteration if fault.until else iterations
        assert iterations / 2 <= fault.at.iteration <= end - iterations / 5


@pytest.fixture(scope="module")
def runs(scenarios):
    @functools.cache
    def over_seeds(name):
        path = scenarios / f"faults/{name or 'loss'}.yaml"
        changes = {"baselines": [], **({} if name else CALM)}
        return [netsim.run(path, set={"seed": seed, **changes}) for seed in SEEDS]

    return over_seeds


def means(results):
    """Over seeds: the final metrics, and the highest disagreement of the second half."""
    rows = [r.metrics | {"peak": max(r.curve["disagreement"][20:])} for r in results]
    return {name: float(f"{np.mean([row[name] for row in rows]):.4g}") for name in rows[0]}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_error_at_live_sites_is_within_five_percent_of_the_calm_runs(runs, name):
    for result, calm in zip(runs(name), runs(None), strict=True):
        assert result.messages.dropped > 0.01 * result.messages.sent
        assert result.arrays["alive"].sum() == (18 if name == "crash" else 20)
        assert result.virtual_time_s < 1.01 * calm.virtual_time_s
    faulty, calm = means(runs(name)), means(runs(None))
    print(f"\n{name}: {faulty}\nwithout faults: {calm}")
    assert faulty["error"] < 1.05 * calm["error"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["restart", "partition"])
def test_disagreement_rises_and_falls_back(runs, name):
    for result, calm in zip(runs(name), runs(None), strict=True):
        curve, (fault,) = result.curve["disagreement"], result.faults
        usual = max(calm.curve["disagreement"][fault.start_step :])
        assert max(curve[fault.start_step + 1 : fault.end_step + 2]) > 5 * usual
        assert result.metrics["disagreement"] < 2 * usual
