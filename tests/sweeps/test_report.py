"""A sweep's answer, tables, figures and page."""

import base64
import csv
import html
import re
import shutil

import pytest
from scipy import stats
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.experiment.source import Source
from netsim.report import charts
from netsim.report.sweep import curves as sweep_curves
from netsim.report.sweep import page as sweep_page
from netsim.report.sweep import summary
from netsim.report.sweep.finals import finals
from netsim.report.sweep.findings import BYTES, GAP, Estimate, Findings
from netsim.report.sweep.frontier import frontier
from netsim.report.sweep.terminal import print_sweep
from netsim.studies import redraw
from netsim.sweeps.folder import read
from netsim.sweeps.grid import Variations
from netsim.sweeps.manifest import Contents, Run
from netsim.sweeps.plan import Plan

NAMES = ["<b>x</b>", "$a_$", "[red]", "=1+1"]


@pytest.fixture
def findings(probe, tmp_path):
    """Of made-up runs: for each label, its scores by trial and its bytes."""

    def findings(cells, metric="error", centralized=(0, 0, 0), cut=()):
        vary = {"algorithm.gain": {label: place for place, label in enumerate(cells)}}
        manifest = Plan.of(Variations.of(Source.of(probe), vary)).manifest
        runs = {
            (cell.id, trial): Run(
                status="budget" if cell.label in cut else "completed",
                headline=metric,
                higher_is_better=["accuracy"],
                columns={
                    f"metrics.{metric}": score,
                    f"baselines.centralized.{metric}": centralized[trial],
                    "bytes.wire": cells[cell.label][1],
                    "virtual_time_s": 2,
                },
            )
            for cell in manifest.cells
            for trial, score in enumerate(cells[cell.label][0])
        }
        return Findings(Contents(manifest.model_copy(update={"trials": 3}), runs), tmp_path)

    return findings


def test_the_answer_is_the_best_cell_and_pairing_shows_a_small_steady_lead(findings):
    a, b = [1, 2, 3], [1.05, 2.06, 3.04]
    found = findings({"b": (b, 1e3), "a": (a, 2e6), "c": ([5, 6, 7], 10)}, centralized=a)
    assert summary.answer(found) == (
        "The lowest error is 2.0 ± 2.5, with a, against 2.000 centralized. "
        "That takes 2 MB and 2 s of virtual time."
    )
    lead, cheap = summary.remarks(found)
    assert lead == "Its lead over b, 0.050 ± 0.025 trial by trial, is more than chance."
    assert "the fewest bytes go with b" in cheap
    interval = stats.ttest_rel(b, a).confidence_interval()
    assert found.of(found.manifest.cells[0], GAP)[2:] == pytest.approx(tuple(interval))


def test_an_unsteady_lead_is_not_claimed_and_lost_trials_are_owned_up_to(findings):
    found = findings({"a": ([0.9, None, 0.7], 1), "b": ([0.6, 0.8, 0.75], 1)}, "accuracy")
    assert summary.answer(found).startswith("The highest accuracy is 0.8 ± 1.3, with a (in 2 of 3")
    assert next(summary.remarks(found)).endswith("may be chance.")


def cards(found):
    return {name: remark for name, _, remark in sweep_page.key_figures(found)}


def test_equal_cells_have_no_best_and_no_worst(findings):
    same = [0.1, 0.2, 0.3]
    found = findings({"a": (same, 10), "b": ([0.1 + 1e-16, 0.2, 0.3], 10), "c": (same, 10)})
    assert summary.answer(found).startswith("All 3 cells reach the same error, 0.20 ± 0.25.")
    assert list(summary.remarks(found)) == []
    assert set(cards(found).values()) == {"the same in every cell"}
    found = findings({"a": (same, 20), "b": (same, 10), "c": ([1.1, 1.2, 1.3], 10)})
    assert "with b and 1 equal. The cheapest, b, takes 10 B" in summary.answer(found)
    assert cards(found)["worst error"] == "c"


def test_cells_that_chance_may_have_ordered_have_no_best_and_no_worst(findings):
    found = findings({"a": ([1, 2, 3], 1), "b": ([3, 1, 2.1], 1), "c": ([2, 3.2, 1], 1)})
    assert next(summary.remarks(found)) == "Its lead over every other cell may be chance."
    assert cards(found)["error"] == "the differences may be chance"


