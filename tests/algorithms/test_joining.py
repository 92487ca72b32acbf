"""Each site scored on its own rows, and adapting at home."""

import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim
from algorithms.coding.atoms import unit
from algorithms.data.rows import Rows
from algorithms.models.adapting import chosen
from algorithms.models.pca import PCA
from algorithms.models.sums import Parameters
from algorithms.use.trained import Trained
from netsim.report.run import joining

NAMES = ["oslo", "bergen", "bodø"]
TRUTH = unit(np.random.default_rng(0).normal(size=(3, 6, 12)))  # each site has atoms of its own


def rows_of(site, count, seed):
    rng = np.random.default_rng([site, seed])
    rows = rng.normal(size=(count, 1)) * TRUTH[site][rng.integers(6, size=count)]
    return rows + 0.02 * rng.normal(size=rows.shape)


def scenario(folder, counts=(200, 200, 200), seed=0):
    for kind in ("train", "test"):
        (folder / kind).mkdir(parents=True)
    for site, name in enumerate(NAMES):
        np.save(folder / "train" / name, rows_of(site, counts[site], 0))
        np.save(folder / "test" / name, rows_of(site, 40, 1 + seed))
    np.save(folder / "new", rows_of(0, 30, 9))
    paths = {"path": "train/*.npy", "held_out": "test/*.npy", "new": "new.npy"}
    return {
        "topology": {"kind": "ring", "sites": 3, "names": NAMES},
        "data": {"kind": "file"} | {key: str(folder / path) for key, path in paths.items()},
        "algorithm": {"kind": "lean_ksvd", "atoms": 8, "sparsity": 1, "iterations": 12},
        "baselines": ["local"],
        "evaluation": {"every": 100},
        "adapt": True,
    }


def error(rows, atoms):
    fit = atoms.T @ orthogonal_mp(atoms.T, rows.T, n_nonzero_coefs=1)
    return ((rows - fit.T) ** 2).sum(axis=1).mean()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    keys = scenario(tmp_path_factory.mktemp("sites"))
    return keys, netsim.run(keys)


def test_each_column_is_that_models_error_on_those_rows(run):
    _, result = run
    for place, name in enumerate(NAMES):
        others = np.vstack([rows_of(site, 40, 1) for site in range(3) if site != place])
        rows = {"own": rows_of(place, 40, 1), "others": others, "new": rows_of(0, 30, 9)}
        models = {"": result.arrays["dictionaries"][place]}
        models["_adapted"] = Trained.of(result, site=name).atoms
        for kind, own in rows.items():
            for ending, atoms in models.items():
                found = result.sites[f"{kind}_error{ending}"][place]
                assert found == pytest.approx(error(own, atoms))
    alone = [result.sites[f"{kind}_error_alone"] for kind in ("own", "others")]
    assert result.baselines["local"]["error"] == pytest.approx(np.mean(np.dot([1, 2], alone)) / 3)


def test_rounding_is_neither_a_gain_nor_a_loss(tmp_path):
    keys = scenario(tmp_path) | {"algorithm": {"kind": "tree", "model": PCA(rank=12)}}
    verdict = joining.verdict(netsim.run(keys | {"adapt": False}))
    assert verdict.startswith("0 of 3 sites gained by joining, and none lost.")


def test_the_report_owns_up_when_sharing_loses_and_adapting_wins_it_back(run):
    keys, adapted = run
    plain = netsim.run(keys | {"adapt": False})
    assert plain.metrics["error"] < plain.baselines["local"]["error"]  # which looks like a gain
    assert joining.verdict(plain).startswith("0 of 3 sites gained by joining, and 3 lost.")
    assert "and none lost" in joining.verdict(adapted)
    assert plain.bytes == adapted.bytes
    assert np.array_equal(plain.arrays["dictionaries"], adapted.arrays["dictionaries"])
    assert not [name for name in plain.arrays if name.startswith("adapted")]


def test_the_rows_that_are_reported_have_no_say_in_the_choice(run, tmp_path):
    other = netsim.run(scenario(tmp_path, seed=1) | {"baselines": []})
    assert other.sites["own_error_alone"] != run[1].sites["own_error_alone"]
    for name in NAMES:
        key = f"adapted.{name}.dictionary"
        assert np.array_equal(other.arrays[key], run[1].arrays[key])


