"""What one round brought to a site."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from netsim.site.payload import Packed, copied


@dataclass
class Heard:
    """What one round of `Site.gather` brought.

    Attributes:
        senders: The neighbours that were heard, in the order of `values`.
        weights: The weight of each.
        missing: The neighbours whose message did not come in time.
        own_weight: The site's own weight and that of the missing, so that all add up to one.
    """

    senders: tuple[Hashable, ...]
    weights: np.ndarray
    missing: tuple[Hashable, ...]
    own_weight: float
    # As they travelled. Others may hold them too, so copies are handed out.
    _sent: Any = field(repr=False)
    _received: Sequence[Any] = field(repr=False)

    @cached_property
    def own(self) -> Any:
        """What this site sent, as its neighbours got it: compression may have changed it."""
        return copied(self._sent, unpack=True)

    @cached_property
    def values(self) -> np.ndarray:
        """What the senders sent, stacked on a new first axis."""
        own = self.own
        values = [it.unpack() if isinstance(it, Packed) else it for it in self._received]
        for sender, value in zip(self.senders, values, strict=True):
            if getattr(value, "shape", None) != own.shape:
                raise ValueError(
                    f"this site sent an array of shape {own.shape}, but in the same round site "
                    f"{sender!r} sent one of {np.shape(value)}"
                )
        return np.array(values) if values else np.empty((0, *own.shape), own.dtype)

    def by_sender(self) -> dict[Hashable, Any]:
        """What each sender sent, whatever its kind."""
        pairs = zip(self.senders, self._received, strict=True)
        return {sender: copied(payload, True) for sender, payload in pairs}

    def into_dict(self) -> dict[Hashable, Any]:
        """As `by_sender`, for whoever has no further use for this."""
        return self.by_sender()


class HeardOfSome(Heard):
    """From flags that say which `neighbors` were heard. Most programs never ask for their names.

    What they sent may come already stacked, in an array that nobody else holds.
    """

    def __init__(
        self,
        neighbors: tuple[Hashable, ...],
        came: bytes,
        weights: np.ndarray,
        own_weight: float,
        sent: Any,
        received: Any,
    ) -> None:
        self._neighbors, self._came, self._sent, self._received = neighbors, came, sent, received
        self.weights, self.own_weight = weights, own_weight
        if type(received) is np.ndarray:
            self.values = received

    @property
    def senders(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        return tuple(compress(self._neighbors, self._came))

    @property
    def missing(self) -> tuple[Hashable, ...]:  # type: ignore[override]
        return tuple(
            peer for peer, came in zip(self._neighbors, self._came, strict=True) if not came
        )

    def by_sender(self) -> dict[Hashable, Any]:
        rows: Any = self._received
        if type(rows) is not np.ndarray:
            return super().by_sender()
        return dict(zip(self.senders, map(np.array, rows), strict=True))

    def into_dict(self) -> dict[Hashable, Any]:
        rows: Any = self._received
        if type(rows) is not np.ndarray or rows.ndim < 2:
            return self.by_sender()
        return dict(zip(compress(self._neighbors, self._came), rows, strict=False))
