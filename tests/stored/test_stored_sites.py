"""A real site's files from each release keep opening. The key here was made for these tests."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.deploy import account, identity
from tests.stored.test_stored import holds


@pytest.fixture(params=sorted(Path(__file__).parent.glob("sites_*")), ids=lambda path: path.name)
def home(request, tmp_path, monkeypatch):
    then = SimpleNamespace(now=lambda zone: datetime(2027, 1, 1, tzinfo=UTC))
    monkeypatch.setattr(identity, "datetime", then)
    home = shutil.copytree(request.param, tmp_path / "oslo")
    (home / "oslo.key").chmod(0o600)  # git keeps no such mode
    return home


def test_an_identity_opens_with_the_fingerprint_that_its_owner_read_out(home):
    own = identity.read_certificate(home / "oslo.crt", "oslo")
    assert identity.read_identity(home / "oslo.key", own).certificate == own
    assert identity.fingerprint(own) == "44ba b742 18be 027d 9706 b8c7 d2c3 d361"


def test_an_account_opens_whole_and_is_written_back_whole(home):
    path = home / "oslo.account.json"
    written = json.loads(path.read_bytes())
    del written["format_version"]
    with account.opened(path) as spent:
        assert spent.epsilon(1e-6) == pytest.approx(1.4546710761)
    assert holds(json.loads(path.read_bytes()), written)


@pytest.mark.usefixtures("rough_figures")
def test_a_sites_result_opens_whole_and_is_redrawn(home):
    result = netsim.load(home / "run")
    written = json.loads((home / "run/result.json").read_bytes())
    del written["format_version"]
    assert holds(result.model_dump(mode="json"), written)
    with np.load(home / "run/state.npz") as arrays:
        np.testing.assert_equal({name: result.arrays[name] for name in arrays}, dict(arrays))
    assert (
        "oslo reached error 0.3436" in CliRunner().invoke(app, ["report", str(home / "run")]).stdout
    )
    assert (home / "run/report.html").exists()
