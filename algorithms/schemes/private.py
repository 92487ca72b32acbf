"""Bounded sums, a share of the noise at each site, and masks over a tree."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, model_validator

import netsim
from algorithms.common.learner import State
from algorithms.common.needs import FOR_A_TREE, Need
from algorithms.models.bounded import Bounds, directions
from algorithms.models.sums import Parameters, Sums
from algorithms.models.wavelets import random_wavelets
from algorithms.schemes.scheme import Scheme
from algorithms.schemes.tree import at_one_site
from algorithms.tasks.personal import Personal
from netsim import Count, Duration, InputError, Site, Topology
from netsim.protocols import Guarantee, PrivateSum, Traffic

SEARCH = 0.65  # the share of the budget that takes long steps; the rest averages the noise away
SETTLING = 9  # sums that must be left for a rare direction to be moved beside a busy one
GAIN = 1.7  # over `clip`, since clipped residuals understate the step
MOMENTUM = 0.6
DECAY = 4  # the last step is this much shorter
CAUTION = 10  # noise in a pull counts as this much usage, so rare directions don't chase it
SUMS, FEWEST_SUMS = 1.7, 4  # so many sums pay, over the square root of the noise's level
CHEAP, RUINOUS = 0.016, 0.1  # levels of noise; see `_level`


class Private(Scheme):
    """Differential privacy, and no centre to trust. Every row counts alike.

    Under `per_class` it learns all classes at once, since they can share each release. The state
    then holds their directions one class after another.
    """

    task: ClassVar[type[netsim.Task]] = Personal
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "usage", "evidence")
    baseline: ClassVar = at_one_site

    kind: str = "private"
    iterations: Count = Field(40, description="Sums that share the budget, failed ones included.")
    fewer_sums: bool = Field(
        False,
        description="Let a sum take several iterations' budget, where more sums would only cost "
        "bytes. By default it is true unless `iterations` is given.",
    )
    epsilon: float = Field(gt=0, le=1000, description="The privacy loss of the whole run.")
    delta: float = Field(1e-6, ge=1e-20, lt=1, description="The allowance for a greater loss.")
    colluders: int = Field(1, ge=0, description="The most sites that may pool what they know.")
    rows_per_person: Count | None = Field(
        None, description="A person, or a file that is cut, counts for at most so many rows."
    )
    clip: float = Field(0.3, ge=0.1, le=1, description="The longest residual of a unit sample.")
    system_noise: bool = Field(
        False,
        description="Take the noise from the system in the emulator too. No run then repeats, and "
        "the model in the result's folder `public` may be published.",
    )
    quorum: Count | None = Field(None, description="The fewest sites that go on; by default most.")
    patience: Duration = Field(60, description="How long emulated sites wait for a quorum.")

    @model_validator(mode="before")
    @classmethod
    def _fewer_by_default(cls, keys: Any) -> Any:
        return {"fewer_sums": "iterations" not in keys} | keys if isinstance(keys, dict) else keys

    def needs(self) -> set[Need]:
        return {*FOR_A_TREE, "exact"}

    def ends_alike(self) -> bool:
        return True

    def guarantee(self) -> Guarantee:
        return Guarantee(
            epsilon=self.epsilon,
            delta=self.delta,
            colluders=self.colluders,
            releases=self.iterations,
            unit="person" if self.rows_per_person else "row",
            system_noise=self.system_noise,
            covers_model=True,
        )

    @property
    def _classes(self) -> int:
        return self._part[1]

    def sample_length(self, site: Site) -> int:
        return _by_class(site)[0].shape[1]

    def initial_dictionary(self, site: Site, dim: int) -> np.ndarray:
        """Other schemes can start from samples, but that would publish them."""
        model, starts = self.model, []
        for label, rows in enumerate(_by_class(site)):
            rng, shape = site.shared_stream("dictionary", label), getattr(rows, "cut_shape", ())
            if self.init:
                starts.append(Scheme.initial_dictionary(self.part(label, self._classes), site, dim))
            elif model.interchangeable:
                wavelets = random_wavelets(rng, model.size, shape or (dim,))
                starts.append(model.settled(wavelets, model.start(rng, shape or (dim,))))
            else:
                starts.append(model.start(rng, shape or (dim,)))
        return np.concatenate(starts)

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        classes = _by_class(site)
        if self.rows_per_person and getattr(classes[0], "persons", None) is None:
            raise InputError("needs data.person, to say whose each row is", "rows_per_person")
        most = self.rows_per_person or getattr(classes[0], "rows_per_person", 1)
        bounds = self._bounds(most, atoms.shape[1])
        own = {"bounds": bounds, "groups": list(_groups(classes, gaps=not bounds.final))}
        usage = np.zeros(self._classes * (self.model.size + self.model.tallies))
        return super().start(site, atoms) | own | {"usage": usage, "evidence": 0}

    def connect(self, site: Site) -> PrivateSum:
        return PrivateSum(site, self.guarantee(), quorum=self.quorum, patience=self.patience)

    async def iterate(self, site: Site, secure: PrivateSum, state: State, t: int) -> int:
        try:
            await self._next_sum(site, secure, state)
            done = min(secure.attempts, self.iterations)
        except TimeoutError as error:
            site.warn(f"{self.kind} stopped early: {error}; see algorithm.quorum")
            done = self.iterations
        if done == self.iterations and not state.evidence:
            site.warn(f"no sum of {self.kind} succeeded, so the model is still its random start")
        state.epsilon_spent = secure.epsilon_spent
        return done

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        return super().readings(site, state) | {"epsilon_spent": state.epsilon_spent}

    async def _next_sum(self, site: Site, secure: PrivateSum, state: State) -> None:
        """Try until a sum succeeds or the budget is spent."""
        while secure.is_new or not secure.is_spent:
            if secure.is_new:
                await self._agree(site, secure, state)
                continue
            releases, sums = self._releases(secure, state), await self._sums(site, state)
            known = np.zeros_like(sums)  # usage changes slowly, and its change takes fewer bits
            if not state.bounds.final:
                known[..., -1] = self._apart(state.usage / state.bounds.usage)
            if (change := await secure.sum(sums - known / secure.members, releases)) is not None:
                self._step(site, state, known + change, secure, releases)
                state.evidence += secure.members * releases
                return

    async def _agree(self, site: Site, secure: PrivateSum, state: State) -> None:
        """When trees merge, the one whose parameters most sites have added to prevails."""
        own = state.dictionary.astype("f4"), state.usage.astype("f4")

        def worth(offer: Any) -> int:
            """Its evidence, or 0 unless it has the form of this site's own."""
            match offer:
                case (int(evidence), *arrays) if [*map(_form, arrays)] == [*map(_form, own)]:
                    return evidence
            return 0

        with site.phase("catch_up"):
            best: Any = await secure.agree((state.evidence, *own) if state.evidence else (), worth)
        if worth(best) > 0:
            state.evidence, target, state.usage = (
                best[0],
                best[1].astype(float),
                best[2].clip(min=0),
            )
            pairs = zip(self._apart(target), self._apart(state.dictionary), strict=True)
            state.dictionary = np.concatenate([self.model.settled(*pair) for pair in pairs])
        state.last_move = 0 * state.dictionary

    def _releases(self, secure: PrivateSum, state: State) -> int:
        """How much of the budget the next sum takes. That follows from earlier totals alone."""
        if state.bounds.final:
            return secure.left
        if not self.fewer_sums:
            return 1
        usage, dim = float(state.usage.mean(dtype=float)), state.dictionary.shape[1]
        level = self._level(secure.members, state.bounds, dim, usage) if state.evidence else 0.01
        each = round(self.iterations / self._sums_that_pay(level))
        return each if secure.left >= 1.5 * each else secure.left

    def _sums_that_pay(self, level: float) -> float:
        return min(max(SUMS / math.sqrt(level), FEWEST_SUMS), self.iterations)

    async def _sums(self, site: Site, state: State) -> np.ndarray:
        """Each class's bounded sums. One individual moves all of them together by at most 1."""
        sums: list[Any] = [0] * self._classes
        classes = self._states(state)
        for label, weight, rows, persons in state.groups:
            codes = await self.encode(site, rows, classes[label])
            sums[label] += weight * state.bounds.sums(codes, persons)
        return np.array(sums)

    def _step(
        self, site: Site, state: State, total: np.ndarray, secure: PrivateSum, releases: int
    ) -> None:
        """From released values alone, so it costs no privacy, and all sites do the same."""
        classes, bounds = self._states(state), state.bounds
        settled = (secure.attempts / self.iterations - SEARCH) / (1 - SEARCH)
        for own, sums in zip(classes, map(bounds.split, total), strict=True):
            if bounds.final:
                target, own.usage = self.model.step(Parameters(own.dictionary, own.usage), sums)
                own.dictionary = self.model.settled(target, own.dictionary)
                continue
            self._follow(own, sums, bounds.pull * secure.deviation / math.sqrt(releases), settled)
            if state.evidence and settled <= 0 and secure.left >= SETTLING * releases:
                self.split(site, own, secure.attempts)
        for name in ("dictionary", "usage", "last_move"):
            setattr(state, name, np.concatenate([getattr(own, name) for own in classes]))

    def _follow(self, state: State, sums: Sums, noise: float, settled: float) -> None:
        """Move along a pull with this much `noise` an entry. After the search, `settled` is > 0."""
        usage, caution = sums.usage.clip(min=0), CAUTION * noise * math.sqrt(sums.pull.shape[1])
        step = GAIN / self.clip * Sums(sums.pull, usage + caution).move()
        move = step / (1 + DECAY * settled) if settled > 0 else step + MOMENTUM * state.last_move
        state.dictionary = self.model.settled(state.dictionary + move, state.dictionary)
        state.usage, state.last_move = usage, move

    def _apart(self, array: np.ndarray) -> list[np.ndarray]:
        return np.split(array, self._classes)

    def _states(self, state: State) -> list[State]:
        """A state for each class."""
        arrays = map(self._apart, (state.dictionary, state.usage, state.last_move))
        return [State(dictionary=d, usage=u, last_move=m) for d, u, m in zip(*arrays, strict=True)]

    def _bounds(self, rows_per_person: int, dim: int) -> Bounds:
        bounds = self.model.bounds(self.clip, rows_per_person)
        if bounds is None or (self.model.tallies and type(bounds) is Bounds):
            lacks = "its tallies" if bounds else "its sums"
            raise InputError(
                f"{self.model.kind} has no `bounds` for {lacks}, so nothing limits how far one "
                "person moves them, and no noise could hide that",
                "model",
            )
        too_long = bounds.final and dim > self.model.one_sum
        return Bounds(self.clip, rows_per_person) if too_long else bounds

    def check(self, topology: Topology, task: Personal) -> list[str]:  # type: ignore[override]
        warnings = super().check(topology, task)
        if (self.quorum or 0) > topology.sites:
            raise InputError(f"is more than the {topology.sites} sites that there are", "quorum")
        task.check_persons(self._entries(task))
        if self.init:
            warnings.append("the guarantee does not cover what algorithm.init says of the data")
        if task.is_whole and self.delta * sum(task.units) >= 1:
            warnings.append(
                f"algorithm.delta is so large that publishing one of the {sum(task.units):,} "
                f"{task.guarantee().unit}s outright would satisfy it"
            )
        enough, verdict = self.enough_data(topology, task, 0)
        return warnings + [verdict] * (task.is_whole and not enough)

    def remarks(self, topology: Topology, task: Personal) -> list[str]:
        enough, verdict = self.enough_data(topology, task, 0)
        return [verdict] * (task.is_whole and enough)

    def enough_data(self, topology: Topology, task: Personal, elsewhere: int) -> tuple[bool, str]:
        count, unit = sum(task.units) + elsewhere, task.guarantee().unit
        level = self._expected_level(topology, task, count)
        cheap = RUINOUS if self._bounds(1, task.dim).final else CHEAP  # one sum adds up no errors
        facts = f"noise is {level:.1%} of an average direction's evidence from {count:,} {unit}s"
        if level <= cheap:
            return True, f"The data is enough for epsilon {self.epsilon:g}: {facts}."
        ruinous = level > cheap * RUINOUS / CHEAP
        cost = "learning alone may be better" if ruinous else "expect a higher error"
        needed = float(f"{level / cheap * max(count, 1):.2g}")
        return False, (
            f"the data is too little for epsilon {self.epsilon:g}: {facts}, so {cost}; it takes "
            f"about {needed:,.0f} {unit}s, or a smaller model, or a greater epsilon"
        )

    def _level(self, sites: int, bounds: Bounds, dim: int, usage: float) -> float:
        """About how far, in radians, the whole budget's noise turns a direction of this usage."""
        noise = self.guarantee().deviation(sites) / math.sqrt(self.iterations)
        return noise * bounds.pull * math.sqrt(dim) / max(usage, 1e-3)

    def _expected_level(self, topology: Topology, task: Personal, individuals: int) -> float:
        """Individuals at other sites are taken to have as many rows as those here."""
        each = task.counted_rows / sum(task.units) if sum(task.units) else task.rows_per_person
        usage = individuals * each / (self.model.size * self._classes)
        bounds = self._bounds(task.rows_per_person, task.dim)
        return self._level(topology.sites, bounds, task.dim, usage)

    def _entries(self, task: Personal) -> int:
        return self._classes * self._bounds(1, task.dim).entries(self.model.size, task.dim)

    def traffic(self, topology: Topology, task: Personal) -> Traffic:
        level = self._expected_level(topology, task, sum(task.units))
        sums = round(self._sums_that_pay(level)) if self.fewer_sums else self.iterations
        sums, signal = (1, 0.4) if self._bounds(1, task.dim).final else (sums, 0.08)  # as measured
        size = math.hypot(1, signal / level / math.sqrt(sums))
        return PrivateSum.traffic(topology.sites, self._entries(task), sums, size)


