"""What YAML makes of a slip of the hand: `true` for a number, and a key with nothing after it."""

import numpy as np
import pytest

from netsim import InputError
from netsim.experiment.source import Source, write_yaml

BASE = {
    "topology": {"kind": "ring", "sites": 3},
    "data": {"kind": "file", "path": "x.csv"},
    "algorithm": {"kind": "cloud_ksvd", "atoms": 5},
}


def parse(changes):
    return Source.of(BASE).with_values(changes).parse()


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"links.loss": True}, "links.loss"),
        ({"links.loss": False}, "links.loss"),
        ({"links.duplicate": True}, "links.duplicate"),
        ({"links.queue": True, "links.bandwidth": "1Mbps"}, "links.queue"),
        ({"links.overrides": [{"sender": 0, "loss": True}]}, "links.overrides.0.loss"),
        ({"faults": [{"kind": "crash", "count": True}]}, "faults.0.count"),
        ({"faults": [{"kind": "crash", "count": 1, "at": {"iteration": True}}]}, "iteration"),
        ({"topology.weights": [[True, 0, 0]] * 3}, "topology.weights.0.0"),
        ({"topology.sites": True}, "topology.sites"),
        ({"data.label": True}, "data.label"),
        ({"data.ignore": True}, "data.ignore"),
        ({"data.patch": True}, "data.patch"),
        ({"data.resize": [True, 8]}, "data.resize.0"),
        ({"seed": True}, "seed"),
    ],
)
def test_true_and_false_are_not_numbers(changes, key):
    with pytest.raises(InputError, match=f"{key}: expected a number, not (true|false)"):
        parse(changes)


@pytest.mark.parametrize(
    "key",
    [
        *("faults", "links", "links.overrides", "compute", "compute.sites", "stop", "evaluation"),
        *("cluster", "topology.schedule", "data.ignore", "data.split", "algorithm.consensus"),
    ],
)
def test_an_empty_block_or_list_sets_nothing(key):
    assert parse({key: None}).resolved() == parse({}).resolved()


def test_an_empty_list_of_baselines_runs_none():
    assert parse({"baselines": None}).baselines == ()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"links.loss": None}, "links.loss: this has no value"),
        ({"algorithm.atoms": None}, "algorithm.atoms: this has no value"),
        ({"topology": None}, "topology.kind: this key is required"),
        ({"faults": [{"kind": "crash", "count": 1, "at": None}]}, "faults.0.at: give a time"),
    ],
)
def test_a_value_that_is_left_out_is_not_made_up(changes, message):
    with pytest.raises(InputError, match=message):
        parse(changes)


def test_yaml_keeps_the_spelling_of_names_and_still_reads_numbers(tmp_path):
    (path := tmp_path / "scenario.yaml").write_text("""
        seed: 007
        topology: {kind: edges, edges: [[07, 010], [010, 7], [7, 1_2]]}
        compute: {sites: {07: 1_000}}
        data: synthetic
        algorithm: {kind: cloud_ksvd, atoms: 010}
    """)
    scenario = Source.of(path).parse()
    assert scenario.topology.build(0).ids == ("07", "010", 7, "1_2")
    assert (scenario.seed, scenario.algorithm.atoms) == (7, 10)
    assert scenario.compute.sites == {"07": 1000}
    path.write_text(write_yaml(scenario.resolved()))
    assert Source.of(path).parse().resolved() == scenario.resolved()


@pytest.mark.parametrize("number", [np.int64, np.uint8, np.float32])
def test_numpy_numbers_are_numbers(number):
    def settings(n):
        fault = {"kind": "crash", "count": n(1), "at": {"between": [n(1), n(2)]}, "until": n(3)}
        links = {"bandwidth": n(100), "latency": n(1), "loss": n(0), "queue": n(2)}
        return {"links": links, "faults": [fault], "seed": n(1), "stop": {"bytes": n(9)}}

    assert parse(settings(number)).resolved() == parse(settings(int)).resolved()
    with pytest.raises(InputError, match="expected a number, not true"):
        parse({"links.loss": np.True_})
