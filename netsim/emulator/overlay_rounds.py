"""Rounds on an overlay, where a site can't tell every other that it has stopped or skipped one."""

from __future__ import annotations

from netsim.emulator.engine import MessageEngine
from netsim.emulator.envelope import GONE, LOST, NEVER, Envelope, Notice, RoundId
from netsim.emulator.overlay import OverlayTransport
from netsim.emulator.rounds import Call, Partners, Rounds
from netsim.site.port import View


class OverlayEngine(MessageEngine):
    def __init__(self, transport: OverlayTransport, views: list[View], reason: str) -> None:
        super().__init__(transport, views, reason)
        everyone: list[OverlayRounds] = []
        everyone += (OverlayRounds(transport, view, everyone) for view in views)
        self.rounds = list(everyone)
        transport.on_round = [own.arrive for own in everyone]


class OverlayRounds(Rounds):
    """The detector's word goes only to those who wait for a site, from when they begin to."""

    def __init__(
        self, transport: OverlayTransport, view: View, everyone: list[OverlayRounds]
    ) -> None:
        super().__init__(transport.hosts[view.index], transport, view)
        self._link, self._everyone = transport.topology.link_between, everyone
        self._current = Partners([], [], {}, view)
        self._made: set[RoundId] = set()  # in this life
        self._watchers: dict[int, RoundId] = {}  # who waits for it, and in which round
        self._ended: tuple[RoundId, int] = NEVER, -1  # its latest life that is over, as in GONE
        self._lost_through = NEVER  # what others sent for these rounds went with its own crash

    def stop(self) -> None:
        self.abandon()
        self._lost_through = max([self._lost_through, self.last])
        self._forget_arrivals()
        self._ended = self.last, self.host.incarnation
        for site in self._watchers:
            self._tell(site, GONE, NEVER)
        self._watchers, self._made = {}, set()

    def watched_by(self, other: OverlayRounds) -> None:
        site, round_id = other.host.index, other.last
        if other.detector.lives_ended(self.host.index) <= self._ended[1]:
            self._tell(site, GONE, NEVER)
        if round_id > self.last:
            self._watchers[site] = round_id
        elif round_id not in self._made and self.host.state == "running":
            self._tell(site, LOST, round_id)

    def _send(self, call: Call) -> None:
        me, round_id = self.host.index, (call.first.step, call.round)
        view = self.view.in_round(call.first._replace(number=call.round))
        links = [self._link(me, peer) for peer in view.neighbors]  # type: ignore[arg-type]
        self._current = Partners(links, [], {peer: peer for peer in view.in_neighbors}, view)  # type: ignore[misc]
        self._made.add(round_id)
        for site, awaited in list(self._watchers.items()):
            if awaited <= round_id and self._watchers.pop(site) < round_id:
                self._tell(site, LOST, awaited)
        super()._send(call)

    def _open(self, call: Call) -> None:
        super()._open(call)
        if self.last <= self._lost_through:
            self.waiting = set()
        for peer in sorted(self.waiting) if self.transport.detector else ():
            self._everyone[peer].watched_by(self)

    def _partners(self, call: Call) -> Partners:
        return self._current

    def _tell(self, site: int, word: Notice, round_id: RoundId) -> None:
        notice = Envelope(
            self.host.index, word, 0, self.transport.account("main"), 0, None, round_id
        )
        notice.incarnation = self.host.incarnation
        if word is GONE:
            notice.previous, notice.incarnation = self._ended
        else:
            notice.previous = round_id  # it says nothing of any earlier round
        self.transport.notify([self._link(self.host.index, site)], notice)
