"""All sites' sums in one small message, added exactly over a spanning tree."""

from __future__ import annotations

import math
from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, SerializeAsAny, model_validator

from algorithms.common.learner import Learner, State
from algorithms.common.needs import FOR_A_TREE, Need
from algorithms.common.renewal import Merge, Renewing
from algorithms.models.model import Model
from algorithms.models.sums import Parameters, Sums
from algorithms.schemes.scheme import Momentum, Scheme
from algorithms.tasks.representation import Representation
from netsim import Count, Site, Topology
from netsim.protocols import Codec, ErrorFeedback, Float16, Float32, Quantized, Traffic, Tree

FOUR_BITS = Quantized(bits=4)
SETTLED = 1e-3  # the largest move at which gaps are filled well enough


class TreeScheme(Scheme, Renewing):
    """For networks where traffic is dear or averaging is slow. It rides out loss and crashes.

    In each iteration the sites' sums are added up a spanning tree, and the model's step comes down.
    """

    compresses: ClassVar[bool] = True
    in_place: ClassVar[bool] = False
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "usage", "done", "samples_seen")

    kind: str = "tree"
    iterations: Count = Field(60, description="The most sums. For pca, one is usually enough.")
    momentum: Momentum = 0.5
    compression: SerializeAsAny[Codec] | None = Field(
        default_factory=FOUR_BITS.model_copy,
        description="How to shrink the sums going up the tree, and the steps coming down. Where "
        "one sum is enough, it is sent exactly.",
    )
    renew: bool = Field(
        True,
        description="Early in the run, replace directions that are little used or twins. With "
        "`init`, the default is not to.",
    )

    @model_validator(mode="before")
    @classmethod
    def _keep_given_atoms(cls, block: Any) -> Any:
        return {"renew": False} | block if isinstance(block, dict) and block.get("init") else block

    def needs(self) -> set[Need]:
        return {*FOR_A_TREE}

    def ends_alike(self) -> bool:
        return True

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        wire = _Wire(self.model, self.compression, atoms.shape[1], site.rng)
        return super().start(site, atoms) | {"samples_seen": 0, "wire": wire}

    def connect(self, site: Site) -> Tree:
        return Tree(site)

    async def begin(self, site: Site, tree: Tree, state: State) -> None:
        """A start from samples has to wait for the tree."""

    async def iterate(self, site: Site, tree: Tree, state: State, t: int) -> int:
        while state.done < self.iterations:
            if tree.is_new:
                await self._agree(site, tree, state)
            elif verdict := await self._sum(site, tree, state):
                return self._follow(state, *verdict)
        return state.done

    async def _sum(self, site: Site, tree: Tree, state: State) -> Any:
        """The root's verdict on all sites' sums, or None if the tree has changed."""
        wire = state.wire

        def conclude(total: _Share) -> tuple:
            target = self.model.step(Parameters(state.dictionary, state.usage), total.sums)
            return wire.down(target.directions - state.dictionary, target.usage, total.counts)

        return await tree.reduce(await self._share(site, state), wire.merge, conclude, wire.up)

    async def _share(self, site: Site, state: State) -> _Share:
        codes = await self.encode(site, site.data, state)
        counts = (len(site.data), int(codes.has_gaps))[: 1 + state.wire.solves]
        return _Share(self.model.sums(codes), counts)

    def _follow(self, state: State, move: bytes, usage: bytes, counts: tuple[int, ...]) -> int:
        """Take the root's step, and return how many iterations are done."""
        wire = state.wire
        if self.model.tallies:
            state.usage = wire.read_usage(usage, state.usage)
        momentum = 0 if wire.solves else self.momentum
        self.move(
            state, state.dictionary + wire.codec.decode(move, state.dictionary.shape), momentum
        )
        state.samples_seen += counts[0]
        solved = wire.solves and (not counts[1] or np.abs(state.last_move).max() < SETTLED)
        return self.iterations if solved else state.done + 1

    async def _agree(self, site: Site, tree: Tree, state: State) -> None:
        """When trees merge, the one whose model has seen the most samples prevails."""
        own: tuple = state.samples_seen, state.done, None
        if state.done:
            learned = [state.dictionary.astype("f4"), state.usage][: 1 + bool(self.model.tallies)]
            own = *own[:2], learned
        with site.phase("catch_up"):
            state.samples_seen, state.done, best = await tree.agree(own, key=lambda p: p[:2])
        if best is None and self.from_samples:  # an earlier tree may have drawn others
            state.dictionary = self.initial_dictionary(site, self.sample_length(site))
            await super().begin(site, tree, state)
        elif best is not None:
            state.dictionary = self.model.settled(best[0].astype(float), state.dictionary)
            state.usage = _sound(best[1], state.usage) if self.model.tallies else state.usage
            site.record(state.done - 1, dictionary=state.dictionary, **self.readings(site, state))
        state.last_move[:] = 0

    async def renew_atoms(self, site: Site, tree: Tree, state: State) -> None:
        if self.model.interchangeable:
            await super().renew_atoms(site, tree, state)
        else:
            self.split(site, state, state.done)

    async def pool(self, site: Site, tree: Tree, own: bytes, merge: Merge, done: int) -> bytes:
        """If the tree changes meanwhile, the new one agrees on a model anyway."""
        return await tree.reduce(own, merge) or own

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        state.dictionary[k], state.last_move[k] = atom, 0

    def check(self, topology: Topology, task: Representation) -> list[str]:
        unused = task.dim <= self.model.one_sum and self.compression not in (None, FOUR_BITS)
        note = f"{self.model.kind} takes one exact sum, so algorithm.compression is not used"
        return super().check(topology, task) + [note] * unused

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        """Without building the tree, which takes a few short messages on each link."""
        model, rng = self.model, np.random.default_rng(0)
        wire = _Wire(model, self.compression, task.dim, rng)
        start = Parameters(model.start(rng, (task.dim,)), np.ones(model.size + model.tallies))
        sums, counts = model.sums(model.encode(np.ones((1, task.dim)), start)), (0,) * wire.solves
        parts = *wire.up(_Share(sums, counts))[:2], *wire.down(*start, counts)[:2]
        steps, sizes = 1 if wire.solves else self.iterations, self.pooled_sizes(task.dim)
        size = steps * (sum(map(len, parts)) + 16 * (1 + wire.solves)) + 2 * sum(sizes)
        return (topology.sites - 1) * Traffic(2 * (steps + len(sizes)), size).acknowledged()

    def baseline(self, name: str, task: Any) -> Learner:
        return super().baseline(name, task).model_copy(update={"compression": None})


