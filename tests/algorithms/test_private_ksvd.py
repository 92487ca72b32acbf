"""Private K-SVD: the bound on a row, what leaves a site, and an attack on neighbouring data."""

import itertools
import re

import networkx as nx
import numpy as np
import pytest
from scipy import stats

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.omp import omp
from algorithms.models.bounded import Bounds, directions
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from algorithms.short_forms import PrivateKSVD
from netsim.experiment.experiment import Experiment
from netsim.experiment.source import Source
from netsim.protocols import Guarantee, PrivateSum
from netsim.protocols.privacy import epsilon_of
from netsim.report.run.prediction import describe
from netsim.report.run.summary import answer
from netsim.report.run.terminal import print_result

SMALL = {
    "seed": 1,
    "topology": {"kind": "erdos_renyi", "sites": 6, "p": 0.7},
    "data": {"kind": "synthetic", "dim": 12, "atoms": 12, "sparsity": 2, "samples_per_site": 600},
    "algorithm": {"kind": "private_ksvd", "atoms": 12, "sparsity": 2, "epsilon": 4},
    "baselines": [],
    "evaluation": {"every": 10, "sites": 1},
}


def changed(**blocks):
    merged = {k: SMALL.get(k, {}) | v if isinstance(v, dict) else v for k, v in blocks.items()}
    return SMALL | merged


def checked(**blocks):
    return Experiment(Source.of(changed(**blocks)).parse())


def run(**blocks):
    return checked(**blocks).run()


def sums(rows, atoms, bounds, persons=None):
    return bounds.sums(omp(directions(rows), atoms, 3), persons)


def dictionaries(rng):
    """A liar may hand a site any of these."""
    usual = unit(rng.normal(size=(10, 8)))
    alike = unit(usual[0] + 1e-6 * rng.normal(size=(10, 8)))
    return [usual, alike, 1e-160 * usual, 1e200 * usual, 0 * usual, np.nan * usual]


@pytest.mark.parametrize("clip", [0.1, 1])
@pytest.mark.filterwarnings("ignore:overflow")
def test_one_row_moves_a_sum_by_at_most_one_whatever_its_scale(clip):
    rng, bounds, moves = np.random.default_rng(0), Bounds(clip), []
    rows = rng.normal(size=(30, 8))
    for atoms in dictionaries(rng):
        before = sums(rows, atoms, bounds)
        for scale in (0, 5e-324, 1e-170, 1, 1e170, 5e307, np.inf, np.nan):
            for _ in range(5):
                more = np.insert(rows, rng.integers(31), scale * rng.uniform(-1, 1, 8), axis=0)
                moves.append(np.linalg.norm(sums(more, atoms, bounds) - before))
    assert np.max(moves) <= 1 + 1e-9
    assert np.max(moves) > (0.99 if clip == 0.1 else 0.5)  # no slack to pay noise for


@pytest.mark.parametrize("most", [1, 4, 25])
def test_one_person_moves_a_sum_by_at_most_one_however_many_rows(most):
    rng, bounds, moves = np.random.default_rng(0), Bounds(0.3, most), []
    rows, persons = rng.normal(size=(40, 8)), rng.integers(1, 6, 40)
    for atoms, count, spread in itertools.product(dictionaries(rng)[:2], (1, 4, 200), (0, 9)):
        theirs = rng.normal(size=8) + spread * rng.normal(size=(count, 8))
        order = rng.permutation(40 + count)
        more = np.vstack([rows, theirs])[order], np.append(persons, [0] * count)[order]
        after = sums(more[0], atoms, bounds, more[1])
        moves.append(np.linalg.norm(after - sums(rows, atoms, bounds, persons)))
    assert 0.95 < np.max(moves) <= 1 + 1e-9


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "sparse", "atoms": 9},
        {"kind": "sparse", "atoms": 9, "pursuit": "ormp"},
        {"kind": "sparse", "atoms": 9, "nonnegative": True},
        {"kind": "subspaces", "count": 3, "rank": 2},
    ],
)
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_no_model_lets_one_row_change_the_codes_of_others(model, gaps):
    """Such as by being the only one with a gap, or the only one that is not centred."""
    rng, model = np.random.default_rng(0), Model.parse(model)
    rows = np.where(rng.random((300, 8)) < gaps, np.nan, rng.normal(size=(300, 8)))
    rows = directions(rows - np.nanmean(rows, axis=1, keepdims=True))
    parameters = Parameters(model.start(rng, (8,)), rng.random(model.size + model.tallies))
    before = model.encode(rows, parameters).dense()
    for odd in ([1] * 8, [np.nan, *range(7)], [np.nan] * 8, [0] * 8):
        after = model.encode(np.vstack([directions([odd]), rows]), parameters).dense()
        np.testing.assert_allclose(after[1:], before, atol=1e-9)


