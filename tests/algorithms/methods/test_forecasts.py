"""What a method says before it runs: its traffic, memory, baselines and warnings, worked by hand.

There are 4 sites in a row, so 6 links and 3 hops. Each has 30 samples of 5 numbers, and 7 atoms.
"""

import pytest

from netsim import InputError
from netsim.experiment.experiment import Experiment
from netsim.experiment.source import Source
from netsim.protocols import Traffic

DATA = {"kind": "synthetic", "dim": 5, "atoms": 7, "sparsity": 2, "samples_per_site": 30}
STREAM = {"kind": "stream", "source": DATA}


def prepared(kind, data=DATA, sites=4, **keys):
    algorithm = {"kind": kind, "atoms": 7, "iterations": 10} | keys
    topology = {"kind": "path", "sites": sites}
    return Experiment(Source({"topology": topology, "data": data, "algorithm": algorithm}).parse())


def asked(experiment, question, *first):
    return getattr(experiment.scenario.algorithm, question)(*first, experiment.evaluator.task)


CLOUD = {"power_iterations": 2, "consensus": {"rounds": 3}}
SENT = 10 * 7 * 2 * 3 * 6  # by that: Td K Tp Tc on each link
MAXIMA = (10 + 10 * 7 * 2) * 3 * 6  # after each iteration and power iteration, over 3 hops
# Up and down 3 edges: two packed arrays with a count, the usages, and four headers with the acks.
LEAN = 3 * 10 * (2 * (8 + 7 + 18 + 8) + (8 + 2 * 7) + 4 * 11)


@pytest.mark.parametrize(
    ("kind", "keys", "expected"),
    [
        ("ksvd", {}, Traffic(0, 0)),
        ("cloud_ksvd", CLOUD, Traffic(SENT, 40 * SENT)),
        (
            "cloud_ksvd",
            CLOUD | {"tolerance": 0.1, "power_tolerance": 0.1},
            Traffic(SENT + MAXIMA, 40 * SENT + 8 * MAXIMA, exact=False),
        ),
        ("lean_ksvd", {"renew": False}, Traffic(3 * 10 * 4, LEAN, exact=False)),
        ("async_ksvd", {}, Traffic(60, 60 * 8 * 36, exact=False)),
        ("diffusion", {"reliable": True}, Traffic(120, 60 * (280 + 22), exact=False)),
        ("extra_ao", {"iterations": 21}, Traffic(6 * (21 + 9), 6 * 8 * (21 * 35 + 9))),
    ],
)
def test_traffic(kind, keys, expected):
    assert prepared(kind, **keys).predict() == expected


def test_cloud_ksvd_wakes_a_site_once_an_atom_unless_it_may_stop_early():
    assert prepared("cloud_ksvd", **CLOUD).predict().calls == 4 * 10 * 7
    assert prepared("cloud_ksvd", **CLOUD, power_tolerance=0.1).predict().calls >= 4 * 10 * 7 * 2


@pytest.mark.parametrize(
    ("sites", "keys", "rounds"),
    [
        (4, {}, 61),  # 12 over the spectral gap of 0.195
        (4, {"l2": 0.1}, 202),  # 2.5 (1 + N 2 / l2), for blocks of two atoms
        (4, {"l2": 0.1, "dual_step": 0.9}, 405),
        (2, {"l2": 0.1}, 164),  # a random block of four has a squared norm near 3.23
    ],
)
def test_the_rounds_that_partial_takes_by_default(sites, keys, rounds):
    one_batch = prepared("partial", sites=sites, iterations=1, **keys).predict()
    assert one_batch.messages == 2 * (sites - 1) * (rounds + sites - 1)


FLOATS = 6 * 4 * 35 + 3 * 5 * 120 + 49  # dictionaries, copies of the samples, and a Gram matrix


