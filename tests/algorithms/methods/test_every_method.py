"""What all of the review's methods promise alike."""

import networkx as nx
import numpy as np
import pytest

import netsim
from algorithms.data.synthetic import Synthetic
from algorithms.review.d4l import D4L
from algorithms.review.diffusion import Diffusion
from algorithms.review.drls import DRLS
from algorithms.review.extra_ao import ExtraAO
from netsim.experiment.experiment import Experiment
from netsim.experiment.source import Source
from netsim.site.steps import Steps

KINDS = ["diffusion", "extra_ao", "admm_ksvd", "drls", "d4l", "partial"]
VARIANTS = [
    *((kind, {}) for kind in KINDS),
    ("extra_ao", {"algorithm.form": "ridge"}),
    ("d4l", {"data.labels": "parity"}),
    ("partial", {"algorithm.diffusion": "plain"}),
]
CRASH = {"kind": "crash", "sites": [1], "at": {"iteration": 3}}
every_kind = pytest.mark.parametrize("kind", KINDS)


class Altered(Synthetic):
    """With labels, at any scale, and with sites that hold nothing."""

    scale: float = 1
    empty: tuple[int, ...] = ()

    def load(self, setting):
        data = super().load(setting)
        data.local = {
            i: self.scale * rows * (i not in self.empty) for i, rows in data.local.items()
        }
        data.local = {i: rows[rows.any(axis=1)] for i, rows in data.local.items()}
        data.labels = {i: (rows[:, 0] > 0).astype(int) for i, rows in data.local.items()}
        data.held_out_labels = {i: (r[:, 0] > 0).astype(int) for i, r in data.held_out.items()}
        data.classes = ["below", "above"]
        return data


def altered(**changes):
    return Altered(kind="altered", dim=6, atoms=6, sparsity=2, samples_per_site=30, **changes)


def predicted(result):
    return Experiment(Source.of(result.scenario).parse()).predict()


def assert_finite(result):
    assert result.status == "completed"
    assert result.headline in result.metrics
    for metrics in (result.metrics, *result.baselines.values()):
        assert np.isfinite(list(metrics.values())).all()
    assert np.isfinite(result.arrays["dictionaries"]).all()
    assert not any("diverged" in warning or "failed" in warning for warning in result.warnings)


@pytest.mark.parametrize(
    ("kind", "rounds"),  # of (how many, floats in each), for 12 iterations and a diameter of 2
    [
        ("diffusion", [(12, 36)]),
        ("extra_ao", [(12, 36), (2 * 2, 1)]),
        ("admm_ksvd", [(12 * 6 * 3, 6), (12 * 6 * 2, 1)]),
        ("drls", [(12 * 3, 36), (4 * 2, 1)]),
        ("d4l", [(12, 6 * 64 + 3 * 7)]),
        ("partial", [(12 * 3, 50 * 6), (12 * 2, 1)]),
    ],
)
def test_traffic_equals_the_formula(small, kind, rounds):
    result, links = small(kind), 8
    messages = links * sum(count for count, _ in rounds)
    payload = links * 8 * sum(count * floats for count, floats in rounds)
    assert (result.messages.sent, result.bytes.payload) == (messages, payload)
    assert predicted(result) == netsim.protocols.Traffic(messages, payload, exact=True)
    assert ("network_max" in result.phases) == (len(rounds) > 1)


@pytest.mark.parametrize(("kind", "changes"), VARIANTS)
@pytest.mark.parametrize(
    "trouble", [{"links.loss": 0.1}, {"faults": [CRASH]}], ids=["loss", "crash"]
)
def test_it_finishes_with_finite_results(small, kind, changes, trouble):
    result = small(kind, **changes, **trouble)
    assert_finite(result)
    assert result.messages.dropped > 0
    assert result.curve["step"][-1] == 11


@every_kind
@pytest.mark.parametrize("reliable", [False, True])
def test_a_restarted_site_catches_up_and_ends_with_the_others(small, kind, reliable):
    faults = [{**CRASH, "until": {"iteration": 5}}]
    short = {"algorithm.iterations": 8}
    result = small(kind, faults=faults, **short, **{"algorithm.reliable": reliable})
    assert_finite(result)
    assert result.phases["catch_up"].messages.delivered >= 3
    assert len(result.values) == 4
    if kind != "partial":
        undisturbed = small(kind, **short).metrics["disagreement"]
        assert result.metrics["disagreement"] < 2 * undisturbed + 0.02


def test_a_leaf_does_not_finish_alone_while_its_only_neighbour_is_down(samples):
    """Alone, its rounds would wait for nobody, and it would be done long before the others."""
    crash = {"kind": "crash", "sites": [3], "at": {"iteration": 3}, "until": {"iteration": 8}}
    method = Diffusion(atoms=6, iterations=40)
    run = netsim.simulate(method.run, nx.path_graph(5), data=samples, faults=[crash])
    ends = [run.records[site][-1].time_s for site in range(5)]
    assert np.ptp(ends) < 0.05 * max(ends)


@every_kind
def test_reliable_delivery_undoes_loss_at_a_counted_cost(small, kind):
    few = {"algorithm.iterations": 2}
    clean = small(kind, **few)
    lossy = small(kind, **few, **{"links.loss": 0.2, "algorithm.reliable": True})
    np.testing.assert_allclose(
        lossy.arrays["dictionaries"], clean.arrays["dictionaries"], atol=1e-9
    )
    assert lossy.phases["reliable.retry"].messages.sent > 0
    assert lossy.messages.sent > predicted(lossy).messages == 2 * clean.messages.sent


