"""The conditions of a run, apart from its graph and what its sites do."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, SerializeAsAny

from netsim.base.config import Config
from netsim.base.units import SPEED, Duration, Size, Speed
from netsim.graphs.names import SiteName
from netsim.network import availability  # noqa: F401, as importing it makes its kind known
from netsim.network.faults import Fault
from netsim.network.links import Links, number_or
from netsim.network.uneven import Spread


class Compute(Config):
    """How long modelled work takes, as in `site.compute(flops=...)`."""

    speed: Annotated[float | Spread, *number_or(Spread, Speed, SPEED.exact)] = Field(
        1e9, description="The speed of every site's processor, or a spread of speeds."
    )
    sites: dict[SiteName, Speed] = Field(
        {}, description="Other speeds for single sites, as in `{3: 100MFLOP/s}`."
    )


class Stop(Config):
    """Budgets. The run ends at the first that is spent, with the last values recorded."""

    virtual_time: Duration | None = Field(
        None, description="The latest time on the emulated clock."
    )
    bytes: Size | None = Field(None, description="The most bytes on the wire, headers included.")
    target: bool = Field(
        False, description="End at the first point that meets `evaluation.target`."
    )


class ClusterSettings(Config):
    """How sites are spread over Dask's workers, under `--backend dask`."""

    timeout: Annotated[Duration, Field(ge=1)] = Field(
        10.0, description="A worker that is silent for so long is lost."
    )
    placement: dict[SiteName, tuple[SiteName, ...]] = Field(
        {},
        description="Sites, by the name of the worker that must host them. Any other site goes to "
        "the worker of its own name, and the rest are dealt out evenly.",
    )
    pool_data: bool = Field(False, description="Let baselines gather samples from all sites.")


class Conditions(Config):
    seed: int = Field(
        0,
        ge=0,
        description="It decides the graph, the data, the start and the fate of every message.",
    )
    links: Links = Field(default_factory=Links, description="Delay, loss and bandwidth.")
    faults: tuple[SerializeAsAny[Fault], ...] = Field(
        (), description="A list of what goes wrong during the run."
    )
    compute: Compute = Field(default_factory=Compute, description="The sites' speeds.")
    stop: Stop = Field(default_factory=Stop, description="Budgets of time and bytes.")
    engine: Literal["auto", "messages"] = Field(
        "auto",
        description="`messages` moves every message singly. That is slower, and gives the same "
        "results.",
    )
    cluster: ClusterSettings = Field(
        default_factory=ClusterSettings, description="For `--backend dask`."
    )
