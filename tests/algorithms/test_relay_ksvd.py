"""Relay K-SVD, shipping samples, and the choice between them."""

import re

import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.coding.atoms import recovery, unit
from algorithms.coding.omp import ormp
from algorithms.coding.packing import pack, unpack
from algorithms.common.learner import State
from algorithms.data.rows import Rows
from algorithms.models.batches import by_energy
from algorithms.models.visit import Cargo
from algorithms.schemes.visiting import encoded
from algorithms.short_forms import RelayKSVD, ShipSamples
from netsim.experiment.experiment import Experiment
from netsim.experiment.source import Source

SHAPE = {"atoms": 12, "sparsity": 2, "batches": 100}
TRUTH = unit(np.random.default_rng(0).normal(size=(12, 16)))
either = pytest.mark.parametrize("kind", ["relay_ksvd", "ship_samples"])


def drawn(atoms, count=300, seed=1):
    rng = np.random.default_rng(seed)
    used = rng.random((count, len(atoms))).argsort()[:, :2]
    clean = np.einsum("st,stn->sn", rng.normal(size=used.shape), atoms[used])
    return clean + 0.02 * rng.normal(size=clean.shape)


def learned(kind, data, **keys):
    method = {"relay_ksvd": RelayKSVD, "ship_samples": ShipSamples}[kind](**SHAPE | keys)
    outcome = netsim.simulate(method.run, nx.path_graph(len(data)), data=dict(enumerate(data)))
    return outcome.values[0]


def scenario(kind, **changes):
    data = {"kind": "synthetic", "dim": 16, "atoms": 12, "sparsity": 2, "noise_variance": 0.001}
    plain = {
        "seed": 1,
        "topology": {"kind": "ring", "sites": 6},
        "data": data | {"samples_per_site": 300},
        "algorithm": {"kind": kind, **SHAPE},
        "baselines": [],
    }
    return Source.of(plain).with_values(changes).values


def experiment(kind, **changes):
    return Experiment(Source.of(scenario(kind, **changes)).parse())


@either
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"links.loss": 0.3},
        {"faults": [{"kind": "crash", "sites": [0], "at": "80ms"}]},
        {"faults": [{"kind": "crash", "sites": [2], "at": "80ms", "until": "1s"}]},
    ],
    ids=["faultless", "loss", "crash", "restart"],
)
def test_all_sites_end_with_the_same_good_dictionary(kind, changes):
    results = [netsim.run(scenario(kind, seed=seed, **changes)) for seed in range(1, 6)]
    assert np.mean([result.metrics["recovery"] for result in results]) > 0.85
    assert all(result.metrics["disagreement"] < 1e-12 for result in results)
    assert not any(result.warnings for result in results)


def test_one_atom_between_unlike_sites_ends_near_their_pooled_axis():
    rng, angles = np.random.default_rng(0), np.radians([-30, 30])
    data = [rng.normal(size=(500, 1)) * [np.cos(angle), np.sin(angle)] for angle in angles]
    atom = learned("relay_ksvd", data, atoms=1, sparsity=1, iterations=10)[0]
    pooled = np.linalg.svd(np.vstack(data), full_matrices=False).Vh[0]
    assert np.degrees(np.arccos(abs(atom @ pooled))) < 10


@either
@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
def test_the_scale_of_the_data_changes_nothing(kind, scale):
    data = [drawn(TRUTH, 60, seed) for seed in range(2)]
    scaled = learned(kind, [scale * rows for rows in data])
    np.testing.assert_allclose(scaled, learned(kind, data), atol=1e-9)


@either
def test_one_glitch_does_not_take_over_the_model_and_is_named(kind, tmp_path):
    rows = drawn(TRUTH, 1200)
    rows[5] *= 1e4
    np.save(tmp_path / "x.npy", rows)
    data = {"kind": "file", "path": tmp_path / "x.npy"}
    result = netsim.run(scenario(kind) | {"data": data})
    assert recovery(result.arrays["dictionaries"][0], TRUTH) > 0.8
    assert "1 of 1,080 rows hold 100% of the energy" in " ".join(result.warnings)


@either
@pytest.mark.parametrize("little", [np.zeros((0, 16)), np.zeros((5, 16)), TRUTH[:1]])
def test_sites_with_next_to_nothing_do_no_harm(kind, little):
    assert (
        recovery(learned(kind, [little, drawn(TRUTH), little, drawn(TRUTH, seed=2)]), TRUTH) > 0.8
    )
    np.testing.assert_allclose(np.linalg.norm(learned(kind, [little] * 2), axis=1), 1)


@either
def test_atoms_of_init_are_kept_for_the_sites_that_use_them(kind, tmp_path):
    np.save(tmp_path / "atoms.npy", TRUTH)
    atoms = learned(kind, [drawn(own) for own in np.split(TRUTH, 3)], init=tmp_path / "atoms.npy")
    assert np.sum(atoms * TRUTH, axis=1).min() > 0.99


