"""One `mix` of the whole network, worked out ahead of the clock and handed back on demand."""

from __future__ import annotations

import asyncio
from dataclasses import replace

import numpy as np

from netsim.network.fate import loss_threshold
from netsim.network.ledger import Account
from netsim.runtime import kernels
from netsim.runtime.envelope import LOST, Envelope, Key
from netsim.runtime.host import Host
from netsim.runtime.loop import FOREVER
from netsim.runtime.rounds import Call
from netsim.runtime.transport import Transport

DENSE_UP_TO = 1000  # sites


class Arrays:
    """What every session on one network shares."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport
        topology, table, wires = transport.topology, transport.table, transport.wires
        incoming = topology.incoming
        self.net = kernels.Net(
            starts=topology.starts,
            receiver=topology.receiver,
            in_link=incoming.astype(np.uint32),
            in_sender=topology.sender[incoming].astype(np.uint32),
            in_weight=topology.weight[incoming],
            in_key=table.key[incoming],
            own_weight=topology.own_weight,
            key=table.key,
            low=table.low,
            span=table.span.astype(np.int64),
            loss=table.loss,
            threshold=np.asarray(loss_threshold(table.loss), np.int64),
            profile=table.profile,
            laws=table.laws,
            samples=table.samples,
            has_laws=table.has_laws,
            number=wires.number,
            free_at=wires.free_at,
        )
        self.dense = np.zeros((0, 0))
        if topology.sites <= DENSE_UP_TO and 8 * topology.links >= topology.sites**2:
            self.dense = np.diag(topology.own_weight)
            self.dense[topology.receiver, topology.sender] = topology.weight
        columns = table.low, table.span, table.header, table.per_byte
        self.alike = bool(
            topology.degree.all()
            and not (table.has_laws or table.loss.any())
            and not any(np.ptp(column) for column in columns)
            and table.low[0] >= 0
        )
        self.everyone = list(range(topology.sites))
        self._serial: dict[int, np.ndarray] = {}
        self.take_attendance()

    def take_attendance(self) -> None:
        topology, hosts = self.transport.topology, self.transport.hosts
        codes = {"running": 0, "finished": kernels.ABSENT, "crashed": kernels.CRASHED}
        self.absent = np.array([codes[host.state] for host in hosts], np.int8)
        self.present = int((self.absent == 0).sum())
        speaking = self.absent[topology.sender] == 0
        self.due = 1 + np.bincount(topology.receiver[speaking], minlength=topology.sites)
        self.links = int(speaking.sum())
        self.header_bytes = int(self.transport.table.header[speaking].sum())
        # A site alone leaves at once; any other must hear back from a neighbour.
        alone = (self.due[self.absent == 0] == 1).any()
        self.least_delay = 0 if alone else self.transport.table.least_delay

    def serial(self, size: int) -> np.ndarray:
        if size not in self._serial:
            table = self.transport.table
            self._serial[size] = np.rint((size + table.header) * table.per_byte).astype(np.int64)
        return self._serial[size]


class Session:
    """Nothing in it is counted or seen by a site until the clock gets there."""

    def __init__(self, arrays: Arrays, call: Call, previous: Key) -> None:
        self.previous = previous  # the last round of every site that enters
        self.last: Key = call.step, call.end - 1
        self.call = call  # the first site's, which every other's must match
        self.shape: tuple[int, ...] = call.value.shape
        self.size: int = call.value.nbytes
        self.account: Account = call.account
        self.rounds = rounds = call.end - call.round
        self.wire_bytes = rounds * (arrays.links * self.size + arrays.header_bytes)
        self.entrants: list[tuple[int, int, int]] = []  # (site, time, epoch), not yet worked on
        self.unentered = self._inside = arrays.present
        self.opened_at, self.over_at = arrays.transport.loop.now, FOREVER
        self._arrays = arrays
        self._transport = transport = arrays.transport
        sites, links = transport.topology.sites, transport.topology.links
        self.futures: list[asyncio.Future | None] = [None] * sites
        self._tables = kernels.Tables(
            np.empty((rounds + 1, sites), np.int64),
            np.empty((rounds + 1, sites, call.value.size)),
            np.empty((rounds, links), np.int64),
            np.full(sites, -1),
            np.empty(links, np.int64),
            np.empty(links, np.int64),
            arrays.serial(self.size),
            transport.cut,
            arrays.absent,
        )
        self.values = self._tables.values.reshape(rounds + 1, sites, *self.shape)
        self.inputs = self.values[0]
        self._due: np.ndarray | None = None
        self._fates_unwritten = False
        # What a site's call must match to join without further checks.
        whole = rounds if rounds == call.total else None
        self.signature = (
            call.step,
            whole,
            previous,
            call.account.phase,
            self.shape,
            call.value.dtype,
        )

    def look_ahead(self, _: object = None) -> None:
        """Work out all that the entries so far determine, and put known exits on the agenda."""
        if not self.entrants:
            return
        tables, arrays = self._tables, self._arrays
        sites, times, _ = zip(*self.entrants, strict=True)
        self.entrants.clear()
        entrants = np.array(sites)
        tables.times[0, entrants] = times
        if len(sites) == len(tables.closed):
            quick = arrays.alike and not self._transport.any_cut
            self._fates_unwritten = quick and kernels.alike_rounds(arrays.net, tables, arrays.dense)
            if not self._fates_unwritten:
                kernels.all_rounds(arrays.net, tables, arrays.dense)
            leaving, futures = arrays.everyone, self.futures
            exits, results = tables.times[-1], self.values[-1]
        else:
            if self._due is None:
                self._due = np.tile(arrays.due, (self.rounds, 1))
            found = kernels.determined_rounds(arrays.net, tables, self._due, entrants)
            leaving = found.tolist()
            futures = [self.futures[site] for site in leaving]
            exits, results = tables.times[-1, found], self.values[-1, found]
        self._transport.loop.schedule_exits(exits.tolist(), leaving, futures, results)
        self._inside -= len(leaving)
        if not self._inside:
            self.over_at = self._end()

    def _end(self) -> int:
        """The last exit, or the last arrival at a site that takes no part."""
        tables = self._tables
        if self._due is None:
            return int(tables.times[-1].max())
        present = tables.absent == 0
        fates = tables.fates[:, present[self._transport.topology.sender]]
        return max(int(tables.times[-1, present].max()), int(fates.max(initial=0)) >> 1)

    def retire(self) -> int:
        """Count a session that is over; returns its messages."""
        if self._fates_unwritten:
            starts = self._arrays.net.starts
            kernels.tally_delivered(starts, self.rounds, self.size, self.account.table)
            return self.rounds * self._transport.topology.links
        sent = np.maximum(self._tables.closed, 0)
        self._commit(sent, FOREVER)
        return int(sent @ self._transport.topology.degree)

    def hand_back(self, horizon: int) -> tuple[np.ndarray, list[tuple[Host, Call]]]:
        """Count what has happened by `horizon`, and leave the rest to the message engine.

        Returns the rounds that each site has sent, and the calls that are unfinished.
        """
        tables, rounds = self._tables, self.rounds
        if self._fates_unwritten:  # go through it again, on copies of the links as they were
            number, free_at = tables.first_number.copy(), tables.first_free_at.copy()
            net = self._arrays.net._replace(number=number, free_at=free_at)
            kernels.all_rounds(net, tables, self._arrays.dense)
        known = np.arange(1, rounds + 1)[:, None] <= tables.closed
        closed = (known & (tables.times[1:] <= horizon)).sum(axis=0)
        entered = tables.closed >= 0
        sent = np.where(entered, np.minimum(closed + 1, rounds), 0)
        self._commit(sent, horizon)
        self._post(sent, closed, horizon)
        unfinished = []
        for site in np.flatnonzero(entered & (closed < rounds)).tolist():
            host = self._transport.hosts[site]
            self._roll_back(host, int(sent[site]))
            unfinished.append((host, self.call_of(site, int(closed[site]))))
        return sent, unfinished

    def _commit(self, sent: np.ndarray, horizon: int) -> None:
        tables, topology = self._tables, self._transport.topology
        kernels.tally(self._arrays.net, tables, sent, horizon, self.size, self.account.table)
        if self._due is None:
            return
        # A site that restarts must not wait for rounds that reached it while it was down.
        for link in np.flatnonzero(tables.absent[topology.receiver] == kernels.CRASHED).tolist():
            sender = topology.sender.item(link)
            missed = np.flatnonzero(tables.fates[: sent[sender], link] >> 1 <= horizon)
            if len(missed):
                detector = self._transport.hosts[topology.receiver[link]].rounds.detector
                detector.lose(sender, (self.call.step, self.call.round + missed.item(-1)))

    def call_of(self, site: int, closed: int) -> Call:
        future = self.futures[site]
        assert future
        value = np.array(self.values[closed, site])
        return replace(self.call, future=future, value=value, round=self.call.round + closed)

    def _roll_back(self, host: Host, sent: int) -> None:
        tables, wires = self._tables, self._transport.wires
        links = slice(host.links.start, host.links.stop)
        wires.number[links] = tables.first_number[links] + sent
        # The link is free once its messages have left, back to back from any one of them.
        serial = tables.serial[links]
        ends = tables.times[:sent, host.index, None] + np.arange(sent, 0, -1)[:, None] * serial
        wires.free_at[links] = np.maximum(
            ends.max(axis=0), tables.first_free_at[links] + sent * serial
        )

    def _post(self, sent: np.ndarray, closed: np.ndarray, horizon: int) -> None:
        """Make an envelope for each message that is in flight, or waits for its round to close."""
        tables, transport = self._tables, self._transport
        topology, step, first = transport.topology, self.call.step, self.call.round
        numbers = np.arange(self.rounds)[:, None]
        unread = (numbers >= closed[topology.receiver]) & (tables.absent[topology.receiver] == 0)
        wanted = (numbers < sent[topology.sender]) & (unread | (tables.fates >> 1 > horizon))
        for r, link in np.argwhere(wanted).tolist():
            sender, receiver = topology.sender.item(link), topology.receiver.item(link)
            arrival, lost = divmod(tables.fates.item(r, link), 2)
            envelope = Envelope(
                sender,
                LOST if lost else np.array(self.values[r, sender]),
                self.size,
                self.account,
                tables.times.item(r, sender),
                key=(step, first + r),
                previous=(step, first + r - 1) if r else self.previous,
                incarnation=transport.hosts[sender].incarnation,
            )
            if arrival > horizon:
                transport.dispatch(arrival, link, tables.first_number.item(link) + r, envelope)
            else:
                arrived = transport.hosts[receiver].rounds.arrived
                arrived.setdefault((step, first + r), {})[sender] = envelope
