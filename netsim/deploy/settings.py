"""The `deploy:` block."""

from __future__ import annotations

import re
from collections.abc import Hashable, Mapping
from typing import Annotated

from pydantic import AfterValidator, Field

from netsim.base.config import Config, ScenarioPath
from netsim.base.errors import InputError
from netsim.base.units import Count, Duration, Size
from netsim.graphs.names import SiteName
from netsim.graphs.topology import Topology


def _checked(address: str) -> str:
    match = re.fullmatch(r"(?:[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise InputError(f"{address!r:.80} is not a host and a port, such as 127.0.0.1:7443")
    return address


Address = Annotated[str, AfterValidator(_checked)]


class DeployedSite(Config):
    """How the others know a site, and reach it."""

    certificate: ScenarioPath = Field(description="The .crt that its `netsim identity` wrote.")
    address: Address | None = Field(
        None, description="The host:port that it listens on. Without one, it only dials out."
    )
    individuals: Count | None = Field(
        None,
        description="About how many rows, persons or files it holds, if its owner chooses to say. "
        "`netsim site --check` then judges whether all the data is enough for the epsilon.",
    )


class Deploy(Config):
    """For `netsim site`, which runs one real site. The emulator ignores it."""

    sites: dict[SiteName, DeployedSite] = Field(description="Every site of the topology, by name.")
    timeout: Annotated[Duration, Field(ge=1, le=86_400)] = Field(
        60.0,
        description="How long a site waits for a lost neighbour before going on without it. While "
        "it reaches no more than half of the sites, it pauses instead.",
    )
    message_limit: Annotated[Size, Field(ge=1e6, le=1e9)] = Field(
        64e6, description="The most memory that one message may take."
    )
    scale_ratio: float = Field(
        8,
        ge=1,
        description="How many times larger one site's typical value may be than another's. More "
        "suggests other units, and is refused. Sites under a privacy guarantee compare none.",
    )

    def check_scales(self, scales: Mapping[Hashable, float]) -> None:
        """`scales` has the typical value of each site that has told it so far."""
        names = sorted(scales, key=scales.__getitem__)
        if names and scales[names[-1]] > self.scale_ratio * scales[names[0]]:
            raise InputError(
                f"a typical value is {scales[names[-1]]:g} at {names[-1]} and "
                f"{scales[names[0]]:g} at {names[0]}, so their units seem to differ, and the "
                "larger would drown the other; convert the files, or if they are right, raise "
                "deploy.scale_ratio or set data.normalize at every site"
            )

    def by_index(self, topology: Topology) -> list[DeployedSite]:
        """Raises `InputError` unless every site is listed, and every link has an end to dial."""
        try:
            listed = {topology.index(name): site for name, site in self.sites.items()}
        except InputError as error:
            raise error.under("deploy", "sites") from None
        for index, name in enumerate(topology.ids):
            if index not in listed:
                raise InputError(f"site {name!r} is not listed", "deploy", "sites")
        for a, b in zip(topology.sender.tolist(), topology.receiver.tolist(), strict=True):
            if not (listed[a].address or listed[b].address):
                raise InputError(
                    f"{topology.ids[a]} and {topology.ids[b]} are neighbours, but neither has an "
                    "address; give one of them an address, or join them through a hub",
                    "deploy",
                    "sites",
                )
        return [listed[index] for index in range(topology.sites)]
