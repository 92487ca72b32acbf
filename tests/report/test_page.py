import re
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.destination import Destination
from netsim.report import charts
from netsim.report.page import Page, Section, write_page
from netsim.report.run import page as run_page
from netsim.report.tables import write_csv
from netsim.report.text import number, share, shorten


@pytest.fixture
def quickly(monkeypatch):
    """Figures are drawn, but their fonts are not cut down for the PDF, which takes longest."""
    monkeypatch.setitem(charts.RC, "pdf.fonttype", 3)
    monkeypatch.setitem(charts.RC, "figure.dpi", 50)
    monkeypatch.setattr(charts, "for_phone", lambda *_: None)


def figures(folder):
    return {path.stem for path in folder.glob("figures/*.png")}


def test_every_figure_is_saved_four_ways(hostile):
    assert hostile.warnings == []
    assert figures(hostile.folder) == {"progress", "agreement", "own", "network", "sites"}
    links = re.findall(
        r'title="(figures/.*?)"', (hostile.folder / "report.html").read_text("utf-8")
    )
    assert {hostile.folder / link for link in links} == set(hostile.folder.glob("figures/*"))
    assert len(links) == 20
    for path in hostile.folder.glob("figures/*.pdf"):
        assert b"/FontFile2" in path.read_bytes()
        assert b"/Type3" not in path.read_bytes()
    labels = ElementTree.parse(hostile.folder / "figures/sites.svg").iterfind(".//{*}text")
    assert {"<b>x</b>", "messages sent"} <= {label.text for label in labels}


