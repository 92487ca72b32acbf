"""Lean K-SVD: all atoms in one small message, summed exactly over a spanning tree."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field, SerializeAsAny

from algorithms.coding.atoms import unit
from algorithms.common.dictionary import State
from algorithms.common.renewal import Merge, Renewing
from algorithms.review.ksvd import plain_ksvd
from algorithms.schemes.all_atoms import AllAtoms
from algorithms.tasks.representation import Representation
from netsim import InputError, Site, Topology
from netsim.protocols import Codec, ErrorFeedback, Float16, Quantized, Traffic, Tree


class LeanKSVD(AllAtoms, Renewing):
    """K-SVD for networks where traffic is dear or averaging is slow. It rides out loss."""

    compresses: ClassVar[bool] = True
    shared: ClassVar[None] = None  # every new tree agrees on where to go on from
    kept: ClassVar[tuple[str, ...]] = ("dictionary", "done", "samples_seen")
    baseline: ClassVar = plain_ksvd

    kind: str = "lean_ksvd"
    compression: SerializeAsAny[Codec] | None = Field(
        default_factory=lambda: Quantized(bits=4),
        description="How to shrink the sums going up the tree, and the steps coming down.",
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        wire = _Wire(self.compression, atoms.shape, site.rng)
        return {"last_move": np.zeros_like(atoms), "samples_seen": 0, "wire": wire}

    def connect(self, site: Site) -> Tree:
        return Tree(site)

    async def begin(self, site: Site, tree: Tree, state: State) -> None:
        """A start from samples has to wait for the tree."""

    async def iterate(self, site: Site, tree: Tree, state: State, t: int) -> int:
        while state.done < self.iterations:
            if tree.is_new:
                await self._agree(site, tree, state)
                continue
            codes = self.pursue(site.data, state.dictionary)
            await site.compute(codes.flops)
            wire, own_sums = state.wire, Sums(*codes.pull(), len(site.data))
            if verdict := await tree.reduce(own_sums, wire.merge, wire.down, wire.up):
                self.move(state, state.dictionary + wire.decode(verdict[0]))
                state.samples_seen += verdict[1]
                return state.done + 1
        return state.done

    async def _agree(self, site: Site, tree: Tree, state: State) -> None:
        """When trees merge, the one whose dictionary has seen the most samples prevails."""
        atoms = state.dictionary.astype("f4") if state.done else None
        with site.phase("catch_up"):
            own = state.samples_seen, state.done, atoms
            state.samples_seen, state.done, best = await tree.agree(own, key=lambda p: p[:2])
        if best is None:
            state.dictionary = self.initial_dictionary(site, self.sample_length(site))
            await super().begin(site, tree, state)
        else:
            state.dictionary = unit(best.astype(float))
            site.record(state.done - 1, dictionary=state.dictionary)
        state.last_move[:] = 0

    async def pool(self, site: Site, tree: Tree, own: bytes, merge: Merge, done: int) -> bytes:
        """If the tree changes meanwhile, the new one agrees on a dictionary anyway."""
        return await tree.reduce(own, merge) or own

    def replace(self, state: State, k: int, atom: np.ndarray) -> None:
        state.dictionary[k], state.last_move[k] = atom, 0

    def check(self, topology: Topology, task: Representation) -> list[str]:
        if topology.directed or topology.changes:
            raise InputError("lean_ksvd needs an undirected graph that does not change", "kind")
        return super().check(topology, task)

    def traffic(self, topology: Topology, task: Representation) -> Traffic:
        """Without building the tree, which takes a few short messages on each link."""
        wire = _Wire(self.compression, (self.atoms, task.dim), np.random.default_rng(0))
        pull, usage, _ = wire.up(Sums(np.ones((self.atoms, task.dim)), np.ones(self.atoms), 1))
        steps = self.iterations * (2 * (len(pull) + 8) + len(usage))
        sizes = self.pooled_sizes(task.dim)
        on_an_edge = Traffic(2 * (self.iterations + len(sizes)), steps + 2 * sum(sizes))
        return (topology.sites - 1) * on_an_edge.acknowledged()


class Sums(NamedTuple):
    """Over the samples of a subtree."""

    pull: np.ndarray
    usage: np.ndarray
    samples: int


class _Wire:
    """One site's encoding of what goes up the tree, and at the root of what comes down."""

    def __init__(self, codec: Codec | None, shape: tuple[int, ...], rng: np.random.Generator):
        self._codec, self._shape, self._rng = codec or _Exact(), shape, rng
        # Usage only sizes the step. Its root is sent, so that rare atoms stay in range.
        self._usage = Float16() if codec else _Exact()
        self._up, self._down = ErrorFeedback(self._codec, rng), ErrorFeedback(self._codec, rng)

    def up(self, sums: Sums) -> tuple[bytes, bytes, int]:
        usage = self._usage.encode(np.sqrt(sums.usage), self._rng)
        return self._up.encode(sums.pull), usage, sums.samples

    def merge(self, parts: list) -> Sums:
        (pull, usage, samples), *children = parts
        for their_pull, their_usage, their_samples in children:
            pull = pull + self.decode(their_pull)
            usage = usage + self._usage.decode(their_usage, usage.shape) ** 2
            samples += their_samples
        return Sums(pull, usage, samples)

    def down(self, sums: Sums) -> tuple[bytes, int]:
        usage = np.where(sums.usage > 0, sums.usage, np.inf)  # an unused atom takes no step
        return self._down.encode(sums.pull / usage[:, None]), sums.samples

    def decode(self, data: bytes) -> np.ndarray:
        return self._codec.decode(data, self._shape)


class _Exact(Codec):
    def encode(self, x: np.ndarray, rng: np.random.Generator) -> bytes:
        return x.tobytes()

    def decode(self, data: bytes, shape: tuple[int, ...]) -> np.ndarray:
        return np.frombuffer(data).reshape(shape)
