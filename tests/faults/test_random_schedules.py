"""Whatever goes wrong, a run ends, with finite numbers and a ledger that balances."""

import itertools

import numpy as np
import pytest

import netsim
from netsim.testing import assert_deterministic, search_faults


def cloud(**consensus):
    return {"kind": "cloud_ksvd", "iterations": 4, "power_iterations": 1, "consensus": consensus}


ALGORITHMS = {
    **{k: cloud(kind=k, rounds=2) for k in ("weighted", "chebyshev", "push_sum", "gossip")},
    "reliable": cloud(kind="reliable", rounds=1),
    "tree": cloud(kind="tree"),
    "stopping_rules": cloud(rounds=2, tolerance=0.1) | {"tolerance": 0.01, "warm_start": True},
    "lean_ksvd": {"kind": "lean_ksvd", "iterations": 8},
    "async_ksvd": {"kind": "async_ksvd", "iterations": 12},
}
RETRYING = [ALGORITHMS[name] for name in ("reliable", "tree", "lean_ksvd")]
ROUGH = {"jitter": "8ms", "loss": 0.2, "duplicate": 0.1, "reorder": 0.1}
NETWORKS = [
    {"topology": {"kind": "ring", "sites": 4}, "links": {"jitter": "2ms"}},
    {"topology": {"kind": "erdos_renyi", "sites": 5, "p": 0.6}, "links": ROUGH},
    {"topology": {"kind": "path", "sites": 3}, "links": {"loss": 0.1, "deadline": "30ms"}},
    {"topology": {"kind": "star", "sites": 4}, "links": {"preset": "wifi", "queue": 2}},
]
each_algorithm = pytest.mark.parametrize("algorithm", ALGORITHMS.values(), ids=ALGORITHMS)


def sound(result):
    """`search_faults` itself fails a stall, an exception and a run that goes on for ever."""
    alive, links = result.arrays["alive"], {name: np.array(c) for name, c in result.links.items()}
    assert result.status == ("completed" if alive.any() else "all_crashed")
    assert np.isfinite(result.arrays["dictionaries"][alive]).all()
    assert ("error" in result.metrics) == alive.any()
    values = [*result.metrics.values(), *(v for c in result.curve.values() for v in c)]
    assert np.isfinite([value for value in values if value is not None]).all()
    ends = links["delivered"] + links["dropped"] + links["in_flight"]
    assert np.array_equal(links["sent"] + links["duplicated"], ends)


@pytest.mark.ci
@each_algorithm
def test_a_few_schedules(small, algorithm):
    scenario = small(algorithm, **NETWORKS[list(ALGORITHMS.values()).index(algorithm) % 2])
    assert search_faults(scenario, check=sound, examples=5, permanent=True) > 2


@pytest.mark.slow
def test_a_thousand_schedules(small):
    tried = 0
    for seed, (algorithm, network) in enumerate(itertools.product(ALGORITHMS.values(), NETWORKS)):
        scenario = small(algorithm, seed=seed, **network)
        tried += search_faults(scenario, check=sound, examples=32, max_faults=6, permanent=True)
        if algorithm in RETRYING:
            # Faults that outlast the seconds that it takes to give up on a neighbour.
            tried += search_faults(scenario, check=sound, examples=32, max_faults=6, horizon="6s")
    assert tried >= 1000


@each_algorithm
def test_a_faulty_run_repeats_exactly(small, algorithm):
    churn = {"kind": "churn", "count": 2, "up": "50ms", "down": "30ms", "until": "200ms"}
    assert "crash" in assert_deterministic(small(algorithm, links=ROUGH, faults=[churn])).drops


@each_algorithm
def test_total_loss_ends_with_a_result_that_says_so(small, algorithm):
    result = netsim.run(small(algorithm, links={"loss": 1}))
    sound(result)
    assert result.drops == {"loss": result.messages.sent}
    assert "no message was delivered, so every site worked alone" in result.warnings


@each_algorithm
@pytest.mark.parametrize("at", [0, {"iteration": 1}], ids=["at_once", "midway"])
def test_every_site_crashing_ends_with_a_result_that_says_so(small, algorithm, at):
    result = netsim.run(small(algorithm, faults=[{"kind": "crash", "fraction": 1, "at": at}]))
    sound(result)
    assert result.status == "all_crashed"
    assert "every site crashed" in result.warnings