class _Group(NamedTuple):
    """Rows of one class, whose bounded sums count with this weight."""

    label: int
    weight: float
    rows: np.ndarray
    persons: np.ndarray | None  # a number from 0 up for each row


def _by_class(site: Site) -> list[Any]:
    return site.data if isinstance(site.data, list) else [site.data]


def _groups(classes: list[Any], gaps: bool) -> Iterator[_Group]:
    """A person with rows in several classes has one bound for all, so counts for less in each.

    Without `gaps`, a missing entry counts as zero.
    """
    names = [getattr(rows, "persons", None) for rows in classes]
    named = [np.unique(own) for own in names if own is not None]
    everyone, counts = np.unique_counts(np.concatenate(named or [np.zeros(0)]))
    for label, (data, own) in enumerate(zip(classes, names, strict=True)):
        rows = directions(data) if gaps else np.nan_to_num(directions(data))
        if own is None:
            yield _Group(label, 1, rows, None)
            continue
        spread = counts[np.searchsorted(everyone, own)]
        for count in {1, *spread.tolist()}:
            persons = np.unique_inverse(own[spread == count])[1]
            yield _Group(label, count**-0.5, rows[spread == count], persons)


def _form(array: Any) -> Any:
    is_sound = isinstance(array, np.ndarray) and array.dtype == "f4" and np.isfinite(array).all()
    return array.shape if is_sound else None
