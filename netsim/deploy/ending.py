"""How real sites make sure that they have finished together, and with one model.

A fault in the last step can leave sites with different models. So each site casts one vote, which
it never changes: for the model that leads among the votes that it knows, or else for its own. All
sites then come to the same decision, and one that lacks that model gets it from a neighbour.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from netsim.base.errors import RunError
from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.frames import Kind, Stage
from netsim.deploy.link import Link
from netsim.deploy.neighbours import Neighbours
from netsim.deploy.switchboard import Connection


class Ending:
    """Unless sites end `alike`, there is no model to compare, and votes count who has ended."""

    def __init__(
        self,
        neighbours: Neighbours,
        checkpoint: SiteCheckpoint,
        alike: bool,
        record: Callable[[int, dict[str, Any]], None],
    ) -> None:
        self._neighbours, self._checkpoint, self._kept = neighbours, checkpoint, checkpoint.kept
        self._alike, self._record, self._index = alike, record, neighbours.roster.index

    def is_due(self) -> bool:
        """Whether it is too late to start the program."""
        votes = self._kept.votes
        if self._index in votes:
            return True
        if not (self._kept.lives or self._neighbours.missed_an_ending):
            return False  # it is only slow to begin, and its neighbours wait for it
        if votes and self._alike:
            self._forget_readings()
            return True
        if self._neighbours.decided is not None:
            raise self._left_behind()
        return False

    async def overtaken(self) -> None:
        """Returns when the program should stop, because the others have ended."""
        neighbours = self._neighbours
        if not self._alike:
            await neighbours.until(
                lambda: neighbours.missed_an_ending and neighbours.decided is not None
            )
            raise self._left_behind()
        await neighbours.until(lambda: neighbours.votes)
        await neighbours.until(lambda: neighbours.missed_an_ending, neighbours.roster.timeout)
        self._forget_readings()

    async def conclude(self) -> None:
        """Vote, and wait until this site holds the final model."""
        neighbours, kept = self._neighbours, self._kept
        own = _digest(self._model)
        if self._index not in kept.votes:
            kept.votes[self._index] = neighbours.leading if kept.votes else own
            self._checkpoint.save()
        neighbours.review()
        others = set(range(neighbours.roster.topology.sites))
        await neighbours.wait(
            lambda: neighbours.decided is not None,
            lambda: f"{neighbours.named(others.difference(kept.votes))} to finish too",
        )
        if own != neighbours.decided:
            neighbours.review(Stage.WANTING)
            link = await neighbours.wait(self._offering, lambda: "a neighbour with the final model")
            step, model, spans = neighbours.offers[link]
            kept.spans[:] = spans
            kept.recorded = {n: it for n, it in kept.recorded.items() if n not in self._model}
            self._record(step, model)
            neighbours.tell(f"got the final model from {link.name}")
        kept.finished = True
        self._checkpoint.save()

    async def serve(self, seconds: float = 0) -> None:
        """Stay until neighbours have finished too: those that are away, for so many seconds."""
        neighbours, kept = self._neighbours, self._kept
        given: set[Connection] = set()

        def unserved() -> list[Link]:
            """Meanwhile it hands the model to those that want it."""
            for link, standing in neighbours.standings.items():
                if standing.stage == Stage.WANTING and link.connection not in (None, *given):
                    given.add(link.connection)  # type: ignore[arg-type]
                    link.say(Kind.MODEL, kept.step, self._model, kept.spans)
                    neighbours.tell(f"gave {link.name} the final model")
            return [link for link in neighbours.links.values() if link.index not in kept.served]

        neighbours.review(Stage.FINISHED)
        await neighbours.until(lambda: not unserved(), seconds)
        await neighbours.until(lambda: not any(link.is_awaited for link in unserved()))

    @property
    def _model(self) -> dict[str, np.ndarray]:
        recorded = self._kept.recorded.items() if self._alike else ()
        return {name: value for name, value in recorded if isinstance(value, np.ndarray)}

    def _forget_readings(self) -> None:
        """What a program recorded before it was cut short, such as privacy spent, may be stale."""
        self._kept.recorded = dict(self._model)

    def _offering(self) -> Link | None:
        offers, decided = self._neighbours.offers, self._neighbours.decided
        return next((link for link, offer in offers.items() if _digest(offer[1]) == decided), None)

    def _left_behind(self) -> RunError:
        return RunError(
            "the others finished while this site was away, so it has no final model: with this "
            "method each site ends with a model of its own, and none is handed on"
        )


def _digest(model: Mapping[str, np.ndarray]) -> str:
    """In single precision, since processors differ in the last bits of a double."""
    digest = hashlib.sha256()
    for name, array in sorted(model.items()):
        digest.update(f"{name}{array.shape}".encode())
        with np.errstate(over="ignore"):
            digest.update((array.astype("<c8") + 0).tobytes())  # adding 0 makes -0 into 0
    return digest.hexdigest()[:32]
