"""Network-wide means and maxima from rounds between neighbours.

Each function uses the steps that extend `step` by one number. Without `step`, they follow the
site's last.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.site.channel import Channel
from netsim.site.recursion import Recursion, without_residue
from netsim.site.site import Site
from netsim.site.steps import Step, as_step, extended

PUSH_SUM = "netsim.push_sum"  # the name of its rounds


async def recur(site: Site, recursion: Recursion, first: Step | None, x: Any) -> Any:
    """Leave a loop to a port that `recurs`, which gives the loop's own result sooner."""
    port = site.port
    first = port.steps.begin(first)
    try:
        return await port.recur(recursion, first, x)
    finally:
        port.steps.end()


async def network_max(
    site: Site, value: float, *, step: Step | int | None = None, over: Channel | None = None
) -> float:
    """The largest value at any site, in as many rounds as the diameter, of one float each."""
    loop = Recursion("max", site.prior.diameter)
    if over in (None, site) and site.port.recurs(loop):
        return await recur(site, loop, extended(step, 0), float(value))
    for hop in range(loop.rounds):
        heard = await (over or site).exchange(float(value), step=extended(step, hop))
        value = max([value, *heard.values()])
    return float(value)


async def push_sum(
    site: Site, x: ArrayLike, rounds: int, *, step: Step | int | None = None
) -> np.ndarray:
    """The mean, by push-sum with running sums. It works on directed graphs and schedules too.

    A message holds all the mass ever sent on its link, so the next one to arrive makes up for any
    that were lost, and a duplicate adds nothing. The limit is the exact mean.
    """
    value = np.asarray(x, float)
    mass = np.append(value, 1.0)  # the last entry is the weight
    if site.port.recurs(loop := Recursion("push_sum", rounds)):
        return (await recur(site, loop, extended(step, 0), mass))[:-1].reshape(value.shape)
    given: dict[int, Any] = {}  # each graph of a schedule has running sums of its own
    taken: dict[tuple[int, Hashable], Any] = {}
    for number in range(rounds):
        at = extended(step, number)
        mass /= len(site.next_neighbors(step=at, name=PUSH_SUM)) + 1
        graph = _next_graph(site, at)
        given[graph] = given.get(graph, 0) + mass
        for peer, total in (await site.exchange(given[graph], step=at, name=PUSH_SUM)).items():
            mass += total - taken.get((graph, peer), 0)
            taken[graph, peer] = total
        if mass[-1] > 1e-100:  # a site that hears nothing gives all its weight away
            value = (mass[:-1] / mass[-1]).reshape(value.shape)
    return value


def _next_graph(site: Site, step: Step | None) -> int:
    if not (schedule := site.port.view.schedule):
        return 0
    turn = site.port.turns.next(step, PUSH_SUM, 1)
    return turn % schedule.period if schedule.period else turn


async def chebyshev(
    site: Site, x: ArrayLike, rounds: int, *, step: Step | int | None = None
) -> np.ndarray:
    """The mean, by the Chebyshev polynomial in W that is least on the rest of its spectrum.

    It needs about the square root of the rounds that `mix` does, and knows the spectrum's ends.
    """
    before = value = np.asarray(x, float)
    if site.port.recurs(loop := chebyshev_loop(site, rounds)):
        return await recur(site, loop, extended(step, 0), value)
    boost, centre, contraction_squared = 2.0, loop.centre, loop.contraction
    for number in range(rounds):
        mixed = await site.mix(value, 1, step=extended(step, number))
        shifted = (mixed - centre * value) / (1 - centre)
        if number:
            boost = 1 / (1 - contraction_squared * boost / 4)
            shifted = before + boost * (shifted - before)
        before, value = value, without_residue(shifted, value, before)
    return value


def chebyshev_loop(site: Site, rounds: int) -> Recursion:
    lowest, highest = site.prior.spectrum
    centre, radius = (highest + lowest) / 2, (highest - lowest) / 2
    return Recursion("chebyshev", rounds, centre, (radius / (1 - centre)) ** 2)


async def gossip(
    site: Site, x: ArrayLike, rounds: int, *, step: Step | int, patience: float | None = None
) -> np.ndarray:
    """The mean, by randomized pairwise gossip, without synchronized rounds.

    In each of `rounds` slots a site calls one random neighbour, at a random moment, and both move
    to their midpoint. A slot lasts `patience`, by default four link delays. Calls are answered
    only at the same `step`, so sites should start together. A lost answer biases the mean.
    """
    value = np.array(x, float)
    if not site.port.view.neighbors:
        return value
    slot = patience or 4 * site.prior.longest_delay(value.nbytes) + 1e-6
    tag = f"netsim.gossip {as_step(step)}"

    async def answer_until(end: float) -> None:
        nonlocal value
        while True:
            try:
                message = await site.recv(tag, timeout=max(0, end - site.now))
            except TimeoutError:
                return
            is_call, sent = message.payload
            if is_call:
                # The caller gains what this site gives up, whatever either has done meanwhile.
                change = (value - sent) / 2
                site.send(message.sender, (b"", change), tag)
                value = value - change
            else:
                value = value + sent

    start = site.now
    for number in range(rounds):
        await answer_until(start + (number + site.rng.random()) * slot)
        if peers := site.port.view.now().neighbors:  # one that moves may have none for a while
            site.send(peers[site.rng.integers(len(peers))], (b"?", value), tag)
    await answer_until(start + (rounds + 1) * slot)
    return value