def test_a_page_defines_its_metrics_and_its_command_repeats_the_run(hostile, tmp_path, monkeypatch):
    page = (hostile.folder / "report.html").read_text("utf-8")
    assert "One more than the variance." in page
    assert "The task does not define it" in page
    [command] = re.findall('<pre class="command">netsim (.*)</pre>', page)
    shutil.copy(hostile.folder / "scenario.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(run_page, "draw_report", lambda *_: [])
    assert CliRunner().invoke(app, command).exit_code == 0
    assert netsim.load("repeated").curve == hostile.curve


def test_anyone_can_write_a_page(tmp_path, quickly, read_csv, monkeypatch):
    def wide(figure):
        figure.set_size_inches(9, 1)
        figure.text(0, 0, "a\x1bb")

    monkeypatch.setattr("netsim.report.page.LARGEST_DOWNLOAD", 20_000)
    netsim.write_report(tmp_path, "Old", "", [netsim.Chart("old", "Old", wide, {})])
    chart = netsim.Chart("new", "New", wide, {"n": range(10_000)})
    table = {"site": ["<i>a</i>"], "found": [np.int64(247_500)], "share": [0.123456]}
    path = netsim.write_report(tmp_path, "Audit", "All of it.", ["Words.", table, chart], ["Mind."])
    page = path.read_text("utf-8")
    for text in ("Audit", "All of it.", "Words.", "Mind.", "&lt;i&gt;a", "247,500", "0.1235"):
        assert text in page
    assert figures(tmp_path) == {"new"}
    assert "figures/new.csv is too large for this page" in page
    assert len(read_csv(tmp_path / "figures/new.csv")) == 10_000
    assert 'class="wide"' in page  # it keeps its size on a phone, and scrolls
    ElementTree.parse(tmp_path / "figures/new.svg")


def test_csv_files_hold_the_numbers_and_no_formula(hostile, names, read_csv):
    folder, safe = hostile.folder / "figures", [*names[:3], "'=1+1"]
    own = [row for row in read_csv(folder / "progress.csv") if row["method"] == "Average"]
    assert [float(row["error"]) for row in own] == hostile.curve["error"]
    assert sorted(row["id"] for row in read_csv(folder / "sites.csv")) == sorted(safe)
    assert {row["site"] for row in read_csv(folder / "own.csv")} == set(safe)
    links = read_csv(folder / "network.csv")
    assert {row["sender"] for row in links} == set(safe)
    assert sum(int(row["sent"]) for row in links) == hostile.messages.sent


def test_csv_cells(tmp_path, read_csv):
    cells = {
        "+x": "'+x",
        "@x": "'@x",
        "-1+1": "'-1+1",
        "\t=1": "'\t=1",
        'a,"b"\n=c': 'a,"b"\n=c',
        "-5": "-5",
        -0.1: "-0.1",
        np.float64(-1e-20): "-1e-20",
        np.int64(-3): "-3",
        np.nan: "",
        np.float32("nan"): "",
        None: "",
    }
    write_csv(tmp_path / "t.csv", {"=name": list(cells)})
    assert [row["'=name"] for row in read_csv(tmp_path / "t.csv")] == list(cells.values())


@pytest.mark.parametrize(
    ("changes", "drawn", "said"),
    [
        ({"topology": {"kind": "complete", "sites": 1}}, {"progress", "sites"}, "1 site"),
        ({"algorithm.trouble": "nan", "baselines": []}, {"progress", "metrics"}, "not finite"),
        ({"algorithm.trouble": "raise"}, {"progress"}, "ValueError: &lt;i&gt;bad&lt;/i&gt;"),
        ({"faults": [{"kind": "crash", "fraction": 1}]}, {"network"}, "every site crashed"),
        ({"faults": [{"kind": "crash", "fraction": 1, "at": "250ms"}]}, {"progress"}, "crashed"),
    ],
    ids=["one site", "diverged", "failed", "crashed at once", "crashed later"],
)
def test_odd_runs_get_a_whole_page(run, tmp_path, quickly, changes, drawn, said):
    Destination(tmp_path).publish(run(changes))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert said in page
    assert "could not be" not in page
    assert figures(tmp_path) >= drawn


def test_a_run_interrupted_before_it_began_gets_a_page(scenario, tmp_path, quickly, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("netsim.experiment.experiment.Experiment.baseline", interrupt)
    with pytest.raises(KeyboardInterrupt):
        netsim.run(scenario, out=tmp_path)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "The run was interrupted." in page
    assert "could not be" not in page


def test_a_chart_that_fails_costs_only_itself(tmp_path, quickly):
    def blocks():
        yield netsim.Chart("bad", "Bad", lambda figure: 1 / 0, {})
        yield netsim.Chart("../good", "Good", lambda figure: None, {})
        yield netsim.Chart("../GOOD", "Good too", lambda figure: None, {})
        raise KeyError("gone")

    problems = write_page(Page("Title", "Answer", [Section("All", blocks())]), tmp_path)
    assert problems == [
        "part of 'All' could not be drawn: KeyError: 'gone'",
        "the figure 'bad' could not be drawn: ZeroDivisionError: division by zero",
    ]
    assert figures(tmp_path) == {"___good", "___GOOD_"}
    assert "ZeroDivisionError" in (tmp_path / "report.html").read_text("utf-8")


def test_a_failed_report_loses_no_result_and_leaves_no_stale_one(scenario, stored, monkeypatch):
    (stored / "figures" / "mine.png").touch()
    (stored / "trace.json").touch()
    monkeypatch.setattr(run_page, "write_page", lambda *_: 1 / 0)
    result = netsim.run(scenario, out=stored, overwrite=True)
    assert netsim.load(stored).metrics == result.metrics
    assert f"`netsim report {stored}` tries again" in result.warnings[-1]
    left = {path.name for path in stored.rglob("*.*")}
    assert left == {"result.json", "scenario.yaml", "state.npz", "mine.png"}


def test_numbers_and_names_as_they_are_written():
    values = [0, 0.098042, 0.88, 999.96, -12345.6, 2.424e-4, 1e9, None, float("inf")]
    written = "0|0.09804|0.8800|1,000|-12,346|2.42e-04|1.00e+09|not finite|not finite"
    assert "|".join(map(number, values)) == written
    shares = [share(part) for part in (0, 1e-9, 0.105, 0.99999, 1)]
    assert shares == ["0%", "<0.1%", "10.5%", ">99.9%", "100%"]
    assert [shorten("abcdefghij", 6), shorten("_a\nb")] == ["abc…ij", " _a b"]
