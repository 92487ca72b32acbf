"""The `faults:` list. A fault says what it does through `Controls`, and returns how to undo it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, SerializeAsAny, model_validator

from netsim.base.config import Config
from netsim.base.errors import InputError
from netsim.base.plugins import Plugin
from netsim.base.units import TIME, Count, Duration, Probability
from netsim.graphs.names import Pair, SiteName
from netsim.graphs.topology import Topology
from netsim.network.attacks import Attack, Flip
from netsim.network.ledger import LINK_DOWN, PARTITION

T = TypeVar("T")
Undo = Callable[[], None]
# A stretch of being up or down. At zero, a fault would alternate for ever at one instant.
Spell = Annotated[Duration, Field(ge=1e-6)]


class Again(NamedTuple):
    """A copy of the message arrives so many seconds `after` it."""

    after: float


Effect = float | Again | None  # on a message: a delay in seconds, a copy, or None to drop it
Rule = Callable[[int, Any, str], Effect]  # is given the message's link, tag and phase


class Match(NamedTuple):
    """The messages that a rule is asked about: those that meet every condition given."""

    links: Sequence[int] | None = None
    tag: str | int | None = None
    phase: str | None = None
    nth: int | None = None  # only this one of them, counted from 1


class Controls(Protocol):
    """What the runtime lets a fault do. Overlapping faults stack."""

    def crash(self, site: int, *, for_good: bool) -> Undo: ...
    def crash_after(self, site: int, messages: int, *, for_good: bool) -> Undo: ...
    def pause(self, site: int) -> Undo: ...
    def slow(self, site: int, factor: float) -> Undo: ...
    def lie(self, site: int, attack: Attack) -> Undo: ...
    def cut(self, links: Sequence[int], cause: int) -> Undo: ...
    def intercept(self, rule: Rule, match: Match | None = None) -> Undo: ...
    def later(self, seconds: float, action: Undo, *, idle: bool = False) -> Undo:
        """Schedule `action`. If `idle`, it is no reason to keep a stalled run going."""


class Moment(Config):
    """When a fault begins or ends: a time such as `20s`, or a block with one of these keys."""

    time: Duration | None = Field(None, description="A virtual time.")
    iteration: int | None = Field(
        None, ge=0, description="When the first site records this step, counted from 0."
    )
    between: tuple[Duration, Duration] | None = Field(
        None, description="Two times, between which the seed draws one."
    )

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if sum(form is not None for form in (self.time, self.iteration, self.between)) != 1:
            raise InputError("give a time, or one of `iteration` and `between`")
        if self.between and self.between[1] < self.between[0]:
            raise InputError("the earlier time comes first", "between")
        return self

    def span(self) -> tuple[str, float, float]:
        """The unit, and the earliest and latest that this can be."""
        if self.iteration is not None:
            return "iteration", self.iteration, self.iteration
        return "time", *(self.between or (self.time or 0, self.time or 0))


def _read_moment(value: Any) -> Moment:
    return Moment.model_validate(value) if isinstance(value, dict | Moment) else _at_time(value)


def _at_time(value: Any) -> Moment:
    try:
        return Moment.parse({"time": value})
    except InputError as error:
        raise InputError(error.message) from None


def _write_moment(moment: Moment) -> Any:
    if moment.time is not None:
        return TIME.exact(moment.time)
    return moment.model_dump(mode="json", exclude_none=True)


When = Annotated[
    Moment,
    PlainValidator(_read_moment, json_schema_input_type=Duration | Moment),
    PlainSerializer(_write_moment),
]


class Fault(Plugin):
    """Something that goes wrong `at` one moment, `until` another or for good.

    Faults stack: a site or link is back when the last fault on it ends, slowdowns multiply, and
    delays add up. Random draws depend on a fault's place in the list, so add new ones at its end. A
    site that has returned can no longer crash or pause.
    """

    family: ClassVar[str] = "faults"
    hits_sites: ClassVar[bool] = False  # or else links

    at: When = Field(default_factory=lambda: Moment(time=0), description="When it begins.")
    until: When | None = Field(
        None,
        description="When it ends; by default never. If this comes before `at`, the fault never "
        "begins.",
    )

    @model_validator(mode="after")
    def _ends_after_it_starts(self) -> Self:
        if self.until:
            (unit, _, start), (end_unit, end, _) = self.at.span(), self.until.span()
            if unit == end_unit and end <= start:
                raise InputError("should come after `at`", "until")
        return self

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        """The sites or links that it acts on, by number."""
        raise NotImplementedError

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        raise NotImplementedError


def _find(look_up: Callable[[Any], T], names: Iterable[Any], key: str) -> list[T]:
    try:
        return [look_up(name) for name in names]
    except InputError as error:
        raise error.under(key) from None


class _Drawn(Fault):
    """A fault whose targets are listed, or else drawn from the seed."""

    count: Count | None = Field(None, description="In place of a list, draw so many at random.")
    fraction: Probability | None = Field(
        None, description="In place of a list, draw this share, and at least one."
    )

    def _draw(
        self, listed: object, name: str, among: int, rng: np.random.Generator
    ) -> list[int] | None:
        if sum(given is not None for given in (listed, self.count, self.fraction)) != 1:
            raise InputError(f"give one of `{name}`, `count` and `fraction`")
        if listed is not None:
            return None
        count = self.count or max(bool(self.fraction), round((self.fraction or 0) * among))
        if count > among:
            raise InputError(f"there are only {among} {name}", "count")
        return sorted(rng.permutation(among)[:count].tolist())


class SiteFault(_Drawn):
    hits_sites: ClassVar[bool] = True
    sites: tuple[SiteName, ...] | None = Field(None, description="The sites that it hits.")

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        drawn = self._draw(self.sites, "sites", topology.sites, rng)
        return drawn or sorted(set(_find(topology.index, self.sites or (), "sites")))


class Crash(SiteFault):
    """Sites lose their memory and inbox. At `until` they restart, with their `storage`.

    What they have sent still arrives. What reaches them while they are down is dropped.
    """

    kind: str = "crash"
    after_sending: Count | None = Field(
        None,
        description="Each crashes only as it has sent so many messages since `at`, even in the "
        "middle of a broadcast. The messages of rounds don't count.",
    )

    @property
    def for_good(self) -> bool:
        return self.until is None

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        if count := self.after_sending:
            return [controls.crash_after(site, count, for_good=self.for_good) for site in targets]
        return [controls.crash(site, for_good=self.for_good) for site in targets]


class Pause(SiteFault):
    """Sites run no code. Their messages wait in the inbox, and their timers fire afterwards.

    End a pause by a time. The neighbours wait for a paused site, so an iteration may never come.
    """

    kind: str = "pause"

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        return [controls.pause(site) for site in targets]


class Slow(SiteFault):
    """Stragglers: each `compute` that starts takes `factor` times as long."""

    kind: str = "slow"
    factor: float = Field(10, gt=0, le=1e6, description="How many times as long their work takes.")

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        return [controls.slow(site, self.factor) for site in targets]


class Lie(SiteFault):
    """Sites send false numbers, while their own code runs as usual. Metrics leave them out."""

    kind: str = "lie"
    attack: SerializeAsAny[Attack] = Field(default_factory=Flip, description="What they send.")

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        return [controls.lie(site, self.attack) for site in targets]


class Churn(SiteFault):
    """Sites crash and restart, each on its own, after exponentially distributed times."""

    kind: str = "churn"
    up: Spell = Field(description="The mean time between a restart and a crash.")
    down: Spell = Field(description="The mean time between a crash and a restart.")
    until: When = Field(description="When it ends, and all sites are up again.")

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        def churn(site: int, own: np.random.Generator) -> Undo:
            def lasts(down: bool) -> float:
                return own.exponential(self.down if down else self.up)

            return _alternate(controls, lambda: controls.crash(site, for_good=False), lasts, False)

        return [churn(*pair) for pair in zip(targets, rng.spawn(len(targets)), strict=True)]


class Partition(Fault):
    """Each group is cut off from everyone else. Messages on their way across are dropped too."""

    kind: str = "partition"
    groups: tuple[tuple[SiteName, ...], ...] = Field(min_length=1, description="Lists of sites.")
    one_way: bool = Field(
        False, description="Let each group still hear the sites that are in no group."
    )

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        side = np.zeros(topology.sites, int)
        for number, group in enumerate(self.groups, 1):
            for site, index in zip(group, _find(topology.index, group, "groups"), strict=True):
                if side[index] not in (0, number):
                    raise InputError(f"site {site!r} is in two groups", "groups")
                side[index] = number
        return topology.links_where(
            lambda a, b: (side[a] != side[b]) & ((side[a] > 0) | (not self.one_way))
        )

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        return [controls.cut(targets, PARTITION)]


class LinkDown(_Drawn):
    """Links carry nothing. Messages that would arrive meanwhile are dropped too."""

    kind: str = "link_down"
    links: tuple[Pair, ...] | None = Field(
        None, description="The links that it hits, as pairs of sites."
    )
    one_way: bool = Field(
        False, description="Cut only the way from the first site of a pair to the second."
    )

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        edges = [] if self.links else [(a, b) for a, b in topology.graph.edges() if a != b]
        drawn = self._draw(self.links, "links", len(edges), rng)
        pairs = self.links or [edges[place] for place in drawn or ()]

        def joining(pair: Pair) -> list[int]:
            return [topology.link(*pair)] if self.one_way else topology.both_ways(*pair)

        return sorted(set().union(*_find(joining, pairs, "links")))

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        return [controls.cut(targets, LINK_DOWN)]


class Flap(LinkDown):
    """Links go `down` for a time, then `up` for a time, again and again."""

    kind: str = "flap"
    down: Spell = Field(description="How long each outage lasts.")
    up: Spell = Field(description="How long the links work between outages.")

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        def lasts(down: bool) -> float:
            return self.down if down else self.up

        return [_alternate(controls, lambda: controls.cut(targets, LINK_DOWN), lasts, True)]


def _alternate(
    controls: Controls, fail: Callable[[], Undo], lasts: Callable[[bool], float], flapping: bool
) -> Undo:
    """Fail and recover in turn. Flapping starts down and wakes no site; churn does the opposite."""
    recover: Undo | None = None
    cancel: Undo

    def switch() -> None:
        nonlocal recover, cancel
        recover = recover() if recover else fail()
        cancel = controls.later(lasts(recover is not None), switch, idle=flapping)

    def stop() -> None:
        cancel()
        if recover:
            recover()

    if flapping:
        recover = fail()
    cancel = controls.later(lasts(flapping), switch, idle=flapping)
    return stop


class Drop(Fault):
    """Drop the messages that are sent while it holds, if they meet every condition given."""

    kind: str = "drop"
    sender: SiteName | None = Field(None, description="Only those from this site.")
    receiver: SiteName | None = Field(None, description="Only those to this site.")
    tag: str | int | None = Field(
        None, description="Only those with this tag. The messages of rounds have none."
    )
    phase: str | None = Field(None, description="Only those sent in this `site.phase`.")
    nth: Count | None = Field(
        None, description="Only this one of the matches, counted from 1 when the fault begins."
    )

    def targets(self, topology: Topology, rng: np.random.Generator) -> list[int]:
        if self.sender is not None and self.receiver is not None:
            return [topology.link(self.sender, self.receiver)]
        return topology.links_where(topology.joining(self.sender, self.receiver))

    def effect(self) -> Effect:
        return None

    def begin(self, controls: Controls, targets: list[int], rng: np.random.Generator) -> list[Undo]:
        match = Match(targets, self.tag, self.phase, self.nth)
        return [controls.intercept(lambda *_: self.effect(), match)]


class Delay(Drop):
    """Hold back the messages that meet every condition given. Later ones overtake them."""

    kind: str = "delay"
    by: Duration = Field(description="The extra delay.")

    def effect(self) -> Effect:
        return self.by


class Duplicate(Drop):
    """Deliver the messages that meet every condition given a second time."""

    kind: str = "duplicate"
    by: Duration = Field(0.0, description="How long after the message its copy arrives.")

    def effect(self) -> Effect:
        return Again(self.by)
