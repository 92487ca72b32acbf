"""Looks for faults that break a program, led by what the program does, and keeps the fewest."""

from __future__ import annotations

import io
import itertools
import random
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NoReturn

import networkx as nx
from pydantic import Field, field_validator
from ruamel.yaml import YAML

from netsim.base.config import Block, Config
from netsim.base.errors import InputError, suggest
from netsim.base.units import SECOND, Count, Duration, nanoseconds
from netsim.emulator.outcome import Outcome
from netsim.experiment.result import Result
from netsim.graphs.topology import Topology
from netsim.report.text import counted
from netsim.testing.candidates import KINDS, Candidates, Fault, Reach
from netsim.testing.story import as_test, story
from netsim.testing.subject import Runnable, Subject
from netsim.testing.trials import Check, Invariant, Judge, Trial

FEWEST_RUNS, MOST_RUNS, EVENTS = 200, 5000, 500_000  # by default, as many runs as the events allow
PAIRS = 12  # times as many runs as for schedules of each other length
HUNG = 100  # times as long as the calm run, and at least a minute


class Counterexample(AssertionError):
    """What `search_faults` raises when it finds a schedule that breaks the program.

    Attributes:
        faults: The schedule, which `replay` and `simulate` take as `faults`.
        result: The outcome or result of the failing run, whose `trace` has every message.
    """

    faults: list[Fault]
    result: Outcome | Result


