"""Real processes: the same rows wherever runs happen, and whichever process is killed."""

import json
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

import netsim

pytestmark = pytest.mark.usefixtures("no_page")
GRID = {"vary": {"algorithm.gain": [0.2, 0.5, 1.0]}, "trials": 3}
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@contextmanager
def started(*arguments, **options):
    process = subprocess.Popen([sys.executable, "-m", *map(str, arguments)], **options)
    try:
        yield process
    finally:
        process.kill()
        process.communicate()


class Cluster:
    """`dask scheduler` and `dask worker`, as a user starts them."""

    def __init__(self, folder, stack, until):
        pytest.importorskip("distributed")
        self._folder, self._stack = folder, stack
        file = folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", 0, "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def add_workers(self, count, threads=1):
        options = ("--nthreads", threads, "--no-nanny", "--local-directory", self._folder)
        return [self._start("worker", self.address, *options) for _ in range(count)]

    def _start(self, *arguments):
        process = started("dask", *arguments, *LOOPBACK, stderr=subprocess.DEVNULL)
        return self._stack.enter_context(process)


@pytest.fixture
def background():
    with ThreadPoolExecutor(1) as pool:
        yield pool.submit


@pytest.fixture
def cluster(background, tmp_path, diary):
    with ExitStack() as stack:
        yield Cluster(tmp_path, stack, diary.until)


@pytest.fixture
def expected(probe, diary, tmp_path):
    """results.csv from one job, undisturbed."""
    diary.gate.touch()
    netsim.sweep(probe, **GRID, set=diary.gated, jobs=1, out=tmp_path / "one")
    diary.gate.unlink()
    diary.path.write_text("")
    yield (tmp_path / "one/results.csv").read_bytes()
    diary.gate.touch()


def held(diary, out):
    """Wait until both workers stand at the gate. Returns the runs that are stored by then."""

    def stored():
        return {file: file.stat().st_mtime_ns for file in out.glob("runs/*/*.json")}

    diary.until(lambda: len(diary.runs("held")) == 2 and len(diary.runs()) == len(stored()) + 2)
    return stored()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != "zombie"


def assert_untouched(stored):
    assert {file: file.stat().st_mtime_ns for file in stored} == stored


def test_two_jobs_give_the_rows_of_one_though_a_worker_is_killed(
    background, probe, diary, expected, tmp_path
):
    out = tmp_path / "two"
    sweep = background(netsim.sweep, probe, **GRID, set=diary.gated, jobs=2, out=out)
    stored = held(diary, out)
    os.kill(diary.runs()[-1].pid, signal.SIGKILL)
    diary.gate.touch()
    sweep.result(120)
    assert (out / "results.csv").read_bytes() == expected
    assert len(diary.runs()) == 9 + 1
    assert_untouched(stored)


@pytest.mark.ci
def test_dask_gives_the_same_rows_with_no_shared_disk_though_a_worker_is_killed(
    cluster, background, probe, diary, expected, tmp_path
):
    out = tmp_path / "dask"
    sweep = background(
        netsim.sweep, probe, **GRID, set=diary.gated, scheduler=cluster.address, out=out
    )
    diary.until((out / "sweep.json").exists)
    probe.parent.rename(tmp_path / "out of the workers' reach")
    workers = {worker.pid: worker for worker in cluster.add_workers(2)}
    diary.until(lambda: {run.pid for run in diary.runs("held")} == set(workers))
    workers[diary.runs()[-1].pid].kill()
    diary.gate.touch()
    sweep.result(120)
    assert (out / "results.csv").read_bytes() == expected


