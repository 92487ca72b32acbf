"""Sites with rates, speeds and hours of their own."""

import asyncio

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import netsim

BARE = {"latency": 0, "header_bytes": 0}


async def broadcast(site):
    if site.id == 0:
        return site.broadcast(b"", size=125_000)
    await site.recv()
    return site.now


async def work(site):
    await site.compute(flops=1e9)
    return site.now


def test_125_kb_to_8_peers_over_a_sites_own_1_mbps_takes_8_s():
    links = BARE | {"uplink": "1Gbps", "overrides": [{"site": 0, "uplink": "1Mbps"}]}
    arrivals = netsim.simulate(broadcast, nx.star_graph(8), links=links).values
    assert [arrivals[peer] for peer in range(1, 9)] == [1, 2, 3, 4, 5, 6, 7, 8]


def test_only_a_site_that_has_a_downlink_waits_for_it():
    overrides = [{"site": 2, "downlink": "500kbps"}, {"site": 3, "latency": "1s"}]
    outcome = netsim.simulate(broadcast, nx.star_graph(3), links=BARE | {"overrides": overrides})
    assert outcome.values == {0: None, 1: 0, 2: 2, 3: 1}


@pytest.mark.parametrize("engine", ["auto", "messages"])
def test_rounds_go_at_the_pace_of_the_slowest_uplink(engine):
    links = {"latency": "1ms", "header_bytes": 0, "overrides": [{"site": 1, "uplink": "8kbps"}]}
    run = netsim.simulate(
        lambda site: site.mix(np.zeros(125), 5), nx.complete_graph(3), links=links, engine=engine
    )
    assert run.virtual_time_s == 10.001


@pytest.mark.parametrize(
    ("spread", "law"),
    [
        ({"kind": "uniform", "low": "1GFLOP/s", "high": 3e9}, stats.uniform(1, 2)),
        ({"kind": "lognormal", "median": "2GFLOP/s", "sigma": 0.7}, stats.lognorm(0.7, scale=2)),
    ],
)
def test_speeds_follow_their_distribution_and_a_site_keeps_its_draw(spread, law):
    def speeds(sites):
        seconds = netsim.simulate(work, nx.empty_graph(sites), compute={"speed": spread}).values
        return [1 / it for it in seconds.values()]

    many = speeds(1000)
    assert stats.kstest(many, law.cdf).pvalue > 0.01
    assert speeds(5) == many[:5]


@pytest.fixture
def table(tmp_path):
    def written(text):
        (tmp_path / "sites.csv").write_text(text)
        return tmp_path / "sites.csv"

    return written


def test_a_table_gives_each_site_its_speed(table):
    speed = {"kind": "table", "path": table("site,speed\n9,1\n1,500 MFLOP/s\n0,4e9\n")}
    assert netsim.simulate(work, nx.path_graph(2), compute={"speed": speed}).values == {
        0: 0.25,
        1: 2,
    }


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,1Mbps\n1,fast", r"row 3, column 2 \(uplink\): its text"),
        ("0,1Mbps\n1,-5", r"row 3, column 2 \(uplink\): -5 is too small"),
        ("0,1Mbps\n1,5\n0,7", r"row 4, column 1 \(site\): site 0 already has a row"),
        ("0,1Mbps\n2,5", "has no row for site 1"),
    ],
)
def test_a_bad_row_of_a_table_is_named(table, rows, message):
    uplink = {"kind": "table", "path": table(f"site,uplink\n{rows}\n")}
    with pytest.raises(netsim.InputError, match=f"^links.uplink: .*{message}"):
        netsim.simulate(work, nx.path_graph(2), links={"uplink": uplink})


async def tick(site):
    ticks = site.storage.setdefault("ticks", [])
    while site.now < 9:
        await asyncio.sleep(1)
        ticks.append(site.now)
        site.record(len(ticks), ticks=ticks)


@pytest.mark.parametrize(
    ("away", "ticks"),
    [("crash", [1, 2, 3, 7.5, 8.5, 9.5]), ("pause", [1, 2, 3, 6.5, 7.5, 8.5, 9.5])],
)
def test_sites_are_up_when_their_trace_says(table, away, ticks):
    path = table("site,start,end\n1,6.5,\n1,0,2\n1,2,3500ms\n2,4,6.2\n")
    faults = [{"kind": "availability", "path": path, "away": away}]
    outcome = netsim.simulate(tick, nx.path_graph(3), faults=faults)
    seen = {site: records[-1].values["ticks"] for site, records in outcome.records.items()}
    assert seen == {0: list(range(1, 10)), 1: ticks, 2: [5, 6]}
    assert outcome.alive == {0: True, 1: True, 2: False}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("7,0,1", r"column 1 \(site\): there is no site 7"),
        ("1,5,2", r"column 3 \(end\): the end should follow"),
        ("1,soon,2", r"column 2 \(start\): its text"),
        ("1,1700000000,", r"column 2 \(start\): times should count seconds"),
    ],
)
def test_a_bad_row_of_a_trace_is_named(table, row, message):
    faults = [{"kind": "availability", "path": table(f"site,start,end\n0,0,1\n{row}\n")}]
    with pytest.raises(netsim.InputError, match=f"row 3, {message}"):
        netsim.simulate(tick, nx.path_graph(2), faults=faults)
