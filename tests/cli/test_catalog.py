import json

import jsonschema
import pytest
from typer.testing import CliRunner

from netsim import InputError
from netsim.base.plugins import kinds
from netsim.cli import app, reference
from netsim.experiment.source import Source


def output(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.yaml")}


def test_init_copies_every_scenario_and_replaces_none(scenarios, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Next: netsim run scenarios/quickstart.yaml" in output("init")
    assert contents(tmp_path / "scenarios") == contents(scenarios)
    (tmp_path / "scenarios/quickstart.yaml").write_text("mine")
    (tmp_path / "scenarios/erdos_renyi.yaml").unlink()
    assert "Copied 1 scenario to scenarios, and kept" in output("init")
    assert (tmp_path / "scenarios/quickstart.yaml").read_text() == "mine"


def test_init_copies_one_or_says_why_not(tmp_path):
    output("init", tmp_path, "--only", "erdos_renyi")
    assert [path.name for path in tmp_path.iterdir()] == ["erdos_renyi.yaml"]
    with pytest.raises(InputError, match="did you mean 'quickstart'"):
        output("init", tmp_path, "--only", "quikstart")
    with pytest.raises(InputError, match="can't write to"):
        output("init", tmp_path / "erdos_renyi.yaml")


def test_list_shows_every_kind_with_every_parameter():
    everything = output("list")
    assert "can't be loaded" not in everything
    for head in reference.families():
        for name, load in kinds(head).items():
            assert f"\n{name}: " in everything
            lines = output("list", name).splitlines()
            shown = {line.split()[0] for line in lines if line.startswith("  ")}
            assert shown >= load().model_fields.keys() - {"kind"}, name
    assert "\n  quickstart  " in everything


def test_list_narrows_to_a_family_a_block_or_a_users_class(tmp_path, monkeypatch):
    assert "cloud_ksvd" in output("list", "algorithms")
    assert "erdos_renyi" not in output("list", "algorithms")
    assert "latency = 10ms" in output("list", "links")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import netsim\nclass Mine(netsim.Algorithm):\n    'Mine.'\n    k: int = 2\n    n: int\n"
    )
    assert output("list", "mine:Mine").startswith("mine:Mine: Mine.\n  n (required)\n")
    with pytest.raises(InputError, match="did you mean 'ring'"):
        output("list", "rign")


@pytest.fixture(scope="module")
def editor():
    schema = json.loads(output("schema"))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_schema_takes_every_shipped_scenario_as_written_and_as_stored(editor, scenarios):
    for path in scenarios.rglob("*.yaml"):
        source = Source.of(path)
        editor.validate(source.values)
        editor.validate(source.parse().resolved())


@pytest.mark.parametrize(
    ("key", "value", "valid"),
    [
        ("algorithm.consensus", "tree", True),
        ("algorithm.consensus", {"rounds": 3}, True),
        ("algorithm", {"kind": "mine:Mine", "anything": 1}, True),
        ("data", {"kind": "file", "path": {"a": "a.csv"}, "ignore": "id"}, True),
        ("data", {"kind": "file", "path": "a.csv", "split": "unequal"}, True),
        ("links.latency", {"kind": "normal", "mean": "5ms", "std": 0.001}, True),
        ("links.loss", "10%", True),
        ("faults", [{"kind": "crash", "sites": [3], "at": {"iteration": 2}}], True),
        ("algorithm.consensus", {"round": 3}, False),
        ("algorithm.kind", "cloud_ksdv", False),
        ("algorithm.atoms", 0, False),
        ("topology", {"kind": "ring"}, False),
        ("topology.rows", 3, False),
        ("links.loss", 2, False),
        ("faults", [{"kind": "partition"}], False),
    ],
)
def test_the_schema_tells_right_from_wrong(key, value, valid, editor, scenarios):
    values = Source.of(scenarios / "quickstart.yaml").with_values({key: value}).values
    assert editor.is_valid(values) == valid
