"""The layer through which a site lies, without its algorithm knowing.

A round has one payload for all neighbours. So a liar sends every version of its lie in one
`Versions`, at the size of the truth, and this layer at each receiver picks the one meant for it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from netsim.layers.layer import Layer
from netsim.network.attacks import Attack, Forgery
from netsim.site.heard import Heard
from netsim.site.payload import Encoded, Packed, copied, decoded, mapped, size_of
from netsim.site.port import Message, Port, Round
from netsim.site.tensors import as_array, form_of, in_form, is_torch


@dataclass(frozen=True)
class Versions:
    by_receiver: dict[Hashable, Any]

    def __deepcopy__(self, _: object) -> Versions:
        return self  # each receiver copies only its own


def meant_for(receiver: Hashable, payload: Any) -> Any:
    return payload.by_receiver[receiver] if isinstance(payload, Versions) else payload


class Lying(Layer):
    """Every site needs it if any may lie. `attacks` holds this site's, for as long as they last."""

    def __init__(self, attacks: Sequence[Attack], inner: Port) -> None:
        super().__init__(inner)
        self._attacks = attacks
        rng = inner.shared_stream("lie", self.view.id, self.view.incarnation)
        self._rng = self.memory.setdefault("netsim.lie.rng", rng)
        # The latest array from each honest neighbour, by its variable, place in the payload, shape.
        self._honest: dict[Hashable, dict[Hashable, np.ndarray]]
        self._honest = self.memory.setdefault("netsim.lie", {})

    def post(self, peer: Hashable | None, payload: Any, tag: Hashable, size: int | None) -> None:
        peers = self.view.neighbors if peer is None else (peer,)
        payload, size = self._told(peers, payload, size, tag)
        self.inner.post(peer, payload, tag, size)

    def take(self, tag: Hashable) -> Message | None:
        return self._opened(self.inner.take(tag))

    async def next_message(self, tag: Hashable, deadline: int | None) -> Message | None:
        return self._opened(await self.inner.next_message(tag, deadline))

    async def round(self, round: Round, payload: Any, size: int | None) -> Heard:
        variable, truth = (round.call, round.name), copied(payload)
        told, size = self._told(self.view.neighbors, payload, size, variable)
        heard = await self.inner.round(round, told, size)
        received = [self._got(*pair, variable) for pair in heard.by_sender().items()]
        return Heard(heard.senders, heard.weights, heard.missing, heard.own_weight, truth, received)

    def _opened(self, message: Message | None) -> Message | None:
        if message is None:
            return None
        return message._replace(payload=self._got(message.sender, message.payload, message.tag))

    def _got(self, sender: Hashable, payload: Any, variable: Hashable) -> Any:
        def note(item: Any, place: Hashable) -> None:
            if (x := _numbers(item)) is not None:
                self._honest.setdefault((place, x.shape), {})[sender] = x

        if isinstance(payload, Versions):
            return copied(meant_for(self.view.id, payload), unpack=True)
        if self._attacks:
            mapped(note, payload, variable)
        return payload

    def _told(
        self, peers: Sequence[Hashable], payload: Any, size: int | None, variable: Hashable
    ) -> tuple[Any, int | None]:
        if not self._attacks:
            return payload, size
        versions = {peer: mapped(self._forger(peer), payload, variable) for peer in peers}
        return Versions(versions), size_of(payload) if size is None else size

    def _forger(self, peer: Hashable) -> Callable[[Any, Hashable], Any]:
        def forge(item: Any, place: Hashable) -> Any:
            truth, attack = _numbers(item), self._attacks[-1]
            if truth is None or not truth.size:
                return copied(item)
            honest = list(self._honest.get((place, truth.shape), {}).values())
            stacked = np.array(honest).reshape(len(honest), *truth.shape)
            with np.errstate(all="ignore"):
                lie = np.array(attack.forge(Forgery(truth, peer, stacked, self._rng)), float)
                if lie.shape != truth.shape:
                    raise ValueError(
                        f"the attack {attack.kind} made an array of shape {lie.shape} "
                        f"from one of {truth.shape}"
                    )
                return _like(item, lie)

        return forge


def _numbers(item: Any) -> np.ndarray | None:
    """What can be lied about. Text, plain bytes and single integers are protocols' own."""
    if isinstance(item, Packed) or (isinstance(item, Encoded) and item.write):
        item = decoded(item)
    item = as_array(item) if is_torch(item) else item
    is_array = isinstance(item, np.ndarray) and item.dtype.kind in "fiu"
    return np.array(item, float) if is_array or isinstance(item, float | np.floating) else None


def _like(item: Any, lie: np.ndarray) -> Any:
    """The lie in the form that the receiver expects."""
    if isinstance(item, Encoded) and item.write:
        return Encoded(item.write(lie), item.read, item.write)
    if isinstance(item, np.ndarray):
        return (lie if item.dtype.kind == "f" else lie.astype(np.int64)).astype(item.dtype)
    if isinstance(item, Packed) or is_torch(item):
        return in_form(lie, form_of(decoded(item)))
    return float(lie)
