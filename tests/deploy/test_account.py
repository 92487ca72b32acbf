"""The owner's budget holds, whatever the scenario says and whatever becomes of the files."""

import json
import math
import shutil

import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.deploy import account
from netsim.deploy.account import PrivacyAccount
from netsim.deploy.identity import Identity
from netsim.deploy.sent_log import read_sent
from netsim.experiment import store
from netsim.protocols import Guarantee
from netsim.protocols.privacy import epsilon_of
from tests.deploy.owners import Owners, sparse_samples

PRIVATE = {"kind": "private_ksvd", "atoms": 8, "sparsity": 2, "iterations": 3, "epsilon": 1}
ONE = Guarantee(epsilon=1, delta=1e-6)


def like_one(**changes):
    return ONE.model_copy(update=changes)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sites = ["oslo", "bergen"]
    folder = tmp_path_factory.mktemp("finished")
    owners = Owners(folder, [sites], sparse_samples(sites), PRIVATE, baselines=[])
    store.save(owners.run_in_threads(budget=1.2)[0], folder / "oslo/out")
    (folder / "oslo/out/.lock").touch()
    shutil.copytree(folder / "oslo", folder / "as it was")
    return owners


@pytest.fixture
def finished(original):
    """Oslo has spent epsilon 1 of its 1.2 on the run in oslo/out."""
    shutil.rmtree(original.folder / "oslo")
    shutil.copytree(original.folder / "as it was", original.folder / "oslo")
    return original


def refusal(owners, *flags, **options):
    """The message of a command that must change nothing."""
    before = owners.files("oslo")
    error = owners.command("oslo", "--wait", "1s", *flags, **options).exception
    assert isinstance(error, netsim.InputError)
    assert owners.files("oslo") == before
    return str(error)


@pytest.mark.parametrize(
    ("guarantee", "terms", "message"),
    [
        (like_one(delta=0.9), {}, "epsilon to 24 at delta 1e-06"),
        (like_one(colluders=0), {}, "against 0 colluders.*--budget-colluders"),
        (ONE, {"colluders": 2}, "the budget asks for 2"),
        (ONE, {"delta": 1e-9}, "at delta 1e-09"),
        (ONE, {"unit": "person"}, "protects only a row, and the budget is for a person"),
        (like_one(unit="file"), {"unit": "person"}, "protects only a file"),
        (None, {}, "no guarantee"),
    ],
)
def test_a_scenario_cannot_slip_under_the_budget(guarantee, terms, message):
    PrivacyAccount(budget=1).admit("run", "private", ONE, None)
    with pytest.raises(netsim.InputError, match=message):
        PrivacyAccount(budget=1, **terms).admit("run", "private", guarantee, None)


def test_a_later_run_protects_no_less_unless_the_owner_says_so():
    spent = PrivacyAccount(budget=9)
    for _ in range(2):  # the second time after a restart
        spent.admit("one", "private", like_one(unit="person"), None)
    assert spent.epsilon() == pytest.approx(1)
    with pytest.raises(netsim.InputError, match="--budget-unit"):
        spent.model_copy(deep=True).admit("two", "private", ONE, None)
    spent.unit = "row"
    spent.admit("two", "private", ONE, None)
    assert spent.epsilon() == pytest.approx(epsilon_of(math.sqrt(4 + 1) * ONE.mu, 1e-6))
    spent.charge("three", "lean_ksvd", None, None)
    assert spent.epsilon() == math.inf


def test_the_delta_that_a_scenario_gave_an_old_account_is_not_kept(tmp_path):
    for old, new in [(0.9, 1e-6), (1e-9, 1e-9)]:
        (tmp_path / "old").write_text(json.dumps({"format_version": 1, "budget": 1, "delta": old}))
        assert account.read(tmp_path / "old").delta == new


def test_a_refused_overwrite_changes_nothing(finished):
    assert "its budget is 1.2" in refusal(finished, "--overwrite")
    assert "its budget is 1.3" in refusal(finished, "--budget", "1.3", out="elsewhere")
    taken = ["--budget", "9", "--listen", finished.addresses["bergen"]]
    with finished.holding(finished.addresses["bergen"]):
        assert "can't listen" in refusal(finished, "--overwrite", *taken)


