"""No finished work is lost: a run that is stopped goes on, and a stored result is kept."""

import errno
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.emulator import checkpoints
from netsim.experiment.checkpoint_file import CheckpointFile
from netsim.experiment.source import write_yaml
from tests.golden import cases

CLOUD = cases.CLOUD | {"iterations": 6}
LATER = {"at": {"iteration": 1}, "until": {"iteration": 2}}
EXACT = {
    **{
        name: cases.SCENARIOS[name]
        for name in cases.SCENARIOS
        if not any(word in name for word in ("lean", "async", "reliable", "tree", "gossip"))
    },
    "cloud_ksvd with tolerances": cases.scenario(
        cases.VARIANTS["cloud_ksvd with tolerances"] | {"iterations": 6, "tolerance": 1e-9}
    ),
    "by the clock": cases.scenario(  # the fast engine would round a little differently
        CLOUD, evaluation={"every": "70ms", "target": 0.3}, engine="messages"
    ),
    "on a schedule": cases.scenario(
        cases.METHODS["diffusion"], topology=cases.SCENARIOS["cloud_ksvd on a schedule"]["topology"]
    ),
    "calm": cases.scenario(CLOUD, links={}),
    "shuffled": cases.scenario(CLOUD, links=cases.LINKS["shuffled"]),
    "queue": cases.scenario(CLOUD, links=cases.LINKS["queue"] | {"uplink": "50kbps"}),
    "deadline": cases.scenario(CLOUD, links=cases.ROUGH | {"deadline": "50ms"}),
    **{
        f"fault {name}": cases.scenario(CLOUD, faults=[cases.FAULTS[name]])
        for name in ("crash", "restart", "pause", "slow", "partition", "flap")
    },
    "fault churn": cases.scenario(CLOUD, faults=[cases.FAULTS["churn"] | LATER]),
}
QUICK = ["cloud_ksvd", "cloud_ksvd, restarted", "drls at 8 bits", "per_class"]
QUICK += ["fault flap", "fault crash", "fault restart"]


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """A checkpoint after every iteration, and no figures."""
    monkeypatch.setattr(checkpoints, "LEAST_INTERVAL", 0)
    monkeypatch.setattr(checkpoints, "SHARE", float("inf"))
    monkeypatch.setattr("netsim.report.run.page.write_report", lambda *_: None)


@pytest.fixture
def stops(tmp_path, monkeypatch):
    """Runs a scenario, and gives its result and each folder as a kill would have left it."""

    def run(scenario):
        folders, write = [], CheckpointFile.write

        def write_and_copy(self, checkpoint):
            write(self, checkpoint)
            folders.append(shutil.copytree(self.path.parent, tmp_path / str(len(folders))))

        with monkeypatch.context() as patch:
            patch.setattr(CheckpointFile, "write", write_and_copy)
            return netsim.run(scenario, out=tmp_path / "whole"), folders

    return run


