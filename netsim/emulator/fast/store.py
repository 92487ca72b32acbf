"""Makes the arrays of fused rounds, grows them, and moves payloads in and out."""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.base.units import nanoseconds
from netsim.emulator.fast import records as r
from netsim.emulator.fast.records import NEVER, NONE, OBJECT, SCALAR, State
from netsim.emulator.transport import Transport
from netsim.network.ledger import ROWS, Account
from netsim.site.payload import FLOAT, Packed, copied

SINGLE = np.dtype(np.float32)
Form = tuple[int, int, bool]  # its number, its width, and whether it is in single precision


class Store:
    """`state` is replaced whenever one of its arrays is."""

    def __init__(self, transport: Transport, spent: np.ndarray, budget: float | None) -> None:
        self.accounts: list[Account] = []
        self.objects: dict[int, Any] = {}  # payloads that are no floats, by broadcast
        self._account_numbers: dict[str, int] = {}
        self._forms: dict[tuple, Form] = {}
        self._layouts: list[tuple[tuple[int, ...], np.dtype, int]] = [((), FLOAT, 1)]  # by form
        topology = transport.topology
        sites, links, widest = topology.sites, topology.links, np.diff(topology.in_starts).max()
        self.state = State(
            clock=_clock(transport, budget),
            sites=_sites(transport),
            calls=_filled(sites, r.CALL, first=NONE),
            links=_links(transport),
            messages=np.zeros(0, r.MESSAGE),
            broadcasts=_filled(2 * sites, r.BROADCAST, readers=1, round=NONE, previous=NONE),
            rows=np.empty((2 * sites, 1)),
            memory=np.empty((sites, 2, 1)),
            ids=np.empty((sites, 0), np.int64),
            lifts=np.empty((sites, 0)),
            agenda=np.full((2 << (sites - 1).bit_length(), 2), [NEVER, 0]),
            place=np.argsort(topology.incoming).astype(np.uint32),
            cut=transport.cut,
            notice_delay=transport.specs.notice_delays(),
            counts=np.zeros((1, ROWS, links), np.int64),
            spent=spent,
            rules=np.zeros((0, 1 + sites), np.int64),
            rules_left=np.zeros(0, np.int64),
            found=np.zeros(widest + 1, np.int64),
            weights=np.zeros(widest),
            came=np.zeros(widest, bool),
        )
        self.clock = self.state.clock[0]
        self._found = [self.state.clock[name].data for name in ("found", "own_weight", "alike")]
        self._add_messages(links + 2 * topology.degree.max())
        self._add_broadcasts(sites)

    def found(self) -> tuple[int, float, bool]:
        """Of the round last collected: how many came, the own weight, and if all are alike."""
        count, own_weight, alike = self._found
        return count[0], own_weight[0], alike[0]  # type: ignore[return-value]

    def round_columns(self) -> list[np.ndarray]:
        """Every array that holds the numbers of rounds."""
        state = self.state
        of_broadcasts = [state.broadcasts["round"], state.broadcasts["previous"]]
        of_links = [state.links["down"], state.links["lost"]]
        return [state.sites["last"], state.calls["first"], state.ids, *of_links, *of_broadcasts]

    def account(self, account: Account) -> int:
        """Its number. From now on, its counters are part of `state.counts`."""
        number = self._account_numbers.get(account.phase)
        if number is None:
            number = self._account_numbers[account.phase] = len(self.accounts)
            self.accounts.append(account)
            moved = number
            if number == len(self.state.counts):
                larger = np.zeros((2 * number + 1, *account.counts.shape), np.int64)
                self.state, moved = self.state._replace(counts=larger), 0
            for place in range(moved, number + 1):
                self.accounts[place].move_to(self.state.counts[place])
        return number

    # Payloads.

    def write(self, broadcast: int, payload: Any, widest: float = np.inf) -> Form:
        """Keep a copy of a payload: as a row, if it is floats and no wider than `widest`."""
        value = payload.unpack() if isinstance(payload, Packed) else payload
        if type(value) is float:
            self.state.rows[broadcast, 0] = value
            return SCALAR, 1, False
        if type(value) is np.ndarray and value.size <= widest:
            form = self._forms.get((value.shape, value.dtype)) or self._new_form(value)
            if form:
                self.state.rows[broadcast, : value.size] = (
                    value if value.ndim == 1 else value.ravel()
                )
                return form
        self.objects[broadcast] = copied(payload)
        return OBJECT, 0, False

    def read(self, broadcast: int, form: int) -> Any:
        """A payload: a fresh array, or else an object that others may hold too."""
        if form == OBJECT:
            return self.objects[broadcast]
        if form == SCALAR:
            return self.state.rows.item(broadcast, 0)
        return self.row(broadcast, form).copy()

    def row(self, broadcast: int, form: int) -> np.ndarray:
        """An array, which may be a view."""
        shape, dtype, width = self._layouts[form]
        row = self.state.rows[broadcast, :width]
        row = row if len(shape) == 1 else row.reshape(shape)
        return row if dtype is FLOAT else row.astype(dtype)

    def read_each(self, broadcasts: np.ndarray, form: int | None) -> list[Any]:
        """`form` is theirs, if they have one in common."""
        if form == SCALAR:
            return self.state.rows[broadcasts, 0].tolist()
        return list(
            map(self.read, broadcasts.tolist(), self.state.broadcasts["form"][broadcasts].tolist())
        )

    def stack(self, broadcasts: np.ndarray, form: int) -> np.ndarray:
        """Arrays of one form, on a new first axis."""
        shape, dtype, width = self._layouts[form]
        rows = self.state.rows
        stack = rows.take(broadcasts, 0) if rows.shape[1] == width else rows[broadcasts, :width]
        stack = stack if len(shape) == 1 else stack.reshape(len(broadcasts), *shape)
        return stack if dtype is FLOAT else stack.astype(dtype)

    def _new_form(self, array: np.ndarray) -> Form | None:
        if array.dtype not in (FLOAT, SINGLE):
            return None
        form = len(self._layouts), array.size, array.dtype == SINGLE
        self._forms[array.shape, array.dtype] = form
        self._layouts.append((array.shape, array.dtype, array.size))
        if array.size > self.state.rows.shape[1]:
            rows, memory = (_widened(a, array.size) for a in (self.state.rows, self.state.memory))
            self.state = self.state._replace(rows=rows, memory=memory)
        return form

    # Growing.

    def write_ids(self, site: int, ids: list[int]) -> None:
        if len(ids) > (width := self.state.ids.shape[1]):
            wider = np.pad(self.state.ids, ((0, 0), (0, len(ids) - width)), constant_values=NONE)
            self.state = self.state._replace(ids=wider)
        self.state.ids[site, : len(ids)] = ids

    def write_lifts(self, site: int, lifts: np.ndarray) -> None:
        if lifts.size > self.state.lifts.shape[1]:
            self.state = self.state._replace(lifts=_widened(self.state.lifts, lifts.size))
        self.state.lifts[site, : lifts.size] = lifts.ravel()

    def is_crowded(self) -> bool:
        """Whether less than a third of the messages or of the broadcasts is spare."""
        return any(self._shortfalls())

    def grow(self, messages: int) -> None:
        """Make room for at least so many more messages, and a broadcast."""
        few_messages, few_broadcasts = self._shortfalls()
        if few_messages or self.clock["spare_messages"] < messages:
            self._add_messages(len(self.state.messages) // 2 + messages)
        if few_broadcasts:
            self._add_broadcasts(len(self.state.broadcasts) // 2)

    def _shortfalls(self) -> tuple[bool, bool]:
        spare_messages, spare_broadcasts = (
            self.clock["spare_messages"],
            self.clock["spare_broadcasts"],
        )
        return 3 * spare_messages < len(self.state.messages), 3 * spare_broadcasts < len(
            self.state.broadcasts
        )

    def _add_messages(self, count: int) -> None:
        messages = self._extended(
            self.state.messages, np.zeros(count, r.MESSAGE), "free_message", "spare_messages"
        )
        self.state = self.state._replace(messages=messages)

    def _add_broadcasts(self, count: int) -> None:
        blank = _filled(count, r.BROADCAST, round=NONE, previous=NONE)
        broadcasts = self._extended(
            self.state.broadcasts, blank, "free_broadcast", "spare_broadcasts"
        )
        rows = np.empty((len(broadcasts), self.state.rows.shape[1]))
        rows[: len(self.state.rows)] = self.state.rows
        self.state = self.state._replace(broadcasts=broadcasts, rows=rows)

    def _extended(self, old: np.ndarray, new: np.ndarray, free: str, spare: str) -> np.ndarray:
        """Spare records form a list, through their `next`, which the new ones now lead."""
        new["next"] = np.arange(len(new)) + len(old) + 1
        new["next"][-1:] = self.clock[free]
        self.clock[free] = len(old)
        self.clock[spare] += len(new)
        return np.concatenate([old, new], dtype=old.dtype)


def _filled(count: int, dtype: np.dtype, **fields: Any) -> np.ndarray:
    records = np.zeros(count, dtype)
    for name, value in fields.items():
        records[name] = value
    return records


def _widened(array: np.ndarray, width: int) -> np.ndarray:
    wider = np.empty((*array.shape[:-1], width))
    wider[..., : array.shape[-1]] = array
    return wider


def _clock(transport: Transport, budget: float | None) -> np.ndarray:
    deadline = transport.specs.links.deadline
    patience = NONE if deadline is None else nanoseconds(deadline)
    limit = int(min(np.ceil(budget), NEVER)) if budget else NEVER
    return _filled(1, r.CLOCK, batch=1, last_arrival=NONE, patience=patience, budget=limit)


def _sites(transport: Transport) -> np.ndarray:
    topology, specs = transport.topology, transport.specs
    return _filled(
        topology.sites,
        r.SITE,
        first=topology.starts[:-1],
        end=topology.starts[1:],
        in_first=topology.in_starts[:-1],
        in_end=topology.in_starts[1:],
        headers=np.bincount(topology.sender, specs.header, topology.sites),
        usual_delay=min(specs.nominal.max(initial=0), nanoseconds(specs.links.deadline or 0)),
        own_weight=topology.own_weight,
        last=NONE,
        deadline=NEVER,
        next_broadcast=np.arange(topology.sites),
        broadcast=np.arange(topology.sites) + topology.sites,
        paused=[host.pauses > 0 for host in transport.hosts],
    )


def _links(transport: Transport) -> np.ndarray:
    topology, incoming = transport.topology, transport.topology.incoming
    nothing = dict.fromkeys(("lost", "pending", "kept", "heard", "taken"), NONE)
    ends = {"receiver": topology.receiver[incoming], "weight": topology.weight[incoming]}
    return _filled(topology.links, r.LINK, link=incoming, down=NEVER, **ends, **nothing)
