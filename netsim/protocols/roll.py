"""Finding the members of a masked sum, and bringing each its partners' keys.

Members stand in a circle, in the order of a walk round the spanning tree. Every branch is then one
arc, and only the keys near that arc's two ends have to cross the link above it.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from netsim.protocols import bits
from netsim.protocols.masks import Masks, Member, partners, reach
from netsim.protocols.tree import Tree

HEAD = struct.Struct("<II")  # the attempts, and how many sites are listed
KEY = struct.Struct("<I32s64s")  # a `Member`


class Roll(NamedTuple):
    """The most attempts that any of some sites has made, those sites in order, and some keys."""

    attempts: int
    circle: list[int]
    keys: dict[int, Member]

    def write(self, sites: int, wanted: Iterable[int]) -> bytes:
        """With the keys of the `wanted` sites, in a network of so many `sites`."""
        listed = bits.pack(np.array(self.circle), sites.bit_length())
        keys = [KEY.pack(*self.keys[site]) for site in sorted(self.keys.keys() & wanted)]
        return b"".join([HEAD.pack(self.attempts, len(self.circle)), listed, *keys])

    @classmethod
    def read(cls, message: Any, sites: int) -> Roll:
        attempts, count = HEAD.unpack_from(bits.checked(message, HEAD.size))
        end = HEAD.size + bits.packed_size(count, sites.bit_length())
        if not 0 < count <= sites or (len(message) - end) % KEY.size:
            raise bits.Garbled("a list of members of the wrong length")
        circle = bits.unpack(message[HEAD.size : end], count, sites.bit_length()).tolist()
        keys = map(Member._make, KEY.iter_unpack(message[end:]))
        return cls(attempts, circle, {member.site: member for member in keys})


async def call_roll(tree: Tree, masks: Masks, sites: int, attempts: int) -> Roll | None:
    """The roll of the whole tree, which `masks` then knows, or None if the tree has changed."""
    keys, near = {masks.own.site: masks.own}, reach(masks.colluders)
    whole: list[Roll] = []

    def merge(parts: list[Any]) -> Roll:
        rolls = [parts[0], *(Roll.read(part, sites) for part in parts[1:])]
        for roll in rolls:
            keys.update(roll.keys)
        circle = [site for roll in rolls for site in roll.circle]
        return Roll(max(roll.attempts for roll in rolls), circle, keys)

    def ends(roll: Roll) -> bytes:
        return roll.write(sites, roll.circle[:near] + roll.circle[-near:])

    def accepted(verdict: Any) -> Roll:
        if not whole:
            roll = Roll.read(verdict, sites)
            whole.append(roll._replace(keys=keys | roll.keys))
            masks.meet(roll.circle, whole[0].keys)
        return whole[0]

    def hand_down(verdict: Any, from_child: bytes) -> bytes:
        roll, branch = accepted(verdict), Roll.read(from_child, sites).circle
        if branch[0] not in roll.circle:
            raise bits.Garbled("a list of members that lacks a branch of the tree")
        return roll.write(sites, partners(roll.circle, branch[0], len(branch), masks.colluders))

    own = Roll(attempts, [masks.own.site], keys)
    verdict = await tree.reduce(own, merge, ends, ends, hand_down)
    return None if verdict is None else accepted(verdict)