def assert_same(resumed, whole):
    np.testing.assert_equal(resumed.arrays, whole.arrays)
    np.testing.assert_equal(*(r.model_dump(exclude={"wall_time_s"}) for r in (resumed, whole)))


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in EXACT]
)
def test_a_resumed_run_is_the_unbroken_one(name, stops):
    whole, folders = stops(EXACT[name])
    assert_same(netsim.run(EXACT[name]), whole)
    assert len(folders) > len(EXACT[name]["baselines"])
    for folder in folders[::-1][:: max(1, len(folders) // 3)]:
        assert_same(netsim.run(EXACT[name], out=folder, resume=True), whole)
        assert not (folder / "checkpoint.pickle").exists()


@pytest.mark.parametrize("links", [{"radio": {}}, {"energy": {"idle": "1W", "battery": "1J"}}])
def test_a_run_with_a_radio_or_batteries_keeps_its_baselines_and_starts_again(links, stops):
    scenario = cases.scenario(cases.SHORT, links=links, baselines=["local"])
    whole, [folder] = stops(scenario)
    assert_same(netsim.run(scenario, out=folder, resume=True), whole)


@pytest.mark.parametrize("name", ["lean_ksvd", "async_ksvd", "extra_ao, reliable"])
def test_other_methods_get_a_warm_start_that_says_so(name, stops):
    whole, folders = stops(cases.SCENARIOS[name])
    resumed = netsim.run(cases.SCENARIOS[name], out=folders[-2], resume=True)
    assert "by a warm start" in " ".join(resumed.warnings)
    assert resumed.curve["step"] == whole.curve["step"]
    assert resumed.curve["error"][:2] == whole.curve["error"][:2]
    assert resumed.metrics["error"] < whole.curve["error"][0]
    assert resumed.messages.balanced
    assert resumed.phases["main"].bytes.payload < 1.6 * whole.phases["main"].bytes.payload


def test_checkpoints_go_on_after_a_site_has_raced_to_the_end_alone(stops):
    scenario = cases.scenario(CLOUD | {"iterations": 12}, faults=[cases.FAULTS["churn"]])
    whole, folders = stops(scenario)
    resumed = netsim.run(scenario, out=folders[-1], resume=True)
    assert "by a warm start" in " ".join(resumed.warnings)
    assert resumed.messages.balanced
    assert resumed.messages.sent < 1.3 * whole.messages.sent


def test_only_the_same_run_is_resumed_and_only_when_asked(stops):
    _, (folder, *_) = stops(EXACT["calm"])
    with pytest.raises(netsim.InputError, match="unfinished run; pass --resume"):
        netsim.run(EXACT["calm"], out=folder)
    with pytest.raises(netsim.InputError, match="another run: seed was 3 and is now 4"):
        netsim.run(EXACT["calm"], set={"seed": 4}, out=folder, resume=True)
    (folder / "checkpoint.pickle").write_bytes(b"")
    with pytest.raises(netsim.InputError, match=r"can't read .*checkpoint.*--overwrite"):
        netsim.run(EXACT["calm"], out=folder, resume=True)


def test_a_finished_run_is_not_run_again(tmp_path):
    first = netsim.run(EXACT["calm"], out=tmp_path)
    assert netsim.run(EXACT["calm"], out=tmp_path, resume=True).wall_time_s == first.wall_time_s
    with pytest.raises(netsim.InputError, match="another scenario"):
        netsim.run(EXACT["calm"], set={"seed": 4}, out=tmp_path, resume=True)


def cut_short(monkeypatch, final, trouble):
    """Scoring, of a curve's first point or at the end, meets this trouble."""
    task = netsim.Algorithm.parse(CLOUD | {"atoms": 8}).task
    evaluate = task.evaluate

    def troubled(self, snapshot):
        if snapshot.final == final:
            trouble()
        return evaluate(self, snapshot)

    monkeypatch.setattr(task, "evaluate", troubled)


def ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("trouble", "error", "status"),
    [(ctrl_c, KeyboardInterrupt, "interrupted"), (lambda: 1 / 0, netsim.RunError, "failed")],
)
def test_trouble_in_the_final_scoring_keeps_what_was_learned(
    trouble, error, status, tmp_path, monkeypatch
):
    whole = netsim.run(EXACT["calm"])
    with monkeypatch.context() as patch, pytest.raises(error):  # noqa: PT012
        cut_short(patch, True, trouble)
        netsim.run(EXACT["calm"], out=tmp_path)
    stored = netsim.load(tmp_path)
    assert (stored.status, stored.curve) == (status, whole.curve)
    np.testing.assert_equal(stored.arrays, whole.arrays)
    assert_same(netsim.run(EXACT["calm"], out=tmp_path, resume=True), whole)


def test_an_unfinished_run_does_not_replace_a_finished_one(tmp_path, monkeypatch):
    whole = netsim.run(EXACT["calm"], out=tmp_path / "out")
    cut_short(monkeypatch, False, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        netsim.run(EXACT["calm"], out=tmp_path / "out", overwrite=True)
    assert_same(netsim.load(tmp_path / "out"), whole)
    assert "therefore kept" in netsim.load(tmp_path / "out-2").warnings[-1]


def test_the_users_own_files_are_not_replaced(tmp_path):
    own = tmp_path / "scenario.yaml"
    own.write_text(text := write_yaml(EXACT["calm"]))
    with pytest.raises(netsim.InputError, match="is your own file"):
        netsim.run(own, out=tmp_path, overwrite=True)
    assert own.read_text() == text

    out = netsim.run(own, out=tmp_path / "out").folder
    assert netsim.run(out / "scenario.yaml", out=out, overwrite=True).folder == out
    with pytest.raises(netsim.InputError, match=r"reads .*state\.npz, and would replace it"):
        netsim.run(own, set={"algorithm.init": str(out)}, out=out, overwrite=True)


def test_a_full_disk_still_gives_the_metrics_and_a_way_on(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    (tmp_path / "s.yaml").write_text(write_yaml(EXACT["calm"]))
    monkeypatch.setattr(np, "savez", full)
    monkeypatch.setattr("gc.freeze", lambda: None)
    done = CliRunner().invoke(app, ["run", str(tmp_path / "s.yaml"), "--out", str(tmp_path / "o")])
    assert "reached error" in done.stdout
    assert "No space left on device; make room, then use --resume" in str(done.exception)


@pytest.mark.slow
@pytest.mark.parametrize(("blow", "times"), [(signal.SIGKILL, 20), (signal.SIGTERM, 2)])
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(blow, times, tmp_path):
    method = CLOUD | {"iterations": 300 * times, "power_iterations": 5}
    scenario = cases.scenario(method, evaluation={"every": 50})
    (tmp_path / "s.yaml").write_text(write_yaml(scenario))
    command = [sys.executable, "-m", "netsim", "run", "s.yaml", "--out", "out", "--resume"]
    checkpoint, moments = tmp_path / "out/checkpoint.pickle", random.Random(1)
    for _ in range(times):
        began = time.time()
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as run:
            while not (checkpoint.exists() and checkpoint.stat().st_mtime > began):
                assert run.poll() is None
                time.sleep(0.02)
            time.sleep(moments.uniform(0, 1.2))
            run.send_signal(blow)
        assert run.returncode == (-blow if blow == signal.SIGKILL else 130)
    if blow == signal.SIGTERM:
        assert netsim.load(tmp_path / "out").status == "interrupted"
    subprocess.run(command, cwd=tmp_path, stdout=subprocess.DEVNULL, check=True)
    assert_same(netsim.load(tmp_path / "out"), netsim.run(scenario))
