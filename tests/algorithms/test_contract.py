"""Every model over every scheme. The user's model among them is the manual's example."""

import re
from pathlib import Path
from typing import ClassVar

import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms import Bounds, Codes, Model, Parameters
from algorithms.coding.omp import omp
from algorithms.review.cloud_ksvd import CloudKSVD
from algorithms.use.trained import Trained
from netsim.base.plugins import kinds
from tests.ports import real_sites

ROOT = Path(__file__).parents[2]
MANUAL = ROOT / "docs/add-a-model.md"
MODELS = {
    "sparse": {"kind": "sparse", "atoms": 6, "sparsity": 2},
    "nonnegative": {"kind": "sparse", "atoms": 6, "sparsity": 2, "nonnegative": True},
    "pca": {"kind": "pca", "rank": 6},
    "subspaces": {"kind": "subspaces", "count": 4, "rank": 4},
    "planes": {"count": 6},
}
SCHEMES = {
    "tree": {"iterations": 20},
    "relay": {"batches": 80},
    "ship": {"batches": 80},
    "asynchronous": {"iterations": 30},
    "robust": {"iterations": 20, "tolerate": 1},
    "private": {"iterations": 20, "epsilon": 50},
}
SHORT = {
    "tree": "lean_ksvd",
    "relay": "relay_ksvd",
    "ship": "ship_samples",
    "asynchronous": "async_ksvd",
    "robust": "robust_ksvd",
    "private": "private_ksvd",
}
SITES, NOISE = 5, 0.05


def drawn(count, seed):
    """Rows near three planes of non-negative patterns, which every model here can fit."""
    rng = np.random.default_rng(seed)
    planes = np.kron(np.eye(6), [0.6, 0.8]).reshape(3, 2, 12)
    clean = np.einsum("st,stn->sn", rng.exponential(size=(count, 2)), rng.choice(planes, count))
    return clean + NOISE * rng.normal(size=clean.shape)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contract")
    code = re.search(r'title="planes.py"\n(.*?)```', MANUAL.read_text("utf-8"), re.DOTALL)[1]
    (folder / "planes.py").write_text(code)
    rows = drawn(1000, seed=0)
    np.save(folder / "rows.npy", rows)
    np.save(folder / "test.npy", drawn(200, seed=1))
    rows[np.random.default_rng(2).random(rows.shape) < 0.1] = np.nan
    np.save(folder / "gapped.npy", rows)
    return folder


def block(folder, model, scheme):
    own = {"kind": f"{folder / 'planes.py'}:Planes"} | MODELS[model]
    return {"kind": scheme, "model": own, **SCHEMES[scheme]}


def run(folder, algorithm, rows="rows.npy", **blocks):
    scenario = {
        "topology": {"kind": "complete", "sites": SITES},
        "data": {"kind": "file", "path": folder / rows, "held_out": folder / "test.npy"},
        "algorithm": algorithm,
        "baselines": [],
        "evaluation": {"every": 1000},
    }
    return netsim.run(scenario | blocks)


def fits(error):
    """The rows have an energy of 4, of which a model that has learned nothing misses over 1."""
    return error < 0.3


def test_models_take_nothing_of_a_network_from_netsim():
    """import-linter sees modules, and all of netsim's public names are in one."""
    sources = [path.read_text("utf-8") for path in (ROOT / "algorithms/models").glob("*.py")]
    imported = re.findall(r"(?:from netsim|import netsim)\b(.*)", "".join(sources))
    assert set(re.findall(r"\w+", " ".join(imported))) == {
        "import",
        "Count",
        "InputError",
        "Plugin",
    }


def test_no_installed_model_is_left_out():
    assert set(kinds(Model)) <= set(MODELS)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("model", MODELS)
def test_a_model_is_learned_despite_loss_and_a_crash(folder, model, scheme):
    crash = {"kind": "crash", "sites": [2], "at": "25ms"}
    links = {"latency": "10ms", "loss": 0.1}
    result = run(folder, block(folder, model, scheme), links=links, faults=[crash])
    assert (result.status, result.arrays["alive"].sum()) == ("completed", SITES - 1)
    assert fits(result.metrics["error"])
    assert result.metrics["disagreement"] < 1e-6 or scheme in ("asynchronous", "robust")
    trained = Trained.of(result, trust=True)
    np.testing.assert_allclose(trained.model.project(trained.atoms), trained.atoms, atol=1e-6)
    errors = trained.coder().errors(np.load(folder / "test.npy"))
    assert errors.mean() == pytest.approx(result.metrics["error"], rel=0.1)


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    "model", [pytest.param(m, marks=[pytest.mark.slow] * (m != "pca")) for m in MODELS]
)
def test_a_model_is_learned_around_gaps(folder, model, scheme):
    if (model, scheme) == ("pca", "private"):
        with pytest.raises(netsim.InputError, match="would take for zeros"):
            run(folder, block(folder, model, scheme), "gapped.npy")
        return
    result = run(folder, block(folder, model, scheme), "gapped.npy")
    assert fits(result.metrics["error"])
    missing = np.isnan(np.load(folder / "gapped.npy")).sum()
    assert any(f"{missing:,} values are missing" in warning for warning in result.warnings)


