"""A port that passes everything on. A layer overrides what it changes."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from netsim.site.heard import Heard
from netsim.site.port import Message, Port, Round
from netsim.site.secrets import Secrets


class Layer(Port):
    """`average` is not passed on, so that each round of a `mix` goes through `round`."""

    def __init__(self, inner: Port) -> None:
        self.inner = inner
        self.view, self.storage = inner.view, inner.storage
        self.memory, self.checkpoint = inner.memory, inner.checkpoint
        self.steps, self.damping = inner.steps, inner.damping
        self.is_lossless = inner.is_lossless

    def now(self) -> int:
        return self.inner.now()

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        self.inner.post(peer, payload, tag, size)

    def take(self, tag: Hashable) -> Message | None:
        return self.inner.take(tag)

    async def next_message(self, tag: Hashable, deadline: int | None) -> Message | None:
        return await self.inner.next_message(tag, deadline)

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        return await self.inner.round(round, payload, size)

    async def compute(self, flops: float, seconds: float) -> None:
        await self.inner.compute(flops, seconds)

    def record(self, step: int, values: dict[str, Any]) -> None:
        self.inner.record(step, values)

    def warn(self, message: str) -> None:
        self.inner.warn(message)

    def down(self) -> Collection[Hashable]:
        return self.inner.down()

    def crash(self) -> NoReturn:
        self.inner.crash()

    def is_under_way(self, peer: Hashable, posted: int) -> bool:
        return self.inner.is_under_way(peer, posted)

    async def await_quorum(self, sites: int) -> bool:
        return await self.inner.await_quorum(sites)

    def note_members(self, indexes: Collection[int]) -> None:
        self.inner.note_members(indexes)

    def pack(self, payload: Any, series: Hashable) -> Any:
        return self.inner.pack(payload, series)

    def shared_stream(self, *names: object) -> np.random.Generator:
        return self.inner.shared_stream(*names)

    @property
    def secrets(self) -> Secrets:
        return self.inner.secrets

    @cached_property
    def rng(self) -> np.random.Generator:
        return self.inner.rng
