"""Every registered method runs on a radio as it is."""

from importlib.metadata import entry_points

import numpy as np
import pytest

import netsim
from tests.golden import cases

KINDS = sorted(it.name for it in entry_points(group="netsim.algorithms") if ":" not in it.name)
PATH = {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 3]]}  # which has hidden terminals
SETTINGS = cases.METHODS | {
    "measured_cloud_ksvd": cases.SHORT,
    "per_class": cases.per_class(cases.SHORT),
    "private_ksvd": {"iterations": 3, "epsilon": 8},
    "robust_ksvd": {"iterations": 3, "tolerate": 1},
    "private": {"iterations": 3, "epsilon": 8},
    "robust": {"iterations": 3, "tolerate": 1},
}
SCHEMES = "asynchronous", "private", "relay", "robust", "ship", "tree"
pytestmark = pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=() if k == "cloud_ksvd" else pytest.mark.slow) for k in KINDS]
)


def run(kind, links):
    algorithm = SETTINGS.get(kind, {"iterations": 3}) | {"kind": kind}
    graph = {"kind": "complete", "sites": 5} if kind.startswith("robust") else PATH
    scenario = cases.scenario(algorithm, links=links, topology=graph)
    if kind in SCHEMES:
        scenario["algorithm"] = algorithm | {"model": {"kind": "pca", "rank": 3}}
    return netsim.run(scenario)


def test_without_collisions_it_learns_what_it_does_on_wires(kind):
    wired, result = run(kind, {}), run(kind, {"radio": {"access": "ideal"}})
    assert (result.status, result.messages.dropped) == ("completed", 0)
    slack = 0.05 if kind.startswith("async") else 1e-6  # what it has heard depends on timing
    assert result.metrics[result.headline] == pytest.approx(wired.metrics[wired.headline], slack)


@pytest.mark.parametrize("access", ["csma", "aloha"])
def test_it_finishes_among_collisions(kind, access):
    result = run(kind, {"radio": {"access": access}, "energy": "cc2420"})
    assert result.status == "completed"
    assert np.isfinite(result.metrics[result.headline])
    counts = result.messages
    assert counts.sent == counts.delivered + counts.dropped + counts.in_flight
    assert bool(result.energy.by_cause["transmit"]) == (kind != "ksvd")