def test_sums_are_those_of_the_formula():
    rng, bounds = np.random.default_rng(0), Bounds(0.3)
    rows, atoms = unit(rng.normal(size=(50, 8))), dictionaries(rng)[0]
    codes = omp(rows, atoms, 3).dense()
    residuals = [r * min(1, 0.3 / np.linalg.norm(r)) for r in rows - codes @ atoms]
    for persons in (None, np.arange(50)):
        pull, usage = bounds.split(sums(rows, atoms, bounds, persons))
        np.testing.assert_allclose(pull, unit(codes).T @ residuals, atol=1e-12)
        np.testing.assert_allclose(usage, (unit(codes) ** 2).sum(axis=0))


def attack(monkeypatch, trials, copies):
    """A lower bound on epsilon, at 99% confidence, for a colluder who asks whether a row is there.

    It knows every other row, and adds no noise of its own. Each run sends `copies` of its
    sums side by side, and each copy, having noise of its own, is a trial.
    """
    method = PrivateKSVD(atoms=2, sparsity=1, epsilon=1, iterations=3)
    rng = np.random.default_rng(0)
    others, target = rng.normal(size=(5, 12)), rng.normal(size=(1, 12))
    add, release, step = PrivateSum._add, PrivateSum.sum, PrivateKSVD._step
    scores = []

    async def side_by_side(self, x, releases):
        return await release(self, np.concatenate([x] * copies), releases)

    async def without_own_noise(self, steps, grid, rounded, coarse):
        own = self._site.index == 0  # it is also the root, and so reads the total in full
        return await add(self, steps, grid, *((np.rint, 1) if own else (rounded, coarse)))

    def score(self, site, state, total, *rest):
        if site.index == 0:
            known, sought = (
                state.bounds.sums(omp(unit(rows), state.dictionary, 1)) for rows in (others, target)
            )
            scores[-1] += ((total - known) * sought).sum(axis=(1, 2))
        step(self, site, state, total[:1], *rest)

    monkeypatch.setattr(PrivateSum, "sum", side_by_side)
    monkeypatch.setattr(PrivateSum, "_add", without_own_noise)
    monkeypatch.setattr(PrivateKSVD, "_step", score)
    for seed in range(2 * trials // copies):
        scores.append(np.zeros(copies))
        data = {0: others[:0], 1: others, 2: target[: seed % 2]}
        netsim.simulate(method.run, nx.path_graph(3), data=data, seed=seed)
    absent, present = np.ravel(scores[::2]), np.ravel(scores[1::2])
    bounds = []
    for threshold in np.array([0.5, 1, 2, 4, 6]) * 3:  # fixed beforehand; a row adds 3 to a score
        true, false = (
            stats.binomtest(int((found > threshold).sum()), trials).proportion_ci(1 - 0.01 / 5)
            for found in (present, absent)
        )
        bounds.append(np.log(max(true.low - 1e-6, 1e-9) / false.high))
    return max(bounds)


@pytest.mark.parametrize(
    ("trials", "copies"), [(20_000, 20_000), pytest.param(2500, 1, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("share", [1, 0.25])
def test_an_attack_stays_under_epsilon_unless_noise_is_missing(monkeypatch, share, trials, copies):
    noise = Guarantee.noise
    monkeypatch.setattr(Guarantee, "noise", lambda *arguments: share * noise(*arguments))
    found = attack(monkeypatch, trials, copies)
    print(f"{share} of the noise: epsilon is at least {found:.2f}")
    assert 0 < found < 1 if share == 1 else found > 1


def test_it_learns_and_the_stored_result_states_the_guarantee():
    result = run()
    assert result.metrics["recovery"] >= 0.75
    assert result.metrics["disagreement"] < 1e-12
    assert 3.999 < result.metrics["epsilon_spent"] <= 4
    assert checked().predict().payload_bytes == pytest.approx(result.bytes.payload, rel=0.2)
    privacy = netsim.Result.model_validate_json(result.model_dump_json()).privacy
    assert (privacy.epsilon, privacy.delta, privacy.colluders) == (4, 1e-6, 1)
    assert "55 times as likely" in privacy.summary
    assert answer(result).startswith("This run is a rehearsal")


@pytest.mark.slow
def test_the_page_and_the_terminal_state_the_guarantee(tmp_path, capsys):
    print_result(netsim.run(SMALL, out=tmp_path / "out"))
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    for text in (page, " ".join(capsys.readouterr().out.split())):
        assert text.index("This run is a rehearsal") < text.index("55 times as likely")
        for words in ("55 times as likely", "outside the guarantee", "follow from its seed"):
            assert words in text


def test_it_rides_out_loss_crashes_and_restarts_within_its_budget():
    faults = [
        {"kind": "crash", "sites": [0], "at": {"iteration": 8}},
        {"kind": "crash", "sites": [2], "at": {"iteration": 15}, "until": {"iteration": 25}},
    ]
    result = run(faults=faults, links={"loss": 0.1}, topology={"p": 1})
    assert (result.status, result.warnings) == ("completed", [])
    assert result.metrics["recovery"] >= 0.75
    assert result.metrics["disagreement"] < 1e-12
    assert result.metrics["epsilon_spent"] <= 4


@pytest.mark.parametrize(("quorum", "share"), [(None, 4 / 10), (3, 1)])
def test_without_a_quorum_it_stops_with_what_it_has(quorum, share):
    faults = [{"kind": "crash", "sites": [1, 2, 3], "at": {"iteration": 3}}]
    result = run(faults=faults, topology={"p": 1}, algorithm={"iterations": 10, "quorum": quorum})
    stopped = "fewer than the quorum of 4 sites were in reach for 60 s"
    assert any(stopped in warning for warning in result.warnings) == (quorum is None)
    spent = epsilon_of(result.privacy.mu * share**0.5, 1e-6)
    assert result.metrics["epsilon_spent"] == pytest.approx(spent)


def test_noisier_data_gets_fewer_sums_unless_iterations_are_given():
    def sums(**algorithm):
        result = run(algorithm=algorithm)
        assert result.metrics["epsilon_spent"] == pytest.approx(algorithm["epsilon"])
        return result.phases["secure_sum.ready"].messages.sent / 10

    assert sums(epsilon=0.1) < 10 < sums(epsilon=0.3) < sums(epsilon=4) <= 20
    assert sums(epsilon=0.3, iterations=9) == 9


@pytest.mark.parametrize(
    "offer",
    [
        None,
        (np.uint8(255), np.ones((4, 3), "f4"), np.ones(4, "f4")),
        (99, np.ones((5, 3), "f4"), np.ones(5, "f4")),
        (99, np.ones((4, 3), "f4"), np.ones(4, "u1")),
        (99, np.full((4, 3), np.nan, "f4"), np.ones(4, "f4")),
        (99, np.ones((4, 3), "f4")),
    ],
)
def test_an_offer_of_the_wrong_form_is_ignored(monkeypatch, offer):
    method, agree = PrivateKSVD(atoms=4, epsilon=9, iterations=2), PrivateSum.agree
    data = dict(enumerate(np.random.default_rng(0).normal(size=(3, 50, 3))))
    calm = netsim.simulate(method.run, nx.path_graph(3), data=data).values

    def lie(self, value, key):
        return agree(
            self, *((offer, lambda it: it is offer) if self._site.index == 1 else (value, key))
        )

    monkeypatch.setattr(PrivateSum, "agree", lie)
    np.testing.assert_equal(netsim.simulate(method.run, nx.path_graph(3), data=data).values, calm)


def test_a_run_whose_only_sum_failed_says_so():
    faults = [{"kind": "crash", "sites": [3], "at": "4.5s"}]  # between the sample and the sum
    result = run(
        faults=faults, links={"latency": 0.5}, topology={"p": 1}, algorithm={"iterations": 1}
    )
    assert any("still its random start" in warning for warning in result.warnings)


def test_a_person_column_makes_the_guarantee_theirs(tmp_path, monkeypatch):
    rng, sent, release = np.random.default_rng(0), [], PrivateSum.sum
    monkeypatch.setattr(PrivateSum, "sum", lambda it, x, n: sent.append(x) or release(it, x, n))
    lines = ["who,a,b,c,d"] + [
        ",".join([name, *map(str, rng.normal(size=4))])
        for name in [f"p{number % 30}" for number in range(90)] + ["talker"] * 500
    ]

    def scenario(rows, **algorithm):
        (tmp_path / "0.csv").write_text("\n".join(lines[: rows + 1]))
        data = {"kind": "file", "path": {0: str(tmp_path / "0.csv")}, "person": "who"}
        method = {"atoms": 3, "sparsity": 1, "iterations": 1, **algorithm}
        blocks = {"topology": {"sites": 1}, "algorithm": method, "baselines": ["local"]}
        return Experiment(
            Source.of(changed(**blocks, evaluation={"holdout": 0}) | {"data": data}).parse()
        )

    for rows in (90, 590):
        result = scenario(rows, rows_per_person=3).run()
    assert 0.9 < np.linalg.norm(sent[1] - sent[0]) <= 1 + 1e-9
    assert (result.privacy.unit, list(result.baselines)) == ("person", ["local"])
    with pytest.raises(netsim.InputError, match="rows_per_person: this key is required"):
        scenario(90)


@pytest.mark.parametrize(
    ("epsilon", "verdict"),
    [
        (4, "\nThe data is enough for epsilon 4"),
        (0.5, "warning: the data is too little for epsilon 0.5.*expect a higher error"),
        (0.05, "warning: the data is too little for epsilon 0.05.*learning alone may be better"),
    ],
)
def test_check_says_whether_the_data_is_enough(epsilon, verdict):

    assert re.search(verdict, describe(checked(algorithm={"epsilon": epsilon})))


@pytest.mark.parametrize(
    ("algorithm", "message"),
    [
        ({"epsilon": 0}, "algorithm.epsilon"),
        ({"delta": 0}, "algorithm.delta"),
        ({"colluders": -1}, "algorithm.colluders"),
        ({"quorum": 7}, "more than the 6 sites"),
        ({"compression": {"kind": "float16"}}, "can't compress"),
        ({"rows_per_person": 5}, "needs data.person"),
    ],
)
def test_bad_settings_are_refused(algorithm, message):
    with pytest.raises(netsim.InputError, match=message):
        checked(algorithm=algorithm)


@pytest.mark.ci
def test_the_true_atoms_are_found_from_twenty_thousand_rows():
    """Here the noise in one total of usage is a third of its mean."""
    scenario = {
        "topology": {"kind": "ring", "sites": 8},
        "data": {"kind": "synthetic", "samples_per_site": 2500},
        "algorithm": {"kind": "private_ksvd", "atoms": 50, "epsilon": 1},
        "baselines": [],
        "evaluation": {"every": 1000, "sites": 1},
    }
    runs = [netsim.run(scenario | {"seed": seed}) for seed in range(1, 6)]
    assert np.mean([run.metrics["recovery"] for run in runs]) > 0.87
