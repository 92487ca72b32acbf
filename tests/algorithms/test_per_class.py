import numpy as np
import pytest
from sklearn.linear_model import orthogonal_mp

import netsim
from algorithms.coding.atoms import turn, unit
from algorithms.data.samples import hold_out
from algorithms.data.split import Split
from algorithms.models.classes import class_errors
from algorithms.models.sparse import Sparse
from algorithms.models.sums import Parameters
from algorithms.tasks import classification
from netsim import InputError
from netsim.layers.namespace import Namespace

SIZES = {"atoms": 2, "sparsity": 2, "iterations": 4}
CLOUD = {"kind": "cloud_ksvd", "power_iterations": 5, "consensus": {"rounds": 8}}
LEARNERS = {
    "cloud_ksvd": CLOUD,
    "over a tree": CLOUD | {"consensus": "tree"},
    "push-sum": CLOUD | {"consensus": {"kind": "push_sum", "rounds": 8}},
    "admm_ksvd": {"kind": "admm_ksvd"},
    "diffusion": {"kind": "diffusion"},
    "extra_ao": {"kind": "extra_ao", "reliable": True},
    "drls": {"kind": "drls"},
}


class Planes(netsim.DataSource):
    """Three classes, each a noisy plane in 12 dimensions."""

    split: Split = Split()
    only: int | None = None

    def load(self, setting):
        rng, labels = setting.rng(), np.arange(240) % 3
        planes = rng.normal(size=(3, 2, 12))[labels]
        rows = unit(np.einsum("st,stn->sn", rng.normal(size=(240, 2)), planes))
        rows += 0.02 * rng.normal(size=rows.shape)
        shares = dict(enumerate(self.split.deal(setting, 240, labels)))
        data = hold_out(
            setting,
            {index: rows[own] for index, own in shares.items()},
            {index: labels[own] for index, own in shares.items()},
            classes=["a", "<b>", "$c_$"],
            image_shape=(3, 4),
        )
        return data if self.only is None else classification._only(data, self.only)


def run(learner=CLOUD, split="even", out=None, **blocks):
    scenario = {
        "topology": {"kind": "ring", "sites": 4},
        "data": {"kind": f"{__file__}:Planes", "split": split},
        "algorithm": {"kind": "per_class", "learner": SIZES | learner},
        "baselines": [],
        "evaluation": {"holdout": 0.25},
    }
    return netsim.run(scenario | blocks, out=out)


@pytest.mark.parametrize("rule", ["joint", "separate"])
def test_the_rules_are_residuals_of_scikit_learns_codes(rule):
    rng = np.random.default_rng(0)
    samples, atoms = rng.normal(size=(50, 8)), unit(rng.normal(size=(12, 8)))
    atom_class, expected = np.repeat([1, 4, 7], 4), []
    for own in (atom_class == 1, atom_class == 4, atom_class == 7):
        used = atoms if rule == "joint" else atoms * own[:, None]
        codes = orthogonal_mp(used.T, samples.T, n_nonzero_coefs=3).T
        expected.append(((samples - (codes * own) @ atoms) ** 2).sum(axis=1))
    classes = [Parameters(own) for own in np.split(atoms, 3)]
    errors = class_errors(samples, Sparse(atoms=4, sparsity=3), classes, rule)
    np.testing.assert_allclose(errors.T, expected)


def test_the_rule_changes_the_verdict_and_reaches_the_baselines():
    def digits(rule):
        learner = {"kind": "ksvd", "atoms": 8, "sparsity": 6, "iterations": 2}
        return run(
            topology={"kind": "complete", "sites": 2},
            data={"kind": "digits", "center": False},
            algorithm={"kind": "per_class", "rule": rule, "learner": learner},
            baselines=["centralized"],
            evaluation={"samples": 10},
        )

    joint, separate = digits("joint"), digits("separate")
    np.testing.assert_array_equal(joint.arrays["dictionaries"], separate.arrays["dictionaries"])
    assert separate.metrics["accuracy"] > joint.metrics["accuracy"]
    assert (
        separate.baselines["centralized"]["accuracy"] > joint.baselines["centralized"]["accuracy"]
    )


