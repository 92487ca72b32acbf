"""Sums over a spanning tree in which no site, and no listener, sees more than the total.

Masked numbers don't compress, so a sum is cheap only if its modulus is narrow. A public rotation
makes the entries alike in size, and the last total says how many bits the next will need. A check
word shows when that was too few, and the same numbers then go up again, wider and under new masks.
"""

from __future__ import annotations

import asyncio
import math
import struct
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from netsim.protocols import bits
from netsim.protocols.bits import WORD
from netsim.protocols.masks import LEAST_REACH, Masks
from netsim.protocols.roll import HEAD, KEY, call_roll
from netsim.protocols.traffic import Traffic
from netsim.protocols.tree import Tree
from netsim.site.site import Site

T = TypeVar("T")
LARGEST = 2**52  # length of a total, in steps of the grid, that doubles and `WIDEST` both hold
WIDEST, EXACT = 56, 32  # bits for an entry of any sum, and of one that is not rotated
SAMPLE = 32  # entries that go ahead, at the widest, when nothing says how large a total will be
HEADROOM = 6  # times the last total's root mean square that the modulus spans, each way
SIZE = struct.Struct("<f")  # a total's root mean square, in steps of the grid
ROLL_CALLS = 20  # made while waiting for a quorum


class MaskedTree:
    """What `SecureSum` and `PrivateSum` share: finding the members, and adding masked integers.

    Attributes:
        present: The indices of the sites that take part in the sums, as of the last `agree`.
    """

    def __init__(self, site: Site, colluders: int, quorum: int | None, patience: float) -> None:
        if colluders < 0:
            raise ValueError(f"colluders should be 0 or more, not {colluders}")
        self.present: list[int] = []
        self.attempts = 0  # numbers used so far; each sum takes the next
        self._site, self._tree, self._patience = site, Tree(site), patience
        self._quorum = site.n_sites // 2 + 1 if quorum is None else quorum
        self._masks = Masks(site.secrets, site.index, site.n_sites, colluders)
        self._sizes: dict[tuple[int, ...], tuple[float, float]] = {}  # and grids, by shape
        self._agreed = False

    async def __aenter__(self) -> Self:
        await self._tree.__aenter__()
        return self

    async def __aexit__(self, *failure: Any) -> None:
        await self._tree.__aexit__(*failure)

    @property
    def members(self) -> int:
        """How many sites take part, as of the last `agree`."""
        return len(self.present)

    @property
    def is_new(self) -> bool:
        """Whether the members may have changed, so that `agree` must come before the next sum."""
        return self._tree.is_new or not self._agreed

    @property
    def is_spent(self) -> bool:
        """Whether no further sum is allowed."""
        return False

    async def agree(self, value: T, key: Callable[[T], Any]) -> T:
        """Find the members and their keys, and return the value of theirs with the greatest `key`.

        Values travel unmasked. Raises `TimeoutError` if no quorum gathers within `patience`.
        """
        site, tree = self._site, self._tree
        self._agreed, self._sizes, deadline = False, {}, site.now + self._patience
        while True:
            value = await tree.agree(value, key)
            with site.phase("secure_sum.keys"):
                roll = await call_roll(tree, self._masks, site.n_sites, self.attempts)
            if roll is None:
                continue
            self.present = sorted(roll.circle)
            self.attempts = max(roll.attempts, self.attempts)
            if self.members >= self._quorum or self.is_spent:
                self._agreed = True
                return value
            if await site.port.await_quorum(self._quorum):  # a real site waits as long as it takes
                deadline = site.now + self._patience
            if site.now >= deadline:
                raise TimeoutError(
                    f"fewer than the quorum of {self._quorum} sites were in reach "
                    f"for {self._patience:g} s"
                )
            await asyncio.sleep(self._patience / ROLL_CALLS)

    def _in_steps(self, x: ArrayLike, grid: float) -> np.ndarray:
        """`x` in steps of the grid. What no total could hold is refused, and never cut down."""
        x, most = np.asarray(x, float), LARGEST / self.members * grid
        with np.errstate(over="ignore"):
            length = np.linalg.norm(x.ravel())
        if not length <= most:
            raise ValueError(
                f"this site's array has a length of {length:.3g}, and a sum of {self.members} "
                f"sites at this precision can take {most:.3g}"
            )
        return x / grid

    async def _add(
        self,
        steps: np.ndarray,
        grid: float,
        rounded: Callable[[np.ndarray], np.ndarray] = np.rint,
        coarse: float | None = None,
    ) -> np.ndarray | None:
        """The total of all members' `rounded` steps of the grid, or None if one is missing.

        With `coarse`, the entries are rotated first, and the total is rounded to so many steps.
        """
        number, self.attempts = self.attempts, int(self.attempts) + 1
        shape, count = steps.shape, steps.size
        public = self._site.shared_stream("secure_sum", int(number))
        weights = public.bit_generator.random_raw(count)
        signs = np.where(weights >> 63, -1, 1) if coarse and count else None
        words = rounded(_turned(steps.ravel(), signs)).astype(np.int64).astype(WORD)
        width = self._first_width(shape, grid) if coarse else EXACT

        def conclude(total: np.ndarray) -> bytes:
            """The size to allow for next, and then the total if it is whole and has not wrapped."""
            numbers = bits.signed(total[1:], width or WIDEST)
            if weights[: len(numbers)] @ numbers.astype(WORD) != total[0]:
                return SIZE.pack(2.0 ** (width or WIDEST))
            size = SIZE.pack(np.linalg.norm(numbers) / math.sqrt(len(numbers) or 1))
            if not width:
                return size
            plain = np.rint(_turned(numbers, signs, back=True) / (coarse or 1))
            return size + bits.deflate(plain.astype(np.int64))

        while True:
            part = words if width else words[:SAMPLE]
            terms = struct.pack(f"<QBd{len(shape)}Q", number, width, grid, *shape)
            checked = np.concatenate([[weights[: len(part)] @ part], part])
            verdict = await self._pass(checked, terms, width or WIDEST, conclude)
            if verdict is None:
                return None
            (size,) = SIZE.unpack_from(bits.checked(verdict, SIZE.size))
            if not 0 <= size < math.inf:
                raise bits.Garbled(f"a total of the size {size}")
            if len(verdict) > SIZE.size:
                total = bits.inflate(verdict[SIZE.size :], count).reshape(shape)
                self._sizes[shape] = size, grid
                self._site.port.note_members(self.present)
                return total * (coarse or 1) * grid
            if _width(size) <= width:  # so the masks have not cancelled
                self._agreed = False
                return None
            width = _width(size)

    def _first_width(self, shape: tuple[int, ...], grid: float) -> int:
        """From the last total of this shape, or 0 if a sample has to go ahead."""
        if math.prod(shape) <= SAMPLE:
            return WIDEST
        if shape not in self._sizes:
            return 0
        size, earlier = self._sizes[shape]
        return _width(size * max(1, earlier / grid))

    @staticmethod
    def traffic(sites: int, entries: int, sums: int, bits_each: float = 2 * EXACT) -> Traffic:
        """About what so many sums send, with their keys, if an entry takes so many bits in all."""
        listed = 2 * HEAD.size + bits.packed_size(sites, sites.bit_length())
        keys = Traffic(4, listed + KEY.size * min(sites, 3 * LEAST_REACH))
        each = Traffic(2, int(entries * bits_each / 8) + WORD.itemsize + SIZE.size)
        return ((sites - 1) * (keys + sums * each)).acknowledged()

    async def _pass(
        self, words: np.ndarray, terms: bytes, width: int, conclude: Callable[[np.ndarray], bytes]
    ) -> Any:
        """Add up masked `words`: the first whole, and the others modulo two to the `width`."""

        def write(total: np.ndarray) -> bytes:
            return total[:1].tobytes() + bits.pack(total[1:], width)

        def read(message: Any) -> np.ndarray:
            first = np.frombuffer(bits.checked(message, WORD.itemsize), WORD, 1)
            return np.concatenate([first, bits.unpack(message[WORD.itemsize :], count, width)])

        count, masked = len(words) - 1, words + self._masks.draw(terms, len(words))
        return await self._tree.reduce(
            masked, lambda parts: sum(map(read, parts[1:]), parts[0]), conclude, write
        )