def test_an_overwrite_that_never_begins_keeps_the_result(finished):
    assert (
        finished.command("oslo", "--overwrite", "--budget", "9", "--wait", "0.1s").exit_code == 75
    )
    assert netsim.load(finished.folder / "oslo/out").status == "completed"
    assert account.read(finished.account("oslo")).epsilon() == pytest.approx(1)


def test_an_old_copy_of_a_checkpoint_spends_nothing_again(finished):
    checkpoint = finished.experiment("oslo").open_checkpoint()
    kept = checkpoint.kept
    kept.finished, kept.votes = False, {}
    kept.storage["netsim.account"] = {"next": 1, "spent": checkpoint.spent / 3}
    checkpoint.save()
    assert "is an old copy, and would spend privacy twice" in refusal(finished)
    with account.opened(finished.account("oslo")) as spent:
        spent.charge(kept.run, "private", ONE, checkpoint.spent, ended=True)
        assert spent.epsilon() == pytest.approx(1)


def test_a_missing_damaged_or_forgetful_account_is_refused(finished):
    path = finished.account("oslo")
    path.write_text(path.read_text()[:-9])
    assert "damaged" in refusal(finished, "--new-account", out="next")
    path.unlink()
    assert "there is no privacy account" in refusal(finished, out="next")
    with account.opened(path, new=True):  # as beside a key that was made anew in another folder
        assert "there is no privacy account" in refusal(finished, out="next")
    assert "lists no run, but" in refusal(finished, out="next")
    assert finished.command("oslo", "--new-account", "--wait", "0.1s", out="next").exit_code == 75


def test_a_renewed_certificate_keeps_the_key_the_account_and_the_run(finished):
    home, before = finished.folder / "oslo", finished.files("oslo")
    done = CliRunner().invoke(app, ["identity", "oslo", "--out", str(home), "--renew"])
    assert "charged epsilon 1 at delta 1e-06 for each row; the budget is 1.2" in done.output
    after = finished.files("oslo")
    assert [path.name for path in after if after[path] != before[path]] == ["oslo.crt"]
    assert finished.experiment("oslo").open_checkpoint().kept.finished

    for name in ("oslo.key", "oslo.crt"):
        (home / name).unlink()
    assert "Kept" in CliRunner().invoke(app, ["identity", "oslo", "--out", str(home)]).output
    assert "its budget is 1.2" in refusal(finished, out="next")


def test_a_checkpoint_of_another_key_is_not_read(finished):
    path = finished.folder / "oslo/out/site.checkpoint"
    content = path.read_bytes()[32:]
    path.write_bytes(Identity.new("oslo", 1).seal(content) + content)
    assert "was not written with this site's key" in refusal(finished)


@pytest.mark.parametrize("block", ["algorithm", "data", "links.model", "algorithm.compression"])
def test_a_scenarios_own_code_runs_only_if_the_owner_trusts_it(finished, block, tmp_path):
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    change = ["--set", f"{block}={tmp_path / 'own.py'}:Own"]
    assert "pass --trust" in refusal(finished, *change)
    assert "pass --trust" in finished.command("oslo", *change, "--check").output
    assert not (tmp_path / "ran").exists()
    assert "has no subclass" in refusal(finished, *change, "--trust")
    assert (tmp_path / "ran").exists()


def test_neither_the_greeting_nor_the_result_tells_of_the_data(finished):
    home = finished.folder / "oslo"
    result, terms = netsim.load(home / "out"), finished.experiment("oslo").roster.terms
    assert (result.data_hashes, result.raw_data.bytes) == ({}, 0)
    assert next(read_sent(home / "out"))["kind"] == "hello"
    (home / "oslo.npy").write_bytes((home / "../bergen/bergen.npy").read_bytes())
    assert finished.experiment("oslo").roster.terms == terms
