"""Bounded sums, a share of the noise at each site, and masks over a tree."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

import netsim
from algorithms.common.learner import State
from algorithms.common.needs import FOR_A_TREE, Need
from algorithms.models.bounded import Bounds, groups
from algorithms.models.sums import Parameters, Sums
from algorithms.models.wavelets import random_wavelets
from algorithms.schemes.scheme import Scheme
from algorithms.schemes.spending import Spending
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
        spending = self._spending(most, atoms.shape[1])
        own: dict[str, Any] = {"spending": spending, "bounds": spending.bounds}
        own["groups"] = list(groups(classes))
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
            usage = float(state.usage.mean(dtype=float)) if state.evidence else None
            releases = state.spending.next_releases(secure, usage)
            sums = await self._sums(site, state)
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
            state.evidence, target, state.usage = best[0], best[1].astype(float), best[2].clip(0)
            pairs = zip(self._apart(target), self._apart(state.dictionary), strict=True)
            state.dictionary = np.concatenate([self.model.settled(*pair) for pair in pairs])
        state.last_move = 0 * state.dictionary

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
            noise = secure.deviation / math.sqrt(releases)
            self._follow(own, sums, bounds.pull * noise, settled)
            # A tally that noise took to zero would pass for an exact fit, which no row meets.
            own.usage[self.model.size :] += bounds.usage * noise
            if state.evidence and settled <= 0 and secure.left >= SETTLING * releases:
                self.split(site, own, secure.attempts)
        for name in ("dictionary", "usage", "last_move"):
            setattr(state, name, np.concatenate([getattr(own, name) for own in classes]))

    def _follow(self, state: State, sums: Sums, noise: float, settled: float) -> None:
        """Move along a pull with this much `noise` an entry. After the search, `settled` is > 0."""
        usage, caution = sums.usage, CAUTION * noise * math.sqrt(sums.pull.shape[1])
        if state.usage.any() and not self.model.tallies:
            usage = (usage + state.usage) / 2  # or noise alone makes good directions look rare
        usage = usage.clip(min=0)
        step = GAIN / self.clip * Sums(sums.pull, usage + caution).move()
        move = step / (1 + DECAY * settled) if settled > 0 else step + MOMENTUM * state.last_move
        state.dictionary = self.model.settled(state.dictionary + move, state.dictionary)
        state.usage, state.last_move = usage, move

    def _apart(self, array: np.ndarray) -> np.ndarray:
        """With the classes on a new first axis."""
        return array.reshape(self._classes, -1, *array.shape[1:])

    def _states(self, state: State) -> list[State]:
        """A state for each class."""
        arrays = map(self._apart, (state.dictionary, state.usage, state.last_move))
        return [State(dictionary=d, usage=u, last_move=m) for d, u, m in zip(*arrays, strict=True)]

    def _spending(self, rows_per_person: int, dim: int) -> Spending:
        model, bounds = self.model, self.model.bounds(self.clip, rows_per_person)
        if bounds is None or (model.tallies and type(bounds) is Bounds):
            raise InputError(
                f"{model.kind} has no `bounds` for its {'tallies' if bounds else 'sums'}, so "
                "nothing limits how far one person moves them, and no noise could hide that",
                "model",
            )
        if bounds.final and dim > model.one_sum:
            bounds = Bounds(self.clip, rows_per_person)
        return Spending(self.guarantee(), bounds, self.fewer_sums, self._classes, model.size, dim)

    def check(self, topology: Topology, task: Personal) -> list[str]:  # type: ignore[override]
        warnings = super().check(topology, task)
        if (self.quorum or 0) > topology.sites:
            raise InputError(f"is more than the {topology.sites} sites that there are", "quorum")
        spending = self._spending(task.rows_per_person, task.dim)
        task.check_persons(spending.entries)
        if task.data.missing and spending.bounds.final:
            raise InputError(
                f"the data has gaps, which the one private sum of {self.model.kind} would take "
                "for zeros; the model subspaces, with a count of 1, learns around them",
                "model",
            )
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
        spending = self._spending(task.rows_per_person, task.dim)
        return spending.verdict(topology.sites, task, elsewhere)

    def traffic(self, topology: Topology, task: Personal) -> Traffic:
        return self._spending(task.rows_per_person, task.dim).traffic(topology.sites, task)


def _by_class(site: Site) -> list[Any]:
    return site.data if isinstance(site.data, list) else [site.data]


def _form(array: Any) -> Any:
    is_sound = isinstance(array, np.ndarray) and array.dtype == "f4" and np.isfinite(array).all()
    return array.shape if is_sound else None
