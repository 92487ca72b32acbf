"""The result of a scenario. Its fields are the format of result.json."""

from __future__ import annotations

import math
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, computed_field

from netsim.base.display import Displayed
from netsim.emulator.injector import FaultSpan
from netsim.emulator.outcome import EngineUse, Status
from netsim.emulator.trace import Trace
from netsim.network.energy import EnergyUse
from netsim.network.ledger import Bytes, Counts
from netsim.protocols import Guarantee

FORMAT_VERSION = 1
Metrics = dict[str, float | None]  # None in a stored result, where a value was not finite
Curve = dict[str, list[int | float | None]]


class _Part(BaseModel):
    model_config = ConfigDict(defer_build=True, arbitrary_types_allowed=True)


class TopologySummary(_Part):
    """The graph. On a directed one, the measures of averaging are null."""

    sites: int = Field(description="How many sites there are.")
    edges: int = Field(description="How many edges join them.")
    directed: bool = Field(description="Whether links go one way only.")
    spectral_gap: float | None = Field(
        description="The least share of the sites' differences that a round of averaging removes."
    )
    mixing_time: int | None = Field(
        description="The mixing time of the review's equation 26; null where averaging does not "
        "converge."
    )
    mixing_time_exact: bool = Field(description="If false, `mixing_time` is only a bound.")

    @computed_field  # type: ignore[prop-decorator]
    @property
    def averaging_rounds(self) -> int | None:
        """The rounds of averaging that shrink any disagreement a thousandfold, if any do."""
        if not self.spectral_gap:
            return None
        return math.ceil(math.log(1e-3) / math.log(max(1e-3, 1 - self.spectral_gap)))


class PhaseTraffic(_Part):
    """The traffic of one phase."""

    messages: Counts = Field(description="As the result's `messages`.")
    bytes: Bytes = Field(description="As the result's `bytes`.")


class RawData(_Part):
    """The alternative to learning in the network: send all data to one site by shortest paths."""

    bytes: int = Field(
        description="The size of all training data, in the type that its files store."
    )
    moved_bytes: int = Field(description="The bytes that would cross links, counted at every hop.")
    compressed_moved_bytes: int | None = Field(
        None, description="The same after zlib. For larger data it is estimated from 8 MB."
    )
    site: str = Field(description="The best place to send them to.")
    exact: bool = Field(
        description="False above 2,000 sites, where only the 32 of highest degree are tried."
    )


class AveragingBias(_Part):
    """How far loss moves the mean in plain averaging, measured in a separate, uncounted run."""

    rounds: int = Field(description="How many rounds of averaging were measured.")
    bias: float = Field(
        description="The shift of the mean, as a share of the values' standard deviation."
    )


class EnergySummary(_Part):
    """The joules of all sites. Each site's own are columns of `sites`."""

    total_j: float = Field(description="All the energy that was spent, in joules.")
    first_death_s: float | None = Field(description="When the first battery was empty, if one was.")
    deaths: int = Field(description="How many batteries ran out.")
    by_cause: dict[str, float] = Field(description="The joules by what they were spent on.")
    by_phase: dict[str, float] = Field(
        description="The joules by phase, with idling as one of its own."
    )

    @classmethod
    def of(cls, use: EnergyUse | None) -> EnergySummary | None:
        return None if use is None else cls.model_validate(use, from_attributes=True)


class Privacy(Guarantee):
    """What the algorithm promises, with the same in plain words, and what lies outside it."""

    summary: str = Field(description="The guarantee in plain words.")
    limits: str = Field(description="What it does not cover.")

    @classmethod
    def of(cls, guarantee: Guarantee | None, *, seeded: bool = True) -> Privacy | None:
        """`seeded` says whether keys and noise followed from the scenario's seed."""
        if guarantee is None:
            return None
        limits = (
            "The observer's metrics, baselines and sizes of the data are taken from the samples "
            "without noise, so this report lies outside the guarantee."
        )
        seeded = seeded and not guarantee.system_noise
        if seeded:
            limits += (
                " An emulated run's keys and noise follow from its seed, so it shows what privacy "
                "costs, but hides nothing from anyone who knows the seed."
            )
        keys = dict(guarantee) | {"system_noise": not seeded}
        return cls(**keys, summary=guarantee.statement(), limits=limits)