@pytest.mark.parametrize(
    "how",
    [
        pytest.param(signal.SIGKILL, marks=pytest.mark.ci),
        pytest.param(signal.SIGINT, marks=pytest.mark.slow),
    ],
)
def test_a_sweep_that_is_stopped_resumes(how, probe, diary, expected, tmp_path):
    out = tmp_path / "out"
    options = ["--vary", "algorithm.gain=0.2,0.5,1.0", "--trials", 3, "--jobs", 2, "--out", out]
    options += [f"--set={key}={value}" for key, value in diary.gated.items()]
    command = ("netsim", "sweep", probe, *options)
    with started(*command, stderr=subprocess.PIPE, text=True, process_group=0) as client:
        stored = held(diary, out)
        workers = [psutil.Process(pid) for pid in {run.pid for run in diary.runs()}]
        (os.killpg if how == signal.SIGINT else os.kill)(client.pid, how)  # Ctrl-C reaches all
        _, said = client.communicate(timeout=120)
    diary.until(lambda: not any(map(is_alive, workers)))
    if how == signal.SIGINT:
        assert client.returncode == 130
        assert said.startswith(f"Interrupted: {len(stored)} of 9 runs are stored")
        assert len((out / "results.csv").read_text().splitlines()) == 1 + len(stored)
    assert netsim.load_sweep(out).missing == 9 - len(stored)
    diary.gate.touch()
    netsim.sweep(probe, **GRID, set=diary.gated, jobs=1, out=out)
    assert (out / "results.csv").read_bytes() == expected
    assert len(diary.runs()) == 9 + 2
    assert_untouched(stored)


@pytest.mark.slow
def test_a_run_that_kills_its_workers_is_a_row_and_is_tried_again_on_resuming(
    probe, diary, tmp_path
):
    vary = {"algorithm.trouble": ["exit", "no"]}
    for attempts in (2, 4):
        runs = netsim.sweep(probe, vary=vary, set=diary.kept, jobs=2, out=tmp_path / "out").runs
        assert list(runs["status"]) == ["failed", "completed"]
        assert "EXIT(3)" in runs["cause"][0]
        assert len(diary.runs()) == attempts + 1


@pytest.mark.slow
def test_cloud_ksvd_has_identical_rows_with_one_job_two_and_dask(cluster, scenarios):
    cluster.add_workers(2, threads=2)
    frames = [
        netsim.sweep(
            scenarios / "quickstart.yaml",
            vary={"links.loss": [0, 0.2]},
            trials=3,
            set={"algorithm.iterations": 3},
            **where,
        ).runs
        for where in ({"jobs": 1}, {"jobs": 2}, {"scheduler": cluster.address})
    ]
    assert set(frames[0]["status"]) == {"completed"}
    assert frames[0].equals(frames[1])
    assert frames[0].equals(frames[2])


@pytest.mark.slow
def test_a_worker_does_not_serve_the_modules_of_an_earlier_sweep(cluster, probe):
    cluster.add_workers(1)
    netsim.sweep(probe, scheduler=cluster.address)
    (probe.parent / "rule.py").write_text("def target(numbers):\n    return 7.0\n")
    assert netsim.sweep(probe, scheduler=cluster.address).runs["metrics.estimate"][0] == 7


@pytest.mark.slow
def test_a_lost_scheduler_ends_the_sweep_and_fails_no_run(
    cluster, background, probe, diary, tmp_path
):
    out = tmp_path / "out"
    cluster.add_workers(1)
    sweep = background(
        netsim.sweep, probe, **GRID, set=diary.gated, scheduler=cluster.address, out=out
    )
    diary.until(lambda: diary.runs("held") and any(out.glob("runs/*/*.json")))
    cluster.scheduler.kill()
    with pytest.raises(ConnectionError, match="scheduler is gone"):
        sweep.result(120)
    assert set(netsim.load_sweep(out).runs["status"]) == {"completed"}


@pytest.mark.slow
def test_a_script_needs_no_guard_and_its_classes_reach_workers(tmp_path):
    (tmp_path / "script.py").write_text(
        "import netsim\n"
        "from threadpoolctl import threadpool_info\n"
        "class Mine(netsim.Algorithm):\n"
        "    async def run(self, site):\n"
        "        site.record(0, threads=max(pool['num_threads'] for pool in threadpool_info()))\n"
        "scenario = {'topology': {'kind': 'ring', 'sites': 3}, 'data': 'synthetic'}\n"
        "runs = netsim.sweep({**scenario, 'algorithm': Mine()}, trials=2, jobs=2).runs\n"
        "print(*runs['metrics.threads'])\n"
    )
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "2"}
    said = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=environment)
    assert said.split() == [b"1.0", b"1.0"]
