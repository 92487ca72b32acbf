import tracemalloc

import networkx as nx
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from scipy.spatial.distance import pdist

import netsim
from netsim.report import style
from netsim.report.charts import drawn
from netsim.report.run import curves, energy, graph, sites
from netsim.report.run.positions import positions


def texts(figure):
    """All that is visible, once drawn. None may be mathtext, or run off the figure."""
    FigureCanvasAgg(figure).draw()
    box = figure.get_tightbbox()
    assert (box.min > -0.02).all()
    assert (box.max < figure.get_size_inches() + 0.02).all()
    shown = [text for text in figure.findobj(Text) if text.get_text() and text.get_visible()]
    assert not any(text.get_parse_math() for text in shown)
    return {text.get_text() for text in shown}


def with_graph(result, network, **columns):
    """The result as if it had run on this graph, each site sending its degree on every link."""
    senders, receivers = map(list, zip(*network.to_directed().edges, strict=True))
    count, loads = len(network), [network.degree(site) for site in senders]
    shape = {"sites": count, "edges": network.size(), "directed": network.is_directed()}
    table = {name: np.resize(values, count).tolist() for name, values in result.sites.items()}
    return result.model_copy(
        update={
            "topology": result.topology.model_copy(update=shape),
            "sites": table | {"id": list(network)} | columns,
            "links": {"sender": senders, "receiver": receivers, "wire_bytes": loads},
        }
    )


@pytest.mark.parametrize("module", [graph, sites])
def test_names_stay_text(hostile, names, module):
    with drawn(module.chart(hostile)) as figure:
        assert texts(figure) >= set(names)


def test_faults_are_marked_where_they_held(hostile):
    progress, agreement = curves.charts(hostile)
    with drawn(progress) as figure:
        assert texts(figure) >= {"Average", "centralized", "local", "partition", "crash"}
        by_step, by_bytes, by_time = (axes.patches[0].get_bbox().intervalx for axes in figure.axes)
        assert by_step.tolist() == [0, 2]  # iterations end every 100 ms
        assert by_bytes.tolist() == [216, 3 * 216]
        assert by_time == pytest.approx([0.15, 0.35])
    with drawn(agreement) as figure:
        live, with_crashed, _ = (line.get_ydata() for line in figure.axes[0].lines)
        assert live.tolist() == hostile.curve["disagreement"]
        assert with_crashed[0] == live[0]
        assert with_crashed[-1] == hostile.curve["disagreement_with_crashed"][-1] > live[-1]


def test_staleness_is_drawn_where_it_was_recorded(run):
    result = run()
    result.curve["staleness_s"] = [0.1, 0.2, 0.3, 0.3, 0.3, 0.3]
    [agreement] = [chart for chart in curves.charts(result) if chart.name == "agreement"]
    with drawn(agreement) as figure:
        assert figure.axes[1].get_ylabel() == "staleness_s"
        assert figure.axes[1].lines[0].get_ydata().tolist() == result.curve["staleness_s"]


def test_on_a_phone_panels_are_stacked_and_keep_their_labels(hostile, names):
    for chart, labels in [
        (next(curves.charts(hostile)), {"error", "partition"}),
        (sites.chart(hostile), set(names)),
        (graph.chart(hostile), set(names)),
    ]:
        with drawn(chart, style.PHONE_WIDTH) as figure:
            assert texts(figure) >= labels
            assert all(axes.bbox.width > figure.bbox.width / 2 for axes in figure.axes)


def test_a_lone_point_gets_a_marker(run):
    with drawn(next(curves.charts(run({"algorithm.iterations": 1})))) as figure:
        assert figure.axes[0].lines[0].get_marker() == "o"


def test_log_axes_are_labelled_without_mathtext():
    def draw(figure):
        figure.subplots().loglog([1, 100], [1e-9, 1e-6])

    with drawn(netsim.Chart("log", "Log", draw, {})) as figure:
        assert texts(figure) >= {"1", "10", "100", "10⁻⁹", "10⁻⁶"}


def test_lines_differ_in_more_than_colour():
    looks = [style.series(place) for place in range(20)]
    assert len({(look["marker"], look["linestyle"]) for look in looks}) == 20


def test_the_busiest_link_is_darkest_though_its_edge_carries_least(hostile):
    result = with_graph(hostile, nx.path_graph(4))
    result.links["wire_bytes"] = [6, 6, 9, 0, 6, 6]  # the middle edge is used one way
    with drawn(graph.chart(result)) as figure:
        outer, middle = figure.axes[0].lines[:2]
        assert (len(outer.get_xdata()), len(middle.get_xdata())) == (2 * 3, 1 * 3)
        assert sum(middle.get_color()[:3]) < sum(outer.get_color()[:3])
        assert middle.get_linewidth() > outer.get_linewidth()


def test_directed_links_are_drawn_apart(hostile):
    chart = graph.chart(with_graph(hostile, nx.DiGraph([(0, 1), (1, 0)])))
    with drawn(chart) as figure:
        there, back = figure.axes[0].lines[0].get_xydata().reshape(2, -1, 2)
    assert there[0, 0] == pytest.approx(back[-2, 0])
    assert there[0, 1] != pytest.approx(back[-2, 1])


@pytest.mark.parametrize("count", [12, 300])
def test_a_ring_is_drawn_as_a_circle(hostile, count):
    points, located = positions(with_graph(hostile, nx.cycle_graph(count)))
    radii = np.linalg.norm(points - points.mean(axis=0), axis=1)
    assert radii.min() > 0.8 * radii.max()
    assert not located.any()


@pytest.mark.parametrize("network", [nx.star_graph(20), nx.complete_graph(9), nx.path_graph(3)])
def test_no_site_hides_another(hostile, network):
    distances = pdist(positions(with_graph(hostile, network))[0])
    assert distances.min() > 0.04 * distances.max()


def test_a_map_crosses_the_date_line_and_places_sites_without_coordinates(hostile):
    places = {"longitude": [170, None, -170, -160], "latitude": [0, None, 0, 0]}
    points, located = positions(with_graph(hostile, nx.path_graph(4), **places))
    assert points[:, 0] == pytest.approx([0, 10, 20, 30], abs=1)
    assert located.tolist() == [True, False, True, True]


def test_ten_thousand_sites_need_no_table_of_all_pairs(hostile):
    result = with_graph(hostile, nx.circulant_graph(10_000, [1, 97, 2003, 4001]))
    tracemalloc.start()
    chart = graph.chart(result)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000**2 / 2  # half a byte a pair
    assert "of the 40,000 are drawn" in chart.caption
    assert len(chart.table["sender"]) == 80_000
    with drawn(sites.chart(result)) as figure:
        assert texts(figure) >= {"10,000", "sites, ranked"}


def test_a_fault_that_held_throughout_is_named_and_not_shaded(run):
    progress = next(curves.charts(run({"faults": [{"kind": "slow", "sites": [1]}]})))
    assert progress.caption.endswith("not shaded: slow.")
    with drawn(progress) as figure:
        assert not figure.axes[0].patches


def test_the_energy_map_names_the_sites_that_spent_most(run):
    result = run({"links": {"bandwidth": "1Mbps", "energy": {"transmit": "1W"}}})
    sites = result.sites | {"id": list("abcd"), "energy_j": [1.0, 4.0, 2.0, 3.0]}
    *_, chart = energy.section(result.model_copy(update={"sites": sites}))
    assert "b (4 J), d (3 J), c (2 J)" in chart.caption
    with drawn(chart) as figure:
        assert texts(figure) & set("abcd") == set("bcd")
