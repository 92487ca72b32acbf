import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from PIL import Image

import netsim
from algorithms.data.files import Files
from netsim import InputError, Setting
from netsim.experiment.interfaces import Evaluation
from netsim.graphs.kinds import GraphKind

X = np.random.default_rng(1).integers(3, 200, size=(12, 4))
FRAME = pd.DataFrame(X, columns=list("abcd"))
SITES = ("NL", "007", "New York")
HOMES = ["NL"] * 9 + ["New York"] * 3
KINDS = ["cat", "dog", "dog"] * 4


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "my [data]").mkdir()
    monkeypatch.chdir(tmp_path / "my [data]")


def load(path, sites=SITES, hosted=None, **block):
    setting = Setting(tuple(sites), 1, Evaluation(holdout=0), hosted or range(len(sites)))
    return Files.parse({"path": path, **block}).load(setting)


def held(data):
    return [rows.tolist() for rows in data.local.values()]


@pytest.mark.parametrize(
    ("name", "write", "block"),
    [
        ("x.npy", lambda p: np.save(p, X.astype(np.uint8)), {}),
        ("x.npy", lambda p: np.save(p, np.asfortranarray(X, ">f4")), {}),
        ("x.npy", lambda p: np.save(p, X.T), {"transpose": True}),
        ("x.npy", lambda p: np.save(p, X.reshape(12, 2, 2)), {}),
        ("x.npz", lambda p: np.savez(p, X=X, y=np.arange(12)), {}),
        ("x.npz", lambda p: np.savez(p, X=X, other=X + 1), {"variable": "X"}),
        ("x.mat", lambda p: scipy.io.savemat(p, {"Y": X.T, "n": 4}), {"transpose": True}),
        ("x.mat", lambda p: scipy.io.savemat(p, {"Y": scipy.sparse.csc_array(1.0 * X)}), {}),
        ("x.csv", lambda p: FRAME.to_csv(p), {}),
        ("x.CSV", lambda p: np.savetxt(p, X), {}),
        ("x.csv", lambda p: FRAME.assign(t="noon").to_csv(p, index=False), {"ignore": "t"}),
        ("x.tsv", lambda p: FRAME[list("dcba")].to_csv(p, sep="\t"), {"columns": list("abcd")}),
        ("x.parquet", lambda p: FRAME.astype({"a": "Int16", "b": "float32"}).to_parquet(p), {}),
    ],
)
def test_every_format_gives_the_same_float64_rows(name, write, block):
    np.save("plain.npy", X.astype(float))
    write(name)
    data = load(name, **block)
    assert held(data) == held(load("plain.npy"))
    assert sorted(row for rows in held(data) for row in rows) == sorted(X.tolist())
    assert all(rows.dtype == float and rows.flags.c_contiguous for rows in data.local.values())
    assert [path.name for path in data.files] == [name]


@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.npz", "x.mat"])
def test_site_and_label_columns(name):
    table = FRAME.assign(home=HOMES, animal=KINDS)
    table.to_csv("x.csv", index=False)
    table.set_index("home").to_parquet("x.parquet")
    np.savez("x.npz", X=X, home=HOMES, animal=KINDS)
    scipy.io.savemat("x.mat", {"X": X, "home": HOMES, "animal": np.array(KINDS, object)})
    data = load(name, site="home", label="animal")
    assert held(data) == [X[:9].tolist(), [], X[9:].tolist()]
    assert data.local[1].shape == (0, 4)
    assert [data.classes[label] for label in data.labels[0]] == KINDS[:9]
    assert data.notes == ["no samples at site 007"]


def test_labels_steer_a_split_and_sort_as_numbers():
    np.save("x.npy", np.column_stack([X, [10, 9, 2] * 4]))
    data = load("x.npy", label=5, split="by_class", normalize=True)
    assert data.classes == ["2", "9", "10"]
    assert [labels.tolist() for labels in data.labels.values()] == [[0] * 4, [1] * 4, [2] * 4]
    np.testing.assert_allclose(np.linalg.norm(data.local[2], axis=1), 1)


