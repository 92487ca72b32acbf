import gzip
import json
import math
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from algorithms.audit import page
from algorithms.audit.findings import Audit
from algorithms.audit.listening import best_matches, rows_in
from algorithms.coding.atoms import unit
from netsim.cli import app

X = np.random.default_rng(0).normal(size=(5, 64))
SMALL = {
    "topology": {"kind": "star", "sites": 3},
    "data": {"kind": "synthetic", "dim": 64, "atoms": 200, "samples_per_site": 30},
    "evaluation": {"holdout": 0.5},
}


@pytest.mark.parametrize(
    "payload",
    [
        -3 * X[:2],
        X[:2].T,
        X[:2].ravel(),
        X[:2].reshape(2, 8, 8),
        np.column_stack([X[:2], [9, 9]]),
        {"rows": [X[0], (b"header", X[1].astype("f2"))]},
    ],
)
def test_a_sample_is_found_however_it_lies_in_a_message(payload):
    rows, unread = rows_in([payload], 64)
    found = best_matches(X, rows)
    assert (found.likeness > 0.999).tolist() == [True, True, False, False, False]
    assert unread == 0


class Blurting(netsim.Algorithm):
    hidden: bool = False

    async def run(self, site):
        site.broadcast(site.data[:7].tobytes() if self.hidden else site.data[:7])


def test_it_counts_exactly_what_a_method_gives_away():
    audit = Audit.of(SMALL | {"algorithm": Blurting()}, {}, "1")
    found, own = audit.summary(), audit.own["messages"].likeness
    count = (own > audit.control["messages"].likeness.max()).sum()  # with one or so by chance
    assert (own > 0.999).sum() == 7
    assert [found[f"samples_{name}"] for name in ("tried", "recovered")] == [30, count]
    assert found["samples_recovered_by_chance"] == 0
    assert found["chance"] == pytest.approx(math.comb(30, count) / math.comb(60, count))


class Mumbling(netsim.Algorithm):
    async def run(self, site):
        rows = unit(site.data[:20])
        site.broadcast(rows + 0.5 * unit(site.rng.normal(size=rows.shape)))


def test_a_blurred_sample_counts_where_no_control_comes_near():
    audit = Audit.of(SMALL | {"algorithm": Mumbling()}, {}, "1")
    assert audit.own["messages"].likeness.max() < 0.97
    assert audit.summary()["samples_recovered"] == 20
    assert "leaks samples" in page.answer(audit)


def test_a_copy_among_the_controls_does_not_set_the_threshold():
    assert best_matches(X, X[:1]).threshold == pytest.approx(abs(unit(X[1:]) @ unit(X[0])).max())


@pytest.mark.parametrize("advised", ["audit", "run"])
def test_the_advised_command_works(advised, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("netsim.report.page._Renderer._blocks", lambda *_: [])
    data = {"kind": "patches", "image": "astronaut", "size": 24, "samples_per_site": 60}
    given = SMALL | {"algorithm": {"kind": "ship_samples", "atoms": 8, "iterations": 2}}
    Path("my file.yaml").write_text(
        json.dumps(given | ({"data": data} if advised == "run" else {}))
    )
    words = ["audit", "my file.yaml", "--out", "found", "--set", "seed=2"]
    printed = CliRunner().invoke(app, words, catch_exceptions=False).stdout
    [command] = [shlex.split(line) for line in printed.splitlines() if line.startswith("netsim ")]
    assert command[1:5] == [advised, "my file.yaml", "--set", "seed=2"]
    assert CliRunner().invoke(app, command[1:], catch_exceptions=False).exit_code == 0


def test_it_says_what_it_could_not_read():
    audit = Audit.of(SMALL | {"algorithm": Blurting(hidden=True)}, {}, None)
    assert "3,584 bytes of the messages" in audit.warnings[0]
    assert "no more than chance" in page.answer(audit)
    with pytest.raises(netsim.InputError, match="no site '9' holds samples; try 0, 1, 2"):
        Audit.of(SMALL | {"algorithm": Blurting()}, {}, "9")


@pytest.mark.parametrize(
    "keys",
    [
        {"kind": "ship_samples"},
        {"kind": "relay_ksvd", "batches": 6},
        {"kind": "diffusion", "from_samples": True, "iterations": 1},
    ],
)
def test_it_sees_into_the_methods_own_encodings(keys):
    given = SMALL | {"algorithm": {"atoms": 45, **keys}}
    audits = [Audit.of(given | {"seed": seed}, {}, None) for seed in range(1, 6)]
    assert not any(audit.unread_bytes for audit in audits)
    beyond_chance = [a.recovered(a.own, "messages").sum() - 1 for a in audits]
    assert np.mean(beyond_chance) >= 1


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 6))
@pytest.mark.parametrize(
    ("keys", "leaks"),
    [({"kind": "lean_ksvd"}, True), ({"kind": "private_ksvd", "epsilon": 1}, False)],
)
def test_digits_are_read_off_lean_and_not_off_private(keys, leaks, seed, real_data, tmp_path):
    raw = gzip.decompress((real_data / "mnist/t10k-images-idx3-ubyte.gz").read_bytes())
    images = np.frombuffer(raw, np.uint8, offset=16).reshape(-1, 28, 28)
    drawn = np.random.default_rng(seed).permutation(images - images.mean(axis=0))[:625]
    np.save(tmp_path / "digits.npy", drawn)
    scenario = {
        "seed": seed,
        "topology": {"kind": "star", "sites": 5},
        "data": {"kind": "file", "path": "digits.npy"},
        "algorithm": {"atoms": 128, "sparsity": 3, "iterations": 20, **keys},
        "evaluation": {"holdout": 0.2, "every": 100},
    }
    (tmp_path / "s.yaml").write_text(json.dumps(scenario))
    done = CliRunner().invoke(app, ["audit", str(tmp_path / "s.yaml"), "--out", str(tmp_path)])
    found = json.loads((tmp_path / "audit.json").read_text())
    print(keys["kind"], found["samples_recovered"], found["chance"])
    assert found["samples_held"] == found["samples_tried"] == pytest.approx(100, abs=15)
    assert (found["chance"] < page.UNLIKELY) == leaks
    assert ("leaks samples" if leaks else "no proof") in " ".join(done.stdout.split())
    assert "no proof" in (tmp_path / "report.html").read_text()
