"""Places, motion, and whole scenarios on a radio."""

import asyncio

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.graphs.kinds import GraphKind

IDEAL = {"radio": {"access": "ideal"}}
SMALL = {
    "topology": {"kind": "field", "sites": 6, "range": "60m"},
    "links": {"radio": "802.15.4", "energy": {"preset": "cc2420", "battery": "50J"}},
    "data": {"kind": "synthetic", "dim": 6, "atoms": 8, "atoms_per_site": 8, "sparsity": 2},
    "algorithm": {"kind": "lean_ksvd", "atoms": 8, "sparsity": 2, "iterations": 4},
    "baselines": [],
}
# Site c passes a and b, and is within 10 m of a from 8 s to 12 s, and of b from 9 s to 13 s.
TRACE = "time,site,x,y\n0,a,0,0\n0,b,10,0\n20,c,100,0\n0,c,-100,0\n"


def field(seed=0, **keys):
    return GraphKind.parse({"kind": "field", **keys}).build(seed)


@pytest.fixture
def table(tmp_path):
    def write(text):
        (tmp_path / "places.csv").write_text(text)
        return tmp_path / "places.csv"

    return write


def test_sites_within_range_are_neighbours():
    graph = field(sites=40, width="0.2km", height=50, range="35m").graph
    places = np.array([[place["x_m"], place["y_m"]] for place in graph.nodes.values()])
    near = np.linalg.norm(places[:, None] - places, axis=2) <= 35
    assert np.array_equal(nx.to_numpy_array(graph) + np.eye(40), near)
    assert np.ptp(places, axis=0) == pytest.approx([200, 50], rel=0.15)


def test_places_come_from_a_file(table):
    path = table("Site;X;Y\n7;0;0\n8;3,0;4\n9;0,01km;0\n")
    assert list(field(path=path, range=8.1).graph.edges) == [(7, 8), (8, 9)]
    with pytest.raises(netsim.InputError, match=r"falls apart.*site 9 .*range of 8.1 m would"):
        field(path=path, range=6)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("site,x,y\na,0,0\na,1,1\n", {}, "row 3.*two places; a trace needs"),
        ("site,x\na,0\n", {}, "no column 'y'"),
        ("site,x,y\na,0,north\n", {}, "row 2, column 3"),
        ("1,0,0\n2,1,1\n", {}, "needs the headings"),
        (TRACE, {"speed": 1}, "already says how sites move"),
        (TRACE, {"sites": 3}, "either `sites`"),
    ],
)
def test_bad_places_are_explained(table, text, keys, message):
    with pytest.raises(netsim.InputError, match=message):
        field(path=table(text), range=10, **keys)


@pytest.mark.parametrize("links", [IDEAL, {"latency": "1ms"}])
def test_neighbours_and_weights_follow_a_trace(table, links):
    async def program(site):
        seen = []
        for time in (1, 9.5, 10.5, 11.5, 13):
            await asyncio.sleep(time - site.now)
            seen.append(("".join(site.neighbors), site.weights["c"], *await site.exchange(None)))
        return seen

    outcome = netsim.simulate(program, field(path=table(TRACE), range=10), links=links)
    third = pytest.approx(1 / 3)
    assert outcome.values["a"] == [
        ("b", 0, "b"),
        ("bc", third, "b", "c"),
        ("bc", third, "b", "c"),
        ("b", 0, "b"),
        ("b", 0, "b"),
    ]
    assert outcome.ledger.where(sender="c", receiver="b").messages.sent == 2
    assert (outcome.messages.sent, outcome.messages.dropped) == (18, 0)
    assert any("field was in parts" in warning for warning in outcome.warnings)


def test_a_site_that_is_alone_keeps_pace_and_later_joins_in(table):
    topology = field(path=table(TRACE), range=10)
    outcome = netsim.simulate(
        lambda site: site.mix(site.index, 150), topology, links={"latency": 0.1}
    )
    assert list(outcome.values.values()) == pytest.approx([1, 1, 1], abs=1e-6)


def test_a_site_out_of_range_costs_nothing(table):
    async def program(site):
        if site.id == "a":
            site.broadcast(bytes(100))
            site.send("c", bytes(100))
        await asyncio.sleep(1)

    outcome = netsim.simulate(program, field(path=table(TRACE), range=10), links=IDEAL)
    assert (outcome.messages.sent, outcome.bytes.wire) == (2, 117)
    assert outcome.ledger.drops == {"link_down": 1}


def test_random_waypoints_keep_their_speed_and_stay_in_the_field():
    tracker = field(sites=5, width=50, range=30, speed="7.2km/h", pause="10s").tracker()
    places = np.array([tracker.places(time) for time in range(2000)])
    speeds = np.linalg.norm(np.diff(places, axis=0), axis=2)
    assert 0 <= places.min() < places.max() <= 50
    assert speeds.max() == pytest.approx(2)
    # Two random points of a square are 0.5214 sides apart, on average.
    assert speeds.mean() == pytest.approx(26.07 / (26.07 / 2 + 10), rel=0.05)


