"""Graphs that change from round to round."""

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.protocols import CatchUp, Reliable, push_sum

HALVES = netsim.Topology(nx.cycle_graph(4), schedule=[[(0, 1), (2, 3)], [(1, 2), (3, 0)]])
THIRDS = netsim.Topology(nx.path_graph(4), schedule=[[(0, 1)], [(1, 2)], [(2, 3)]])


def ends(program, graph, **settings):
    return np.array(list(netsim.simulate(program, graph, **settings).values.values()))


@pytest.mark.parametrize("named", [True, False])
@pytest.mark.parametrize(("graph", "count"), [(HALVES, 2), (THIRDS, 3)])
def test_variables_that_are_averaged_in_turn_each_reach_the_mean(graph, count, named):
    async def program(site):
        values = [float(site.id)] * count
        for _ in range(40 if named else 300):
            for n in range(count):
                values[n] = await site.mix(values[n], name=n if named else None)
        return values

    assert ends(program, graph) == pytest.approx(1.5, abs=0.01)


@pytest.mark.parametrize("stride", [2, 3, 6])
@pytest.mark.parametrize("graph", [HALVES, THIRDS])
def test_a_mix_at_every_nth_step_reaches_the_mean(graph, stride):
    async def program(site):
        x = float(site.id)
        for t in range(100):
            x = await site.mix(x, step=stride * t)
        return x

    assert ends(program, graph) == pytest.approx(1.5, abs=0.01)


def test_a_site_that_restarts_finds_the_graph_of_the_others():
    async def program(site):
        catch_up = CatchUp(site)
        first, _ = await catch_up.resume(None)
        for t in range(first, 40):
            await site.exchange(None, step=2 * t)
            partners = await site.exchange(site.next_neighbors(step=2 * t + 1), step=2 * t + 1)
            catch_up.offer(t + 1, None)
        return partners

    crash = {"kind": "crash", "sites": [0], "at": "45ms", "until": "135ms"}
    for site, partners in netsim.simulate(program, HALVES, faults=[crash]).values.items():
        assert list(partners.values()) == [(site,)]


def test_a_named_variable_takes_the_graphs_in_order_and_a_site_knows_its_partners():
    async def program(site):
        seen = []
        for _ in range(60):
            foreseen = site.next_neighbors(name="x")
            heard = await site.exchange(None, name="x")
            assert foreseen == tuple(heard) == site.neighbors == site.in_neighbors
            seen.append(foreseen)
        return seen

    assert netsim.simulate(program, THIRDS).values[1] == [(0,), (2,), ()] * 20


def test_averaging_by_hand_with_weights_kept_from_the_start_equals_mix():
    async def program(site):
        x = y = z = float(site.id)
        weights = site.weights
        async with Reliable(site) as link:
            for _ in range(5):
                heard = {site.id: x, **await site.exchange(x, name="x")}
                x = sum(weights[peer] * value for peer, value in heard.items())
                y, z = await site.mix(y, name="y"), await link.mix(z, name="z")
        return x, y, z

    expected = np.arange(4.0)
    for first in (0, 1, 2, 0, 1):
        expected[first : first + 2] = expected[first : first + 2].mean()
    np.testing.assert_allclose(ends(program, THIRDS).T, [expected] * 3)


def test_push_sum_on_a_schedule_makes_up_for_lost_messages():
    found = ends(lambda site: push_sum(site, site.id, 600), THIRDS, links={"loss": 0.3})
    assert found == pytest.approx(1.5, abs=1e-9)


def test_mix_takes_a_directed_graph_only_if_its_weights_keep_the_mean():
    ring = nx.cycle_graph(5, nx.DiGraph)
    weights = (np.eye(5) + np.roll(np.eye(5), 1, axis=0)) / 2
    expected = np.linalg.matrix_power(weights, 3) @ np.arange(5)
    for engine in ("auto", "messages"):
        assert ends(lambda site: site.mix(site.id, 3), ring, engine=engine) == pytest.approx(
            expected
        )
    ring.add_edge(0, 2)
    with pytest.raises(netsim.SiteFailed, match="would not keep the mean"):
        ends(lambda site: site.mix(site.id), ring)
