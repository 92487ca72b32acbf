"""But for the noisy totals, all that a private site sends is the same whatever its data."""

import numpy as np
import pandas as pd
import pytest

import netsim
from algorithms.schemes.private import Private
from netsim.protocols import noise, privacy
from tests.deploy.owners import Owners

SITES = range(5)
SPARSE = {"kind": "private_ksvd", "atoms": 6, "sparsity": 2, "epsilon": 200}
PCA = {"kind": "private", "model": {"kind": "pca", "rank": 2}, "epsilon": 200}
COLUMNS = {"columns": list("abcdefgh")}
CLASSES = COLUMNS | {"label": "ill", "classes": ["no", "yes", "rare"]}
PERSONS = {"rows_per_person": 3}
CASES = {
    "rows": (SPARSE | {"iterations": 6}, COLUMNS),
    "fewer sums": (SPARSE, COLUMNS),
    "pca of persons": (PCA | PERSONS, COLUMNS | {"person": "who"}),
    "windows": (SPARSE | {"iterations": 6}, COLUMNS | {"person": "who", "window": 2}),
    "classes": ({"kind": "per_class", "rule": "separate", "learner": PCA}, CLASSES),
    "classes of persons": (
        {"kind": "per_class", "learner": SPARSE | PERSONS | {"iterations": 6}},
        CLASSES | {"person": "who"},
    ),
}


def table(rng, classes):
    """Its size, scale, persons and labels all differ from one draw to the next."""
    count = rng.integers(30, 200)
    values = rng.normal(size=(count, 8)) * 10.0 ** rng.integers(-3, 4)
    who = np.sort(rng.integers(rng.integers(8, 20), size=count)) + rng.integers(1000)
    return pd.DataFrame(values, columns=list("abcdefgh")).assign(
        who=[f"p{number}" for number in who], ill=rng.choice(classes, count)
    )


def messages(folder, case, seed, other):
    """Every byte that the sites send, under random loss and crashes, on one of two data sets."""
    rng, (algorithm, keys) = np.random.default_rng(seed), CASES[case]
    faults = [
        {"kind": "crash", "sites": [site], "at": at, "until": at + rng.choice([0.01, 0.3, 5])}
        for site, at in zip(rng.permutation(5)[:3].tolist(), rng.uniform(0, 1.5, 3), strict=True)
    ]
    rng = np.random.default_rng([seed, other])
    for site in SITES:
        table(rng, CLASSES["classes"][: 2 + other]).to_csv(folder / f"{site}.csv", index=False)
    scenario = {
        "seed": seed,
        "topology": {"kind": "complete", "sites": len(SITES)},
        "links": {"latency": "20ms", "loss": 0.05},
        "faults": [*faults, {"kind": "drop", "nth": 30}],  # so that even a short run resends
        "compute": {"speed": 1e30},  # the guarantee does not cover how long a site's work takes
        "data": {"kind": "file", "path": str(folder / "*.csv"), **keys},
        "algorithm": algorithm,
        "baselines": [],
        "evaluation": {"every": 100, "sites": 1},
    }
    result = netsim.run(scenario, tap=SITES)
    assert result.status == "completed", result.cause
    return result.overheard


@pytest.fixture
def _fixed_totals(monkeypatch):
    """Each site masks its noise alone. So even the masked bytes have to be the same."""

    def without_data(random, centres, deviation):
        return noise.rounded_normal(random, np.full(len(centres), 99.0), deviation)

    monkeypatch.setattr(privacy, "rounded_normal", without_data)


@pytest.mark.usefixtures("_fixed_totals")
@pytest.mark.parametrize(
    "seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 9))]
)
@pytest.mark.parametrize("case", CASES)
def test_two_data_sets_with_the_same_totals_send_the_same_bytes(tmp_path, case, seed):
    one, other = (messages(tmp_path, case, seed, other) for other in (0, 1))
    assert {"catch_up", "main", "reliable.retry"} <= {message.phase for message in one}
    np.testing.assert_equal(one, other)


@pytest.mark.usefixtures("_fixed_totals")
def test_a_count_of_rows_in_the_clear_is_caught(tmp_path, monkeypatch):
    step = Private._step

    def leaky(self, site, state, *rest):
        state.evidence += len(site.data)
        step(self, site, state, *rest)

    monkeypatch.setattr(Private, "_step", leaky)
    with pytest.raises(AssertionError):
        test_two_data_sets_with_the_same_totals_send_the_same_bytes(tmp_path, "rows", 1)


@pytest.mark.parametrize("case", CASES)
def test_a_real_site_greets_its_neighbours_in_the_same_words(tmp_path, case):
    algorithm, keys = CASES[case]
    owners = Owners(tmp_path, [["a", "b"], ["b", "c"]], {}, algorithm, data=keys)
    owners.scenario["data"]["path"] = {"a": "own.csv"}
    greetings = []
    for other in (0, 1):
        own = table(np.random.default_rng(other), CLASSES["classes"][: 2 + other])
        own.to_csv(tmp_path / "a/own.csv", index=False)
        greetings.append(owners.experiment("a").roster.terms)
    assert greetings[0] == greetings[1]
    assert greetings[0]["data.dim"]