def test_cells_cut_off_by_a_budget_are_ranked_only_among_themselves(findings):
    cells = {"a": ([2, 2, 2], 50), "b": ([3, 3, 3], 40), "cut": ([1, 1, 1], 5)}
    found = findings(cells, cut=["cut"])
    assert [cell.label for cell in found.frontier(BYTES)] == ["b", "a"]
    assert summary.answer(found).startswith(
        "A budget cut off 1 cell, which the ranking leaves out. The lowest error is 2.000, with a."
    )
    assert "cut off 3 of the 9 runs" in summary.warnings(found)[0]
    with charts.drawn(next(finals(found))) as figure:
        [ring] = [line for line in figure.axes[0].lines if "cut off" in line.get_label()]
        assert ring.get_xydata().tolist() == [[1, 2]]
    assert "with cut, when its budget stops it" in summary.answer(findings(cells, cut=cells))


def test_an_interval_that_reaches_zero_keeps_its_lower_half_on_a_log_axis(findings):
    found = findings({"a": ([1e-3, 1e-2, 1e-4], 1), "b": ([9, 10, 11], 2)})
    with charts.drawn(next(frontier(found))) as figure:
        axes = figure.axes[0]
        [[(_, low), (_, high)]] = axes.collections[0].get_segments()
        assert axes.get_yscale() == "log"
        assert low < 0 < axes.get_ylim()[0] < 1.11e-2 / 3 < high


def test_the_pages_commands_repeat_the_sweep_and_one_cell(probe, tmp_path, monkeypatch):
    monkeypatch.setattr("netsim.report.page._draw", lambda *_: "not drawn")
    vary = {"algorithm.gain": {"low": 0.1, "high": 0.9}}
    changes = {"algorithm.iterations": 2, "links.latency": "3ms", "baselines": []}
    first = netsim.sweep(probe, vary=vary, set=changes, trials=2, jobs=1, out=tmp_path / "out")
    page = html.unescape((first.folder / "report.html").read_text("utf-8"))
    [(file, text)] = re.findall(r'download="(.*yaml)" href="data:text/yaml;base64,(.*?)"', page)
    (probe.parent / file).write_bytes(base64.b64decode(text))
    monkeypatch.chdir(probe.parent)
    [again] = re.findall("netsim (sweep .*)</pre>", page)
    assert CliRunner().invoke(app, f"{again} --jobs 1").exit_code == 0
    assert netsim.load_sweep("repeated").runs.equals(first.runs)
    monkeypatch.chdir(first.folder)
    [one] = re.findall("# high\nnetsim (.*)</pre>", page)
    assert CliRunner().invoke(app, f"{one} --out cell").exit_code == 0
    assert netsim.load("cell").metrics["error"] == first.runs["metrics.error"][2]


@pytest.mark.parametrize(("metric", "expected"), [("error", "ace"), ("accuracy", "b")])
def test_the_frontier_holds_the_cells_that_none_beats(metric, expected, findings):
    points = {"e": (1, 50), "d": (4, 30), "c": (3, 20), "b": (9, 10), "a": (5, 10)}
    found = findings({name: ([score], size) for name, (score, size) in points.items()}, metric)
    assert "".join(cell.label for cell in found.frontier(BYTES)) == expected


@pytest.mark.parametrize(
    ("mean", "half", "text"),
    [
        (0.09123, 0.00237, "0.0912 ± 0.0024"),
        (12345.6, 210, "12,346 ± 210"),
        (-0.00001, 0.05, "0.000 ± 0.050"),
        (3e-7, 1e-7, "3.00e-07 ± 1.0e-07"),
        (0.5, float("nan"), "0.5000"),
        (0.5, 0, "0.5000"),
    ],
)
def test_a_mean_shows_the_digits_that_its_interval_supports(mean, half, text):
    assert summary.plus_minus(Estimate(3, mean, mean - half, mean + half)) == text


def test_a_baseline_that_is_zero_by_construction_is_left_out(findings):
    assert not findings({"a": ([1], 1)}, "disagreement", centralized=[1e-16]).baselines


@pytest.fixture
def named(probe, tmp_path):
    """A stored sweep whose labels and failure look like markup, mathtext and a formula."""
    rows = [[0.1, ""], [0.5, ""], [0.9, ""], [1.0, "raise"]]
    vary = {"algorithm.gain, algorithm.trouble": dict(zip(NAMES[::-1], rows, strict=True))}
    return netsim.sweep(probe, vary=vary, trials=2, metric="eror", jobs=1, out=tmp_path / "out")


