"""Owners of real sites, each with a folder that holds only its own key and data."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
from typer.testing import CliRunner

import netsim
from netsim.cli import app
from netsim.deploy import account
from netsim.deploy.identity import HOST, PEM, write_identity
from netsim.deploy.switchboard import METHOD, SERVICE
from netsim.experiment.at_site import SiteExperiment
from netsim.experiment.owner import Owner
from netsim.experiment.source import Source
from tests.ports.real_sites import PATIENCE, free_addresses


def eventually(condition):
    deadline = time.monotonic() + 5 * PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return found


def sparse_samples(sites, rows=200):
    rng = np.random.default_rng(1)
    atoms = rng.normal(size=(8, 6))
    picks = {site: atoms[rng.integers(8, size=(rows, 2))] for site in sites}
    return {site: (rng.normal(size=(rows, 2, 1)) * own).sum(axis=1) for site, own in picks.items()}


def call(address, identity, trusted, frames):
    """Dial a site that this test started, send the frames, and return what it said."""
    assert address.startswith("127.0.0.1:")
    own = (identity.key_pem, identity.certificate.public_bytes(PEM)) if identity else ()
    credentials = grpc.ssl_channel_credentials(trusted.public_bytes(PEM), *own)
    options = [("grpc.ssl_target_name_override", HOST), ("grpc.enable_http_proxy", 0)]
    answers = []
    with grpc.secure_channel(address, credentials, options) as channel, suppress(grpc.RpcError):
        for answer in channel.stream_stream(f"/{SERVICE}/{METHOD}")(iter(frames), timeout=PATIENCE):
            answers.append(answer)
    return answers


class Owners:
    """`samples` are by site; one without any is a hub. `dialling` sites have no address."""

    def __init__(self, folder, edges, samples, algorithm, *, dialling=(), **blocks):
        self.folder, self.sites = folder, list(dict.fromkeys(n for edge in edges for n in edge))
        self.identities = {n: write_identity(str(n), folder / str(n), 1) for n in self.sites}
        addresses = zip(self.sites, free_addresses(len(self.sites)), strict=True)
        self.addresses = {site: address for site, address in addresses if site not in dialling}
        self.listens, self.processes = {}, []
        self.detours = {}  # the proxy through which one site dials another, by that pair
        for site, rows in samples.items():
            np.save(folder / f"{site}/{site}.npy", rows)
        for site in self.sites:
            with account.opened(self.account(site), new=True):
                pass
            for other in set(self.sites) - {site}:
                shutil.copy(folder / f"{other}/{other}.crt", folder / str(site))
        paths = {str(site): f"{site}.npy" for site in samples}
        self.scenario = {
            "seed": 1,
            "topology": {"kind": "edges", "edges": edges},
            "algorithm": algorithm,
            "adapt": False if "baselines" in blocks else None,  # since adapting learns alone too
            **blocks,
            "data": {"kind": "file", "path": paths, **blocks.get("data", {})},
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes:
            process.kill()
            process.wait()

    def account(self, site):
        return self.folder / f"{site}/{site}.account.json"

    def files(self, site):
        """All that its folder holds."""
        paths = (self.folder / str(site)).rglob("*")
        return {path: path.is_file() and path.read_bytes() for path in paths}

    def holding(self, address):
        """A socket that keeps others from listening there."""
        return socket.create_server(("127.0.0.1", int(address.removeprefix("127.0.0.1:"))))

    def emulated(self, **changes):
        paths = self.scenario["data"]["path"].items()
        paths = {site: str(self.folder / site / path) for site, path in paths}
        scenario = {key: block for key, block in self.scenario.items() if key != "deploy"}
        return netsim.run(scenario, set={"data.path": paths, "baselines": [], **changes})

    def write_scenario(self, site):
        detours = {peer: it.address for (own, peer), it in self.detours.items() if own == site}
        addresses = self.addresses | detours
        listed = {
            str(name): {"certificate": f"{name}.crt", "address": addresses.get(name)}
            for name in self.sites
        }
        deploy = {"sites": listed, **self.scenario.get("deploy", {})}
        path = self.folder / f"{site}/scenario.yaml"
        path.write_text(json.dumps(self.scenario | {"deploy": deploy}, indent=1))
        return path

    # In this process.

    def experiment(self, site, out="out", changes=(), **choices):
        home = self.folder / str(site)
        (home / out).mkdir(exist_ok=True)
        places = {"key": home / f"{site}.key", "account": self.account(site)}
        owner = Owner(name=str(site), out=home / out, **places | choices)
        source = Source.of(self.write_scenario(site)).with_values(dict(changes))
        return SiteExperiment(source.parse(), owner)

    def run_in_threads(self, out="out", **choices):
        def take_part(experiment):
            return experiment.take_part(experiment.open_checkpoint(), lambda news: None)

        experiments = [self.experiment(site, out, wait=PATIENCE, **choices) for site in self.sites]
        with ThreadPoolExecutor(len(self.sites)) as threads:
            return list(threads.map(take_part, experiments))

    def command(self, site, *flags, out="out"):
        """`netsim site`. An `InputError` is the result's `exception`."""
        home, scenario = self.folder / str(site), self.write_scenario(site)
        words = ["site", scenario, "--as", site, "--key", home / f"{site}.key", "--out", home / out]
        return CliRunner().invoke(app, list(map(str, [*words, *flags])))

    # As processes.

    def start(self, site, *flags, out="out", env=None):
        command = ["site", self.write_scenario(site).name, "--as", site, "--key", f"{site}.key"]
        command += ["--listen", self.listens[site]] if site in self.listens else []
        words, home = list(map(str, [*command, "--out", out, *flags])), self.folder / str(site)
        self.processes.append(self.launch(words, home, home / f"{out}.log", env or {}))
        return self.processes[-1]

    @staticmethod
    def launch(words, home, log, env):
        with log.open("ab") as file:
            command, env = [sys.executable, "-m", "netsim", *words], os.environ | env
            return subprocess.Popen(command, cwd=home, env=env, stdout=file, stderr=file)

    def said(self, site, out="out"):
        log = self.folder / f"{site}/{out}.log"
        return log.read_text() if log.exists() else ""

    def finish(self, processes, out="out"):
        for site, process in processes.items():
            assert process.wait(5 * PATIENCE) == 0, self.said(site, out)
        return [netsim.load(self.folder / str(site) / out) for site in processes]

    def run(self, *flags, out="out"):
        return self.finish({site: self.start(site, *flags, out=out) for site in self.sites}, out)