class SiteRun(_Part):
    """What the result of `netsim site` adds. Its other fields are of that site alone.

    There `bytes.wire` counts frames without TLS and gRPC, a message without a receipt is
    `in_flight`, and the curve is of the site's last life. `data_hashes` is empty and `raw_data`
    zero, since either would show whether someone is in the data.
    """

    name: str = Field(description="The site's name.")
    terms: str = Field(description="The digest of what all sites agreed on.")
    restarts: int = Field(description="How often its process was started again.")
    epsilon_of_all_runs: float | None = Field(
        description="The privacy that all the site's runs have spent; null if one had no guarantee."
    )
    certificates: dict[str, str] = Field(
        description="The fingerprint of each neighbour's certificate."
    )
    sent_to: dict[str, PhaseTraffic] = Field(description="What it sent to each neighbour.")
    took_part: dict[str, list[tuple[int, int]]] = Field(
        {},
        description="For every site, the first and last `step` of each stretch that it contributed "
        "to. Steps that this site missed, or whose sum failed, are in no stretch.",
    )


class Result(_Part, Displayed):
    """What `netsim.run` returns and `netsim.load` reads. `netsim list result` shows its fields.

    Times are in seconds, and sizes in bytes. A table is a dict of columns, which `pandas.DataFrame`
    takes as it is.
    """

    format_version: int = Field(
        FORMAT_VERSION,
        description="Keys may be added within a version, but none changes its meaning.",
    )
    status: Status = Field(
        description="`completed`; `budget`, if `stop` ended it; `all_crashed`; `stalled`; "
        "`failed`, if a site raised an exception; or `interrupted`."
    )
    cause: str | None = Field(
        None,
        description="For a stall, who waits for whom. For a failure, the site, time and traceback.",
    )
    warnings: list[str] = Field(description="Sentences on what may be wrong with the run.")
    algorithm: str = Field(description="The algorithm's `kind`.")
    headline: str = Field(description="The metric that reports lead with.")
    higher_is_better: list[str] = Field(description="The metrics of which more is better.")
    metrics: Metrics = Field(
        description="The final metrics, by name; empty if no live site recorded anything. One "
        "that is not finite is stored as null."
    )
    scored_sites: int | None = Field(None, description="How many sites the metrics are of.")
    baselines: dict[str, Metrics] = Field(
        description="The same metrics for each baseline that was run."
    )
    messages: Counts = Field(
        description="The counts `sent`, `delivered`, `dropped`, `duplicated`, `in_flight`, `late` "
        "and `transmissions`, as in `Counts`."
    )
    bytes: Bytes = Field(
        description="All that was sent: `payload`, and `wire`, which adds headers."
    )
    drops: dict[str, int] = Field(
        description="Dropped messages by cause. Each counts once, under the first that applies of "
        "`link_down`, `partition`, `queue`, `loss`, `rule` (a `drop` fault) and `crash`. A radio "
        "adds `collision` and `busy`."
    )
    phases: dict[str, PhaseTraffic] = Field(
        description="The traffic under each label of `site.phase`."
    )
    virtual_time_s: float = Field(
        description="The clock when the run ended. On Dask and at a real site it is real time."
    )
    target: float | None = Field(None, description="`evaluation.target`, for the headline metric.")
    time_to_target_s: float | None = Field(
        None,
        description="The time of the curve's first point that met the target; null if none did. A "
        "point does not count while a live site has yet to make its first record.",
    )
    bytes_to_target: int | None = Field(None, description="The bytes on the wire by then.")
    joules_to_target: float | None = Field(None, description="The energy that was used by then.")
    by_clock: bool = Field(
        False,
        description="Whether each row of `curve` has the sites' newest states at its time, with "
        "the furthest `step` of any. If not, it has each site as it finished that step.",
    )
    baseline_times_s: dict[str, float] = Field(description="Each baseline's modelled time.")
    wall_time_s: float = Field(
        description="The real time that it took, with baselines and scoring."
    )
    topology: TopologySummary = Field(description="The graph's size, and how well it averages.")
    raw_data: RawData = Field(description="What it would cost to pool the data instead.")
    averaging_bias: AveragingBias | None = Field(
        None, description="The effect of loss on averaging, if links lost messages."
    )
    energy: EnergySummary | None = Field(
        None, description="What the sites spent, if `links.energy` is set."
    )
    privacy: Privacy | None = Field(None, description="The algorithm's guarantee, if it gives one.")
    backend: str = Field(
        "emulator",
        description="`emulator`; `dask`; `site`, for a real site; or `public`, for a model alone.",
    )
    site: SiteRun | None = Field(None, description="Further facts, at a real site.")
    evaluation_bytes: int = Field(
        0, description="On Dask, bytes moved only to score the sites. They are not in `bytes`."
    )
    engine: EngineUse = Field(
        description="The share of messages that compiled code moved, as `fused_share`, and why "
        "other calls went message by message, as `fallbacks`. It affects speed alone."
    )
    detector: str = Field(description="How rounds closed: `idealised` or `deadline`.")
    prior_knowledge: list[str] = Field(
        description="What sites were told about the whole network without a message, besides its "
        "size."
    )
    faults: list[FaultSpan] = Field(
        description="When each fault held, and what it hit, as in `FaultSpan`."
    )
    versions: dict[str, str] = Field(
        description="Those of Python, netsim and the numerical packages."
    )
    data_hashes: dict[str, str] = Field(
        description="The SHA-256 of each file that was read, by path. A folder of data has one for "
        "all its files, whose names are left out."
    )
    task: str = Field(description="What scored the run: a registered name, or module:Name.")
    curve: Curve = Field(
        repr=False,
        description="A table with a row for each point: `step`, `time_s`, the "
        "`messages`, `payload_bytes` and `wire_bytes` so far, and each metric. On Dask, sites "
        "that record nothing count only in the last row.",
    )
    baseline_curves: dict[str, Curve] = Field(
        repr=False, description="The same table for each baseline."
    )
    sites: dict[str, list[Any]] = Field(
        repr=False,
        description="A table with a row for each site: `id`, `alive`, `sent`, `received`, "
        "`wire_bytes`, `computing_s`, `waiting_s`, `down_s`, and any coordinates. "
        "A site's errors on its own held-out "
        "samples are `own_error` with the shared model, `own_error_alone` and `own_error_adapted`. "
        "`others_error` and `new_error` have the same three, and `chosen` says what it adapted to.",
    )
    links: dict[str, list[int]] = Field(
        repr=False,
        description="A table with a row for each directed link: `sender` and `receiver`, as row "
        "numbers of `sites`, and the link's counts and bytes.",
    )

    scenario: dict[str, Any] = Field(
        {}, exclude=True, repr=False, description="The contents of scenario.yaml, as a dict."
    )
    arrays: dict[str, np.ndarray] = Field(
        {},
        exclude=True,
        repr=False,
        description="The contents of state.npz, by name. `site_ids` gives the order of sites, and "
        "`alive` says which were up at the end. `dictionaries` has the shape (sites, atoms, dim), "
        "with NaN for a site that recorded none. Some tasks add `classes`; `atom_class` or "
        "`atom_owner`, the index of each atom's class or site; `classifiers`, with the bias last; "
        "`image_shape`; or `clean_image`, `noisy_image` and `denoised_image`. With your own task, "
        "it holds each array that sites recorded, stacked by site. "
        "Each site's adapted model is under "
        "`adapted.SITE.`, and is stored apart, in adapted.npz.",
    )
    values: dict[Hashable, Any] = Field(
        {},
        exclude=True,
        repr=False,
        description="What each site's coroutine returned, by id. It is not stored.",
    )
    trace: Trace | None = Field(
        None,
        exclude=True,
        repr=False,
        description="The `Trace`, if one was asked for. It is not read back.",
    )
    overheard: list[Any] = Field(
        [],
        exclude=True,
        repr=False,
        description="All that the sites in `tap` sent. It is not stored.",
    )
    folder: Path | None = Field(None, exclude=True, description="Where it is stored, if it is.")
