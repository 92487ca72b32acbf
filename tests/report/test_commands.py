import json
import shutil

import pytest
from typer.testing import CliRunner

from netsim import InputError
from netsim.cli import app
from netsim.experiment import store
from netsim.report.run import comparison


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Runs a command in this process, and gives what it printed with its spacing evened out."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return " ".join(done.output.split())

    return command


@pytest.fixture
def two_runs(run, tmp_path):
    store.save(run(), tmp_path / "[red]")
    store.save(run({"links.latency": "110ms", "algorithm.iterations": 12}), tmp_path / "=1+1")
    return "[red]", "=1+1"


@pytest.mark.ci
def test_report_redraws_the_same_files_in_a_new_process(cli, hostile, stored):
    shutil.rmtree(stored / "figures")
    (stored / "report.html").unlink()
    done = cli("report", stored, "--trust")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Average reached error" in done.stdout
    for path in hostile.folder.rglob("*.*"):
        assert (stored / path.relative_to(hostile.folder)).read_bytes() == path.read_bytes(), path


def test_report_does_without_a_task_that_is_gone(command, stored, monkeypatch):
    monkeypatch.setattr("netsim.report.charts.save", lambda chart, stem: None)
    result = json.loads((stored / "result.json").read_bytes())
    (stored / "result.json").write_text(json.dumps(result | {"task": "moved.py:Agreeing"}))
    (stored / "trace.json").touch()
    assert "moved.py:Agreeing is not an installed plug-in" in command("report", stored)
    assert (stored / "report.html").read_text("utf-8").count("<img") == 4
    assert (stored / "trace.json").exists()


def test_report_hands_a_sweep_to_its_own_page(command, tmp_path, monkeypatch):
    redrawn = []
    monkeypatch.setattr("netsim.studies.redraw", lambda at: redrawn.append(at) or [])
    (tmp_path / "results.csv").touch()
    assert str(tmp_path / "report.html") in command("report", tmp_path)
    assert redrawn == [tmp_path]


def test_run_writes_a_trace_when_asked(command, scenario, tmp_path, monkeypatch):
    monkeypatch.setattr("netsim.report.run.page.draw_report", lambda *_: [])
    (tmp_path / "s.yaml").write_text(json.dumps(scenario))
    assert "trace.json" in command("run", "s.yaml", "--trace", "--trace-at", "300ms", "--out", "o")
    events = json.loads((tmp_path / "o" / "trace.json").read_bytes())["traceEvents"]
    assert min(event["ts"] for event in events if event.get("cat") == "message") == 390_000


def test_compare_shows_what_differs_and_who_wins(command, two_runs):
    text = command("compare", *two_runs)
    assert (
        "Best error: a tie (1.000). Fewest bytes: [red] (1.3 kB). Least time: [red] (600 ms)."
        in text
    )
    assert "links.latency 10ms 110ms algorithm.iterations 6 12 error" in text
    assert "messages 36 72" in text
    assert "time 600 ms 2.4 s" in text
    assert "warning" not in text


def test_compare_writes_a_page_but_over_nothing(command, two_runs, tmp_path, read_csv):
    assert "warning" not in command("compare", *two_runs, "--out", "both")
    table = read_csv(tmp_path / "both" / "comparison.csv")
    assert [(row["run"], row["messages.sent"]) for row in table] == [
        ("[red]", "36"),
        ("'=1+1", "72"),
    ]
    assert len(read_csv(tmp_path / "both" / "figures" / "error.csv")) == 6 + 12
    with pytest.raises(InputError, match="pass --overwrite"):
        command("compare", *two_runs, "--out", "both")
    with pytest.raises(InputError, match="holds results"):
        command("compare", *two_runs, "--out", two_runs[0], "--overwrite")


def test_a_failed_run_does_not_win_and_unpaired_runs_are_flagged(run):
    runs = {"good": run(), "bad": run({"algorithm.trouble": "raise", "seed": 2})}
    assert "bad" not in comparison.verdict(runs)
    first, *_, second = comparison.caveats(runs)
    assert first == "bad is not ranked. The run failed."
    assert "not paired" in second


def test_folders_of_one_name_are_told_apart(tmp_path):
    assert comparison.short_names([tmp_path / "a/run", tmp_path / "b/run"]) == ["a/run", "b/run"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "nowhere"], "there is no folder nowhere"),
        (["report", "."], r"did you mean stored\?"),
        (["report", "stored/result.json"], "is a file; give the folder"),
        (["compare", "stored", "./stored"], "two or more different runs"),
    ],
)
def test_the_wrong_folder_gets_a_way_out(command, stored, arguments, message):
    with pytest.raises(InputError, match=message):
        command(*arguments)


def test_differences_reach_into_faults_and_skip_what_kinds_do_not_share():
    one = {"algorithm": {"kind": "a", "rho": 1}, "faults": [{"at": "1s"}], "speeds": {}}
    other = {"algorithm": {"kind": "b", "mu": 2}, "faults": [{"at": "2s"}], "speeds": {"x": 3}}
    assert dict(comparison.differences([one, other])) == {
        "algorithm.kind": ["a", "b"],
        "faults.0.at": ["1s", "2s"],
        "speeds.x": [None, 3],
    }


def test_two_runs_of_one_method_differ_beside_a_third_of_another():
    def of(kind, **keys):
        return {"algorithm": {"kind": kind, **keys}}

    runs = [of("a", rho=1, sum={"n": 3}), of("a", rho=1, sum={"n": 9}), of("b", mu=2)]
    assert dict(comparison.differences(runs)) == {
        "algorithm.kind": ["a", "a", "b"],
        "algorithm.sum.n": [3, 9, ...],
    }


def test_a_run_cut_off_by_its_budget_is_not_the_cheapest(run):
    runs = {"a": run(), "b": run({"seed": 2}), "cut": run({"stop.virtual_time": "250ms"})}
    assert "Fewest bytes: a tie (1.3 kB)" in comparison.verdict(runs)
    assert "may be chance" in comparison.verdict(runs)
    assert "cut is not ranked. The run stopped at its budget." in comparison.caveats(runs)


def test_compare_tells_of_a_file_that_changed_between_runs(hostile):
    runs = {n: hostile.model_copy(update={"data_hashes": {"x.csv": n}}) for n in "ab"}
    assert list(comparison.caveats(runs)) == ["x.csv changed between these runs."]
