import gzip
import json
import math

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.base import limits
from netsim.graphs.kinds import GraphKind
from netsim.graphs.topology import LATENCY


def load(path, **block):
    return GraphKind.parse({"kind": "file", "path": path, **block}).build(0)


@pytest.fixture
def read(tmp_path):
    def written(name, text, **block):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load(tmp_path / name, **block)

    return written


def milliseconds(topology):
    return {
        frozenset((a, b)): seconds and round(1000 * seconds, 9)
        for a, b, seconds in topology.graph.edges(data=LATENCY)
    }


@pytest.mark.parametrize(
    ("name", "sites", "edges", "note"),
    [
        ("Abilene", 11, 14, None),
        ("Geant2012", 40, 61, "3 of 61 links touch a site without coordinates (UA, MD, BY)"),
        ("Ai3", 10, 9, "9 of 9 links touch a site without coordinates"),
        ("AttMpls", 25, 56, "merged 1 parallel link: LA03 - PHNX"),
        ("Uninett2011", 69, 96, "6 sites share their label"),
        ("Ntt", 32, 63, f"merged {216 - 63} parallel links"),
        ("Kdl", 754, 895, "share their label"),
    ],
)
def test_both_forms_of_a_zoo_network_give_one_graph(name, sites, edges, note, real_data):
    options = {"latency": "geographic", "largest_component": name == "Ntt"}
    gml, graphml = (
        load(real_data / f"topologies/{name}.{form}", **options) for form in ("gml", "graphml")
    )
    assert (gml.sites, gml.edges) == (sites, edges)
    assert gml.ids == graphml.ids
    assert milliseconds(gml) == milliseconds(graphml)
    assert 0 not in milliseconds(gml).values()
    assert gml.notes == [text.replace(".graphml", ".gml") for text in graphml.notes]
    assert note in " ".join(gml.notes) if note else not gml.notes


def test_a_disconnected_network_is_refused_with_the_way_out(real_data):
    with pytest.raises(netsim.InputError, match=r"16 parts.* of 32 sites, set largest_component"):
        load(real_data / "topologies/Ntt.gml")


NAMES = ("007", "Zürich", "NA")
EXPECTED = {frozenset(NAMES[:2]): 1.5, frozenset(NAMES[1:]): 20}


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("net.graphml", nx.write_graphml),
        ("net.gml", nx.write_gml),
        ("net.graphml.gz", nx.write_graphml),
        ("net.edgelist", nx.write_edgelist),
        ("net.json", lambda g, p: p.write_text(json.dumps(nx.node_link_data(g, edges="links")))),
        ("net.csv", lambda g, p: nx.to_pandas_edgelist(g).to_csv(p)),
    ],
)
def test_every_format_keeps_names_and_latencies(name, write, tmp_path):
    graph = nx.Graph()
    graph.add_weighted_edges_from([(*NAMES[:2], 1.5), (*NAMES[1:], 20.0)], "delay")
    write(graph, tmp_path / name)
    topology = load(tmp_path / name, latency="delay")
    assert topology.ids == NAMES
    assert milliseconds(topology) == EXPECTED
    assert topology.notes == []
    assert "to use the links' 'delay'" in load(tmp_path / name).notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "007 Zürich 1.5\nZürich  NA\t20 # the long way\n",
        "# measured in May\n007,Zürich,1.5ms\n\nZürich,NA,0.02 s\n",
        "\ufeffOur network;;\r\nA;B;ms\r\n007;Zürich;1,5\r\nZürich;NA;20\r\n;;\r\n",
        '"Source"\t"Target"\t"ms"\n"007"\t"Zürich"\t1.5\n"Zürich"\t"NA"\t20',
    ],
)
def test_edge_lists_as_people_save_them(text, read):
    assert milliseconds(read("net.txt", text, latency=3)) == EXPECTED


def test_an_edge_lists_first_row_is_a_link_unless_it_is_clearly_headings(read):
    assert read("a.csv", "0,1\n1,2\n").ids == (0, 1, 2)
    assert read("a.csv", "a,b\nb,c\n").ids == ("a", "b", "c")
    assert read("a.csv", "id,To,From\nx,b,a\ny,c,b\n").ids == ("a", "b", "c")
    assert read("a.csv", "id,p,q\nx,a,b\ny,b,c\n", ends=["p", "q"]).ids == ("a", "b", "c")
    with pytest.raises(netsim.InputError, match="row 1: 'p' and 'q' may be headings"):
        read("a.csv", "p,q\na,b\nb,c\n")
    assert read("a.csv", "p,q\na,b\nb,c\n", header=True).ids == ("a", "b", "c")


def test_parallel_links_keep_the_least_latency_and_loops_are_dropped(read):
    topology = read("a.txt", "a b 5\nb a 3\nb b 1\nb c\n", latency=3)
    assert milliseconds(topology) == {frozenset("ab"): 3, frozenset("bc"): None}
    assert [note.split(": ", 1)[1] for note in topology.notes] == [
        "merged 1 parallel link: b - a",
        "dropped 1 loop, at b",
        "1 of 2 links have no 3, and fall back on links.latency",
    ]
    assert read("a.txt", "a b 5\nb a 3\n", directed=True).links == 2


def test_names_that_look_alike_are_one_if_only_their_encoding_differs(read):
    topology = read("a.txt", "Z\xfcrich Oslo\nZu\u0308rich OSLO\n", header=False)
    assert topology.ids == ("Zürich", "Oslo", "OSLO")
    assert "'Oslo' and 'OSLO' count as different names" in topology.notes[0]