@pytest.mark.slow
@pytest.mark.parametrize("rows", ["rows.npy", "gapped.npy"])
@pytest.mark.parametrize("seed", range(1, 6))
def test_noise_leaves_no_private_subspace_without_rows(folder, rows, seed):
    """The rows' own noise, outside four directions, is an error of 0.02."""
    result = run(folder, block(folder, "subspaces", "private"), rows, seed=seed)
    assert result.metrics["error"] < 0.05


@pytest.mark.parametrize(
    ("model", "scheme"),
    [
        ("pca", "tree"),
        pytest.param("nonnegative", "relay", marks=pytest.mark.slow),
        pytest.param("planes", "ship", marks=pytest.mark.slow),
        pytest.param("sparse", "robust", marks=pytest.mark.slow),
        pytest.param("planes", "private", marks=pytest.mark.slow),
    ],
)
def test_real_sites_learn_it_too(folder, tmp_path_factory, model, scheme):
    method = netsim.Algorithm.parse(block(folder, model, scheme))
    data = {site: drawn(300, site) for site in range(3)}
    outcome = real_sites.simulate(tmp_path_factory, method.run, nx.complete_graph(3), data=data)
    for directions in outcome.values.values():
        assert fits(method.model.encode(drawn(200, 9), Parameters(directions)).errors().mean())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_short_kind_is_its_scheme_with_the_sparse_model(scheme):
    keys = SCHEMES[scheme] | {"iterations": 2}
    long = netsim.Algorithm.parse({"kind": scheme, "model": MODELS["sparse"], **keys})
    short = netsim.Algorithm.parse(MODELS["sparse"] | keys | {"kind": SHORT[scheme]})
    data = {site: drawn(20, site) for site in range(3)}
    one, other = (netsim.simulate(m.run, nx.complete_graph(3), data=data) for m in (long, short))
    np.testing.assert_array_equal(one.values[1], other.values[1])
    assert one.bytes == other.bytes


class Halves(Model):
    """It explains half of what it could, so no built-in coder gives its errors."""

    size: ClassVar[int] = 6

    def encode(self, rows, parameters):
        return Codes.from_dense(rows, parameters.directions, rows @ parameters.directions.T / 2)


def test_a_users_model_scores_the_run_and_learns_its_baselines(folder):
    seen = []

    class Noted(Halves):
        def encode(self, rows, parameters):
            seen.append(len(rows))
            return super().encode(rows, parameters)

    algorithm = {"kind": "robust", "tolerate": 0, "iterations": 3, "model": Noted()}
    result = run(folder, algorithm, baselines=["centralized"])
    rows, directions = np.load(folder / "test.npy"), result.arrays["dictionaries"][0]
    left = rows - rows @ directions.T @ directions / 2
    assert result.metrics["error"] == pytest.approx((left**2).sum(axis=1).mean())
    assert 1000 in seen  # all rows at once


def test_a_pursuit_of_ones_own_scores_the_run_and_learns_its_baselines(folder):
    class Single(CloudKSVD):
        def pursue(self, samples, atoms):
            return omp(samples, atoms, 1)

    keys = {"atoms": 6, "iterations": 2, "power_iterations": 30, "consensus": {"rounds": 1}}
    own = run(folder, Single(sparsity=5, **keys), baselines=["centralized"])
    usual = run(folder, CloudKSVD(sparsity=1, **keys), baselines=["centralized"])
    assert own.metrics["error"] == pytest.approx(usual.metrics["error"])
    errors = [result.baselines["centralized"]["error"] for result in (own, usual)]
    assert errors[0] == pytest.approx(errors[1], rel=0.01)


class Tallied(Halves):
    tallies: ClassVar[int] = 1

    def bounds(self, clip, rows_per_person):
        return Bounds(clip, rows_per_person)


PCA = MODELS["pca"]
MOVING = {"topology": {"kind": "field", "sites": SITES, "range": 200, "speed": 1}}
SCHEDULED = {
    "topology": {"kind": "ring", "sites": 4, "schedule": [[[0, 1], [2, 3]], [[1, 2], [3, 0]]]}
}


@pytest.mark.parametrize(
    ("algorithm", "blocks", "reason"),
    [
        ({"kind": "private", "epsilon": 1, "model": Halves()}, {}, "model: .* has no `bounds`"),
        ({"kind": "tree", "model": {"kind": "pca", "rank": 13}}, {}, r"model\.rank: 13 is more"),
        ({"kind": "relay", "model": Halves()}, {"rows": "gapped.npy"}, "can't code a row that has"),
        ({"kind": "diffusion", "atoms": 6}, {"rows": "gapped.npy"}, "needs data without gaps"),
        ({"kind": "asynchronous", "model": Tallied(), "compression": "float16"}, {}, "exactly"),
        ({"kind": "robust", "tolerate": 1, "model": PCA, "compression": "top_k"}, {}, "whole"),
        ({"kind": "private", "epsilon": 1, "model": PCA}, MOVING, "these sites move"),
        ({"kind": "diffusion", "atoms": 6, "reliable": True}, MOVING, "these sites move"),
        ({"kind": "asynchronous", "model": PCA}, SCHEDULED, "follows a schedule"),
        ({"kind": "ship", "model": PCA}, SCHEDULED, "follows a schedule"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_reason(folder, algorithm, blocks, reason):
    with pytest.raises(netsim.InputError, match=reason):
        run(folder, algorithm, **blocks)