def write_parts(names):
    for name, rows in zip(names, np.split(X, [2, 5]), strict=False):
        Path(name).parent.mkdir(exist_ok=True)
        pd.DataFrame(rows, columns=list("abcd")).to_csv(name, index=False)


PARTS = [X[:2].tolist(), X[2:5].tolist(), X[5:].tolist()]


@pytest.mark.parametrize(
    ("path", "names", "sites", "in_order"),
    [
        ("*.csv", ["NL.csv", "007.csv", "New York.csv"], SITES, False),
        ("*", ["NL.csv", "007.csv", "New York.csv"], SITES, False),
        ("*/x.csv", ["NL/x.csv", "007/x.csv", "New York/x.csv"], SITES, False),
        ("*.csv", ["Zu\u0308rich.csv", "b.csv", "a.csv"], ["Z\xfcrich", "b", "a"], False),
        ("site_*.csv", ["site_00.csv", "site_01.csv", "site_02.csv"], range(3), False),
        ("*.csv", ["1.csv", "2.csv", "3.csv"], range(3), True),
        ("*.csv", ["p8.csv", "p9.csv", "p10.csv"], SITES, True),
        (
            {"007": "q.csv", "NL": "r.csv", "New York": "p.csv"},
            ["r.csv", "q.csv", "p.csv"],
            SITES,
            0,
        ),
    ],
)
def test_a_file_a_site(path, names, sites, in_order):
    write_parts(names)
    data = load(path, sites)
    assert held(data) == PARTS
    assert ["went in order" in note for note in data.notes] == [True] * in_order


@pytest.mark.parametrize("text", [None, "", "a,b,c,d\n"])
def test_a_site_may_hold_nothing(text):
    write_parts(["NL.csv", "007.csv"])
    if text is not None:
        Path("New York.csv").write_text(text)
    assert load("*.csv").local[2].shape == (0, 4)
    assert load("*.csv", hosted=[2]).local[2].shape == (0, 4)


def test_a_worker_reads_only_its_own_sites_files():
    write_parts(["NL.csv"])
    Path("007.csv").write_bytes(b"\xff not for this worker")
    for path in ("*.csv", {site: f"{site}.csv" for site in SITES}):
        data = load(path, hosted=[0])
        assert held(data) == PARTS[:1]
        assert [file.name for file in data.files] == ["NL.csv"]


def test_a_worker_is_told_what_its_files_cannot_show():
    assert load("*.csv", hosted=[1], dim=4).local[1].shape == (0, 4)
    with pytest.raises(InputError, match=r"^dim: "):
        load("*.csv", hosted=[1])
    FRAME.assign(animal="dog").to_csv("NL.csv", index=False)
    with pytest.raises(InputError, match=r"^classes: "):
        load("*.csv", hosted=[0], label="animal")
    data = load("*.csv", hosted=[0], label="animal", classes=["cat", "dog"])
    assert data.labels[0].tolist() == [1] * 12


def test_a_folder_of_images_with_a_subfolder_for_each_class():
    pixels = X[:3].astype(np.uint8)
    for name, stored in [
        ("cat/1.png", pixels),
        ("cat/2.PNG", np.dstack([pixels] * 3)),
        ("dog/deep.png", pixels.astype(np.uint16) * 257),
    ]:
        Path("pets", name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(stored).save(Path("pets", name))
    Path("pets/cat/._1.png").write_bytes(b"left by a desktop")
    data = load("pets", ["only"])
    np.testing.assert_allclose(data.local[0], [pixels.ravel() / 255] * 3)
    assert (data.image_shape, data.classes) == ((3, 4), ["cat", "dog"])
    assert [len(rows) for rows in load("pets/*", ["dog", "cat"]).local.values()] == [1, 2]

    Image.new("L", (8, 8)).save("pets/dog/big.png")
    with pytest.raises(InputError, match=r"big.png is 8 by 8 pixels, but 1.png is 3 by 4"):
        load("pets")
    assert load("pets", resize=[2, 3], color=True).image_shape == (2, 3, 3)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Patient ID", [7, 3, 5] * 4),
        ("t", np.cumsum(X[:, 0]) / 1000),
        ("nr", np.array([70112, 30988, 51234] * 4)),
    ],
)
def test_a_time_or_an_id_is_not_taken_for_a_measurement(name, values):
    FRAME.assign(**{name: values}).to_csv("x.csv", index=False)
    with pytest.raises(InputError, match=f"column '{name}' may be a time or an id"):
        load("x.csv")
    assert (load("x.csv", ignore=name).dim, load("x.csv", columns="*").dim) == (4, 5)


