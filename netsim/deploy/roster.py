"""Who takes part in a real run, and the terms that they must share."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography import x509

from netsim.base.errors import InputError
from netsim.deploy.frames import PROTOCOL
from netsim.deploy.identity import Identity, fingerprint, read_certificate, read_identity
from netsim.deploy.settings import Deploy
from netsim.graphs.topology import Topology

Terms = dict[str, str]  # short values, by the scenario key that decides each
LONGEST = 60  # characters of a term's value; a longer one is replaced by its digest


@dataclass(frozen=True)
class Roster:
    """As site `index` sees it. Lists are by site index."""

    topology: Topology
    index: int
    identity: Identity
    certificates: list[x509.Certificate]
    addresses: list[str | None]
    timeout: float
    message_limit: int
    terms: Terms

    @classmethod
    def read(
        cls, deploy: Deploy, topology: Topology, index: int, key: Path, shared: Mapping[str, Any]
    ) -> Roster:
        """`shared` is what sites must agree on, besides the graph and who they are."""
        sites, certificates = deploy.by_index(topology), []
        terms = {"protocol": PROTOCOL, **shared, "topology": digest(_shape(topology))}
        terms["deploy.message_limit"] = int(deploy.message_limit)
        terms["deploy.scale_ratio"] = float(deploy.scale_ratio)
        for name, site in zip(map(str, topology.ids), sites, strict=True):
            try:
                certificates.append(read_certificate(site.certificate, name))
            except InputError as error:
                raise error.under("deploy", "sites", name, "certificate") from None
            terms[f"deploy.sites.{name}.certificate"] = fingerprint(certificates[-1])
            terms[f"deploy.sites.{name}.address"] = "given" if site.address else "not given"
        identity = read_identity(key, certificates[index])
        addresses = [site.address for site in sites]
        limits = deploy.timeout, int(deploy.message_limit)
        return cls(topology, index, identity, certificates, addresses, *limits, _flat(terms))

    @property
    def name(self) -> Hashable:
        return self.topology.ids[self.index]

    @property
    def peers(self) -> list[int]:
        """Its neighbours, whichever way their links point."""
        topology = self.topology
        ends = topology.receiver[topology.sender == self.index].tolist()
        return sorted({*ends, *topology.sender[topology.receiver == self.index].tolist()})

    @property
    def lasting_terms(self) -> Terms:
        """Those that may not change within a run. A certificate may be renewed."""
        return {key: text for key, text in self.terms.items() if not key.startswith("deploy.")}

    def dials(self, peer: int) -> bool:
        """A pair has one connection. Where both have an address, the later site opens it."""
        return bool(self.addresses[peer]) and (peer < self.index or not self.addresses[self.index])


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def differences(own: Terms, other: Terms, where: str) -> str:
    """In words, or empty if there are none. `where` is the place of the `other` terms."""
    keys = [key for key in {**own, **other} if own.get(key) != other.get(key)]
    for decisive in ("protocol", "algorithm.kind"):  # the rest would follow from these
        keys = [decisive] if decisive in keys else keys
    found = [
        f"{key:.{LONGEST}} is {other.get(key, 'absent'):.{LONGEST}} {where} "
        f"and {own.get(key, 'absent')} here"
        for key in keys[:4]
    ]
    return "; ".join(found) + f"; and {len(keys) - 4} more" * (len(keys) > 4)


def _flat(block: Mapping[str, Any], prefix: str = "") -> Terms:
    terms: Terms = {}
    for key, value in block.items():
        if isinstance(value, Mapping):
            terms |= _flat(value, f"{prefix}{key}.")
        else:
            text = value if isinstance(value, str) else json.dumps(value)
            terms[f"{prefix}{key}"] = text if len(text) <= LONGEST else digest(text)
    return terms


def _shape(topology: Topology) -> list[Any]:
    """The sites in their order, the links and their weights, and the same for each stage."""
    links = topology.sender.tolist(), topology.receiver.tolist(), topology.weight.round(12).tolist()
    return [list(map(str, topology.ids)), *links, *map(_shape, topology.stages)]
