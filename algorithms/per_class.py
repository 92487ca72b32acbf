"""One dictionary for each class, learned in turn by any method (the review's section 4.3.2)."""

from __future__ import annotations

import itertools
from collections import ChainMap
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny, field_validator

import netsim
from algorithms.common.learner import Learner, State
from algorithms.models.classes import Rule
from algorithms.schemes.private import Private
from algorithms.tasks.blocks import Blocks
from algorithms.tasks.classification import Classification, of_class
from algorithms.tasks.discrimination import Discrimination
from netsim import Algorithm, InputError, Site, Topology
from netsim.protocols import CatchUp, Guarantee, Traffic, namespace


class PerClass(Algorithm):
    """Learns a dictionary for each class, and picks the class whose atoms fit a sample best.

    Iterations are numbered on through the classes, in curves and in faults. A restarted site copies
    from a neighbour the classes that it missed. A `private` learner takes all classes at once, so
    that they share its budget, and a row's label is protected with the row.
    """

    kind: str = "per_class"
    task: ClassVar[type[netsim.Task]] = Classification

    learner: SerializeAsAny[Algorithm] = Field(
        description="Any algorithm block but d4l and partial. Its model is that of one class. "
        "`compression` goes beside this key, except for lean_ksvd's own."
    )
    rule: Rule = Field(
        "separate",
        description="How a sample is coded to classify it. separate: with each class's model "
        "alone. joint, the review's rule: over all classes' atoms at once.",
    )

    @field_validator("learner")
    @classmethod
    def _fits(cls, learner: Algorithm) -> Algorithm:
        whole = not issubclass(learner.task, Blocks | Discrimination)
        if not (whole and isinstance(learner, Learner)):
            raise InputError(
                f"{learner.kind} does not give each site a whole dictionary to represent samples "
                "with; cloud_ksvd is one that does",
                "kind",
            )
        if learner.compression and not learner.compresses:
            raise InputError("set algorithm.compression instead", "compression")
        return learner

    @property
    def synchronous(self) -> bool:  # type: ignore[override]
        return self.learner.synchronous

    def ends_alike(self) -> bool:
        return self.learner.ends_alike()

    def guarantee(self) -> Guarantee | None:
        return self.learner.guarantee() if isinstance(self.learner, Private) else None

    async def run(self, site: Site) -> np.ndarray:
        return await (self._at_once if isinstance(self.learner, Private) else self._in_turn)(site)

    async def _at_once(self, site: Site) -> np.ndarray:
        def record(step: int, dictionary: np.ndarray, **others: Any) -> None:
            arrays = [dictionary, others.pop("usage")] if "usage" in others else [dictionary]
            for label in range(len(site.data)):
                others |= of_class(label, [np.split(it, len(site.data))[label] for it in arrays])
            site.record(step, **others)

        all_classes = namespace(site, "classes", 0, data=site.data, record=record)
        return await self._learner_of(0, len(site.data)).run(all_classes)

    async def _in_turn(self, site: Site) -> np.ndarray:
        """Steps are numbered on through the classes."""
        catch_up = CatchUp[tuple[int, list[list[np.ndarray]]]](site)
        state = site.memory.get("classes") or await self._first_state(site, catch_up)
        site.memory["classes"], length = state, getattr(self.learner, "iterations", None)

        def record(step: int, dictionary: np.ndarray, **others: Any) -> None:
            state.latest = [dictionary, others.pop("usage")] if "usage" in others else [dictionary]
            label, state.reached = len(state.learned), state.begun + step
            site.record(state.reached, **of_class(label, state.latest), **others)
            if step + 1 != length:  # or else a restarted site would join a class that is over
                catch_up.offer(label, (state.begun, state.learned))

        for label in range(len(state.learned), len(site.data)):
            data, caught_up = site.data[label], label > state.first
            one_class = namespace(site, "class", label, data=data, record=record, fresh=caught_up)
            await self._learner_of(label, len(site.data)).run(one_class)
            state.begun, state.learned = state.reached + 1, [*state.learned, state.latest]
            catch_up.offer(label + 1, (state.begun, state.learned))
        return np.concatenate([own[0] for own in state.learned])

    async def _first_state(self, site: Site, catch_up: CatchUp) -> State:
        """`begun` is the step at which the present class began, and `reached` the last recorded."""
        first, (begun, learned) = await catch_up.resume((0, []))
        if learned:
            site.record(begun - 1, **ChainMap(*itertools.starmap(of_class, enumerate(learned))))
        latest = learned[-1] if learned else None
        return State(first=first, begun=begun, learned=learned, latest=latest, reached=begun - 1)

    def _learner_of(self, label: int, classes: int) -> Learner:
        assert isinstance(self.learner, Learner)
        return self.learner.part(label, classes)

    def _runs(self, task: Classification) -> list[Any]:
        """The task of each run of the learner."""
        return [task.whole] if isinstance(self.learner, Private) else task.parts

    def steps(self, task: Classification) -> int | None:
        steps = [self.learner.steps(part) for part in self._runs(task)]
        return sum(filter(None, steps)) if all(steps) else None

    def check(self, topology: Topology, task: Classification) -> list[str]:
        learner = self._learner_of(0, len(task.parts))
        if self.rule == "joint" and not learner.model.interchangeable:
            raise InputError(
                f"{learner.model.kind} can't code a sample over several classes' directions at "
                "once; use separate",
                "rule",
            )
        try:
            warnings = [note for part in self._runs(task) for note in learner.check(topology, part)]
        except InputError as error:
            raise error.under("learner") from None
        return list(dict.fromkeys(warnings))

    def remarks(self, topology: Topology, task: Classification) -> list[str]:
        learner = self._learner_of(0, len(task.parts))
        return learner.remarks(topology, task.whole) if self.guarantee() else []

    def enough_data(self, topology: Topology, task: Any, elsewhere: int) -> tuple[bool, str] | None:
        return self._learner_of(0, len(task.parts)).enough_data(topology, task.whole, elsewhere)

    def traffic(self, topology: Topology, task: Classification) -> Traffic | None:
        learner = self._learner_of(0, len(task.parts))
        parts = [learner.traffic(topology, part) for part in self._runs(task)]
        return sum(filter(None, parts), Traffic(0, 0)) if all(parts) else None

    def memory(self, topology: Topology, task: Classification) -> float:
        return task.memory() + sum(self.learner.memory(topology, part) for part in task.parts)

    def baseline(self, name: str, task: Classification) -> Algorithm:
        return PerClass(learner=self.learner.baseline(name, task.parts[0]), rule=self.rule)
