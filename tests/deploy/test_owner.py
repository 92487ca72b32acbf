"""What an owner gives `netsim site`, what it refuses, and what it keeps account of."""

import base64
import math
import re
import shutil
import zlib
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.deploy.checkpoint import sole_user
from netsim.deploy.frames import Kind, read_frame
from netsim.deploy.identity import PEM, Identity, SystemSecrets, write_identity
from netsim.deploy.roster import differences
from netsim.deploy.sent_log import SentLog, read_sent
from netsim.deploy.values import Values
from netsim.experiment import store
from netsim.protocols import Guarantee, tree
from netsim.protocols.privacy import epsilon_of
from tests.deploy.owners import Owners, sparse_samples
from tests.ports.real_sites import PATIENCE

EDGES = [["oslo", "bergen"], ["oslo", "tromso"]]
SMALL = {"atoms": 8, "sparsity": 2, "iterations": 3}
PRIVATE = {"kind": "private_ksvd", **SMALL, "epsilon": 1}


@pytest.fixture
def owners(tmp_path):
    samples = sparse_samples(["oslo", "bergen", "tromso"])
    return Owners(tmp_path, EDGES, samples, PRIVATE, dialling=["bergen", "tromso"], baselines=[])


def test_a_key_is_private_and_never_replaced(tmp_path):
    done = CliRunner().invoke(app, ["identity", "tromsø", "--out", str(tmp_path / "keys")])
    assert "fingerprint" in done.output
    assert (tmp_path / "keys/tromsø.key").stat().st_mode & 0o777 == 0o600
    with pytest.raises(netsim.InputError, match=r"tromsø\.key exists"):
        write_identity("tromsø", tmp_path / "keys", 1)
    with pytest.raises(netsim.InputError, match="is no name for a site"):
        write_identity("../oslo", tmp_path, 1)


def test_a_signature_holds_for_one_site_and_one_scenario():
    identities = [Identity.new(name, 1) for name in "ab"]
    certificates = [identity.certificate for identity in identities]
    signature = SystemSecrets(identities[0], certificates, b"terms").sign(b"key")
    same, other = (SystemSecrets(identities[1], certificates, it) for it in (b"terms", b"other"))
    assert same.verify(0, b"key", signature)
    assert not same.verify(0, b"swapped", signature)
    assert not any(same.verify(signer, b"key", signature) for signer in (1, 2, -2))
    assert not other.verify(0, b"key", signature)
    assert not same.verify(0, b"key", bytes(64))


def expire(home):
    certificate = Identity.new("bergen", timedelta(hours=-1) / timedelta(1)).certificate
    (home / "bergen.crt").write_bytes(certificate.public_bytes(PEM))