def at_one_site(scheme: Scheme, name: str, task: Any) -> Learner:
    """The baseline of a scheme that makes no sense alone: its model, learned from exact sums."""
    return TreeScheme(model=scheme.model, init=scheme.init).baseline(name, task)


class _Share(NamedTuple):
    """Of a subtree."""

    sums: Sums
    counts: tuple[int, ...]  # its samples; and where one sum solves the model, its sites with gaps


class _Wire:
    """One site's encoding of what goes up the tree, and at the root of what comes down."""

    def __init__(self, model: Model, codec: Codec | None, dim: int, rng: np.random.Generator):
        self.solves = dim <= model.one_sum
        codec = None if self.solves else codec
        self.codec, self._rng, self._tallied = codec or _Exact(), rng, bool(model.tallies)
        # Usage that only sizes the step needs few digits. Its root is sent, to stay in range.
        self._usage = _Exact() if not codec else Float32() if self._tallied else Float16()
        self._up, self._down = ErrorFeedback(self.codec, rng), ErrorFeedback(self.codec, rng)

    def up(self, share: _Share) -> tuple:
        usage = self._usage.encode(np.sqrt(share.sums.usage), self._rng)
        return self._up.encode(share.sums.pull), usage, share.counts

    def merge(self, parts: list) -> _Share:
        """What a child sends that is not a number is left out."""
        ((pull, usage), counts), *children = parts
        for their_pull, their_usage, their_counts in children:
            pull = _sound(pull + self.codec.decode(their_pull, pull.shape), pull)
            usage = _sound(usage + self.read_usage(their_usage, 0 * usage), usage)
            counts = tuple(map(sum, zip(counts, their_counts, strict=True)))
        return _Share(Sums(pull, usage), counts)

    def down(self, move: np.ndarray, usage: np.ndarray, counts: tuple[int, ...]) -> tuple:
        sent = self._usage.encode(np.sqrt(usage), self._rng) if self._tallied else b""
        return self._down.encode(move), sent, counts

    def read_usage(self, data: bytes, otherwise: np.ndarray) -> np.ndarray:
        return _sound(self._usage.decode(data, otherwise.shape) ** 2, otherwise)


def _sound(heard: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return heard if math.isfinite(np.vdot(heard, heard)) or np.isfinite(heard).all() else otherwise


class _Exact(Codec):
    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        return x.tobytes()

    def decode(self, data: bytes, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(data).reshape(shape)
