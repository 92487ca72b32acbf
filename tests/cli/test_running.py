import json
import os
import signal
import subprocess
import sys

import pytest

import netsim

PLUGIN = """
import asyncio, netsim

class Nothing(netsim.DataSource):
    def load(self, setting):
        return netsim.Data(local=dict.fromkeys(setting.hosted))

class Count(netsim.Algorithm):
    iterations: int = 3
    fail: bool = False

    async def run(self, site):
        for step in range(self.iterations):
            site.record(step, heard=len(await site.exchange(step)) / (not self.fail))
            site.log.info("counted", step=step)
"""


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "s.yaml").write_text(
        "topology: {kind: ring, sites: 4}\ndata: {kind: 'mine:Nothing'}\n"
        "algorithm: {kind: 'mine:Count'}\nbaselines: []\n"
    )
    return "s.yaml"


def test_check_predicts_the_papers_traffic_without_loading_heavy_packages(scenarios):
    command = [sys.executable, "-X", "importtime", "-m", "netsim", "check"]
    done = subprocess.run(
        [*command, scenarios / "erdos_renyi.yaml"], capture_output=True, text=True
    )
    assert "2,468 edges" in done.stdout
    assert f"{40 * 50 * 15 * 10 * 2 * 2468:,}" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numba", "pandas", "matplotlib", "sklearn", "distributed"}


def test_bad_input_exits_with_2_and_no_traceback(cli, counting):
    done = cli("run", counting, "--set", "links.los=0.1")
    assert done.returncode == 2
    assert (
        done.stderr == "error: s.yaml, as changed: links.los: unknown key; did you mean 'loss'?\n"
    )


def test_a_failed_run_exits_with_1_and_is_stored(cli, counting, tmp_path):
    done = cli("run", counting, "--set", "algorithm.fail=true", "--out", "out")
    assert done.returncode == 1
    assert "site 0 failed at 0.01 s" in done.stderr
    assert netsim.load(tmp_path / "out").status == "failed"


@pytest.mark.ci
def test_events_are_logged_as_json_and_earlier_results_are_kept(cli, counting, tmp_path):
    (tmp_path / "results/s").mkdir(parents=True)
    done = cli("run", counting, "--log-json")
    events = [json.loads(line) for line in done.stderr.splitlines()]
    wanted = {"event": "counted", "site": 3, "step": 1, "virtual_time_s": 0.02, "level": "info"}
    assert wanted in events
    assert netsim.load(tmp_path / "results/s-2").metrics == {"heard": 2}


@pytest.mark.parametrize("backend", ["emulator", pytest.param("dask", marks=pytest.mark.slow)])
def test_ctrl_c_keeps_what_was_measured(counting, tmp_path, backend):
    started = "            if step == 5: open('started', 'w').close()\n"
    (tmp_path / "mine.py").write_text(PLUGIN + started)
    command = ["run", counting, "--set", "algorithm.iterations=1000000000", "--out", "out"]
    command = [sys.executable, "-m", "netsim", *command, "--backend", backend]
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True) as process:
        while not (tmp_path / "started").exists():
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.05)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.returncode == 130
    result = netsim.load(tmp_path / "out")
    assert (result.status, result.metrics) == ("interrupted", {"heard": 2})
    assert result.messages.balanced
