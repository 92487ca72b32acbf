"""The `links.radio` block: one channel that all sites share, and how long things take on it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import Field, model_validator

from netsim.base.config import Config, with_preset
from netsim.base.errors import InputError
from netsim.base.units import SECOND, Count, Duration, Probability, Rate

PRESETS: dict[str, dict[str, Any]] = {
    # The defaults are IEEE 802.15.4-2011 at 2.4 GHz, with short addresses. By its bit error rate,
    # this is the chance that a frame of 50 bytes outlives another of equal strength.
    "802.15.4": {"capture": 0.917},
    # LoRaWAN's data rate 5 in Europe. The preamble stands for all that Semtech's AN1200.13 adds
    # to a frame's bytes at spreading factor 7, and gives its airtime to within 3 ms.
    "lora": {
        "access": "aloha",
        "bitrate": "5.47kbps",
        "frame_bytes": 235,
        "header_bytes": 13,
        "preamble_bytes": 18,
        "duty_cycle": 0.01,
    },
}
# IEEE 802.15.4-2011, tables 51 and 52.
LEAST_EXPONENT, MOST_EXPONENT = 3, 5
RETRIES = 3
ACK_BYTES = 5
SHORT_FRAME = 18  # bytes, up to which a short gap follows a frame
SYMBOL_BITS = 4


class Timings(NamedTuple):
    """Those of IEEE 802.15.4, in nanoseconds. It counts them in symbols."""

    backoff: int  # one period
    sensing: int
    turnaround: int  # between listening and sending
    short_gap: int
    long_gap: int


class Radio(Config):
    """A shared channel in place of wires. A site hears its neighbours in the topology."""

    preset: str | None = Field(None, description=f"Defaults from one of: {', '.join(PRESETS)}.")
    access: Literal["ideal", "aloha", "csma"] = Field(
        "csma",
        description="When a site may send: by a schedule without collisions, at once, or after "
        "IEEE 802.15.4's random backoff if it hears nobody.",
    )
    bitrate: Rate = Field(250e3, description="Of the channel.")
    frame_bytes: Count = Field(127, description="The longest frame, with its header.")
    header_bytes: int = Field(11, ge=0, description="In every frame: addresses and checksum.")
    preamble_bytes: int = Field(6, ge=1, description="Sent before every frame.")
    duty_cycle: Annotated[Probability, Field(ge=1e-6)] = Field(
        1.0, description="The share of time that a site may send. It rests after each frame."
    )
    frame_loss: Probability = Field(0.0, description="The chance that noise spoils a frame.")
    capture: Probability = Field(
        0.0, description="The chance that a frame survives one other that begins during it."
    )
    retries: int | None = Field(
        None,
        ge=0,
        le=100,
        description="Of a frame to one site that is not acknowledged. By default 3 under `csma`; "
        "`aloha` has acknowledgements only if this is above 0.",
    )
    backoffs: int = Field(
        4, ge=0, le=100, description="How often `csma` tries a busy channel again for one frame."
    )
    stagger: Duration | None = Field(
        None,
        description="Each message first waits a random time up to this. By default only those of "
        "rounds wait, for up to ten times what all sites within two hops need for theirs.",
    )
    queue: Count | None = Field(None, description="Messages a site holds, with the one being sent.")

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, block: Any) -> Any:
        return with_preset(block, PRESETS)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.room < 1:
            problem = f"should be more than the header's {self.header_bytes} bytes"
            raise InputError(problem, "frame_bytes")
        if self.retries and self.access == "ideal":
            raise InputError("`ideal` has no acknowledgements; use `csma` or `aloha`", "retries")
        return self

    @property
    def room(self) -> int:
        """The most of a message that one frame carries, in bytes."""
        return self.frame_bytes - self.header_bytes

    @property
    def attempts(self) -> int:
        """At an acknowledged frame; 0 if frames are not acknowledged."""
        if self.access == "csma":
            return 1 + (RETRIES if self.retries is None else self.retries)
        return 1 + self.retries if self.retries else 0

    @property
    def timings(self) -> Timings:
        symbol = SYMBOL_BITS * SECOND / self.bitrate
        return Timings(*(round(symbols * symbol) for symbols in (20, 8, 12, 12, 40)))

    def cut(self, size: int) -> Iterator[tuple[int, bool]]:
        """How much of a message each of its frames carries, and whether that frame is the last."""
        for start in range(0, max(1, size), self.room):
            yield min(self.room, size - start), start + self.room >= size

    def airtime(self, length: int) -> int:
        """Of a frame of so many bytes and its preamble, in nanoseconds."""
        return max(1, round(8 * SECOND * (self.preamble_bytes + length) / self.bitrate))

    def turns(self, size: int) -> float:
        """As `turn`, for a whole message, with a frame to spare."""
        return self.turn(0) + size / self.room * self.turn(self.room)

    def turn(self, carried: int) -> float:
        """The mean nanoseconds that a lone sender takes over a frame to one site, rest aside."""
        times, total = self.timings, float(self.airtime(self.header_bytes + carried))
        if self.access == "csma":
            total += (2**LEAST_EXPONENT - 1) / 2 * times.backoff
            total += times.sensing + times.turnaround + times.long_gap
        return total + (times.turnaround + self.airtime(ACK_BYTES) if self.attempts else 0)
