"""Opening someone else's files runs none of their code."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

import netsim
from netsim.base import seal
from netsim.cli import app
from tests.golden import cases

STORED = Path(__file__).parents[1] / "stored/format_1"
CODE = """
import pathlib, netsim
pathlib.Path(__file__).with_name("ran").touch()

class Theirs(netsim.Task):
    @classmethod
    def figures(cls, *_):
        yield netsim.Chart("theirs", "Theirs", lambda figure: None, {"x": [1]})
    sweep_figures = figures

class Method(netsim.Algorithm):
    pass
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A stored run and sweep whose task is in a file that leaves a mark when it is imported."""
    monkeypatch.setattr("netsim.report.page._draw", lambda chart, _: _named(chart))
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    (tmp_path / "theirs.py").write_text(CODE)
    for path in [tmp_path / "run/result.json", *tmp_path.glob("sweep/runs/*/*.json")]:
        named = {"task": f"{tmp_path}/theirs.py:Theirs"}
        path.write_text(json.dumps(json.loads(path.read_text()) | named))
    return tmp_path


def _named(chart):
    return {"kind": "str", "block": f"the figure {chart.name}"}


def command(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0
    return " ".join(done.output.split())


@pytest.mark.parametrize("name", ["run", "sweep"])
def test_report_imports_a_task_only_when_told_to_trust_it(folder, name):
    assert "pass --trust" in command("report", folder / name)
    assert not (folder / "ran").exists()
    assert "the figure theirs" not in (folder / name / "report.html").read_text()

    assert "pass --trust" not in command("report", folder / name, "--trust")
    assert "the figure theirs" in (folder / name / "report.html").read_text()


def test_compare_imports_nothing(folder):
    other = shutil.copytree(folder / "run", folder / "other")
    command("compare", folder / "run", other, "--out", folder / "both")
    assert (folder / "both/report.html").exists()
    assert not (folder / "ran").exists()


def test_a_stored_block_imports_nothing_unless_it_is_trusted(folder):
    block = {"kind": f"{folder}/theirs.py:Method"}
    for stored in (block, {"kind": "per_class", "learner": block}):
        with pytest.raises(netsim.InputError, match="runs no code that it names"):
            netsim.Algorithm.parse_stored(stored)
    assert not (folder / "ran").exists()
    assert type(netsim.Algorithm.parse_stored(block, trust=True)).__name__ == "Method"


class Mark:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("how", ["unsealed", "sealed by another", "changed", "mine"])
def test_only_a_checkpoint_that_this_user_sealed_is_read(tmp_path, monkeypatch, how):
    content = pickle.dumps(Mark(tmp_path / "ran"))
    monkeypatch.setattr(seal, "key_path", lambda: tmp_path / "their.key")
    theirs = seal.sealed(content)
    monkeypatch.setattr(seal, "key_path", lambda: tmp_path / "my.key")
    stored = {
        "unsealed": content,
        "sealed by another": theirs,
        "changed": seal.sealed(b"") + content,
        "mine": seal.sealed(content),
    }[how]
    (tmp_path / "checkpoint.pickle").write_bytes(stored)
    with pytest.raises(netsim.InputError, match=None if how == "mine" else "sealed with your key"):
        netsim.run(cases.scenario(cases.SHORT), out=tmp_path, resume=True)
    assert (tmp_path / "ran").exists() == (how == "mine")
    assert (tmp_path / "checkpoint.pickle").read_bytes() == stored
    assert (tmp_path / "my.key").stat().st_mode & 0o077 == 0