@pytest.mark.parametrize(
    ("mishap", "changes", "message"),
    [
        (expire, {}, r"deploy.sites.bergen.certificate: .*bergen.crt expired on"),
        (lambda home: (home / "oslo.key").chmod(0o640), {}, "chmod 600"),
        (lambda home: shutil.copy(home / "../bergen/bergen.key", home / "oslo.key"), {}, "--as"),
        (lambda home: (home / "oslo.key").write_text("key"), {}, "is not a key"),
        (lambda home: (home / "bergen.crt").write_text(""), {}, "is not a certificate"),
        (lambda home: (home / "bergen.crt").unlink(), {}, "can't read .*bergen.crt"),
        (None, {"deploy.sites.bergen.certificate": "tromso.crt"}, "of tromso, not of bergen"),
        (None, {"deploy.sites.bergen.certificate": "oslo.key"}, "holds a private key"),
        (None, {"deploy.sites.oslo.address": None}, "neither has an address"),
        (None, {"deploy.sites.oslo.address": "127.0.0.1"}, "not a host and a port"),
        (None, {"deploy.sites.bodo.certificate": "oslo.crt"}, "there is no site 'bodo'"),
        (None, {"topology.edges": [*EDGES, ["oslo", "bodo"]]}, "'bodo' is not listed"),
        (None, {"topology": {"kind": "overlay", "sites": 3}}, "use kind: complete"),
        (None, {"deploy": None}, "needs this block"),
        (None, {"faults": [{"kind": "crash", "count": 1}]}, "only the emulator"),
        (None, {"algorithm": {"kind": "lean_ksvd", **SMALL}}, "pass --no-privacy-guarantee"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(owners, mishap, changes, message):
    if mishap:
        mishap(owners.folder / "oslo")
    with pytest.raises(netsim.InputError, match=message):
        owners.experiment("oslo", changes=changes)


def test_a_certificate_that_came_by_mail_is_the_same(owners):
    before, path = owners.experiment("oslo").roster.terms, owners.folder / "oslo/bergen.crt"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"Regards\r\n")
    assert owners.experiment("oslo").roster.terms == before


def test_terms_name_what_differs_and_hold_no_path(owners):
    def against_oslo(changes):
        terms = owners.experiment("bergen", changes=changes).roster.terms
        assert str(owners.folder) not in str(terms)
        return differences(oslo, terms, "there")

    for site in ("oslo", "bergen"):
        atoms = {"dictionaries": np.eye(8, 6)[None] + 1, "alive": [True], "site_ids": [site]}
        np.savez(owners.folder / site / "state.npz", **atoms)
    owners.scenario["algorithm"] = PRIVATE | {"init": "."}
    np.save(owners.folder / "bergen/wide.npy", np.ones((9, 7)))
    oslo = owners.experiment("oslo").roster.terms
    assert against_oslo({"data.path": "bergen.npy", "deploy.timeout": "5s"}) == ""
    assert against_oslo({"algorithm.epsilon": 2}) == "algorithm.epsilon is 2.0 there and 1.0 here"
    assert against_oslo({"data.center": True}) == "data.center is true there and false here"
    assert "topology is" in against_oslo({"topology.edges": EDGES[::-1]})
    assert "data.dim is 7 there and 6 here" in against_oslo(
        {"data.path": "wide.npy", "algorithm.init": None}
    )


def test_a_single_file_is_all_the_sites_own(owners):
    changes = {"data.path": "bergen.npy", "evaluation.holdout": 0}
    assert len(owners.experiment("bergen", changes=changes).evaluator.site_data(1)) == 200


def test_under_a_guarantee_one_row_more_changes_no_other_rows_part(owners):
    def trained_on(count):
        np.save(owners.folder / "oslo/oslo.npy", rows[:count])
        return {row.tobytes() for row in owners.experiment("oslo").evaluator.site_data(0)}

    rows = sparse_samples(["oslo"], 2001)["oslo"]
    assert len(trained_on(2000) ^ trained_on(2001)) <= 1
    assert len(trained_on(2000)) == pytest.approx(1800, abs=80)


def test_privacy_spent_stays_spent_and_a_budget_ends_it(owners):
    first = owners.run_in_threads("first", budget=1.5)
    second = owners.run_in_threads("second")
    for results in (first, second):
        assert len({result.arrays["dictionaries"].tobytes() for result in results}) == 1
    assert np.abs(first[0].arrays["dictionaries"] - second[0].arrays["dictionaries"]).max() > 0.01
    both = epsilon_of(math.sqrt(2) * Guarantee(epsilon=1, delta=1e-6).mu, 1e-6)
    totals = [results[1].site.epsilon_of_all_runs for results in (first, second)]
    assert totals == pytest.approx([1, both])
    with pytest.raises(
        netsim.InputError, match=r"to 1\.\d+ at delta 1e-06, and its budget is 1\.5"
    ):
        owners.run_in_threads("third")
    assert not (owners.folder / "oslo/third/sent.jsonl").exists()

    again = owners.experiment("oslo", "second")  # as if killed just before it stored its result
    result = again.take_part(again.open_checkpoint(), print)
    assert (result.metrics, result.messages) == (second[0].metrics, second[0].messages)
    with pytest.raises(netsim.InputError, match="another run: seed is 1 in it and 2 here"):
        owners.experiment("oslo", "second", {"seed": 2}).open_checkpoint()


def test_one_folder_has_one_process_and_a_torn_log_goes_on(tmp_path):
    with sole_user(tmp_path), pytest.raises(netsim.InputError, match="another"):
        sole_user(tmp_path).__enter__()
    (tmp_path / "sent.jsonl").write_text('{"time": "2')
    log = SentLog(tmp_path)
    log.write("oslo", b"\0frame", {})
    log.close()
    assert [base64.b64decode(line["frame"]) for line in read_sent(tmp_path)] == [b"\0frame"]


def test_a_hub_with_no_data_sees_only_masked_sums(tmp_path):
    sites = ["oslo", "bergen", "tromso"]
    edges, exact = [["hub", site] for site in sites], PRIVATE | {"epsilon": 1000}
    owners = Owners(tmp_path, edges, sparse_samples(sites), exact, dialling=sites, data={"dim": 6})
    hub, oslo, *_ = owners.run_in_threads()
    np.testing.assert_array_equal(hub.arrays["dictionaries"], oslo.arrays["dictionaries"])
    assert "error" not in hub.metrics
    assert "error" in oslo.baselines["local"]
    assert oslo.sites["own_error_adapted"][0] <= 1.1 * oslo.sites["own_error_alone"][0]
    assert "adapted.oslo.dictionary" in oslo.arrays
    assert not [name for name in hub.arrays if name.startswith("adapted")]

    lines = [line for line in read_sent(tmp_path / "oslo/out") if line.get("phase") == "main"]
    masked = b"".join(base64.b64decode(it["frame"])[11 - it["payload_bytes"] :] for it in lines)
    assert len(lines) >= 3
    assert np.unpackbits(np.frombuffer(masked, "u1")).mean() == pytest.approx(0.5, abs=0.05)
    assert len(zlib.compress(masked)) >= len(masked)

    store.save(hub, tmp_path / "stored")
    report = CliRunner().invoke(app, ["report", str(tmp_path / "stored")], catch_exceptions=False)
    assert "hub finished" in report.output
    assert "could not" not in report.output


ROUNDS = {"cloud_ksvd": {"power_iterations": 2, "consensus": {"rounds": 2}}}
METHODS = ["relay_ksvd", "admm_ksvd", "diffusion", "drls", "extra_ao", "ship_samples"]


@pytest.mark.parametrize(
    "kind",
    [
        "lean_ksvd",
        "cloud_ksvd",
        *(pytest.param(kind, marks=pytest.mark.slow) for kind in METHODS),
    ],
)
def test_a_method_gives_the_emulators_dictionaries(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(tree, "HEAD_START", 100 * PATIENCE)  # or a slow root costs an election
    ring = [[0, 1], [1, 2], [2, 3], [3, 0]]
    algorithm = {"kind": kind, **SMALL, **ROUNDS.get(kind, {})}
    algorithm |= {"budget": "5kB"} if kind == "ship_samples" else {}
    owners = Owners(tmp_path, ring, sparse_samples(range(4)), algorithm, baselines=[])
    expected, results = owners.emulated(), owners.run_in_threads(no_privacy_guarantee=True)
    dictionaries = np.concatenate([result.arrays["dictionaries"] for result in results])
    np.testing.assert_allclose(dictionaries, expected.arrays["dictionaries"], atol=1e-9)
    for phase in [name for name in expected.phases if not name.startswith("reliable")]:
        sent = [result.phases[phase].bytes.payload for result in results if phase in result.phases]
        assert sum(sent) == expected.phases[phase].bytes.payload


@pytest.mark.slow
def test_a_site_that_holds_a_block_of_the_dictionary_stores_that_block(tmp_path):
    algorithm = {"kind": "partial", **SMALL}
    owners = Owners(tmp_path, [[0, 1]], sparse_samples(range(2)), algorithm, baselines=[])
    blocks = [it.arrays["dictionary"][0] for it in owners.run_in_threads(no_privacy_guarantee=True)]
    np.testing.assert_allclose(np.concatenate(blocks), owners.emulated().arrays["dictionaries"][0])


def test_a_site_in_other_units_is_named_before_anything_is_learned(tmp_path):
    samples = sparse_samples(["oslo", "bergen"])
    samples["bergen"] *= 1000
    edges, lean = [["hub", "oslo"], ["hub", "bergen"]], {"kind": "lean_ksvd", **SMALL}
    owners = Owners(tmp_path, edges, samples, lean, data={"dim": 6}, baselines=[])
    with pytest.raises(netsim.InputError, match=r"value is 1\d00 at bergen and 1.\d at oslo"):
        owners.run_in_threads(no_privacy_guarantee=True)
    kinds = {line["kind"] for site in owners.sites for line in read_sent(tmp_path / site / "out")}
    assert kinds == {"hello", "standing"}


def test_under_a_guarantee_no_scale_leaves(owners):
    owners.run_in_threads()
    frames = [base64.b64decode(line["frame"]) for line in read_sent(owners.folder / "oslo/out")]
    standings = [read_frame(it, Values(10**6)).fields[0] for it in frames if it[0] == Kind.STANDING]
    assert {scale for standing in standings for _, scale in standing.routes.values()} == {0}


def test_columns_go_by_declared_name_and_declared_units_are_compared(owners):
    rows = np.arange(60.0).reshape(20, 3)
    pd.DataFrame(rows, columns=[*"abc"]).to_csv(owners.folder / "oslo/own.csv", index=False)
    pd.DataFrame(rows[:, ::-1], columns=[*"cba"]).to_csv(
        owners.folder / "bergen/own.csv", index=False
    )
    changes = {"data.path": "own.csv", "evaluation.holdout": 0}
    with pytest.raises(netsim.InputError, match=r"data\.columns: .*'c', 'b', 'a'.*state it"):
        owners.experiment("bergen", changes=changes)
    changes |= {"data.columns": [*"abc"]}
    oslo, bergen = (
        owners.experiment(site, changes=changes | {"data.units": units})
        for site, units in [("oslo", "mV"), ("bergen", "uV")]
    )
    for site in (oslo, bergen):
        np.testing.assert_array_equal(site.evaluator.site_data(site.index), rows)
    assert re.fullmatch(
        r"data.units is .*uV.* there and .*mV.* here",
        differences(oslo.roster.terms, bergen.roster.terms, "there"),
    )