def test_labels_stay_text_everywhere(named, capsys):
    page = (named.folder / "report.html").read_text()
    assert "<b>x" not in page
    assert "ValueError: &lt;b&gt;x&lt;/b&gt;" in page
    assert "could not be drawn" not in page
    assert {file.name for file in (named.folder / "figures").iterdir()} == {
        f"{name}.{form}"
        for name in ("comparison", "curves", "curves_by_time", "curves_by_bytes", "frontier")
        for form in ("csv", "pdf", "png", "svg")
    }
    for file in named.folder.rglob("*.csv"):
        assert "'=1+1" in {row["cell"] for row in csv.DictReader(file.read_text().splitlines())}
    found = Findings(read(named.folder), named.folder)
    with charts.drawn(next(sweep_curves.curves(found))) as figure:
        legend = [text.get_text() for text in figure.legends[0].get_texts()]
        curve = figure.axes[0].lines[0].get_ydata()
    assert legend == [*NAMES[:0:-1], "centralized", "local"]
    assert curve[-1] == pytest.approx(named.runs["metrics.error"][:2].mean())
    print_sweep(found, [])
    said = " ".join(capsys.readouterr().out.split())
    assert all(name in said for name in NAMES)
    assert "2 runs left out of the means" in said
    assert "no run has the metric 'eror'; did you mean 'error'?" in said


@pytest.mark.slow
def test_the_page_opens_offline_without_errors(named):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    address, events = (named.folder / "report.html").as_uri(), []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda request: events.append(request.url))
        page.goto(address)
        shown = page.evaluate("[...document.images].filter(i => i.naturalWidth).length")
        assert shown == len(list((named.folder / "figures").glob("*.svg"))) == 5
        assert all(name in page.inner_text("body") for name in NAMES)
    assert [event for event in events if not event.startswith("data:")] == [address]


@pytest.mark.slow
@pytest.mark.parametrize(
    "vary",
    [
        {},
        {"algorithm.trouble": ["raise"]},
        {"algorithm.trouble": ["nan", "stall"]},
        {"algorithm.iterations": [1]},
        {"topology.sites": [1, 4], "baselines": [[], ["local"]]},
        {"links.latency": ["1ms", "1s"], "topology.kind": ["ring", "complete"], "seed": [1, 90]},
        {"algorithm.gain": [0.001 * 1.2**n for n in range(15)], "seed": range(14)},
    ],
    ids=lambda vary: "-".join(vary) or "nothing",
)
def test_a_grid_of_any_shape_is_drawn(vary, probe, tmp_path):
    netsim.sweep(probe, vary=vary, jobs=1, out=tmp_path / "out")
    (tmp_path / "out/report.html").unlink()
    assert redraw(tmp_path / "out") == []
    assert (tmp_path / "out/report.html").exists()


def test_a_task_draws_from_the_rows_that_finished(probe, tmp_path):
    seen = []

    class Judge(netsim.Task):
        @classmethod
        def sweep_figures(cls, runs, varied):
            seen.append((varied, list(runs["trial"]), [c["error"] for c in runs["curve"]]))
            yield netsim.Chart("mine", "Mine", lambda figure: None, {"x": [1]})

    class Learner(netsim.Algorithm):
        task = Judge
        error: int

        async def run(self, site):
            site.record(0, error=1 / self.error)

    vary = {"algorithm": [Learner(error=0), Learner(error=4)]}
    netsim.sweep(probe, vary=vary, trials=2, jobs=1, out=tmp_path / "out")
    assert seen == [(["algorithm"], [0, 1], [[0.25], [0.25]])]
    assert (tmp_path / "out/figures/mine.pdf").exists()


@pytest.mark.slow
def test_the_command_says_how_it_went_by_its_exit_code(cli, probe, tmp_path):
    failing = cli("sweep", probe, "--vary", "algorithm.trouble=raise,no", "--jobs", 1)
    assert failing.returncode == 1
    assert "1 run left out of the means" in failing.stdout
    assert (tmp_path / "results/probe-sweep/report.html").exists()
    for option, message in [("links.loss", "KEY=A,B"), ("links.loss=0,2", "cell loss=2")]:
        refused = cli("sweep", probe, "--vary", option)
        assert refused.returncode == 2
        assert message in refused.stderr
