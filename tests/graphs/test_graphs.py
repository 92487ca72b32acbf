import math

import networkx as nx
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

import netsim
from netsim.base import limits
from netsim.graphs import mixing
from netsim.graphs.kinds import GraphKind


def build(kind, seed=1, **block):
    return GraphKind.parse({"kind": kind, **block}).build(seed)


def dense(topology):
    return topology.matrix(topology.weight).toarray().T + np.diag(topology.own_weight)


@pytest.mark.parametrize(
    ("kind", "block", "sites", "edges", "diameter"),
    [
        ("ring", {"sites": 9}, 9, 9, 4),
        ("ring", {"sites": 2}, 2, 1, 1),
        ("ring", {"sites": 1}, 1, 0, 0),
        ("ring", {"sites": 9, "directed": True}, 9, 9, 8),
        ("path", {"sites": 7}, 7, 6, 6),
        ("star", {"sites": 7}, 7, 6, 2),
        ("complete", {"sites": 7}, 7, 21, 1),
        ("grid", {"rows": 3, "columns": 5}, 15, 22, 6),
        ("torus", {"rows": 4, "columns": 5}, 20, 40, 4),
        ("erdos_renyi", {"sites": 6, "p": 1}, 6, 15, 1),
        ("geometric", {"sites": 6, "radius": 1.5}, 6, 15, 1),
        ("small_world", {"sites": 12, "degree": 4, "p": 0}, 12, 24, 3),
        ("edges", {"edges": [["a", "b"], ["b", "c"], ["b", "a"]]}, 3, 2, 2),
    ],
)
def test_sizes_and_diameters(kind, block, sites, edges, diameter):
    topology = build(kind, **block)
    assert (topology.sites, topology.edges, topology.diameter) == (sites, edges, diameter)


def test_a_grid_is_numbered_row_by_row():
    assert sorted(build("grid", rows=3, columns=4).graph[5]) == [1, 4, 6, 9]


@pytest.mark.parametrize(
    ("kind", "block", "edges"),
    [
        ("erdos_renyi", {"p": 0.2}, pytest.approx(0.2 * 1770, abs=4 * math.sqrt(1770 * 0.16))),
        ("random_regular", {"degree": 3}, 90),
        ("scale_free", {"degree": 4}, 2 * 58),
        ("small_world", {"degree": 4, "p": 0.3}, 120),
    ],
)
def test_random_graphs_follow_the_seed_and_their_law(kind, block, edges):
    first, again, other = (build(kind, seed, sites=60, **block) for seed in (1, 1, 2))
    assert first.ids == tuple(range(60))
    assert first.edges == edges
    assert set(first.graph.edges) == set(again.graph.edges) != set(other.graph.edges)


def test_sparse_random_graphs_are_redrawn_until_connected():
    assert all(build("erdos_renyi", seed, sites=20, p=0.13).connected for seed in range(10))
    with pytest.raises(netsim.InputError, match="no connected graph; raise p"):
        build("erdos_renyi", sites=30, p=0.01)


def test_weights_by_both_rules():
    third, half = 1 / 3, 1 / 2
    expected = [[2 * third, third, 0], [third, third, third], [0, third, 2 * third]]
    np.testing.assert_allclose(dense(build("path", sites=3)), expected)
    expected = [[half, half, 0], [half, 0, half], [0, half, half]]
    np.testing.assert_allclose(dense(build("path", sites=3, weights="local_degree")), expected)


@pytest.mark.parametrize(
    ("kind", "block", "gap"),
    [
        ("ring", {"sites": 12}, 2 / 3 * (1 - math.cos(2 * math.pi / 12))),
        ("path", {"sites": 12}, 2 / 3 * (1 - math.cos(math.pi / 12))),
        ("star", {"sites": 12}, 1 / 12),
        ("complete", {"sites": 12}, 1),
        ("torus", {"rows": 8, "columns": 8}, 2 / 5 * (1 - math.cos(2 * math.pi / 8))),
        ("ring", {"sites": 12, "weights": "local_degree"}, 0),
        ("ring", {"sites": 11, "weights": "local_degree"}, 1 - math.cos(math.pi / 11)),
    ],
)
@pytest.mark.parametrize("exact_up_to", [2000, 4], ids=["dense", "sparse"])
def test_spectral_gaps_match_closed_forms(kind, block, gap, exact_up_to, monkeypatch):
    monkeypatch.setattr(mixing, "EXACT_UP_TO", exact_up_to)
    assert build(kind, **block).mixing.gap == pytest.approx(gap, abs=1e-7)


@pytest.mark.parametrize("kind", ["ring", "path", "star", "complete", "scale_free"])
def test_mixing_time_is_the_first_power_within_a_half_of_uniform(kind):
    topology = build(kind, sites=25)
    powers = (np.linalg.matrix_power(dense(topology), t) for t in range(1, 200))
    near = [np.linalg.norm(power - 1 / 25, axis=1).max() <= 0.5 for power in powers]
    assert topology.mixing.time == near.index(True) + 1


def test_rounds_for_a_factor_are_the_fewest_that_reach_it():
    topology = build("ring", sites=20)
    rounds = topology.mixing.rounds_for(0.1)
    left = [np.linalg.matrix_power(dense(topology) - 1 / 20, t) for t in (rounds - 1, rounds)]
    assert np.linalg.norm(left[0], 2) > 0.1 >= np.linalg.norm(left[1], 2)


