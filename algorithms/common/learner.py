"""The one driver that starts, restarts and records every method."""

from __future__ import annotations

from contextlib import AbstractAsyncContextManager, nullcontext
from types import SimpleNamespace as State
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from pydantic import Field

import netsim
from algorithms.common.given import AtomsFile, given_atoms
from algorithms.common.needs import Need, check_needs
from algorithms.data.stream import batch_warning
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from algorithms.tasks.representation import Representation
from netsim import Count, InputError, Site, Topology
from netsim.protocols import CatchUp

__all__ = ["Learner", "State"]

RUNAWAY = 1e9  # directions have about unit length, so an entry this large has diverged


class Learner(netsim.Algorithm):
    """The base of every method. Write `iterate`; starting, restarting and recording are done here.

    All that a site carries from one iteration to the next is an attribute of one `state`:
    `dictionary`, the model's directions; `done`, the iterations so far; and what `start` and
    `begin` add. After a crash, what is neither `shared` nor `kept` starts afresh.

    Attributes:
        shared: The attributes that a restarted site gets from a neighbour. They are sent as a dict
            or, for a single string, as the bare value. With None, no neighbour is asked.
        kept: The attributes that it takes from its own storage. They are stored without a copy, so
            a change in place is kept at once.
        in_place: Whether `iterate` may change the entries of `state.dictionary`. If it only ever
            puts a new array there, the last one needs no copy.
    """

    task: ClassVar[type[netsim.Task]] = Representation
    shared: ClassVar[tuple[str, ...] | str | None] = ("dictionary",)
    kept: ClassVar[tuple[str, ...]] = ()
    in_place: ClassVar[bool] = True

    iterations: Count = Field(100, description="How often each site updates its dictionary.")
    init: AtomsFile | None = Field(
        None, description="The first atoms: a file with one in each row, or a result's folder."
    )

    _part: tuple[int, int] = (0, 1)  # its number, and of how many dictionaries in `init`

    if TYPE_CHECKING:

        @property
        def model(self) -> Model:
            """What it learns."""

    def needs(self) -> set[Need]:
        """What a scenario must have for it to run. Any other is refused, with the reason.

        A graph may have to be "undirected", "still" or "unscheduled". Messages may have to be
        "exact", or at least "whole", which rules out codecs that leave a part for later. Data may
        have to be "gapless".
        """
        return {"gapless"}

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        """The first values of the method's own variables, given the first dictionary."""
        return {}

    def connect(self, site: Site) -> AbstractAsyncContextManager[Any]:
        """Opens the `link` that `iterate` talks over; by default that is the site itself."""
        return nullcontext(site)

    async def begin(self, site: Site, link: Any, state: State) -> None:
        """Work to do once in each life of the site, before it iterates."""

    async def iterate(self, site: Site, link: Any, state: State, t: int, /) -> int | None:
        """Update `state` by iteration t. To skip ahead, return how many iterations are done."""
        raise NotImplementedError

    async def converged(self, site: Site, before: np.ndarray, after: np.ndarray, t: int) -> bool:
        """Whether to stop early, now that iteration t has moved the dictionary like this."""
        return False

    async def between(self, site: Site, link: Any, state: State) -> None:
        """Work to do after an iteration is recorded, and before its result is stored."""

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        """Numbers and arrays to record beside the dictionary."""
        return {}

    async def run(self, site: Site) -> np.ndarray:
        catch_up = CatchUp[Any](site) if self.shared is not None else None
        state = site.memory.get("state") or await self._first_state(site, catch_up)
        async with self.connect(site) as link:
            if "state" not in site.memory:  # or else the run is resumed from a checkpoint
                await self.begin(site, link, state)
                site.memory["state"] = state
            while (t := state.done) < self.iterations:
                if catch_up:
                    await catch_up.keep_pace()
                before = state.dictionary.copy() if self.in_place else state.dictionary
                state.done = await self.iterate(site, link, state, t) or t + 1
                if not self._record(site, state):
                    site.warn(f"{self.kind} diverged, and stopped early; take smaller steps")
                    state.dictionary = before
                    break
                if await self.converged(site, before, state.dictionary, t):
                    state.done = self.iterations
                del before  # or every site would hold it while it waits for the others
                await self.between(site, link, state)
                site.storage.update({name: getattr(state, name) for name in self.kept})
                if catch_up:
                    catch_up.offer(state.done, self._handover(state))
                site.checkpoint()
        return site.memory.pop("state").dictionary

    async def _first_state(self, site: Site, catch_up: CatchUp | None) -> State:
        """The state in which this life of the site begins."""
        atoms = self.initial_dictionary(site, self.sample_length(site))
        state = State(**{"dictionary": atoms, "done": 0} | self.start(site, atoms))
        for name in self.kept:
            setattr(state, name, site.storage.setdefault(name, getattr(state, name)))
        if catch_up:
            state.done, handed = await catch_up.resume(self._handover(state))
            vars(state).update({self.shared: handed} if isinstance(self.shared, str) else handed)
            if state.done:
                self._record(site, state)
        return state

    def _handover(self, state: State) -> Any:
        if isinstance(self.shared, str):
            return getattr(state, self.shared)
        return {name: getattr(state, name) for name in self.shared or ()}

    def _record(self, site: Site, state: State) -> bool:
        """Show the observer the state, if it is sound, and say whether it is."""
        values = {"dictionary": state.dictionary, **self.readings(site, state)}
        arrays = [value for value in values.values() if isinstance(value, np.ndarray)]
        if sound := all(map(_is_tame, arrays)):
            site.record(state.done - 1, **values)
        return sound

    def sample_length(self, site: Site) -> int:
        """The length of the site's samples."""
        return site.data.shape[1]

    def initial_dictionary(self, site: Site, dim: int) -> np.ndarray:
        """The first atoms, the same at every site and in the baselines: `init`, or random ones."""
        if self.init:  # it has been checked, and a baseline may take only some of it
            first, size = self._part[0] * self.model.size, self.model.size
            return self.model.project(given_atoms(self.init, None, dim)[first : first + size])
        shape = getattr(site.data, "cut_shape", None) or (dim,)
        return self.model.start(site.shared_stream("dictionary"), shape)

    def part(self, number: int, count: int) -> Self:
        """The learner of one of `count` dictionaries, which `init` holds one after another."""
        learner = self.model_copy()
        learner._part = number, count  # noqa: SLF001 (of its own copy)
        return learner

    def check(self, topology: Topology, task: Representation) -> list[str]:
        check_needs(self, self.needs(), topology, missing := task.data.missing)
        self.check_model(task.dim)
        if self.init:
            given_atoms(self.init, self._part[1] * self.model.size, task.dim)
        if missing:
            _check_takes_gaps(self.model, task.data.cut_shape)
        gaps = f"{missing:,} values are missing; each row is learned from and scored on the rest"
        return batch_warning(self, task) + [gaps] * bool(missing)

    def check_model(self, dim: int) -> None:
        """Raise `InputError`, under the right key, if the model does not suit rows this long."""
        self.model.check(dim)

    def work(self, topology: Topology, task: Representation) -> float:
        coding = task.training_samples * self.model.size * (task.dim + 30) * 0.2e-9
        return self.iterations * (coding + topology.sites * self.model.size * 20e-6)

    def memory(self, topology: Topology, task: Representation) -> float:
        dictionaries = 6 * topology.sites * self.model.size * task.dim
        return 8 * (dictionaries + 3 * task.dim * task.training_samples + self.model.size**2)


def _is_tame(array: np.ndarray) -> bool:
    """Its length is the quicker to find, and usually settles it."""
    is_short = array.dtype == float and np.vdot(array, array) < RUNAWAY**2
    return bool(is_short or (np.abs(array) < RUNAWAY).all())


def _check_takes_gaps(model: Model, shape: tuple[int, ...]) -> None:
    """A user's model may not have thought of them, and would then learn nothing."""
    directions = model.start(np.random.default_rng(0), shape)
    row = directions[:1].copy()
    row[0, 0] = np.nan
    codes = model.encode(row, Parameters(directions, np.ones(model.size + model.tallies)))
    if not np.isfinite(codes.dense()).all():
        raise InputError(f"the data has gaps, and {model.kind} can't code a row that has one")
