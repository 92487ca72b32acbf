"""A real site's port."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any

from netsim.base.units import SECOND
from netsim.deploy.attendance import Attendance
from netsim.deploy.checkpoint import SiteCheckpoint
from netsim.deploy.frames import Kind
from netsim.deploy.identity import SystemSecrets
from netsim.deploy.neighbours import Neighbours
from netsim.deploy.roster import digest
from netsim.deploy.sent_log import outline
from netsim.site.heard import Heard
from netsim.site.payload import copied, size_of
from netsim.site.port import PHASE, Message, Port, Round, View


class DeployedPort(Port):
    """Sites share no clock, so a message's `sent_at` is when it arrived.

    A round waits for each neighbour that is in touch, or else for at most `deadline` seconds.
    While the site is paused, no round, work or timed wait for a message comes to an end.
    """

    is_lossless = True

    def __init__(
        self,
        view: View,
        neighbours: Neighbours,
        checkpoint: SiteCheckpoint,
        deadline: float | None,
        on_record: Callable[[int, dict[str, Any]], None],
    ) -> None:
        super().__init__(view, checkpoint.kept.storage)
        self._neighbours, self._mail, self._checkpoint = neighbours, neighbours.mail, checkpoint
        self._deadline, self._on_record = deadline, on_record
        self._attendance = Attendance(checkpoint.kept.spans, neighbours)

    def now(self) -> int:
        return self._neighbours.now()

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        hash(tag)  # as in the emulator, this is the place to fail
        peers = self.view.neighbors if peer is None else [peer]
        self._send(peers, Kind.MESSAGE, (tag, payload), size, {"tag": f"{tag!s:.80}"})

    def take(self, tag: Hashable) -> Message | None:
        return self._mail.take(tag)

    async def next_message(self, tag: Hashable, deadline: int | None) -> Message | None:
        seconds = None if deadline is None else (deadline - self.now()) / SECOND
        if message := await self._neighbours.until(lambda: self._mail.take(tag), seconds):
            return message
        await self._neighbours.unpaused()
        return self._mail.take(tag)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        mail, neighbours = self._mail, self._neighbours
        view = self.view.in_round(round)
        sent, round_id = copied(payload), (tuple(map(int, round.step)), round.number)
        self._send(view.neighbors, Kind.ROUND, (*round_id, payload), size, {"round": round_id})
        mail.round = round_id
        for idle in set(self.view.neighbors).difference(view.neighbors):
            neighbours.skip(idle)

        def awaited() -> list[Hashable]:
            return list(filter(mail.awaits, view.in_neighbors))

        if not awaited():
            await asyncio.sleep(0)  # or a site that waits for nobody would never hear of anybody
        patience = self._deadline or neighbours.roster.timeout
        while not await neighbours.until(lambda: not awaited(), patience) and not self._deadline:
            neighbours.tell(f"still waiting for {', '.join(map(str, awaited()))}")
        await neighbours.unpaused()
        came = mail.close_round()
        return view.heard(sent, {peer: came[peer] for peer in view.in_neighbors if peer in came})

    async def compute(self, flops: float, seconds: float) -> None:
        """Flops describe work that has taken its real time. Seconds stand in for work."""
        await asyncio.sleep(seconds)
        await self._neighbours.unpaused()

    async def await_quorum(self, sites: int) -> bool:
        self._neighbours.require(sites)
        await self._neighbours.unpaused()
        return True

    def note_members(self, indexes: Collection[int]) -> None:
        self._attendance.note_members(indexes)

    def record(self, step: int, values: dict[str, Any]) -> None:
        self._attendance.note_step(int(step))
        self._on_record(step, copied(values))

    def warn(self, message: str) -> None:
        if message not in (warnings := self._checkpoint.kept.warnings):
            warnings.append(message)

    def down(self) -> Collection[Hashable]:
        return [peer for peer in self.view.in_neighbors if peer in self._mail.down]

    def is_under_way(self, peer: Hashable, posted: int) -> bool:
        oldest = self._neighbours.links[peer].oldest_unconfirmed
        return oldest is not None and oldest <= posted

    @cached_property
    def secrets(self) -> SystemSecrets:
        roster = self._neighbours.roster
        return SystemSecrets(roster.identity, roster.certificates, digest(roster.terms).encode())

    def _send(
        self,
        peers: Collection[Hashable],
        kind: Kind,
        fields: tuple[Any, ...],
        size: int | None,
        notes: dict[str, Any],
    ) -> None:
        content, payload = self._neighbours.values.encode(fields), fields[-1]
        size = size_of(payload) if size is None else size
        notes = {**notes, "phase": PHASE.get(), "payload": outline(payload), "payload_bytes": size}
        self._checkpoint.save_if_due(self.now())
        for peer in peers:
            self._neighbours.links[peer].send(kind, content, notes, self.now())
