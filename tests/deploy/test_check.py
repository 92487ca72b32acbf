"""`netsim site --check` names each mistake with its remedy, and changes nothing."""

import json
import re
import shutil
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from typer.testing import CliRunner

from netsim.cli import app
from netsim.deploy.identity import PEM, Identity
from netsim.deploy.meeting import Meeting
from netsim.deploy.switchboard import Switchboard
from netsim.experiment import at_site
from netsim.experiment.site_check import check_data
from tests.deploy.owners import Owners, eventually, sparse_samples
from tests.deploy.tinyproxy import tinyproxy
from tests.ports.real_sites import PATIENCE, free_addresses

PRIVATE = {"kind": "private_ksvd", "atoms": 8, "sparsity": 2, "iterations": 3, "epsilon": 1}
EDGES = [["hub", "oslo"], ["hub", "bergen"]]


@pytest.fixture
def owners(tmp_path):
    sites = ["oslo", "bergen"]
    blocks = {"data": {"dim": 6}, "baselines": []}
    return Owners(tmp_path, EDGES, sparse_samples(sites), PRIVATE, dialling=sites, **blocks)


@contextmanager
def answering(owners):
    """The hub, as it is while it checks."""
    roster = owners.experiment("hub").roster
    switchboard = Switchboard(roster, {peer: Meeting(roster) for peer in roster.peers}, None)
    switchboard.open()
    yield
    switchboard.close()


class Mistakes:
    """Each plants one at Oslo, and returns further flags. Its docstring is what must be said."""

    def __init__(self, owners, monkeypatch, stack):
        self.owners, self.patch, self.stack = owners, monkeypatch, stack
        self.home = owners.folder / "oslo"

    def missing_certificate(self):
        """certificate .*can't read .*bergen.crt"""
        (self.home / "bergen.crt").unlink()

    def expired_certificate(self):
        """certificate .*bergen.crt expired on .*netsim identity bergen --renew"""
        self._certificate("bergen", -0.1)

    def swapped_certificate_of_a_neighbour(self):
        """route +did not meet hub: .*lacks its certificate; compare fingerprints"""
        self._certificate("hub", 99)
        return "--wait", "2s"

    def old_certificate_of_another_site(self):
        """scenario +deploy.sites.bergen.certificate is .* at hub and .*the same .crt files"""
        self._certificate("bergen", 99)

    def own_certificate_never_sent(self):
        """route +did not meet hub: .*may lack this site's certificate"""
        CliRunner().invoke(app, ["identity", "oslo", "--out", str(self.home), "--renew"])
        return "--wait", "2s"

    def readable_key(self):
        """this site .*chmod 600"""
        (self.home / "oslo.key").chmod(0o644)

    def wrong_port(self):
        """route +did not meet hub: nothing listens at"""
        return "--set", f"deploy.sites.hub.address={free_addresses(1)[0]}", "--wait", "2s"

    def other_epsilon(self):
        """scenario +algorithm.epsilon is 1.0 at hub and 2.0 here; give every site the same"""
        return "--set", "algorithm.epsilon=2"

    def other_version(self):
        """versions +netsim is .* at hub and 9.9 here; install the same"""
        self.patch.setattr(at_site, "versions", lambda: {"netsim-dictlearn": "9.9"})

    def one_column_more(self):
        """this site .*has samples of 7 numbers"""
        np.save(self.home / "oslo.npy", np.ones((9, 7)))

    def other_preparation(self):
        """columns +data.center is false at hub and true here"""
        return "--set", "data.center=true"

    def budget_too_small(self):
        """budget +this run would bring this site's epsilon to 1 .*with --budget"""
        return "--budget", "0.5"

    def missing_account(self):
        """budget +there is no privacy account"""
        self.owners.account("oslo").unlink()

    def full_disk(self):
        """disk +only 1 kB is free .*make room"""
        self.patch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))

    def wrong_proxy_password(self):
        """route +did not meet hub: the proxy [0-9.:]+ wants a valid login"""
        return self._proxy(self.owners.addresses["hub"], password="guess")

    def port_that_the_proxy_forbids(self):
        """route +did not meet hub: the proxy [0-9.:]+ forbids .*port 443"""
        return self._proxy(free_addresses(1)[0])

    def proxy_that_is_down(self):
        """route +did not meet hub: can't reach the proxy [0-9.:]+; check https_proxy"""
        self.patch.setenv("https_proxy", f"http://netsim:secret@{free_addresses(1)[0]}")
        return "--wait", "2s"

    def _certificate(self, site, days):
        certificate = Identity.new(site, days).certificate
        (self.home / f"{site}.crt").write_bytes(certificate.public_bytes(PEM))

    def _proxy(self, allowed, password="secret"):
        proxy = self.stack.enter_context(tinyproxy(self.owners.folder, allowed))
        self.patch.setenv("https_proxy", proxy.url.replace("secret", password))
        return "--wait", "2s"