class _Options(Config):
    kinds: tuple[str, ...] = Field(min_length=1)
    examples: Count | None
    max_faults: Count
    horizon: Duration | None
    timeout: Duration | None

    @field_validator("kinds")
    @classmethod
    def _known(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        for kind in kinds:
            if kind not in KINDS:
                raise InputError(f"unknown kind {kind!r}; {suggest(kind, KINDS)}")
        return tuple(kind for kind in KINDS if kind in kinds)


def search_faults(
    program: Runnable,
    graph: nx.Graph | Topology | None = None,
    *,
    check: Check | None = None,
    invariant: Invariant | None = None,
    kinds: Sequence[str] = KINDS,
    examples: int | None = None,
    max_faults: int = 4,
    permanent: bool = False,
    horizon: str | float | None = None,
    timeout: str | float | None = None,
    **arguments: Any,
) -> int:
    """Try many schedules of faults; raise a `Counterexample`, or return how many were tried.

    A run fails if it stalls, a site raises, the ledger is unbalanced, it outlasts `timeout`, or
    `check` or `invariant` raises or returns False. The first run has no added faults, and must
    pass. If none fails, it prints how much it covered.

    Args:
        program: A coroutine function, with its `graph`; or else a scenario, as a path or a dict.
        check: A function that is given the `Outcome`, or a scenario's `Result`.
        invariant: A function that must hold after every `site.record` and every crash. It is given
            a dict by site id of the values that each has recorded since it last started.
        kinds: The faults to try. A "crash" is for good, and a "restart" is one that ends.
        examples: How many schedules to try; by default from 200 for a long program or a scenario
            to 5,000 for a short one. Shrinking a failure runs more.
        max_faults: The most faults in one schedule.
        permanent: Let faults of links, and "slow", last for good.
        horizon: Faults start within this time, and last at most as long. By default they may
            outlast any timer that the program sets.
        timeout: The virtual time after which a run counts as hung, unless `stop` sets one. By
            default 100 times the first run, its last timer or the horizon, and at least a minute.
        **arguments: Those of `netsim.simulate`, or `set` for a scenario. Their seed also seeds the
            search, and their faults stay in every schedule.
    """
    __tracebackhide__ = True
    given = {"kinds": kinds, "examples": examples, "max_faults": max_faults}
    options = _Options.parse({**given, "horizon": horizon, "timeout": timeout})
    subject = Subject(program, graph, arguments)
    judge = Judge(subject, check, invariant, options.timeout)
    if (calm := judge([])).complaint:
        _report(judge, calm, "It fails before the search adds any fault.")
    timers = (event.value / SECOND for event in calm.trace.events if event.kind == "timer")
    span = max(calm.result.virtual_time_s, options.horizon or max(timers, default=0))
    judge.timeout = options.timeout or max(60, HUNG * span)
    # A tenth of the timeout leaves time to recover from several faults in a row.
    longest = options.horizon or subject.conditions.stop.virtual_time or judge.timeout / 10
    reach = Reach(options.kinds, permanent, nanoseconds(longest), bool(options.horizon))
    affordable = EVENTS // (len(calm.trace.events) + 1) if callable(program) else 0
    runs = options.examples or min(max(FEWEST_RUNS, affordable), MOST_RUNS)
    search = _Search(judge, reach, options.max_faults, calm)
    smallest = None
    for trial in itertools.islice(search.trials(runs), runs):
        if trial.complaint:  # other faults may yet do the same with fewer
            smallest = _shrunk(judge, trial)
            search.keep_below(len(smallest.faults))
    if smallest:
        _report(judge, smallest)
    print(search.coverage())
    return search.sizes.total()


def replay(
    program: Runnable,
    graph: nx.Graph | Topology | None = None,
    *,
    faults: Iterable[Block],
    check: Check | None = None,
    invariant: Invariant | None = None,
    timeout: str | float | None = None,
    **arguments: Any,
) -> Outcome | Result:
    """Run once under `faults`, and judge it as `search_faults` does, whose arguments these are.

    It raises a `Counterexample`, or returns the result. The faults replace a scenario's own.
    """
    __tracebackhide__ = True
    given = {"kinds": KINDS, "examples": None, "max_faults": 1, "horizon": None}
    seconds = _Options.parse({**given, "timeout": timeout}).timeout
    subject = Subject(program, graph, arguments)
    subject.faults = list(faults)
    judge = Judge(subject, check, invariant, seconds)
    if (trial := judge([])).complaint:
        _report(judge, trial)
    return trial.result


class _Search:
    """Adds one fault at a time, to the calm run and then to each run that did something new."""

    def __init__(self, judge: Judge, reach: Reach, most_faults: int, calm: Trial) -> None:
        self.sizes = Counter[int]()  # how many schedules of each length have been tried
        self._judge, self._reach = judge, reach
        self._rng = random.Random(judge.subject.conditions.seed)
        self._tried: set[frozenset[str]] = set()
        self._seen = calm.behaviours()
        self._new_runs = 0
        self._singles = list(itertools.islice(self._after(calm), 10 * MOST_RUNS))
        # For each length, the sources of schedules, which take turns.
        self._open: list[deque[Iterator[list[Fault]]]] = [deque() for _ in range(most_faults)]
        self._open[0].append(iter(self._singles))

    def trials(self, runs: int) -> Iterator[Trial]:
        """Single faults get up to half the runs first. After that, most go to pairs."""
        while any(self._open):
            lengths = [place for place, sources in enumerate(self._open) if sources]
            if lengths[0] or self.sizes[1] >= runs / 2:
                lengths = self._rng.choices(lengths, [PAIRS if n == 1 else 1 for n in lengths])
            sources = self._open[lengths[0]]
            for faults in itertools.islice(source := sources.popleft(), 1):
                sources.append(source)
                yield self._try(faults)

    def keep_below(self, length: int) -> None:
        del self._open[length - 1 :]

    def coverage(self) -> str:
        single, more = self.sizes[1], self.sizes.total() - self.sizes[1]
        among = f"{'at least ' * (len(self._singles) == 10 * MOST_RUNS)}{len(self._singles):,}"
        left = "`examples` sets how many are tried" if any(self._open) else "none is left to try"
        return (
            f"Nothing failed under {single:,} of the {among} single faults that the calm run "
            f"suggests, or under {counted(more, 'schedule')} of more. In {self._new_runs:,} of "
            f"these runs a site did something new, and {left}."
        )

    def _try(self, faults: list[Fault]) -> Trial:
        trial = self._judge(faults)
        self.sizes[len(faults)] += 1
        if new := trial.behaviours() - self._seen:
            self._seen |= new
            self._new_runs += 1
            if len(faults) < len(self._open):
                self._open[len(faults)].append(self._later(faults))
        return trial

    def _later(self, faults: list[Fault]) -> Iterator[list[Fault]]:
        """The run is made again when its turn comes, since most never get one."""
        yield from self._after(self._judge(faults))

    def _after(self, trial: Trial) -> Iterator[list[Fault]]:
        faults = trial.faults
        schedules = ([*faults, it] for it in Candidates(trial.trace, self._reach, self._rng))
        return filter(self._is_untried, schedules)

    def _is_untried(self, faults: list[Fault]) -> bool:
        key = frozenset(map(repr, faults))
        is_untried = key not in self._tried and len(key) == len(faults)
        self._tried.add(key)
        return is_untried


def _shrunk(judge: Judge, trial: Trial) -> Trial:
    """The fewest of its faults under which the program still fails."""
    for count in range(1, len(trial.faults)):
        for faults in itertools.combinations(trial.faults, count):
            if (smaller := judge(list(faults))).complaint:
                return smaller
    return trial


def _report(judge: Judge, trial: Trial, remark: str = "") -> NoReturn:
    __tracebackhide__ = True
    subject = judge.subject
    faults = [*subject.faults, *trial.faults]
    if trial.faults and not judge(trial.faults).complaint:
        remark = "It failed once only; try `assert_deterministic`."
    tests = {"check": judge.check, "invariant": judge.invariant}
    hung = {"timeout": judge.timeout} if trial.result.status == "budget" else {}
    others = {name: it for name, it in (tests | hung | subject.arguments).items() if it is not None}
    others.pop("faults", None)
    print(as_test(subject.given, others, faults))  # pytest shows this without an error's margin
    block = f"seed: {subject.conditions.seed}\n{_as_yaml(faults)}"
    parts = trial.complaint, remark, story(trial, faults), f"This replays it:\n\n{block}"
    failure = Counterexample("\n\n".join(filter(None, parts)))
    failure.faults, failure.result = faults, trial.result
    raise failure from None


def _as_yaml(faults: list[Fault]) -> str:
    """A fault a line, as scenarios have them."""
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.default_flow_style, yaml.width = True, 10_000
    for fault in faults:
        text.write("  - ")
        yaml.dump(fault, text)
    return f"faults:\n{text.getvalue()}" if faults else "faults: []\n"