def test_each_site_may_name_its_own_variable_or_columns():
    np.savez("a.npz", X097_DE_time=X[:5], X097_FE_time=X[:5] + 1)
    scipy.io.savemat("b.mat", {"run": {"X105_DE_time": X[5:], "X105_FE_time": X[5:] + 1}})
    paths, parts = {"a": "a.npz", "b": "b.mat"}, [X[:5].tolist(), X[5:].tolist()]
    assert held(load(paths, "ab", variable="*_DE_time")) == parts
    assert held(load(paths, "ab", variable={"a": "X097_DE_time", "b": "run.X105_DE*"})) == parts
    FRAME[:5].to_csv("a.csv", index=False)
    FRAME[5:].set_axis(list("wxyz"), axis=1).iloc[:, ::-1].to_excel("b.xlsx", index=False)
    columns = {"a": list("abcd"), "b": list("wxyz")}
    assert held(load({"a": "a.csv", "b": "b.xlsx"}, "ab", columns=columns)) == parts


def test_a_real_site_must_declare_the_columns_that_its_files_name():
    FRAME[list("dcba")].to_csv("x.csv", index=False)
    setting = Setting(("a", "b"), 1, Evaluation(holdout=0), [0])
    with pytest.raises(InputError, match=r"^columns: .*state it in the scenario"):
        Files.parse({"path": "x.csv"}).at_site("a").load(setting)
    data = Files.parse({"path": "x.csv", "columns": list("abcd")}).at_site("a").load(setting)
    assert (held(data), data.terms()["columns"]) == ([X.tolist()], list("abcd"))


def test_a_note_on_every_file_is_given_once():
    for site in SITES:
        FRAME.to_csv(f"{site}.csv")
    (note,) = load("*.csv").notes
    assert note.endswith("an index that has no heading (and so in 2 more of the files)")


def saved(name, array):
    return lambda: np.save(name, array)


def table(name, frame):
    return lambda: frame.to_csv(name, index=False)


@pytest.mark.parametrize(
    ("path", "write", "block", "message"),
    [
        ("x.npy", saved("x", np.ones(5)), {}, "5 rows of 1"),
        ("x.npy", saved("x", np.ones((0, 3))), {}, "holds no samples"),
        ("x.npy", saved("x", 1j * X), {}, "complex"),
        ("x.npy", saved("x", [[1, 2], [np.inf, 3]]), {}, "infinite value, at sample 2, channel 1"),
        ("x.npy", saved("x", X), {"label": "y"}, "has no headings"),
        ("x.npz", lambda: np.savez("x", p=X, q=X), {}, r"p \(12, 4\), q .* `variable`"),
        ("x.npz", lambda: np.savez("x", X=X.T, y=KINDS), {"label": "y"}, "transpose: true"),
        ("x.csv", table("x.csv", FRAME.assign(y=KINDS)), {}, r"column 5 \(y\): this .*`label`"),
        ("x.csv", table("x.csv", FRAME.assign(y=KINDS)), {"label": "y", "classes": [1]}, "'cat'"),
        ("x.csv", table("x.csv", FRAME), {"ignore": ["aa"]}, "did you mean 'a'"),
        ("x.csv", table("x.csv", FRAME.assign(s="nl")), {"site": "s"}, "'nl' names none.*'NL'"),
        ("x.csv", table("x.csv", FRAME.assign(s="")), {"site": "s"}, "row 2, column 5 .*empty"),
        ("*.csv", lambda: None, {}, "no file matches"),
        ("*.csv", lambda: None, {"split": "unequal"}, "already says which site"),
        (".", table("x.json", FRAME), {}, "no files of a known format, but x.json"),
        ("*.csv", lambda: write_parts(["NL.csv", "007.csv", "NewYork.csv"]), {}, "'New York'"),
        ("*", lambda: write_parts(["NL.csv", "NL.tsv"]), {}, "both name site NL"),
        ({"NL": "x.csv"}, lambda: None, {}, "x.csv: No such file"),
    ],
)
def test_mistakes_are_named(path, write, block, message):
    write()
    with pytest.raises(InputError, match=message):
        load(path, **block)


