"""One round of averaging."""

from __future__ import annotations

import numpy as np

from netsim.site.heard import Heard


def weighted_mean(heard: Heard) -> np.ndarray:
    """The weighted mean of a site's own value and those that it heard: one round of `mix`."""
    own = heard.own
    if not heard.senders:
        return own
    others = heard.weights @ heard.values.reshape(len(heard.senders), -1)
    return np.asarray(heard.own_weight * own + others.reshape(own.shape), own.dtype)


def averaged(x: np.ndarray, heard: Heard, damping: float) -> np.ndarray:
    """`x` after a round in which values may have been encoded, so that `heard.own` is not `x`.

    It moves by a difference of values as they were received. What one site gains another then
    loses, and the network's mean is kept, however coarse the encoding.

    The terms are added strictly in turn, as the fast engine adds them. An encoding can turn a
    difference in the last digit into one of a whole level.
    """
    if not heard.senders:
        return x
    apart = np.subtract(heard.values, heard.own, dtype=np.promote_types(x.dtype, float))
    terms = heard.weights[:, None] * apart.reshape(len(apart), x.size)
    change = terms.sum(axis=0) if x.size > 1 else terms.cumsum(axis=0)[-1]  # never pairwise
    return np.asarray(x + damping * change.reshape(x.shape), x.dtype)
