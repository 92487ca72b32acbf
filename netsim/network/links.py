"""The `links:` block: what a link does to a message."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    TypeAdapter,
    model_serializer,
    model_validator,
)

from netsim.base import seeds
from netsim.base.config import Config, with_preset
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import RATE, TIME, Count, Duration, Probability, Rate
from netsim.graphs.names import Pair, SiteName
from netsim.graphs.topology import SiteId
from netsim.network.delays import Distribution
from netsim.network.energy import Energy
from netsim.network.radio import Radio
from netsim.network.uneven import Spread

PRESETS: dict[str, dict[str, Any]] = {
    "lan": {"latency": "250us", "jitter": "50us", "bandwidth": "1Gbps"},
    "wan": {"latency": "40ms", "jitter": "5ms", "bandwidth": "100Mbps", "loss": 0.001},
    "wifi": {
        "latency": {"kind": "lognormal", "median": "3ms", "sigma": 0.6},
        "bandwidth": "50Mbps",
        "loss": {"kind": "bursty", "rate": 0.02, "burst": 3},
    },
    "satellite": {"latency": "300ms", "jitter": "20ms", "bandwidth": "10Mbps", "loss": 0.01},
    "lora": {"latency": "50ms", "bandwidth": "5.47kbps", "loss": 0.1, "header_bytes": 13},
}
NOT_ON_RADIO = {
    "preset": "preset",
    "queue": "queue",
    **dict.fromkeys(("bandwidth", "uplink", "downlink"), "bitrate"),
}
SITE_RATES = "uplink", "downlink"
NO_QUEUE = "nothing queues on a link without `bandwidth` or `uplink`"


class Bursty(Config):
    """Loss that comes in bursts (the Gilbert-Elliott model).

    Each directed link is in a good or a bad state. With each message it leaves the bad state with
    probability r = 1 / `burst`, and enters it with probability r * `rate` / (1 - `rate`).
    """

    kind: Literal["bursty"] = "bursty"
    rate: Probability = Field(
        description="The share of messages sent in the bad state; at most `burst` / (1 + `burst`)."
    )
    burst: float = Field(
        ge=1, le=10_000, description="The mean length of a bad spell, in messages."
    )
    bad_loss: Probability = Field(1.0, description="The chance of loss in the bad state.")
    good_loss: Probability = Field(0.0, description="The chance of loss in the good state.")

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.rate > (most := self.burst / (1 + self.burst)):
            raise InputError(f"bursts of {self.burst:g} allow a rate of at most {most:.3g}", "rate")
        return self


@dataclass
class Packet:
    """A message as a `LinkModel` sees it.

    Attributes:
        sender: The id of the site that sent it.
        receiver: The id of the site that it is for.
        number: Its number on this link, from 0.
        size: Its bytes, with the header.
        now: The second at which it was sent.
        state: A dict for the model's own notes on this link.
    """

    sender: SiteId
    receiver: SiteId
    number: int
    size: int
    now: float
    state: dict[str, Any]
    _key: int

    @cached_property
    def rng(self) -> np.random.Generator:
        """A generator that depends only on the seed, the link and `number`."""
        return seeds.stream(self._key, self.number)


class LinkModel(Plugin):
    """The base of your own model of delay and loss. Its fields are its keys in a scenario.

    It replaces `latency`, `jitter` and `loss`, and the other keys of `links` still apply. Timeouts
    still follow from `latency`, so set that near the model's usual delay.
    """

    family: ClassVar[str] = "links"

    def transit(self, packet: Packet) -> float | None:
        """The packet's delay in seconds, or None to drop it."""
        raise NotImplementedError


def number_or(block: type[Config], number: Any, write: Any) -> Any:
    """A field that is a number or a block, with the errors of whichever the user meant."""
    adapter: TypeAdapter[float] = TypeAdapter(number, config={"defer_build": True})

    def read(value: Any) -> Any:
        if isinstance(value, dict | block):
            return block.model_validate(value)
        return adapter.validate_python(value)

    return (
        PlainValidator(read, json_schema_input_type=number | block),
        PlainSerializer(lambda v: v.model_dump(mode="json") if isinstance(v, block) else write(v)),
    )


Latency = Annotated[float | Distribution, *number_or(Distribution, Duration, TIME.exact)]
SiteRate = Annotated[float | Spread, *number_or(Spread, Rate, RATE.exact)]
Loss = Annotated[float | Bursty, *number_or(Bursty, Probability, float)]