@pytest.mark.parametrize("method", [ExtraAO, DRLS, D4L])
def test_multipliers_sum_to_zero_unless_messages_are_lost(
    multipliers, graph, samples, feeds, method
):
    def imbalance(loss, reliable=False):
        data = samples if method is ExtraAO else feeds
        learner = method(atoms=8, iterations=12, reliable=reliable)
        found = multipliers(learner, graph, data, links={"loss": loss})
        return np.abs(found.sum(axis=0)).max() / np.abs(found).max()

    assert imbalance(0) < 1e-12
    assert imbalance(0.2) > 1e-2
    assert imbalance(0.2, reliable=True) < 1e-12


@every_kind
def test_the_scale_of_the_data_changes_nothing(small, kind):
    plain, tiny, huge = (
        small(kind, data=altered(scale=scale), **{"algorithm.iterations": 3}).arrays["dictionaries"]
        for scale in (1, 1e-60, 1e60)
    )
    np.testing.assert_allclose(tiny, plain, atol=1e-9)
    np.testing.assert_allclose(huge, plain, atol=1e-9)


@every_kind
def test_sites_that_hold_nothing_learn_from_the_others(small, kind):
    both = ["centralized", "local"]
    enough = {"evaluation.holdout": 0.9, **({"algorithm.rounds": 30} if kind == "partial" else {})}
    result = small(kind, data=altered(empty=(0, 3)), baselines=both, **enough)
    assert_finite(result)
    sign = 1 if result.headline in result.higher_is_better else -1
    assert sign * (result.metrics[result.headline] - result.baselines["local"][result.headline]) > 0
    assert result.baselines["centralized"].keys() == result.metrics.keys()


@every_kind
def test_one_site_is_a_network_too(small, kind):
    result = small(kind, topology={"kind": "complete", "sites": 1})
    assert_finite(result)
    assert result.messages.sent == 0
    assert not any("differed" in warning or "graph" in warning for warning in result.warnings)


@every_kind
def test_compression_saves_bytes_and_changes_little(small, kind):
    few = {"algorithm.iterations": 3}
    exact, single = small(kind, **few), small(kind, **few, **{"algorithm.compression": "float32"})
    assert single.bytes.payload < 0.6 * exact.bytes.payload
    np.testing.assert_allclose(
        single.arrays["dictionaries"], exact.arrays["dictionaries"], atol=1e-4
    )


@every_kind
def test_a_directed_graph_is_refused_with_a_way_out(small, kind):
    with pytest.raises(netsim.InputError, match=r"algorithm\.kind: .* undirected .* push_sum"):
        small(kind, **{"topology.directed": True, "topology.edges": [[0, 1], [1, 2], [2, 0]]})


@every_kind
def test_it_can_be_swapped_into_a_scenario_written_for_another_method(scenarios, kind):
    changes = {"algorithm.kind": kind, "algorithm.iterations": 1, "baselines": []}
    scenario = scenarios / ("methods/d4l.yaml" if kind == "d4l" else "quickstart.yaml")
    assert netsim.run(scenario, set=changes).algorithm == kind


@pytest.mark.parametrize(
    ("kind", "cure"),
    [
        ("diffusion", "raise algorithm.iterations"),
        ("drls", "raise algorithm.rounds"),
        ("admm_ksvd", "raise algorithm.rounds"),
        ("d4l", "take smaller steps, or raise algorithm.iterations"),
    ],
)
def test_sites_that_end_apart_say_what_would_help(graph, samples, feeds, kind, cure):
    few = {"drls": {"rounds": 1}, "admm_ksvd": {"rounds": 1, "rho": 0.01}}.get(kind, {})
    method = netsim.Algorithm.parse({"kind": kind, "atoms": 6, "iterations": 1} | few)
    data = feeds if kind in ("drls", "d4l") else samples
    (warning,) = netsim.simulate(method.run, graph, data=data).warnings
    assert f"differed by more than 10% at the end; {cure}" in warning


def test_an_online_method_says_if_it_will_see_little_of_the_data(small):
    assert "will see only 40 of the 120" in small("drls", **{"algorithm.iterations": 2}).warnings[0]


@pytest.mark.parametrize("kind", ["drls", "d4l", "partial"])
def test_a_batch_that_cannot_fit_in_memory_is_refused(small, kind):
    with pytest.raises(netsim.InputError, match="memory"):
        small(kind, **{"algorithm.batch": 10**12})


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        *VARIANTS,
        ("drls", {"data": {"kind": "stream", "source": {"kind": "synthetic", "dim": 6}}}),
        ("cloud_ksvd", {"algorithm.tolerance": 1e-9, "algorithm.power_tolerance": 0.1}),
    ],
)
def test_every_round_is_named_so_that_a_restarted_site_can_join_it(
    kind, changes, small, monkeypatch
):
    named, begin = [], Steps.begin
    monkeypatch.setattr(Steps, "begin", lambda self, step: begin(self, named.append(step) or step))
    small(kind, **changes | {"algorithm.iterations": 2})
    assert named
    assert None not in named


def test_diffusion_that_has_settled_does_not_warn(small):
    assert small("diffusion", **{"algorithm.iterations": 100}).warnings == []


def test_a_restarted_async_site_does_not_wait_to_pool_first_atoms(small):
    restart = CRASH | {"at": "1ms", "until": "100ms"}
    changes = {"algorithm.from_samples": True, "algorithm.iterations": 60}
    result = small("async_ksvd", faults=[restart], **changes)
    assert result.status == "completed"
    assert result.phases["from_samples"].messages.sent == 2 * 8 - 2  # all but its second round


def test_a_lone_async_site_waits_for_nobody(small):
    assert small("async_ksvd", topology={"kind": "path", "sites": 1}).virtual_time_s < 0.01