@pytest.mark.parametrize("learner", LEARNERS.values(), ids=LEARNERS)
def test_each_class_gets_what_its_learner_finds_in_that_class_alone(learner, monkeypatch):
    def same_start(self, *names):
        return self.inner.shared_stream(*names)

    monkeypatch.setattr(Namespace, "shared_stream", same_start)
    together = run(learner, links={"jitter": "5ms"})
    alone = run(algorithm=SIZES | learner, data={"kind": f"{__file__}:Planes", "only": 2})
    assert together.messages.late == 0
    assert np.allclose(together.arrays["dictionaries"][:, 4:], alone.arrays["dictionaries"])


@pytest.mark.parametrize("kind", ["lean_ksvd", "async_ksvd"])
def test_learners_that_round_at_random_or_never_wait_tell_the_classes_apart(kind):
    result = run({"kind": kind, "iterations": 8}, links={"jitter": "5ms"})
    assert result.metrics["accuracy"] > 0.95


@pytest.mark.usefixtures("rough_figures")
def test_traffic_steps_and_stored_atoms(tmp_path):
    result = run(out=tmp_path)
    assert result.messages.sent == 3 * (4 * 2 * 5 * 8) * 8  # classes, Td K Tp Tc, links
    assert result.engine.fused_share == 1
    assert result.curve["step"] == list(range(3 * 4))
    arrays = netsim.load(tmp_path).arrays
    assert arrays["dictionaries"].shape == (4, 6, 12)
    assert arrays["classes"][arrays["atom_class"]].tolist() == sorted(
        ["a", "<b>", "$c_$"] * 2, reverse=True
    )
    assert np.array_equal(arrays["dictionaries"][2], result.values[2])
    assert {"atoms", "detection"} <= {file.stem for file in tmp_path.glob("figures/*.png")}


def test_sites_that_lack_a_class_learn_it_from_the_others():
    exact = CLOUD | {"power_iterations": 300, "consensus": {"rounds": 30}}
    result = run(exact, "by_class", baselines=["centralized", "local"])
    local = result.baselines["local"]
    assert result.metrics["distance_to_centralized"] < 1e-6
    assert result.metrics["lowest_detection.a"] > 0.95
    assert local["lowest_detection.a"] < local["detection.a"] < local["highest_detection.a"]


def test_sites_stay_in_step_when_classes_stop_early():
    result = run(CLOUD | {"iterations": 50, "tolerance": 0.01})
    assert len(result.curve["step"]) < 50
    assert result.metrics["accuracy"] > 0.95


@pytest.mark.parametrize("back", [1, 2, 3, 4, 6])
def test_a_restarted_site_gets_the_classes_that_it_missed(back):
    crash = {"kind": "crash", "sites": [1], "at": "100ms", "until": {"iteration": back}}
    dictionaries = run(faults=[crash]).arrays["dictionaries"]
    assert turn(dictionaries[0], dictionaries[1]) < 0.01


def test_a_run_cut_short_has_no_atoms_for_the_later_classes():
    result = run(stop={"virtual_time": "2s"})
    assert np.isnan(result.arrays["dictionaries"][:, 2:]).all()
    assert [result.metrics[f"detection.{name}"] for name in ("a", "<b>")] == [1, 0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"kind": "synthetic"}}, "needs data with labels"),
        ({"data": {"kind": "stream", "source": f"{__file__}:Planes", "drift": 1}}, "data.drift"),
        ({"evaluation": {"holdout": 0}}, "evaluation.holdout"),
        ({"learner": CLOUD | {"sparsity": 3}}, "algorithm.learner.sparsity: 3 is more"),
        ({"learner": CLOUD | {"compression": "float32"}}, "set algorithm.compression instead"),
        ({"learner": {"kind": "d4l"}}, "learner.kind: d4l does not"),
        ({"learner": {"kind": "partial"}}, "learner.kind: partial does not"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        run(**changes)


@pytest.mark.slow
def test_figure_3_at_full_size(scenarios, real_data):
    settings = {"data.path": real_data / "mnist"}
    runs = netsim.sweep(scenarios / "figure3.yaml", set=settings).runs
    cloud, centralized, local = (
        runs[f"{method}.accuracy"].mean()
        for method in ("metrics", "baselines.centralized", "baselines.local")
    )
    assert cloud >= 0.95
    assert cloud == pytest.approx(centralized, abs=0.01)
    assert cloud > local