@pytest.mark.parametrize(("visit", "kept"), [(0, 1 - 1 / 5), (9, 1 - 1 / 20)])
def test_what_earlier_visits_left_fades_as_remembered_says(visit, kept):
    relay = RelayKSVD(atoms=2, sparsity=1, batches=1, remembered=20)

    async def site(site):
        came = Cargo(np.eye(2), np.ones(2), error=1.0)
        return (await relay.visit(site, Rows.of(np.eye(2)), came, visit, 10)).error

    assert netsim.simulate(site, nx.empty_graph(1)).values[0] == pytest.approx(kept)


def test_drawing_by_energy_keeps_the_sums_of_all_rows():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 3)) * rng.lognormal(size=(1000, 1)) + [1, 0, 0]
    batches = list(by_energy(Rows.of(rows), 200, 250, rng))
    mean = sum(weight * batch.T @ batch for batch, weight in batches) / 200
    np.testing.assert_allclose(mean, rows.T @ rows, atol=0.005 * (rows**2).sum())


@pytest.mark.parametrize("rounding", [0.01, 0.1])
def test_rounding_raises_the_error_by_the_share_asked_for(rounding):
    rows = drawn(TRUTH, 3000)
    codes = ormp(rows, TRUTH, 2)
    cargo = Cargo(TRUTH, codes.pull()[1], (codes.residual**2).sum())
    came = RelayKSVD(atoms=12).receive(None, State(dictionary=0 * TRUTH), encoded(cargo, rounding))
    added = ((codes.dense() @ (came.directions - TRUTH)) ** 2).sum() / cargo.error
    assert added == pytest.approx(rounding, rel=0.25)
    np.testing.assert_allclose(came.usage, cargo.usage, rtol=0.05)


def test_the_relay_rounds_coarsely_at_first_and_as_asked_at_its_last_stop(monkeypatch):
    asked = []

    def noting(cargo, rounding):
        asked.append(rounding)
        return encoded(cargo, rounding)

    monkeypatch.setattr("algorithms.schemes.relay.encoded", noting)
    learned("relay_ksvd", [drawn(TRUTH)] * 2, rounding=0.01, batches=1)
    assert asked == pytest.approx([0.08, 0.04, 0.02, 0.01])


def test_shipped_rows_keep_their_gaps():
    rows = np.where(TRUTH > 0.3, np.nan, 100 * TRUTH)
    rows[0] = np.nan
    np.testing.assert_allclose(unpack(pack(rows), 16), rows, atol=1.5)


@either
def test_check_estimates_the_bytes(kind):
    ready = experiment(kind)
    assert ready.predict().payload_bytes == pytest.approx(ready.run().bytes.payload, rel=0.25)


@pytest.mark.parametrize("graph", ["complete", "path"])
@pytest.mark.parametrize("budget", [12_000, 20_000])
def test_shipping_spends_its_budget_and_no_more(graph, budget):
    changes = {"topology.kind": graph, "algorithm.budget": budget, "data.samples_per_site": 1000}
    assert 0.8 * budget < netsim.run(scenario("ship_samples", **changes)).bytes.wire <= budget


def test_a_budget_that_leaves_nothing_for_samples_is_refused():
    with pytest.raises(netsim.InputError, match=r"algorithm\.budget: 500 bytes leave none"):
        experiment("ship_samples", **{"algorithm.budget": "500B"})


@either
def test_a_directed_graph_is_refused(kind):
    with pytest.raises(netsim.InputError, match="needs an undirected graph"):
        experiment(kind, **{"topology.directed": True})


def test_the_shipping_baseline_is_that_method_with_the_bytes_of_the_run():
    result = netsim.run(scenario("relay_ksvd", baselines=["ship_samples"]))
    alone = netsim.run(scenario("ship_samples", **{"algorithm.budget": result.bytes.wire}))
    assert result.baselines["ship_samples"]["error"] == alone.metrics["error"]
    assert result.bytes == netsim.run(scenario("relay_ksvd")).bytes


def test_a_run_too_cheap_to_ship_anything_keeps_its_result():
    silent = {"kind": "ksvd", "atoms": 12, "iterations": 1}
    result = netsim.run(scenario("ksvd", algorithm=silent, baselines=["ship_samples"]))
    assert "error" in result.metrics
    assert "the ship_samples baseline failed" in result.warnings[0]


@pytest.mark.parametrize(
    ("changes", "choice"),
    [
        ({"data.samples_per_site": 1000}, r"relay_ksvd: .* of the 6,000 samples"),
        ({"data.samples_per_site": 10}, r"ship_samples: .* all 60 samples"),
        ({"topology": {"kind": "star", "sites": 40}}, r"ship_samples: .* of the 12,000 samples"),
    ],
)
def test_check_names_the_cheapest_method(changes, choice):
    (remark,) = experiment("relay_ksvd", **changes).remarks()
    assert re.match(f"Cheapest for this data is {choice}", remark)
