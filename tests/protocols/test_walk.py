"""The cargo here is the list of the sites at which it has stopped."""

import networkx as nx
import pytest

import netsim
from netsim.protocols import Walk

GRAPHS = {
    "complete": nx.complete_graph(6),
    "ring": nx.cycle_graph(6),
    "line": nx.path_graph(6),
    "star": nx.star_graph(5),
    "lollipop": nx.relabel_nodes(nx.lollipop_graph(3, 3), dict(enumerate("uvwxyz"))),
    "lone": nx.empty_graph(1),
}


def walked(graph, laps=3, **conditions):
    async def program(site):
        async with Walk(site, laps * site.n_sites) as walk:
            while await walk.arrives():
                site.record(walk.stop)
                await site.compute(seconds=0.1)
                walk.pass_on([*(walk.cargo or []), site.id])
            return walk.cargo

    return netsim.simulate(program, graph, **conditions)


def the_route(outcome):
    first, *others = outcome.values.values()
    assert all(other == first for other in others)
    return first


@pytest.mark.parametrize("links", [{}, {"loss": 0.3, "duplicate": 0.2, "reorder": 0.2}])
@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_every_lap_stops_once_at_every_site(graph, links):
    outcome, sites = walked(graph, links=links), len(graph)
    route = the_route(outcome)
    assert len(outcome.values) == sites
    assert [sorted(route[first : first + sites]) for first in range(0, len(route), sites)] == [
        sorted(graph)
    ] * 3


@pytest.mark.parametrize(("name", "most"), [("complete", 17), ("line", 30), ("star", 34)])
def test_a_stop_takes_one_hop_on_a_complete_graph_and_under_two_on_any(name, most):
    ledger = walked(GRAPHS[name]).ledger
    assert 17 <= ledger.where(phase="walk").messages.sent <= most
    assert ledger.where(phase="walk.result").messages.sent == 5


@pytest.mark.parametrize("name", ["complete", "ring"])
@pytest.mark.parametrize("stop", [0, 4, 17])
def test_only_the_stop_in_hand_is_lost_with_the_site_that_holds_it(name, stop):
    planned = the_route(walked(GRAPHS[name]))
    holder = planned[stop]
    crash = {"kind": "crash", "sites": [holder], "at": {"iteration": stop}}
    outcome = walked(GRAPHS[name], faults=[crash])
    route = the_route(outcome)
    assert len(outcome.values) == 5
    assert route[:stop] == planned[:stop]
    assert len(route) == 18
    assert holder not in route[stop:]


@pytest.mark.parametrize("victim", range(6))
def test_a_crash_while_the_result_spreads_leaves_one_result(victim):
    async def program(site):
        async with Walk(site, 6) as walk:
            while await walk.arrives():
                await site.compute(seconds=0.1)
                walk.pass_on([*(walk.cargo or []), site.id])
            return walk.cargo

    for at in range(700, 860, 20):  # from the last stop until all have left
        crash = {"kind": "crash", "sites": [victim], "at": f"{at}ms"}
        outcome = netsim.simulate(
            program, GRAPHS["ring"], links={"latency": "10ms"}, faults=[crash]
        )
        assert len(outcome.values) >= 5
        assert len(the_route(outcome)) == 6


def test_jitter_and_loss_do_not_change_the_route():
    rough = walked(GRAPHS["complete"], links={"loss": 0.3, "jitter": "9ms"})
    assert the_route(rough) == the_route(walked(GRAPHS["complete"]))


def test_the_walk_goes_on_from_storage_when_every_site_restarts():
    planned = the_route(walked(GRAPHS["ring"]))
    cut = {"kind": "crash", "sites": list(range(6)), "at": {"iteration": 9}, "until": "5s"}
    outcome = walked(GRAPHS["ring"], faults=[cut])
    assert len(outcome.values) == 6
    assert the_route(outcome)[:9] == planned[:9]
    assert len(the_route(outcome)) == 18


def test_the_larger_side_prevails_when_a_partition_heals():
    split = {"kind": "partition", "groups": [[0, 1], [2, 3, 4, 5]], "at": "1s", "until": "11s"}
    route = the_route(walked(GRAPHS["complete"], laps=30, faults=[split]))
    assert len(route) == 180
    assert set(route[15:35]) == {2, 3, 4, 5}
    assert set(route[-12:]) == set(range(6))


@pytest.mark.parametrize("seed", range(12))
def test_survivors_finish_the_walk_whatever_fails(seed):
    graph = nx.connected_watts_strogatz_graph(7, 4, 0.5, seed=seed)
    faults = [
        {"kind": "crash", "count": 1, "at": 0.17 * seed},
        {"kind": "crash", "count": 2, "at": 0.4 * seed, "until": 1 + 0.9 * seed},
    ]
    outcome = walked(graph, seed=seed, faults=faults, links={"loss": 0.2, "jitter": "5ms"})
    assert len(outcome.values) >= 6
    assert {len(route) for route in outcome.values.values()} == {21}


def test_a_slow_link_does_not_pass_for_a_crash():
    async def program(site):
        async with Walk(site, 8, size=20_000) as walk:
            while await walk.arrives():
                walk.pass_on(bytes(20_000))

    links = {"latency": "1ms", "uplink": "5kbps"}
    ledger = netsim.simulate(program, nx.complete_graph(4), links=links).ledger
    assert ledger.where(phase="walk").messages.sent == 7
    assert "reliable.retry" not in ledger.phases


def test_on_a_large_network_sites_probe_less_and_still_notice_a_crash_within_a_lap():
    async def program(site):
        async with Walk(site, site.n_sites) as walk:
            while await walk.arrives():
                site.record(walk.stop)
                walk.pass_on(site.id)

    graph = nx.random_regular_graph(4, 400, seed=1)
    calm = netsim.simulate(program, graph)
    holder = next(site for site, own in calm.records.items() if own[0].step == 200)
    crash = {"kind": "crash", "sites": [holder], "at": {"iteration": 200}}
    crashed = netsim.simulate(program, graph, faults=[crash])
    assert calm.ledger.where(phase="reliable.probe").messages.sent < 4 * 400
    assert len(crashed.values) == 399
    assert crashed.virtual_time_s < 2 * calm.virtual_time_s
