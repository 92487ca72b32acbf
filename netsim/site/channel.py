"""The calls that make rounds between neighbours."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from netsim.site.bundles import HeardBundles, goes_in_parts, is_bundle, mix_bundle
from netsim.site.heard import Heard
from netsim.site.payload import as_floats, given_size, mapped, size_of
from netsim.site.port import Port, Round
from netsim.site.steps import Step, as_step
from netsim.site.tensors import as_array

_new = tuple.__new__  # makes a named tuple in a third of the time


class Channel:
    """Rounds between neighbours: a `Site` itself, or a `Reliable` over it."""

    port: Port

    async def exchange(
        self,
        x: Any,
        *,
        step: Step | int | None = None,
        size: int | None = None,
        name: Hashable = None,
    ) -> dict[Hashable, Any]:
        """One round: send `x` to every neighbour, and return what came in time from each."""
        if size is not None:
            size = given_size(size)
        elif type(x) is not np.ndarray or x.dtype.hasobject:
            size_of(x)  # fails before the step is spent
        round = self._begin("exchange", step, name, 1)
        try:
            return (await self.port.round(round, x, size)).into_dict()
        finally:
            self.port.steps.end()

    async def gather(
        self, x: Any, *, step: Step | int | None = None, name: Hashable = None
    ) -> Heard:
        """One round of arrays: send `x` to every neighbour, and return theirs stacked.

        `x` may be a dict, list or tuple of arrays. `values` is then the same, with each stacked.
        """
        is_plain = type(x) is np.ndarray and not x.dtype.hasobject
        if in_parts := not is_plain and is_bundle(x):
            size_of(x := mapped(lambda array, _: as_array(array), x))
        elif not is_plain:
            size_of(x := as_array(x))
        round = self._begin("gather", step, name, 1)
        try:
            heard = await self.port.round(round, x, None)
        finally:
            self.port.steps.end()
        return HeardBundles.of(heard) if in_parts else heard

    async def mix(
        self,
        x: Any,
        rounds: int = 1,
        *,
        step: Step | int | None = None,
        name: Hashable = None,
    ) -> Any:
        """Weighted averaging with neighbours. A missing neighbour's weight stays with the site.

        `x` is an array, or anything that numpy makes one of, such as a list of arrays of one
        shape. It may also be a dict, list or tuple of unlike arrays, which go in one message and
        come back in the same form. Floats keep their precision, and tensors of PyTorch stay so.

        Give each variable its own `name`. Under compression, what one loses in encoding is then not
        made up in another, and on a schedule, each goes through the graphs in order. The same holds
        for `gather` and `exchange`.
        """
        port = self.port
        if not port.view.averages:
            raise ValueError(
                "on this directed graph `mix` would not keep the mean, since the weights that a "
                "site is given don't add up to 1; give weights that do, or use push-sum"
            )
        if rounds < 0:
            raise ValueError(f"rounds should be 0 or more, not {rounds}")
        first = self._begin("mix", step, name, rounds)
        try:
            if type(x) is not np.ndarray and goes_in_parts(x):
                return await mix_bundle(port, first, x)
            return await port.average(first, as_floats(x), None)
        finally:
            port.steps.end()

    def _begin(self, call: str, step: Step | int | None, name: Hashable, rounds: int) -> Round:
        port, turn = self.port, 0
        begun = port.steps.begin(step)
        if port.view.schedule:
            turn = port.turns.take(None if step is None else as_step(step), name, rounds)
        return _new(Round, (call, begun, name, 0, rounds, turn))