@pytest.mark.parametrize(
    ("kind", "floats"),
    [
        ("cloud_ksvd", FLOATS),
        ("async_ksvd", FLOATS + 6 * 35),  # news on each link
        ("diffusion", FLOATS + 6 * 120 * 7),  # dense codes
        ("drls", FLOATS + 4 * (8 * 5 * (5 + 7) + 3 * 49)),  # a batch and statistics at each site
        ("partial", 4 * (8 * 50 * 5 + 35) + 49),
    ],
)
def test_memory(kind, floats):
    experiment = prepared(kind)
    assert asked(experiment, "memory", experiment.topology) == 8 * floats


@pytest.mark.parametrize(
    ("kind", "keys", "name", "expected"),
    [
        ("cloud_ksvd", {"coder": "lasso"}, "local", {"kind": "ksvd", "coder": "lasso"}),
        ("lean_ksvd", {"renew": True}, "local", {"compression": None, "renew": True}),
        ("admm_ksvd", {"sparsity": 2}, "local", {"kind": "ksvd", "sparsity": 2, "iterations": 10}),
        (
            "diffusion",
            {"reliable": True, "compression": "float32"},
            "centralized",
            {"kind": "diffusion", "reliable": False, "compression": None},
        ),
        ("drls", {"forgetting": 0.0625}, "local", {"batch": 20, "forgetting": 0.5}),
        ("drls", {"data": STREAM}, "centralized", {"batch": 20, "forgetting": None}),
        ("drls", {"data": STREAM}, "local", {"batch": 5}),
        ("partial", {"rounds": 9}, "centralized", {"atoms": 7, "batch": 50, "rounds": None}),
        ("partial", {}, "local", {"atoms": 2, "batch": 50}),
        ("partial", {"data": STREAM}, "local", {"batch": 13}),
        ("partial", {"data": STREAM | {"observers": [0]}}, "local", {"batch": 50}),
    ],
)
def test_baselines(kind, keys, name, expected):
    alone = asked(prepared(kind, **keys), "baseline", name)
    assert {key: getattr(alone, key) for key in expected} == expected


@pytest.mark.parametrize(
    ("kind", "enough", "too_little", "warning"),
    [
        ("diffusion", {"iterations": 2}, {"iterations": 1}, "algorithm.iterations is too low"),
        ("admm_ksvd", {"rounds": 2}, {"rounds": 1}, "algorithm.rounds is too low"),
        ("partial", {"rounds": 2}, {"rounds": 1}, "algorithm.rounds is too low"),
        (
            "drls",
            {"iterations": 1, "batch": 30, "rounds": 2},
            {"rounds": 1},
            "algorithm.rounds is too low",
        ),
        ("admm_ksvd", {"rho": 0.5}, {"rho": 0.49}, "with algorithm.rho below 0.5"),
        ("drls", {"iterations": 3}, {"iterations": 2}, "drls will see only 40 of the 120"),
        ("partial", {"batch": 6}, {"batch": 5}, "partial will see only 48 of the 120"),
        ("extra_ao", {}, {"form": "ridge"}, "the ridge form of extra_ao"),
        ("diffusion", {}, {"data": STREAM}, "diffusion is a batch method"),
        ("lean_ksvd", {}, {"data": STREAM}, "lean_ksvd is a batch method"),
    ],
)
def test_a_warning_comes_just_past_its_limit(kind, enough, too_little, warning):
    assert prepared(kind, **enough).warnings == []
    (found,) = prepared(kind, **enough | too_little).warnings
    assert found.startswith(warning)


@pytest.mark.parametrize(
    ("kind", "key"),
    [("lean_ksvd", "kind"), ("diffusion", "kind"), ("cloud_ksvd", "consensus.kind")],
)
def test_a_directed_graph_is_refused_under_the_key_to_change(kind, key):
    topology = {"kind": "edges", "edges": [[0, 1], [1, 2], [2, 0], [0, 2]], "directed": True}
    blocks = {"topology": topology, "data": DATA, "algorithm": {"kind": kind, "atoms": 7}}
    with pytest.raises(InputError, match=rf"^algorithm\.{key}: \w+ needs an undirected graph"):
        Experiment(Source(blocks).parse())
