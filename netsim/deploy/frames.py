"""What sites say to each other. A frame is a kind, a number, and a value."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Hashable
from enum import IntEnum
from typing import Any, NamedTuple, get_args, get_origin, get_type_hints

import numpy as np

from netsim.deploy.values import Malformed, Values

PROTOCOL = 2
HEAD = struct.Struct("<BQ")
MOST_LIVES = 2**16  # that the header of a reliable message can count


class Kind(IntEnum):
    """With the value that each carries."""

    # (terms, its life, the other's life that it knows to have begun): first, in both directions
    HELLO = 0
    RECEIPT = 1  # (): the site has seen every frame up to this one's number
    STANDING = 2  # (standing,): on each connection, and whenever it changes
    MESSAGE = 3  # (tag, payload)
    ROUND = 4  # (step, number, payload)
    SKIP = 5  # (step, number): nothing more will come for rounds up to this
    DONE = 6  # (): its program has returned
    MODEL = 7  # (step, arrays by name, spans): the final model, for a site that wants it
    CHECK = 8  # (terms,): in place of a greeting, from a site that only compares


# These are numbered from 1, and sent again after a break until there is a receipt.
NUMBERED = Kind.MESSAGE, Kind.ROUND, Kind.SKIP, Kind.DONE


class Stage(IntEnum):
    GATHERING = 0  # no site that it knows of has begun
    RUNNING = 1
    WANTING = 2  # it knows which model is final, and lacks it
    FINISHED = 3


class Standing(NamedTuple):
    """What a site knows of the run as a whole. Sites are given by index."""

    stage: int
    routes: dict[int, tuple[int, float]]  # for each site in reach: the hops to it, and its scale
    votes: dict[int, str]  # for each that has ended: the digest of the model that it stands by


class Span(NamedTuple):
    """Steps to which the same sites contributed."""

    first: int
    last: int
    sites: frozenset[int]


class Life(NamedTuple):
    """One start of a site's process."""

    token: bytes  # random
    incarnation: int  # how many earlier lives began the run

    def forgets(self, begun: Life) -> bool:
        """Whether it is a later life than one that has `begun`, and does not know of that."""
        return self.token != begun.token and self.incarnation <= begun.incarnation


NO_LIFE = Life(b"", -1)
_FIELDS: dict[Kind, Any] = {
    Kind.HELLO: tuple[dict[str, str], Life, Life],
    Kind.RECEIPT: tuple[()],
    Kind.STANDING: tuple[Standing],
    Kind.MESSAGE: tuple[Hashable, object],
    Kind.ROUND: tuple[tuple[int, ...], int, object],
    Kind.SKIP: tuple[tuple[int, ...], int],
    Kind.DONE: tuple[()],
    Kind.MODEL: tuple[int, dict[str, np.ndarray], list[Span]],
    Kind.CHECK: tuple[dict[str, str]],
}


class Received(NamedTuple):
    kind: Kind | None  # None if it was refused, and then `fields` holds the reason
    number: int
    fields: tuple[Any, ...]
    cost: int  # a bound on the bytes of memory that it takes


def write_frame(kind: Kind, number: int, content: bytes) -> bytes:
    """`content` is the encoded tuple of its fields."""
    return HEAD.pack(kind, number) + content


def read_frame(data: bytes, values: Values) -> Received:
    """Whatever the bytes, this returns. A bad frame keeps its number, so that it is not resent."""
    number = 0
    try:
        if len(data) < HEAD.size or data[0] not in _FIELDS:
            raise Malformed("it is of no known kind")
        code, stated = HEAD.unpack_from(data)
        kind = Kind(code)
        number = stated if kind in NUMBERED else 0
        if len(data) > values.limit:
            raise Malformed(f"it has {len(data):,} bytes, and the limit is {values.limit:,}")
        fields, cost = values.decode(memoryview(data)[HEAD.size :])
        if not (_is_a(_FIELDS[kind], fields) and _is_in_range(kind, fields)):
            raise Malformed(f"it lacks the fields of a {kind.name.lower()}")
        return Received(kind, stated, fields, cost)
    except Malformed as error:
        return Received(None, number, (str(error),), 1000)


def _is_a(form: Any, value: Any) -> bool:
    """Exactly: a numpy integer or a truth value is no int, and would not count like one."""
    if form is object:
        return True
    if form is Hashable:
        is_group = isinstance(value, tuple)
        return all(_is_a(form, it) for it in value) if is_group else isinstance(value, Hashable)
    head, parts = get_origin(form) or form, get_args(form) or _parts_of(form)
    if type(value) is not head:
        return False
    if head is dict:
        return all(_is_a(parts[0], key) and _is_a(parts[1], it) for key, it in value.items())
    if head in (list, frozenset) or ... in parts:
        return all(_is_a(parts[0], it) for it in value)
    if isinstance(value, tuple):
        return len(value) == len(parts) and all(map(_is_a, parts, value))
    return True


@functools.cache
def _parts_of(form: Any) -> tuple[Any, ...]:
    return tuple(get_type_hints(form).values()) if hasattr(form, "_fields") else ()


def _is_in_range(kind: Kind, fields: Any) -> bool:
    if kind is Kind.HELLO:
        _, life, begun = fields
        return 0 <= life.incarnation < MOST_LIVES and -1 <= begun.incarnation < MOST_LIVES
    if kind is Kind.STANDING:
        stage, routes, _ = fields[0]
        sound = (hops >= 0 and 0 <= scale < math.inf for hops, scale in routes.values())
        return stage in list(Stage) and all(sound)
    return True