def test_a_schedule_takes_turns():
    async def average(site):
        return await site.mix(float(site.id), rounds=2)

    topology = build("ring", sites=4, schedule=[[[0, 1], [2, 3]], [[1, 2], [3, 0]]])
    outcome = netsim.simulate(average, topology)
    assert list(outcome.values.values()) == [1.5] * 4
    assert outcome.messages.sent == 8


@pytest.mark.parametrize(
    ("kind", "block", "message"),
    [
        ("edges", {"edges": [[0, 1], [2, 3]]}, "disconnected: it has 2 parts"),
        ("edges", {"edges": [[0, 1]], "directed": True}, "disconnected"),
        ("edges", {"edges": [[0, 0]]}, "edges.0: site 0 is joined to itself"),
        ("edges", {"edges": [[1, "1"]]}, "read the same"),
        ("ring", {"sites": 4, "schedule": [[[0, 2]]]}, "^schedule: there is no link from 0 to 2"),
        ("ring", {"sites": 4, "schedule": [[[0, 1]], [[2, 3]]]}, "^schedule: over all of its"),
        ("ring", {"sites": 4, "weights": "metropolos"}, "did you mean 'metropolis'"),
        ("ring", {"sites": limits.SITES + 1}, "1,000,001 sites is past the limit of 1,000,000"),
        ("complete", {"sites": 3000}, "8,997,000 links is past the limit of 8,000,000"),
        ("random_regular", {"sites": 5, "degree": 3}, "both be odd"),
    ],
)
def test_impossible_graphs_are_refused(kind, block, message):
    with pytest.raises(netsim.InputError, match=message):
        build(kind, **block)


LAZY = [[0.75, 0.25, 0], [0.25, 0.25, 0.5], [0, 0.5, 0.5]]
LINE = {"edges": [["a", "b"], ["b", "c"]]}


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_mix_applies_an_own_matrix_even_with_negative_weights(engine):
    async def average(site):
        return await site.mix(float(site.id) ** 2, rounds=3)

    # The best constant weight on a star leaves its hub a negative one (Xiao and Boyd).
    matrix = np.eye(5) - nx.laplacian_matrix(nx.star_graph(4)).toarray() / 3
    outcome = netsim.simulate(average, build("star", sites=5, weights=matrix), engine=engine)
    expected = np.linalg.matrix_power(matrix, 3) @ np.arange(5) ** 2
    np.testing.assert_allclose([outcome.values[site] for site in range(5)], expected)


@pytest.mark.parametrize(
    "text",
    [
        ".75,.25,0\n.25,.25,.5\n0,.5,.5\n",
        "0,750;0,250;0\n0,250;0,250;0,500\n0;0,500;0,500\n",
        "c,b,a\n.5,.5,0\n.5,.25,.25\n0,.25,.75\n",
        ",c,a,b\nb,.5,.25,.25\na,0,.75,.25\nc,.5,0,.5\n",
        ",0,1,2\n0,.75,.25,0\n1,.25,.25,.5\n2,0,.5,.5\n",
        "Weights\n\na b c\n.75 .25 0\n.25 .25 .5\n0 .5 .5\n",
    ],
)
def test_a_matrix_is_read_from_a_file(text, tmp_path):
    (tmp_path / "w.csv").write_text(text)
    np.testing.assert_allclose(dense(build("edges", **LINE, weights=tmp_path / "w.csv")), LAZY)


def test_a_matrix_follows_sites_numbers_and_not_their_first_appearance(tmp_path):
    np.save(tmp_path / "w.npy", LAZY)
    topology = build("edges", edges=[[1, 2], [0, 1]], weights=tmp_path / "w.npy")
    assert topology.weight[topology.link(0, 1)] == 0.25
    assert topology.weight[topology.link(2, 1)] == 0.5


def test_a_rounded_matrix_still_keeps_the_mean():
    matrix = dense(build("complete", sites=3, weights=[[0.333] * 3] * 3))
    np.testing.assert_allclose(matrix.sum(axis=0), 1, atol=1e-15)


def test_in_a_schedule_an_idle_links_weight_stays_with_the_site():
    topology = build("edges", **LINE, weights=LAZY, schedule=[[["a", "b"]], [["b", "c"]]])
    assert dense(topology.stages[0]).tolist() == [[0.75, 0.25, 0], [0.25, 0.75, 0], [0, 0, 1]]


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[0.5, 0.5], [0.5, 0.5]], "2 rows of 2, for 3 sites"),
        ([[1], [0, 1, 0], [0, 0, 1]], "3 rows of 1 or 3"),
        ([[1 / 3] * 3] * 3, "site 'a' gives 0.333333 to site 'c', but no link joins them"),
        ([[0.5, 0.25, 0], *LAZY[1:]], "the row of site 'a' sums to 0.75"),
        ([[0.5, 0.5, 0], *LAZY[1:]], "gives 0.5 to site 'b', but gets 0.25 from it"),
        ([[0, 1, 0], [1, -1, 1], [0, 1, 0]], "would diverge: .* eigenvalue of size 2"),
        ([[math.nan, 0.25, 0], *LAZY[1:]], "finite"),
    ],
)
def test_a_matrix_that_does_not_average_is_refused(matrix, message):
    with pytest.raises(netsim.InputError, match=f"^weights.*{message}"):
        build("edges", **LINE, weights=matrix)


def test_the_spectrum_does_not_depend_on_the_number_of_cores():
    def spectrum(threads):
        with threadpool_limits(threads):
            found = build("random_regular", sites=600, degree=4).mixing
        return found.lowest, found.highest

    assert spectrum(1) == spectrum(2)
