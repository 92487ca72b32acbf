"""What users stored keeps opening. Add a folder for each new format, and never edit an old one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.experiment.tasks import find_task, name_of


@pytest.fixture(params=sorted(Path(__file__).parent.glob("format_*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.usefixtures("rough_figures")
def test_a_run_opens_whole_and_is_redrawn(stored):
    result = netsim.load(stored / "run")
    written = json.loads((stored / "run/result.json").read_bytes())
    del written["format_version"]
    assert holds(result.model_dump(mode="json"), written)
    with np.load(stored / "run/state.npz") as arrays:
        np.testing.assert_equal({name: result.arrays[name] for name in arrays}, dict(arrays))
    assert CliRunner().invoke(app, ["report", str(stored / "run")]).exit_code == 0
    assert (stored / "run/report.html").exists()


@pytest.mark.parametrize("scenario", ["scenario.yaml", "run/scenario.yaml"])
def test_a_scenario_repeats_its_run(stored, scenario):
    then, now = netsim.load(stored / "run"), netsim.run(stored / scenario)
    assert now.messages == then.messages
    assert now.metrics["error"] == pytest.approx(then.metrics["error"])


@pytest.mark.usefixtures("rough_figures")
def test_a_sweep_opens_whole_and_is_extended(stored):
    rows = pd.read_csv(stored / "sweep/results.csv", dtype={"raw_data.site": str}).dropna(axis=1)
    opened = netsim.load_sweep(stored / "sweep").runs
    pd.testing.assert_frame_equal(opened[rows.columns], rows, check_dtype=False)

    finished = {path: path.read_bytes() for path in stored.glob("sweep/runs/*/*.json")}
    extended = netsim.sweep(stored / "scenario.yaml", out=stored / "sweep", trials=3, jobs=1)
    assert len(extended.runs) == len(rows) * 3 // 2
    assert all(path.read_bytes() == content for path, content in finished.items())


RELEASED_TASKS = {
    "algorithms.evaluation.blocks:Blocks": "blocks",
    "algorithms.evaluation.classification:Classification": "classification",
    "algorithms.evaluation.discrimination:Discrimination": "discrimination",
    "algorithms.evaluation.online:Online": "online",
    "algorithms.evaluation.representation:Representation": "representation",
    "algorithms.stability:Stability": "stability",
}


@pytest.mark.parametrize(("stored_as", "name"), RELEASED_TASKS.items())
def test_a_task_is_found_where_a_release_had_it(stored_as, name):
    assert name_of(find_task(stored_as)) == name
    assert find_task(stored_as).__name__ == stored_as.partition(":")[2]


def test_an_algorithm_is_found_where_a_release_had_it():
    kind = "algorithms.stability:MeasuredCloudKSVD"
    algorithm = netsim.Algorithm.parse({"kind": kind, "atoms": 4})
    assert (algorithm.kind, name_of(algorithm.task)) == (kind, "stability")
