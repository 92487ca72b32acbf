import asyncio
import itertools
import random
import time
from dataclasses import dataclass

import networkx as nx
import numpy as np
import pytest

from netsim.testing import assert_deterministic

RING = nx.cycle_graph(4)
BAD_LINKS = {"jitter": "5ms", "loss": 0.2, "duplicate": 0.1}


@dataclass
class Estimate:
    value: np.ndarray


class Plain:
    def __init__(self, value):
        self.value = value


def test_a_seeded_program_passes_whatever_it_returns():
    async def average(site):
        value = await site.mix(site.rng.normal(size=3), rounds=5)
        return [Estimate(value), Plain(value), {"nan": np.array([np.nan]), "set": {1}}, np.nan + 0]

    churn = {"kind": "churn", "count": 2, "up": "20ms", "down": "10ms", "until": "50ms"}
    outcome = assert_deterministic(average, RING, links=BAD_LINKS, faults=[churn], seed=2)
    assert len(outcome.values) == 4


def test_an_unseeded_generator_is_caught_at_the_first_step_that_uses_it():
    async def careless(site):
        for step in range(4):
            site.record(step, x=np.array([1, random.random() if step >= 2 else 0]))

    with pytest.raises(AssertionError, match=r"differ in records\[0\]\[2\].values\['x'\]\[1\]"):
        assert_deterministic(careless, RING)


def test_the_real_clock_is_caught():
    async def stamp(site):
        return Plain(time.perf_counter_ns())

    with pytest.raises(AssertionError, match=r"differ in values\[0\].value"):
        assert_deterministic(stamp, RING)


@pytest.mark.parametrize(
    ("act", "where"),
    [
        (lambda site, n: asyncio.sleep(n), "virtual_time_s"),
        (lambda site, n: site.exchange("x" * n), "ledger"),
        (lambda site, n: asyncio.sleep(0, np.zeros(n)), "values"),
    ],
)
def test_a_global_counter_is_caught_wherever_it_shows(act, where):
    counter = itertools.count()

    async def leaky(site):
        value = await act(site, next(counter))
        return value if where == "values" else None

    with pytest.raises(AssertionError, match=f"differ in {where}"):
        assert_deterministic(leaky, RING)


def test_stalling_twice_alike_is_no_pass():
    with pytest.raises(AssertionError, match="stalled"):
        assert_deterministic(lambda site: site.recv(), RING)


def test_a_scenario_takes_set_and_no_graph(scenarios):
    path = scenarios / "quickstart.yaml"
    small = {"algorithm.iterations": 2, "algorithm.power_iterations": 1, "links.loss": 0.1}
    assert assert_deterministic(path, set=small).drops["loss"] > 0
    with pytest.raises(TypeError, match="change them with `set`"):
        assert_deterministic(path, seed=2)