def test_a_message_takes_the_great_circle_or_else_the_fallback(read):
    nodes = [{"id": "pole", "lon": 0, "lat": 90}, {"id": "quito", "lon": -78, "lat": 0}, {"id": 3}]
    links = [{"source": "pole", "target": "quito"}, {"source": "pole", "target": 3}]
    topology = read("a.json", json.dumps({"nodes": nodes, "edges": links}), latency="geographic")

    async def ping(site):
        site.broadcast(0)
        await site.recv()
        return site.now

    times = netsim.simulate(ping, topology, links={"latency": "7ms"}).values
    assert times["quito"] == pytest.approx(math.pi / 2 * 6371 / 200_000, rel=1e-5)
    assert times["3"] == 0.007
    assert topology.graph.nodes["quito"] == {"longitude": -78, "latitude": 0}


GML = """graph [ node [ id 0 label "x 1e5" ] node [ id 1 label "y" town "Y" ] node [ id 2 ]
  edge [ source 0 target 1 t 1e-3 ] edge [ source 0 target 1 t 5 ] edge [ source 1 target 2 ] ]"""


def test_gml_names_and_exponents(read):
    topology = read("a.gml", GML, latency="t", latency_unit="s")
    assert topology.ids == ("x 1e5", "y", "2")
    assert milliseconds(topology)[frozenset(topology.ids[:2])] == 1
    assert read("a.gml", GML, names="id").ids == (0, 1, 2)
    assert read("a.gml", GML, names="town").ids == ("0", "Y", "2")


def test_graphml_defaults_and_direction(read):
    text = """<graphml><key id="d" for="edge" attr.name="km" attr.type="double">
      <default>400</default></key><graph edgedefault="directed"><node id="a"/><node id="b"/>
      <edge source="a" target="b"/><edge source="b" target="a"><data key="d">200</data></edge>
      </graph></graphml>"""
    graph = read("a.xml", text, latency="km", latency_unit="km").graph
    assert [graph[a][b][LATENCY] for a, b in ("ab", "ba")] == pytest.approx([0.002, 0.001])


@pytest.mark.parametrize(
    ("name", "text", "block", "message"),
    [
        ("a.graphml", "<graphml><graph>", {}, r"can't read .*a.graphml: no element found: line 1"),
        ("a.gml", "graph [ node [", {}, r"can't read .*a.gml: expected"),
        ("a.gml", "graph [ ]", {}, "holds no sites"),
        ("a.gml", GML, {"latency": "10ms"}, "^latency: no link has .* links.latency"),
        ("a.gml", GML, {"names": "twon"}, "^names: .*did you mean 'town'"),
        ("a.json", "[]", {}, "lists of objects"),
        ("a.json", '{"nodes": [{"id": 1}], "links": [{"source": 1, "target": 2}]}', {}, "target"),
        ("a.json", '{"nodes": [{"id": 1}, {"id": "1"}], "links": []}', {}, "two nodes"),
        ("a.csv", "", {}, "two sites in each row"),
        ("a.csv", "a,b\nb,\nb,c\n", {}, "row 2, column 2: the cell is empty"),
        ("a.csv", "a,b,1\nb,c,slow\n", {"latency": 3}, "row 2, column 3: its text is not"),
        ("a.csv", "a,b,1\nb,c,-1\n", {"latency": 3}, "from 'b' to 'c' has -1.0"),
        ("a.dot", "graph {}", {}, "set `format`"),
    ],
)
def test_bad_files_are_named(name, text, block, message, read):
    with pytest.raises(netsim.InputError, match=message):
        read(name, text, **block)


def test_files_past_the_limits_are_refused_before_they_are_parsed(read, tmp_path):
    with pytest.raises(netsim.InputError, match=r"1,000,001 sites in .* limit of 1,000,000"):
        read("a.graphml", "<node " * (limits.SITES + 1))
    (tmp_path / "a.txt.gz").write_bytes(gzip.compress(b"1 2\n" * (limits.LINKS + 1), 1))
    with pytest.raises(netsim.InputError, match=r"8,000,001 links in .* limit of 8,000,000"):
        load(tmp_path / "a.txt.gz")


def test_topohub_networks_agree_with_their_own_distances():
    pytest.importorskip("topohub")
    block = {"kind": "topohub", "name": "sndlib/polska", "latency_unit": "km"}
    placed, stated = (
        milliseconds(GraphKind.parse(block | {"latency": source}).build(0))
        for source in ("geographic", "dist")
    )
    assert len(placed) == 18
    assert frozenset({"Gdansk", "Warsaw"}) in placed
    np.testing.assert_allclose(list(placed.values()), list(stated.values()), rtol=0.01)
    with pytest.raises(netsim.InputError, match="did you mean 'sndlib/polska'"):
        GraphKind.parse({"kind": "topohub", "name": "polska"}).build(0)


@pytest.mark.parametrize("form", ["%.18e", "%.1f", "%d"])
def test_whole_numbers_that_were_saved_as_floats_are_numbers(tmp_path, form):
    np.savetxt(tmp_path / "edges.txt", [[1, 2], [2, 30], [30, 0], [0, 1]], fmt=form)
    assert load(tmp_path / "edges.txt").ids == (1, 2, 30, 0)


@pytest.mark.parametrize("names", [("07", "010", "7"), ("1.10", "1.1", "2.0"), ("1e3", "2", "3")])
def test_names_that_only_look_like_numbers_keep_their_spelling(read, names):
    assert read("edges.csv", "from,to\n{0},{1}\n{1},{2}\n".format(*names)).ids == names