class LinkSettings(Config):
    preset: str | None = Field(
        None,
        description="Defaults for the other keys, in round figures. `lan`: 250 us and 1 Gbps. "
        "`wan`: 40 ms, 100 Mbps and 0.1% loss. `wifi`: about 3 ms, 50 Mbps and 2% loss in bursts. "
        "`satellite`: 300 ms, 10 Mbps and 1% loss. `lora`: 50 ms, 5.47 kbps and 10% loss.",
    )
    latency: Latency = Field(0.01, description="The delay one way: a time or a distribution.")
    jitter: Duration = Field(
        0.0,
        description="Each delay is moved at random by up to this much either way, but not below "
        "zero.",
    )
    loss: Loss = Field(0.0, description="The chance of losing a message, or a `bursty` block.")
    bandwidth: Rate | None = Field(
        None, description="The rate in each direction; by default unlimited."
    )
    queue: Count | None = Field(
        None,
        description="The most messages that a link holds, with the one being sent. More are "
        "dropped.",
    )
    duplicate: Probability = Field(
        0.0,
        description="The chance that a message arrives twice. The copy draws its own delay, and "
        "uses no bandwidth.",
    )
    reorder: Probability = Field(0.0, description="The chance that a message is held back.")
    reorder_delay: Duration | None = Field(
        None, description="How long `reorder` holds it; by default twice the latency."
    )
    ordered: bool = Field(False, description="Never let a message overtake another.")
    header_bytes: int = Field(28, ge=0, description="Added to every message: IPv4 and UDP.")
    model: SerializeAsAny[LinkModel] | None = Field(
        None, description="Your own model of delay and loss."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        if block.get("preset") is not None:
            return {"jitter": 0, "loss": 0, **with_preset(block, PRESETS)}
        return block if block.get("radio") is None else {"latency": 0, "header_bytes": 0, **block}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        self.check_order()
        return self

    def check_order(self) -> None:
        if self.ordered and self.reorder:
            raise InputError("a link can't both reorder messages and keep their order", "ordered")


class Override(LinkSettings):
    """Other settings for some links. It changes only the keys that it gives."""

    between: Pair | None = Field(None, description="Two sites: the links in both directions.")
    sender: SiteName | None = Field(None, description="The links from this site.")
    receiver: SiteName | None = Field(None, description="The links to this site.")
    site: SiteName | None = Field(None, description="A site: its rates, and all of its links.")
    uplink: Rate | None = Field(None, description="That site's own, or null for no limit.")
    downlink: Rate | None = Field(None, description="That site's own, or null for no limit.")

    @property
    def is_of_rates(self) -> bool:
        """Whether it gives only a site's rates, and leaves its links as they are."""
        return self.model_fields_set - set(SITE_RATES) == {"site"} != self.model_fields_set

    @model_validator(mode="after")
    def _names_links(self) -> Self:
        end = self.receiver if self.sender is None else self.sender
        if sum(given is not None for given in (self.between, self.site, end)) != 1:
            raise InputError("give either `between`, `site`, or `sender` and/or `receiver`")
        for key in SITE_RATES if self.site is None else ():
            if key in self.model_fields_set:
                raise InputError("this is a site's own; name it with `site`", key)
        return self

    @model_serializer(mode="wrap")
    def _only_what_was_given(self, write: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {name: value for name, value in write(self).items() if name in self.model_fields_set}


class Links(LinkSettings):
    """What the network does to each message, and how a site learns that one is missing."""

    overrides: tuple[Override, ...] = Field(
        (), description="A list of settings for some links. Later ones win."
    )
    uplink: SiteRate | None = Field(
        None, description="A rate that all of a site's outgoing links share, or a spread of rates."
    )
    downlink: SiteRate | None = Field(None, description="The same for all links to a site.")
    detection_delay: Duration | None = Field(
        None,
        description="How long it takes to learn that a neighbour has stopped; by default twice "
        "the link's usual delay.",
    )
    deadline: Duration | None = Field(
        None,
        description="Close rounds by this timeout, in place of the idealised detector. It is "
        "timed from the round's latest known send. A neighbour that misses three in a row is no "
        "longer awaited, until it is heard again.",
    )
    radio: Radio | None = Field(
        None, description="A shared channel. `latency` and `header_bytes` then default to 0."
    )
    energy: Energy | None = Field(None, description="What sites pay, and their batteries.")

    @property
    def has_uplinks(self) -> bool:
        return any(some.uplink for some in (self, *self.overrides))  # type: ignore[attr-defined]

    @model_validator(mode="after")
    def _possible(self) -> Self:
        for some in (self, *self.overrides) if self.radio else ():
            for key, instead in NOT_ON_RADIO.items():
                if getattr(some, key, None):
                    raise InputError(f"`{key}` is for wires; a radio has `radio.{instead}`")
        if isinstance(self.latency, float) and self.jitter > self.latency:
            raise InputError(f"should be at most the latency, {TIME.exact(self.latency)}", "jitter")
        rates = [self.bandwidth, self.has_uplinks, *(some.bandwidth for some in self.overrides)]
        if self.queue and not any(rates):
            raise InputError(NO_QUEUE, "queue")
        if self.deadline is not None and self.detection_delay is not None:
            raise InputError("`deadline` replaces the detector; give one of them", "deadline")
        return self
