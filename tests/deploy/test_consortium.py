"""A consortium's years, with each site as `netsim site` in a process and a folder of its own."""

import re
import shutil

import numpy as np
import pytest

from netsim.deploy import account
from tests.deploy.forked import Forked
from tests.deploy.owners import Owners, sparse_samples
from tests.deploy.tinyproxy import tinyproxy

pytestmark = pytest.mark.slow


def test_six_wards_learn_through_a_proxy_and_a_hub_and_each_judges_for_itself(tmp_path, real_data):
    wards = list("abcdef")
    algorithm = {"kind": "relay", "model": {"kind": "subspaces", "count": 16, "rank": 12}}
    data = {"window": 128, "hop": 32, "center": True}
    star = [["hub", ward] for ward in wards]
    owners = Owners(tmp_path, star, {}, algorithm, dialling=wards, data=data)
    owners.scenario["data"]["path"] = dict.fromkeys(wards, "recordings")
    for ward in wards:
        shutil.copytree(real_data / "wards/train" / ward, tmp_path / ward / "recordings")

    with owners, tinyproxy(tmp_path, owners.addresses["hub"]) as proxy:
        flags, env = ["--no-privacy-guarantee"], {"HTTPS_PROXY": proxy.url}
        processes = {site: owners.start(site, *flags, env=env) for site in owners.sites}
        hub, *results = owners.finish(processes)

    assert proxy.log.read_text().count("Established connection") == len(wards)
    adapted = set()
    for ward, result in zip(wards, results, strict=True):
        np.testing.assert_array_equal(result.arrays["dictionaries"], hub.arrays["dictionaries"])
        adapted.add(result.arrays[f"adapted.{ward}.dictionary"].tobytes())
        errors = [result.sites[f"own_error{it}"][0] for it in ("_alone", "", "_adapted")]
        print(ward, *errors, *result.sites["chosen"])
        verdict = f"Site {ward} (gained|lost|neither gained nor lost) by joining"
        assert re.search(verdict, owners.said(ward))
        assert re.search(verdict, (result.folder / "report.html").read_text())
        assert not re.search("lost the connection|secret|src/core", owners.said(ward))
    assert len(adapted) == len(wards)
    assert not (hub.folder / "adapted.npz").exists()


def test_next_year_one_leaves_one_joins_and_they_go_on_from_the_last_model(tmp_path, cli):
    samples = sparse_samples(["oslo", "bergen", "tromso", "bodo"], 2000)
    private = {"kind": "private_ksvd", "atoms": 8, "sparsity": 2, "iterations": 20, "epsilon": 2}
    star = [["oslo", site] for site in ("bergen", "tromso", "bodo")]
    with Owners(tmp_path, star, samples, private, baselines=[]) as owners:

        def year(out, sites):
            owners.sites, owners.launch = sites, Forked
            owners.scenario["topology"]["edges"] = [["oslo", site] for site in sites[1:]]
            owners.scenario["data"]["path"] = {site: f"{site}.npy" for site in sites}
            return owners.run("--budget", "3", out=out)[0]

        first = year("2027", ["oslo", "bergen", "tromso"])
        assert cli("identity", "oslo", "--out", "oslo", "--renew").returncode == 0
        for site in ("bergen", "bodo"):
            shutil.copy(tmp_path / "oslo/oslo.crt", tmp_path / site)
        shutil.copytree(first.folder / "public", tmp_path / "bodo/2027")
        owners.scenario["algorithm"] = private | {"init": "2027"}
        second = year("2028", ["oslo", "bergen", "bodo"])

    assert second.curve["error"][0] < first.curve["error"][0] / 2
    assert list(second.site.took_part) == ["oslo", "bergen", "bodo"]
    runs = [len(account.read(owners.account(site)).runs) for site in ("oslo", "tromso", "bodo")]
    assert runs == [2, 1, 1]
