"""Forks are tried in a process of their own, since the test runner has threads and sockets."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import netsim

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="it takes a spare core"
)
PRELUDE = """
import functools, json, os, socket, threading, time
from netsim.base.beside import Beside, Standby, on_spare_cores, shared_out
me = os.getpid()
is_fork = lambda: os.getpid() != me
"""


def answer_of(program, *arguments):
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(program), *map(str, arguments)]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def test_jobs_are_shared_out_only_where_that_is_allowed_and_safe():
    program = """
    def forks():
        return [*shared_out([is_fork] * 2)]

    found = {"unasked": forks()}
    with on_spare_cores():
        found["asked"] = forks()
        with socket.socket():
            found["socket"] = forks()
        threading.Thread(target=time.sleep, args=(9,), daemon=True).start()
        found["thread"] = forks()
    print(json.dumps(found))
    """
    here = [False, False]
    expected = {"unasked": here, "asked": [False, True], "socket": here, "thread": here}
    assert answer_of(program) == expected


def test_what_fails_in_a_fork_is_done_again_here_and_answers_keep_their_order():
    program = """
    def square(n):
        if is_fork():
            os._exit(1)
        return n * n

    with on_spare_cores():
        plain = [*shared_out([functools.partial(pow, n, 2) for n in range(7)])]
        print(json.dumps([plain, [*shared_out([functools.partial(square, n) for n in range(7)])]]))
    """
    assert answer_of(program) == [[0, 1, 4, 9, 16, 25, 36]] * 2


def test_a_fork_does_not_move_the_position_in_an_open_file(tmp_path):
    (tmp_path / "letters").write_text("abcdef")
    program = """
    import sys
    file = open(sys.argv[1], "rb", buffering=0)
    file.read(2)
    with on_spare_cores(), Beside(lambda: file.read(2).decode()) as beside:
        print(json.dumps([beside.answer(), file.read(2).decode()]))
    """
    assert answer_of(program, tmp_path / "letters") == ["cd", "cd"]


def test_a_fork_outlasts_a_file_that_forking_closes(tmp_path):
    """As matplotlib does with its fonts."""
    program = """
    file = open(os.__file__, "rb")
    os.register_at_fork(after_in_child=file.close)
    with on_spare_cores():
        print(json.dumps([*shared_out([is_fork] * 2)]))
    """
    assert answer_of(program) == [False, True]


def test_one_fork_answers_in_turn_until_a_work_fails():
    program = """
    with on_spare_cores(), Beside(lambda: 1, lambda: 2, lambda: 1 / 0, lambda: 4) as beside:
        print(json.dumps([beside.answer() for _ in range(4)]))
    """
    assert answer_of(program) == [1, 2, None, None]


def test_a_standby_is_warm_shares_out_and_leaves_what_it_cannot_be_told():
    program = """
    warm = []

    def work(x):
        return x, warm, len({*shared_out([os.getpid] * 2)} - {me})

    def told(x):
        with on_spare_cores(), Standby(lambda: warm.append(True), work) as standby:
            return standby.answer_to(x)

    print(json.dumps([told(7), told(lambda: "no pickle"), warm]))
    """
    assert answer_of(program) == [[7, [True], 2], None, []]


def test_a_fork_ends_with_a_parent_that_is_killed():
    """Or else it would hold the pipe open, and this would wait for ten minutes."""
    program = """
    with on_spare_cores(), Beside(lambda: 1, lambda: time.sleep(600)) as beside:
        print(beside.answer(), flush=True)
        os._exit(0)
    """
    assert answer_of(program) == 1


FAILING = """
from algorithms.review.cloud_ksvd import CloudKSVD

class Failing(CloudKSVD):
    def baseline(self, name, task):
        return self if name == "centralized" else super().baseline(name, task)

    async def iterate(self, site, link, state, t):
        assert site.n_sites > 1 or t < 2, "alone"
        await super().iterate(site, link, state, t)
"""


@pytest.mark.parametrize(
    "changes",
    [
        {"adapt": True},
        pytest.param({"evaluation.target": 0.5, "stop.target": True}, marks=pytest.mark.slow),
        pytest.param({"algorithm.kind": "failing.py:Failing"}, marks=pytest.mark.slow),
    ],
)
def test_a_result_does_not_depend_on_the_number_of_cores(tmp_path, changes):
    (tmp_path / "failing.py").write_text(FAILING)
    scenario = shutil.copy(Path(__file__).parents[1] / "scenarios/quickstart.yaml", tmp_path)
    changes = {"algorithm.iterations": 3, "topology.sites": 4} | changes
    flags = [f"--set={key}={value}" for key, value in changes.items()]
    command = [sys.executable, "-m", "netsim", "run", scenario, *flags, "--out", "out"]
    subprocess.run(command, capture_output=True, check=True, cwd=tmp_path)
    with contextlib.chdir(tmp_path):
        on_two, on_one = netsim.load("out"), netsim.run(scenario, set=changes)
    for name in ("status", "metrics", "baselines", "baseline_curves", "curve", "sites", "warnings"):
        assert getattr(on_two, name) == getattr(on_one, name)
    np.testing.assert_equal(on_two.arrays, on_one.arrays)
    assert ("centralized" in on_two.baselines) == ("algorithm.kind" not in changes)
    assert (on_two.status == "completed") == ("stop.target" not in changes)
    assert len(list(tmp_path.glob("out/figures/*.pdf"))) == 5
