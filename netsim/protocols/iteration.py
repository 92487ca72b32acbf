"""A local step and an averaging, in turn, as in the distributed power method."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import numpy as np

from netsim.site.payload import FLOAT
from netsim.site.recursion import Change, Recursion, Repetition
from netsim.site.site import Site
from netsim.site.steps import Step, as_step

Average = Callable[[np.ndarray, Step | int], Awaitable[np.ndarray]]
"""What `Consensus.open` gives: `await average(x, step)` returns the network's mean of `x`."""


@dataclass(frozen=True)
class Looping:
    """An `Average` that can say which loop of rounds it is."""

    site: Site
    average: Average
    loop: Callable[[], Recursion]

    def __call__(self, x: np.ndarray, step: Step | int) -> Awaitable[np.ndarray]:
        return self.average(x, step)


async def iterate(
    average: Average, change: Change, x: np.ndarray, times: int, *, step: Step | int
) -> np.ndarray:
    """So many times, call `change(x, out)`, and then replace `x` by the network's mean of `out`.

    It is quicker than a loop of your own, since the emulator need not wake the site in between.
    `change` must only fill `out`, and always in the same way for one `x`, because it may be called
    early, or twice. Each averaging has the step `(*step, number, 0)`.

    It is quicker still if the class of `change` has a static method `stacked`. That takes a list of
    sites' changes, and returns one that does the work of each on its own row of two matrices.
    """
    done, x, step = 0, np.asarray(x), as_step(step)
    if isinstance(average, Looping) and times > 0 and x.ndim == 1 and x.size and x.dtype == FLOAT:
        port, loop = average.site.port, average.loop()
        if port.recurs(loop) and (loop.hops or loop.kind != "steady"):
            begun = port.steps.begin((*step, 0))
            try:
                done, x = await port.repeat(Repetition(loop, times, begun[:-1], change), x)
            finally:
                port.steps.end()
    for number in range(done, times):
        change(x, out := np.empty_like(x))
        x = await average(out, (*step, number, 0))
    return x