@pytest.mark.parametrize("suits", [True, False])
def test_a_small_site_takes_up_a_shared_subspace_only_if_it_suits(suits):
    model, ratios = PCA(rank=6), []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        truth, other = (model.start(rng, (60,)) for _ in range(2))
        rows, unseen = (rng.normal(size=(n, 6)) @ truth for n in (60, 500))
        rows, unseen = (own + 0.3 * rng.normal(size=own.shape) for own in (rows, unseen))
        alone = Parameters(np.linalg.svd(rows)[2][:6])
        kept = chosen(model, Rows.of(rows), Parameters(truth if suits else other), alone, 6, rng)
        ours, theirs = (model.encode(unseen, p).errors().mean() for p in (kept.parameters, alone))
        ratios.append(ours / theirs)
    assert max(ratios) < (0.95 if suits else 1.001)


def test_a_site_is_set_against_as_many_subspaces_as_it_would_learn_alone(tmp_path, monkeypatch):
    sizes = []

    def noted(model, rows, shared, alone, *rest):
        sizes.append(len(alone.directions))
        return chosen(model, rows, shared, alone, *rest)

    monkeypatch.setattr("algorithms.tasks.home.chosen", noted)
    tree = {"kind": "tree", "iterations": 2, "model": {"kind": "subspaces", "count": 8, "rank": 2}}
    netsim.run(scenario(tmp_path, counts=(200, 60, 20)) | {"algorithm": tree, "baselines": []})
    assert sizes == [16, 6, 2]  # ten rows for each direction


def test_a_site_whose_rows_are_all_zero_keeps_its_own_model():
    model, rng = PCA(rank=2), np.random.default_rng(0)
    shared, alone = (Parameters(model.start(rng, (5,))) for _ in range(2))
    assert chosen(model, Rows.of(np.zeros((60, 5))), shared, alone, 3, rng).name == "alone"


def test_a_site_with_too_few_rows_gets_the_shared_model_and_is_told(tmp_path):
    result = netsim.run(scenario(tmp_path, counts=(200, 200, 12)))
    assert result.sites["chosen"][2] == "shared" not in result.sites["chosen"][:2]
    assert np.allclose(Trained.of(result, site="bodø").atoms, result.arrays["dictionaries"][2])
    assert any(text.startswith("site bodø: fewer than 50 samples") for text in result.warnings)


def test_under_privacy_adapted_models_are_stored_apart_and_marked(run, tmp_path, monkeypatch):
    monkeypatch.setattr("netsim.report.run.page.write_report", lambda *_, **__: None)
    private = {"kind": "private_ksvd", "epsilon": 50, "atoms": 4, "sparsity": 1, "iterations": 3}
    result = netsim.run(run[0] | {"algorithm": private}, out=tmp_path)
    assert any("not for publishing" in text for text in result.warnings)
    with np.load(tmp_path / "state.npz") as shared, np.load(tmp_path / "adapted.npz") as own:
        assert not [name for name in shared if "adapted" in name]
        assert "not for publishing" in own["adapted.warning"].item()
    assert Trained.of(netsim.load(tmp_path), site="oslo").atoms.shape == (4, 12)
    netsim.run(run[0] | {"adapt": False}, out=tmp_path, overwrite=True)
    assert not (tmp_path / "adapted.npz").exists()


def test_what_cannot_be_adapted_or_was_not_is_refused(run):
    keys, result = run
    with pytest.raises(netsim.InputError, match=r"no site 'paris' .* oslo, bergen, bodø"):
        Trained.of(result, site="paris")
    with pytest.raises(netsim.InputError, match="adapt: what partial learns"):
        netsim.run(keys | {"algorithm": {"kind": "partial", "atoms": 6}})


def test_a_site_that_mostly_sees_one_class_errs_alone_only_on_the_others():
    result = netsim.run(
        {
            "topology": {"kind": "ring", "sites": 3},
            "data": {"kind": "digits", "digits": [3, 8, 9], "split": "by_class"},
            "algorithm": {"kind": "per_class", "learner": {"kind": "lean_ksvd", "atoms": 3}},
            "baselines": ["local"],
            "evaluation": {"holdout": 0.3, "every": 1000},
        },
        set={"algorithm.learner.iterations": 4, "algorithm.rule": "separate"},
    )
    sites = result.sites
    assert result.metrics["accuracy"] > 0.8 > 0.5 > result.baselines["local"]["accuracy"]
    assert np.mean(sites["own_error"]) == pytest.approx(1 - result.metrics["accuracy"], abs=0.01)
    assert max(sites["own_error_alone"]) < 0.1 < 0.5 < min(sites["others_error_alone"])
    assert "of 3 sites gained" in joining.verdict(result)