@pytest.mark.parametrize("seed", range(4))
def test_averaging_among_moving_sites_keeps_the_mean(seed):
    async def program(site):
        value = float(site.index)
        for _ in range(60):
            await asyncio.sleep(site.rng.uniform(0, 2))
            value = await site.mix(value)
        return value

    topology = field(seed, sites=8, range=35, speed=10)
    outcome = netsim.simulate(program, topology, links={"latency": "50ms"}, seed=seed)
    values = list(outcome.values.values())
    assert np.mean(values) == pytest.approx(3.5, abs=1e-12)
    assert np.ptp(values) < 0.1
    assert outcome.messages.dropped == 0


@pytest.mark.usefixtures("rough_figures")
def test_a_result_gives_joules_by_site_phase_and_cause(tmp_path):
    netsim.run(SMALL, set={"algorithm.iterations": 25}, out=tmp_path / "run")
    result = netsim.load(tmp_path / "run")
    energy, sites = result.energy, result.sites
    parts = [sites["energy_j"], energy.by_cause.values(), energy.by_phase.values()]
    assert list(map(sum, parts)) == pytest.approx([energy.total_j] * 3)
    assert np.add(sites["energy_j"], sites["remaining_j"]) == pytest.approx([50] * 6)
    assert np.diff(result.curve["energy_j"]).min() > 0
    assert result.curve["energy_j"][-1] == energy.total_j
    assert not [warning for warning in result.warnings if "learns alone" not in warning]
    page = (tmp_path / "run" / "report.html").read_text()
    assert "error against energy" in page
    assert "The energy left at each site" in page
    assert netsim.run(result.scenario).energy == energy


@pytest.mark.slow
def test_a_sweep_draws_accuracy_against_joules(tmp_path):
    sweep = {"trials": 2, "vary": {"algorithm.iterations": [1, 4]}}
    runs = netsim.sweep(SMALL | {"sweep": sweep}, out=tmp_path / "sweep", jobs=1).runs
    fewer, more = runs.groupby("algorithm.iterations")["energy.total_j"].mean()
    assert fewer < more
    assert "error against joules" in (tmp_path / "sweep" / "report.html").read_text()


@pytest.mark.slow
def test_a_field_of_empty_batteries_still_has_its_page(tmp_path):
    result = netsim.run(SMALL, set={"links.energy.battery": "1mJ"}, out=tmp_path / "run")
    assert result.energy.deaths >= 4
    assert not [warning for warning in result.warnings if "could not" in warning]


@pytest.mark.parametrize(
    "radio",
    ["802.15.4", pytest.param({"preset": "lora", "stagger": "20s"}, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("kind", ["lean_ksvd", "relay_ksvd", "ship_samples"])
def test_methods_that_retry_get_the_result_that_they_get_on_wires(kind, radio):
    wired = netsim.run({**SMALL, "links": {}}, set={"algorithm.kind": kind})
    result = netsim.run({**SMALL, "links": {"radio": radio}}, set={"algorithm.kind": kind})
    assert result.status == "completed"
    assert result.metrics["disagreement"] < 1e-9
    assert result.metrics["error"] < 1.5 * wired.metrics["error"]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("links.energy.battery", "2000mAh", "links.energy.battery: unknown unit in '2000mAh'"),
        ("links.energy.idle", "3J", "links.energy.idle: unknown unit"),
        ("links.energy.idle", "3MW", "did you mean 'mW'"),
        ("links.energy", {"battery": 1}, "nothing uses energy"),
        ("links.energy.batteries", {"hub": 1}, "links.energy.batteries: there is no site 'hub'"),
        ("links.radio", "zigbee", "unknown preset 'zigbee'"),
        ("links.radio", {"frame_bytes": 11}, "more than the header's 11"),
        ("links.bandwidth", "1Mbps", "a radio has `radio.bitrate`"),
        ("topology", {"kind": "ring", "sites": 3, "directed": True}, "needs an undirected"),
        ("topology.range", "3m", "topology.range: at 3 m the field falls apart"),
        ("topology.range", "3kg", "topology.range: unknown unit"),
        ("topology.speed", "1m/s", "graph that does not change"),
    ],
)
def test_mistakes_are_explained(key, value, message):
    with pytest.raises(netsim.InputError, match=message):
        netsim.run(SMALL, set={key: value})


def test_dask_refuses_before_it_starts_a_cluster():
    pytest.importorskip("distributed")
    with pytest.raises(netsim.InputError, match=r"links\.radio: only the emulator"):
        netsim.run(SMALL, backend="dask")
    with pytest.raises(netsim.InputError, match="only the emulator can model moving sites"):
        netsim.simulate(lambda site: site.mix(1), field(sites=3, range=9, speed=1), backend="dask")
