"""The count of every message, by phase and link."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from netsim.graphs.topology import SiteId, Topology

CAUSES = ("loss", "queue", "partition", "link_down", "crash", "rule", "collision", "busy")
# The rows of an account; one for each cause of a drop follows them. FRAMING is the bytes that a
# radio adds to the payload: its frames' headers, its retries and its acknowledgements.
SENT, PAYLOAD, DELIVERED, DUPLICATED, LATE, IN_FLIGHT, TRANSMISSIONS, FRAMING, DROPPED = range(9)
LOSS, QUEUE, PARTITION, LINK_DOWN, CRASH, RULE, COLLISION, BUSY = range(
    DROPPED, DROPPED + len(CAUSES)
)
ROWS = DROPPED + len(CAUSES)


class Account:
    """One phase's running counters: a row for each thing counted, a column for each link.

    A broadcast's one transmission is counted on its first link.
    """

    def __init__(self, phase: str, links: int) -> None:
        self.phase = phase
        self.counts = np.zeros((ROWS, links), np.int64)
        # A memoryview changes one element in a third of the time that numpy takes.
        self.rows = [row.data for row in self.counts]

    def move_to(self, zeros: np.ndarray) -> None:
        """Keep the counters in this array from now on."""
        self.counts, self.rows = added(zeros, self.counts), [row.data for row in zeros]


def added(total: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """`total`, with these counts added. A row of zeros that is never touched takes no memory."""
    for row, more in zip(total, counts, strict=True):
        if more.any():
            row[: len(more)] += more
    return total


@dataclass(frozen=True)
class Counts:
    """Counts of messages. A message is one payload on one directed link.

    Attributes:
        sent: Handed to a link.
        delivered: Put in the receiver's inbox, even if a crash then wiped it.
        dropped: Lost, for any cause.
        duplicated: Extra copies that links made.
        in_flight: Still on their way.
        late: Delivered after their round had closed.
        transmissions: As `sent`, but a broadcast counts once.
    """

    sent: int
    delivered: int
    dropped: int
    duplicated: int
    in_flight: int
    late: int
    transmissions: int

    @property
    def balanced(self) -> bool:
        """Whether sent + duplicated = delivered + dropped + in_flight."""
        return self.sent + self.duplicated == self.delivered + self.dropped + self.in_flight


@dataclass(frozen=True)
class Bytes:
    """The bytes of all that was sent, whether or not it arrived.

    Attributes:
        payload: Without headers.
        wire: With headers.
    """

    payload: int
    wire: int


class Ledger:
    """The traffic up to one moment. `where` narrows it to a phase, a site or a link."""

    def __init__(
        self, topology: Topology, header: np.ndarray, by_phase: dict[str, np.ndarray]
    ) -> None:
        self._topology = topology
        self._header = header
        self._by_phase = by_phase
        zeros = np.zeros((ROWS, topology.links), np.int64)
        self._total = functools.reduce(added, by_phase.values(), zeros)

    @property
    def phases(self) -> list[str]:
        """The labels of `site.phase` under which something was sent."""
        return sorted(phase for phase, counts in self._by_phase.items() if counts.any())

    @property
    def messages(self) -> Counts:
        """The counts of messages."""
        totals = self._total.sum(axis=1).tolist()
        return Counts(
            sent=totals[SENT],
            delivered=totals[DELIVERED],
            dropped=sum(totals[DROPPED:]),
            duplicated=totals[DUPLICATED],
            in_flight=totals[IN_FLIGHT],
            late=totals[LATE],
            transmissions=totals[TRANSMISSIONS],
        )

    @property
    def bytes(self) -> Bytes:
        """The bytes that were sent."""
        payload, framing = (int(self._total[row].sum()) for row in (PAYLOAD, FRAMING))
        return Bytes(payload, payload + framing + int(self._total[SENT] @ self._header))

    @property
    def drops(self) -> dict[str, int]:
        """Dropped messages by cause, for the causes that occurred."""
        totals = self._total[DROPPED:].sum(axis=1).tolist()
        return {cause: count for cause, count in zip(CAUSES, totals, strict=True) if count}

    @property
    def balanced(self) -> bool:
        """Whether every message is accounted for, on every link and in every phase."""
        return all(
            np.array_equal(t[SENT] + t[DUPLICATED], t[DELIVERED] + t[IN_FLIGHT] + sum(t[DROPPED:]))
            for t in self._by_phase.values()
        )

    def where(
        self,
        *,
        phase: str | None = None,
        sender: SiteId | None = None,
        receiver: SiteId | None = None,
    ) -> Ledger:
        """A ledger of just the messages that meet every condition given."""
        topology = self._topology
        kept = np.zeros(topology.links, bool)
        kept[topology.links_of(sender, receiver)] = True
        by_phase = {name: t for name, t in self._by_phase.items() if phase in (None, name)}
        if not kept.all():
            by_phase = {name: t * kept for name, t in by_phase.items()}
        return Ledger(topology, self._header, by_phase)

    def by_link(self) -> dict[str, np.ndarray]:
        """Columns with a row for each directed link; sites are given by their index."""
        total = self._total
        return {
            "sender": self._topology.sender,
            "receiver": self._topology.receiver,
            "sent": total[SENT],
            "delivered": total[DELIVERED],
            "dropped": total[DROPPED:].sum(axis=0),
            "duplicated": total[DUPLICATED],
            "in_flight": total[IN_FLIGHT],
            "late": total[LATE],
            "payload_bytes": total[PAYLOAD],
            "wire_bytes": total[PAYLOAD] + total[FRAMING] + total[SENT] * self._header,
        }

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Ledger)
            and self.phases == other.phases
            and all(np.array_equal(self._by_phase[p], other._by_phase[p]) for p in self.phases)  # noqa: SLF001
        )

    def __repr__(self) -> str:
        return f"Ledger({self.messages}, {self.bytes}, drops={self.drops})"