class SecureSum(MaskedTree):
    """Exact sums that hide each site's part from any `colluders` other sites together.

    Use it like a `Tree`, at every site:

        async with SecureSum(site) as secure:
            while not done:
                if secure.is_new:
                    state = await secure.agree(state, key=progress)
                elif (total := await secure.sum(share(state), limit=100)) is not None:
                    state = advance(state, total)

    Sums go on while `quorum` sites, by default over half and always at least `colluders + 2`,
    reach each other; fewer wait up to `patience` seconds. Totals are not hidden, and two of them,
    with a site and without it, give its part away. `PrivateSum` guards against that.
    """

    def __init__(
        self, site: Site, colluders: int = 1, *, quorum: int | None = None, patience: float = 60
    ) -> None:
        super().__init__(site, colluders, quorum, patience)
        self._quorum = max(self._quorum, colluders + 2)
        if site.n_sites < colluders + 2:
            raise ValueError(
                f"a total of {site.n_sites} sites hides nothing from {colluders} of them: "
                f"it takes at least colluders + 2"
            )

    async def sum(self, x: ArrayLike, limit: float, *, error: float = 0) -> np.ndarray | None:
        """The total of all members' `x`, or None if the members have changed since `agree`.

        All give the same `limit`, the largest size that an entry of `x` may have. Entries are
        rounded to a power of two that is at most `limit * members / 2**29`, and take 4 bytes on
        the way up. With `error`, the same at all sites, they take only as many bits as it needs
        for the total's entries to be off by that much, as a root mean square.
        """
        x = np.asarray(x, float)
        if not (0 < limit < math.inf and (np.abs(x) <= limit).all()):
            raise ValueError(f"an entry is beyond the limit of {limit}, so the total could wrap")
        if not 0 <= error < math.inf:
            raise ValueError(f"error should be 0 or more, not {error}")
        if self.is_new:
            return None
        if error:  # half of its square comes from the members' rounding, and half from the root's
            grid = error * math.sqrt(6 / self.members)
            return await self._add(self._in_steps(x, grid), grid, coarse=math.sqrt(self.members))
        grid = 2.0 ** math.ceil(math.log2(limit / ((2 ** (EXACT - 1) - 1) // self.members)))
        return await self._add(x / grid, grid)


def _width(size: float) -> int:
    return min(math.ceil(2 * HEADROOM * (size + 1)).bit_length(), WIDEST)


def _turned(x: np.ndarray, signs: np.ndarray | None, back: bool = False) -> np.ndarray:
    """Random signs and then a cosine transform: a rotation that spreads each entry over all."""
    from scipy.fft import dct, idct

    if signs is None:
        return x
    return signs * idct(x, norm="ortho") if back else dct(signs * x, norm="ortho")
