"""What every scheme has: a model, and the ways in which a site's state passes to it and back."""

from __future__ import annotations

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field, SerializeAsAny

from algorithms.coding.codes import Codes
from algorithms.common.learner import Learner, State
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from netsim import Algorithm, InputError, Site

Momentum = Annotated[float, Field(ge=0, lt=1, description="The share of a move that is repeated.")]


class Scheme(Learner):
    """A way to learn any `model`. Its parameters are `state.dictionary` and `state.usage`."""

    shared: ClassVar[None] = None  # each scheme has its own way to bring a site up to date
    shaped: ClassVar[bool] = True

    model: SerializeAsAny[Model] = Field(description="What is learned.")

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        usage = np.zeros(self.model.size + self.model.tallies)
        return {"usage": usage, "last_move": np.zeros_like(atoms)}

    async def encode(self, site: Site, rows: np.ndarray, state: State, more: float = 0) -> Codes:
        """It takes the time of the coding, and of so many `more` flops."""
        codes = self.model.encode(np.asarray(rows), Parameters(state.dictionary, state.usage))
        await site.compute(codes.flops + more)
        return codes

    def move(self, state: State, target: np.ndarray, momentum: float) -> None:
        """Momentum makes up for moving all directions at once, none in view of another's move.

        A coarse codec delivers steps late, and full momentum on top of that would overshoot.
        """
        momentum *= self.compression.damping() if self.compression else 1
        before = state.dictionary
        state.dictionary = self.model.settled(target + momentum * state.last_move, before)
        state.last_move = state.dictionary - before

    def split(self, site: Site, state: State, t: int) -> None:
        """Let the model move its rarely used directions, in the same way at every site."""
        before = Parameters(state.dictionary, state.usage)
        state.dictionary, state.usage = self.model.split(before, site.shared_stream("split", t))
        state.last_move[(state.dictionary != before.directions).any(axis=1)] = 0

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        return {"usage": state.usage / (state.usage.max() or 1)} if self.model.tallies else {}

    def shipping(self, budget: int | None) -> Algorithm:
        return Algorithm.parse({"kind": "ship", "budget": budget} | shipped_keys(self))

    def baseline(self, name: str, task: Any) -> Learner:
        """In "local", all sites learn a model of the size that suits the average one's rows."""
        rows = task.training_samples // len(task.setting.hosted)
        return self._sized(self, rows) if name == "local" else self

    def alone(self, index: int, task: Any) -> Learner:
        return self._sized(self.baseline("local", task), len(task.data.rows(index)))

    def _sized(self, learner: Learner, rows: int) -> Learner:
        model = self.model if self.init else self.model.for_rows(rows)
        return learner if model == learner.model else learner.model_copy(update={"model": model})

    def check_model(self, dim: int) -> None:
        try:
            self.model.check(dim)
        except InputError as error:
            raise error.under("model") from None


def shipped_keys(method: Learner) -> dict[str, Any]:
    """Those of a method that its rival, the scheme `ship`, takes over."""
    keys = ("model", "init", "batches", "remembered", "rounding", "noise")
    return {key: getattr(method, key) for key in keys if hasattr(method, key)}
