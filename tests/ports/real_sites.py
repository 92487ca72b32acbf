"""Real sites for tests: each has a thread and a loop, and they talk over gRPC on 127.0.0.1."""

import asyncio
import functools
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.identity import write_identity
from netsim.deploy.real_site import RealSite
from netsim.deploy.roster import Roster
from netsim.deploy.sent_log import read_sent
from netsim.deploy.settings import Deploy
from netsim.emulator.conditions import Conditions
from netsim.graphs.topology import Topology
from netsim.layers.codecs import Codec
from netsim.layers.compression import Compression

PATIENCE = 60  # seconds, after which a test has hung


def free_addresses(count):
    return [f"127.0.0.1:{_reserved_port()}" for _ in range(count)]


def _reserved_port():
    """For a minute after a server hangs up, its port goes only to one who asks for it by number."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as caller:
            server.accept()[0].close()
            caller.recv(1)
        return server.getsockname()[1]


class Network:
    """`addresses` and `listens` may be changed before a site starts."""

    def __init__(self, folder, graph, *, compression=None, deploy=(), **conditions):
        self.topology = graph if isinstance(graph, Topology) else Topology(graph)
        self.folder, self.ids, self.deploy = folder, self.topology.ids, dict(deploy)
        self.conditions = Conditions.parse(conditions)
        self.codec = compression and Codec.parse(compression)
        self.addresses = dict(zip(self.ids, free_addresses(len(self.ids)), strict=True))
        self.listens, self.news = {}, {site: [] for site in self.ids}
        self._threads = ThreadPoolExecutor(3 * len(self.ids))
        for site in self.ids:
            write_identity(str(site), folder / str(site), 1)

    def roster(self, site, **shared):
        sites = {
            name: {"certificate": self.folder / f"{name}/{name}.crt", "address": address}
            for name, address in self.addresses.items()
        }
        deploy, key = Deploy.parse({"sites": sites, **self.deploy}), f"{site}/{site}.key"
        index = self.topology.index(site)
        return Roster.read(deploy, self.topology, index, self.folder / key, shared)

    def checkpoint(self, site):
        roster = self.roster(site)
        return SiteCheckpoint(self.folder / str(site), roster.terms, roster.identity, self.codec)

    def site(self, site, **options):
        return RealSite(
            roster=self.roster(site),
            conditions=self.conditions,
            checkpoint=self.checkpoint(site),
            codec=self.codec,
            layers=[functools.partial(Compression, self.codec)] if self.codec else [],
            listen=self.listens.get(site),
            tell=self.news[site].append,
            **options,
        )

    def start(self, site, program, data=None, **options):
        """A future of what the program returns."""
        return self.submit(self.site(site, **options).run(program, data))

    def submit(self, work):
        return self._threads.submit(lambda: asyncio.run(asyncio.wait_for(work, PATIENCE)))

    def run(self, program, data=None):
        runs = {site: self.start(site, program, (data or {}).get(site)) for site in self.ids}
        return {site: run.result() for site, run in runs.items()}

    def sent(self, *sites):
        """The lines of their logs, by default everybody's, for messages as first sent."""
        lines = (line for site in sites or self.ids for line in read_sent(self.folder / str(site)))
        return [line for line in lines if "phase" in line and not line["again"]]


def simulate(folders, program, graph, *, data=None, **settings):
    """As `netsim.simulate`, with what the contract reads of its outcome."""
    network = Network(folders.mktemp("sites"), graph, **settings)
    values, sent = network.run(program, data), network.sent()
    return SimpleNamespace(
        values=values,
        messages=SimpleNamespace(sent=len(sent)),
        bytes=SimpleNamespace(payload=sum(line["payload_bytes"] for line in sent)),
    )
