"""Overlays, exponential graphs, and graphs that are drawn anew for each round."""

import asyncio

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.emulator import overlay
from netsim.graphs.kinds import GraphKind
from netsim.protocols import push_sum


def build(kind, **keys):
    return GraphKind.parse({"kind": kind, **keys}).build(0)


def ends(program, graph, **settings):
    return np.array(list(netsim.simulate(program, graph, **settings).values.values()))


async def chatter(site):
    heard = []
    for t in range(6):
        for peer in site.rng.choice(site.neighbors, 3, replace=False):
            site.send(peer, np.full(20, site.id))
        if t == site.id:
            site.broadcast(np.zeros(5))
        await asyncio.sleep(site.prior.delay(site.id, site.neighbors[-1], 160) * 2)
        heard += [(message.sender, site.now) for message in site.poll()]
        site.record(t)
    return heard, round(await site.mix(site.id, step=9), 12)


ROUGH = {"jitter": "5ms", "loss": {"kind": "bursty", "rate": 0.2, "burst": 2}, "duplicate": 0.1}
UNEVEN = {
    "bandwidth": "100kbps",
    "queue": 2,
    "uplink": {"kind": "lognormal", "median": "1Mbps", "sigma": 1},
    "overrides": [
        {"site": 3, "downlink": "200kbps"},
        {"sender": 1, "latency": "30ms"},
        {"between": [2, 4], "loss": 1},
        {"site": 5, "header_bytes": 3},
    ],
}
FAULTS = [
    {"kind": "partition", "groups": [[0, 1, 2]], "at": "15ms", "until": "70ms"},
    {"kind": "link_down", "links": [[3, 4]], "until": "90ms"},
    {"kind": "drop", "receiver": 6, "nth": 4},
    {"kind": "delay", "sender": 7, "by": "11ms"},
    {"kind": "crash", "sites": [8], "at": "45ms"},
]


@pytest.mark.parametrize("faults", [[], FAULTS], ids=["calm", "faults"])
@pytest.mark.parametrize("links", [{}, ROUGH, UNEVEN], ids=["plain", "rough", "uneven"])
def test_an_overlay_does_what_the_complete_graph_does(links, faults, monkeypatch):
    monkeypatch.setattr(overlay, "FIRST_ROOM", 2)  # so that its tables grow on the way
    graphs = build("overlay", sites=12), nx.complete_graph(12)
    settings = {"links": links, "faults": faults, "engine": "messages", "seed": 4, "trace": True}
    own, whole = (netsim.simulate(chatter, graph, **settings) for graph in graphs)
    assert (own.values, own.records) == (whole.values, whole.records)
    assert (own.messages, own.bytes, own.ledger.drops) == (
        whole.messages,
        whole.bytes,
        whole.ledger.drops,
    )
    assert own.trace.table().equals(whole.trace.table())
    for ends in ({"sender": 1}, {"sender": 2, "receiver": 4}):
        assert own.ledger.where(**ends).messages == whole.ledger.where(**ends).messages


class Pushes(netsim.Algorithm):
    has_baselines = False

    async def run(self, site):
        site.send((site.id + 1) % site.n_sites, 1)
        site.record(0, got=len(site.poll()), others=len(site.neighbors))


class Nothing(netsim.DataSource):
    def load(self, setting):
        return netsim.Data(local=dict.fromkeys(setting.hosted, np.zeros(1)))


def test_only_the_links_that_were_used_are_kept():
    scenario = {"topology": {"kind": "overlay", "sites": 3000}, "links": {"loss": 0.1}}
    result = netsim.run(scenario | {"data": Nothing(), "algorithm": Pushes()})
    assert (len(result.links["sent"]), result.metrics["others"]) == (3000, 2999)
    assert result.raw_data.moved_bytes == 8 * 2999
    with pytest.raises(netsim.InputError, match="needs all 8,997,000 links of the overlay"):
        netsim.simulate(Pushes().run, build("overlay", sites=3000), links={"energy": "cc2420"})


@pytest.mark.parametrize("step", [None, 5, (2, 7)])
@pytest.mark.parametrize("k", [1, 3, 4])
def test_push_sum_on_a_one_peer_exponential_graph_is_exact_after_k_rounds(k, step):
    graph, start = build("exponential", sites=2**k, one_peer=True), np.sqrt(np.arange(2**k))

    def after(rounds):
        return ends(lambda site: push_sum(site, start[site.id], rounds, step=step), graph)

    assert after(k) == pytest.approx(start.mean(), abs=1e-14)
    assert np.ptp(after(k - 1)) > 0.01
    assert ends(lambda site: site.mix(start[site.id], k), graph) == pytest.approx(start.mean())


def test_an_exponential_graph_weighs_its_peers_alike():
    weights = sum(np.roll(np.eye(12), distance, axis=0) for distance in (0, 1, 2, 4, 8)) / 5
    mixed = ends(lambda site: site.mix(site.id, 2), build("exponential", sites=12))
    assert mixed == pytest.approx(weights @ weights @ np.arange(12))


REDRAWN = build("random_regular", sites=20, degree=3, redraw=True)


def test_each_round_has_a_new_graph_that_both_ends_know_beforehand():
    async def program(site):
        partners = []
        for _ in range(50):
            foreseen = site.next_neighbors()
            assert tuple(await site.exchange(None)) == foreseen
            partners.append(foreseen)
        return partners

    partners = netsim.simulate(program, REDRAWN).values
    assert len(set(partners[0])) > 45
    assert all(a in partners[b][t] for a in partners for t in range(50) for b in partners[a][t])
    for links in ({}, {"energy": "cc2420", "bandwidth": "1Mbps"}):
        assert ends(lambda s: s.mix(s.id, 40), REDRAWN, links=links) == pytest.approx(9.5, abs=1e-4)


@pytest.mark.parametrize("links", [{"jitter": "5ms"}, {"loss": 0.1, "deadline": "30ms"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_redrawn_rounds_outlast_skipped_steps_crashes_and_restarts(seed, links):
    async def program(site):
        x = float(site.id)
        for t in range(site.storage.get("next", 0), 40):
            if site.rng.random() < 0.8:
                x = await site.mix(x, step=t)
            site.storage["next"] = t + 1
        return x

    if "loss" not in links:
        assert ends(program, REDRAWN, links=links, seed=seed).mean() == pytest.approx(9.5)
    faults = [
        {"kind": "crash", "sites": [0], "at": "95ms"},
        {"kind": "churn", "count": 5, "up": "80ms", "down": "40ms", "until": "300ms"},
    ]
    outcome = netsim.simulate(program, REDRAWN, links=links, faults=faults, seed=seed)
    assert (outcome.status, len(outcome.values), outcome.ledger.balanced) == ("completed", 19, True)
