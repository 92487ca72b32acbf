"""netsim as a new user gets it: without extras, in a fresh environment outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def call(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_init_and_then_run(origin, tmp_path):
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--outdir", tmp_path, ROOT, cwd=tmp_path)
        (package,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("this is not a git checkout")
    call(sys.executable, "-m", "venv", "env", cwd=tmp_path)
    programs = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    call(programs / "pip", "install", "--quiet", "--no-compile", package, cwd=tmp_path)

    work = tmp_path / "work"
    work.mkdir()
    call(programs / "netsim", "init", cwd=work)
    call(programs / "netsim", "run", "scenarios/quickstart.yaml", "--out", "out", cwd=work)
    result = json.loads((work / "out/result.json").read_text())
    assert result["metrics"]["error"] < result["baselines"]["local"]["error"]
    assert "<img" in (work / "out/report.html").read_text(encoding="utf-8")
    assert "can't be loaded" not in call(programs / "netsim", "list", cwd=work)