# Like a wrong port, these show only once a site has waited in vain.
WAITED_FOR = re.compile("proxy|swapped|never_sent")


@pytest.mark.parametrize(
    "mistake",
    [
        pytest.param(name, marks=pytest.mark.ci if WAITED_FOR.search(name) else ())
        for name in vars(Mistakes)
        if name[0] != "_"
    ],
)
def test_a_mistake_is_named_and_nothing_changes(owners, monkeypatch, mistake):
    with ExitStack() as stack:
        stack.enter_context(answering(owners))
        plant = getattr(Mistakes(owners, monkeypatch, stack), mistake)
        flags = plant() or ()
        owners.write_scenario("oslo")
        before = owners.files("oslo")
        done = owners.command("oslo", "--check", "--budget", "3", *flags)
    (problem,) = [line for line in done.output.splitlines() if line.startswith("problem")]
    assert re.match(f"problem +{plant.__doc__}", problem), problem
    assert (done.exit_code, owners.files("oslo")) == (2, before)
    assert "secret" not in done.output


def test_a_hub_with_no_data_checks_and_a_waiting_site_is_not_disturbed(owners):
    def take_part(site):
        experiment = owners.experiment(site, wait=PATIENCE)
        return experiment.take_part(experiment.open_checkpoint(), news.append)

    with ThreadPoolExecutor() as threads:
        news = []
        runs = [threads.submit(take_part, site) for site in ("oslo", "bergen")]
        done = owners.command("hub", "--check", "--log-json", "--wait", PATIENCE)
        eventually(lambda: "hub has checked its connection to this site" in news)
        assert take_part("hub").site.took_part["oslo"] == [(0, 2)]
        assert [run.result().site.restarts for run in runs] == [0, 0]
    lines = [json.loads(line) for line in done.output.splitlines()]
    assert done.exit_code == 0
    assert "met oslo, which called this site" in [line["event"] for line in lines]
    assert {"certificate", "data", "disk", "budget", "route"} <= {line["topic"] for line in lines}
    assert any("which is soon" in line["event"] for line in lines)  # they last a day


def test_whether_the_data_is_enough_goes_by_own_rows_and_declared_sizes(owners):
    def verdict(site, changes):
        *_, last = check_data(owners.experiment(site, changes={"evaluation.holdout": 0} | changes))
        return f"{last.level}: {last.text}"

    assert re.match(
        "warning: .*too little .*from 200 rows.*none at hub, bergen", verdict("oslo", {})
    )
    declared = {"deploy.sites.bergen.individuals": 90_000, "deploy.sites.oslo.individuals": 300}
    assert re.match("ok: .*enough .*from 90,200 rows", verdict("oslo", declared))
    assert re.match("ok: .*enough .*from 90,300 rows", verdict("hub", declared))
    assert "warning: the data is too little" in owners.command("oslo", "--wait", "0.1s").output


def test_netsim_check_reads_the_certificates_and_no_data(owners):
    def check():
        return CliRunner().invoke(app, ["check", str(owners.write_scenario("hub"))])

    assert (check().exit_code, "netsim site --check" in check().output) == (0, True)
    (owners.folder / "hub/oslo.crt").unlink()
    assert (check().exit_code, "can't read" in check().output) == (2, True)