def test_sites_files_must_have_the_same_columns():
    FRAME.to_csv("NL.csv", index=False)
    FRAME[list("abc")].to_csv("007.csv", index=False)
    with pytest.raises(InputError, match=r"007.csv has samples of 3 numbers, but .*NL.csv has 4"):
        load("*.csv")
    FRAME[list("bacd")].to_csv("007.csv", index=False)
    with pytest.raises(InputError, match=r"the column 'b' where .* has 'a'"):
        load("*.csv")
    assert held(load("*.csv", columns=list("abcd")))[:2] == [X.tolist()] * 2


def test_a_stored_scenario_finds_the_same_files_from_elsewhere(tmp_path, monkeypatch):
    write_parts(["p.csv", "q.csv"])
    scenario = {
        "topology": {"kind": "ring", "sites": 3, "weights": [[1 / 3] * 3] * 3},
        "data": {"kind": "file", "path": {0: "p.csv", 2: "q.csv"}},
        "algorithm": {"kind": "cloud_ksvd", "atoms": 2, "sparsity": 1, "iterations": 2},
    }
    first = netsim.run(scenario)
    monkeypatch.chdir(tmp_path)
    again = netsim.run(json.loads(json.dumps(first.scenario)))
    np.testing.assert_array_equal(first.arrays["dictionaries"], again.arrays["dictionaries"])
    assert len(first.data_hashes) == 2


def test_cloud_ksvd_on_geant_with_geographic_latency_and_a_csv_a_site(real_data):
    path = real_data / "topologies/Geant2012.graphml"
    topology = {"kind": "file", "path": path, "latency": "geographic"}
    rng = np.random.default_rng(1)
    atoms = rng.normal(size=(12, 8))
    for site in GraphKind.parse(topology).build(0).ids:
        count = rng.integers(5, 30)
        rows = rng.normal(size=(count, 1)) * atoms[rng.integers(12, size=count)]
        np.savetxt(f"{site}.csv", rows + 0.01 * rng.normal(size=rows.shape), delimiter=",")
    algorithm = {"kind": "cloud_ksvd", "atoms": 12, "sparsity": 1, "iterations": 5}
    algorithm |= {"power_iterations": 4, "consensus": {"rounds": 150}}
    data = {"kind": "file", "path": "*.csv"}
    result = netsim.run({"topology": topology, "data": data, "algorithm": algorithm})
    rounds = 5 * 12 * 4 * 150
    assert (result.status, result.messages.sent) == ("completed", rounds * 2 * 61)
    # The longest link, from Germany to Israel, sets the pace: about 2,990 km.
    assert result.virtual_time_s / rounds == pytest.approx(2990 / 200_000, rel=0.1)
    assert result.metrics["error"] < 0.6 * result.baselines["local"]["error"]
    assert result.metrics["error"] < 1.1 * result.baselines["centralized"]["error"]


def test_check_warns_that_kdl_needs_more_rounds(real_data, cli, scenarios):
    topology = json.dumps({"kind": "file", "path": str(real_data / "topologies/Kdl.gml")})
    settings = (f"topology={topology}", "algorithm.consensus.rounds=10", "data.samples_per_site=5")
    done = cli("check", scenarios / "quickstart.yaml", *(f"--set={item}" for item in settings))
    assert done.returncode == 0, done.stderr
    advice = re.search(r"10 consensus rounds are too few.*: ([\d,]+) would", done.stdout)
    weights = GraphKind.parse(json.loads(topology)).build(0)
    matrix = weights.matrix(weights.weight).toarray() + np.diag(weights.own_weight)
    left = np.linalg.matrix_power(matrix - 1 / 754, int(advice[1].replace(",", "")))
    assert 0.099 < np.linalg.norm(left, 2) <= 0.1
