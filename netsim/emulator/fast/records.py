"""The state of fused rounds, as arrays of records that Python and compiled code both read.

It is what `Rounds`, `Detector` and `Envelope` keep, with whole numbers in place of objects. A round
is one number (see `RoundNumbers`), and a broadcast or a message is its index in its array.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

wide: Any = np.int64  # numba compiles a function anew for each width of its arguments

NONE = -1  # no broadcast, no message, or the round before all others
NEVER = 2**62  # a time or a round after all others
STEP_SHIFT = 32  # a round's number is its step's label, shifted by this, plus its place in the step

# Events at one instant go by an `order`: the loop's rank, and then a site or a `position`.
# A position holds a batch (see CLOCK), then the link's place, then one bit for a notice.
RANK_SHIFT, BATCH_SHIFT = 60, 25

# A site's stage. BETWEEN is the moment between two rounds of a recursion.
IDLE, SENDING, ROUTED, WAITING, BETWEEN, LEAVING, STOPPING = range(7)
RUNNING, FINISHED, CRASHED = range(3)
# What is made of a round. KEEP leaves it to the site, and those after MEAN are recursions.
KEEP, MEAN, CHEBYSHEV, PUSH_SUM, MAXIMUM, STEADY = range(6)
# A payload's form: an object that Python holds, a float, or else one for each shape and dtype.
OBJECT, SCALAR = -1, 0

# What `act` is told. DELIVER and DUE also come from the agenda.
RUN, CONTINUE, DELIVER, ENTER, ABANDON, FINISH, CRASH, RESTART, PAUSE, RESUME, GO_ON, DUE = range(
    12
)
# What it answers: nothing more, or something that Python must do for one site.
DONE, LEAVE, HOLD, GROW, ROUTE, COMBINE, ENCODE = range(7)


def _record(**names_by_type: str) -> np.dtype:
    fields = [(name, kind) for kind, names in names_by_type.items() for name in names.split()]
    return np.dtype(fields, align=True)


CLOCK = _record(
    i8="""
        time epoch batch last_arrival patience budget sent
        free_message spare_messages free_broadcast spare_broadcasts found
    """,
    f8="own_weight",
    b1="delivering closing traced alike",
)
"""One record.

A message without delay arrives in the next `batch` of its instant, if `delivering` has begun there.
The latest event was `closing` if it was a delivery. `patience` is the deadline, or NONE under the
detector. `sent` counts fused messages. `found`, `own_weight` and `alike` describe what
`arithmetic.collect` last found.
"""

SITE = _record(
    i8="""
        first end in_first in_end headers usual_delay
        state incarnation last next_broadcast broadcast
        stage awaited unsent due_time due_position deadline
    """,
    f8="own_weight",
    b1="paused held",
)
"""It sends on links `first:end`, and hears those in places `in_first:in_end`.

`broadcast` is what it sent in round `last`, and its next payload goes in `next_broadcast`. Of the
`awaited` links, `unsent` have no message on its way, and each other's first has come by
(`due_time`, `due_position`). It is `held` if its deadline or its turn came while it was paused.
"""

CALL = _record(
    i8="rule first rounds done account size form width single encoded hops second_account",
    f8="centre contraction tolerance boost",
    int64="bits length",
    float64="damping feedback",
)
"""A site's latest call, whose rounds are numbered from `first`, or for a recursion in `ids`.

Its payload counts as `size` bytes, and fills `width` numbers, of `single` precision or not. An
`encoded` one is left to Python, unless it is quantized to so many `bits`, in rows of a `length`.
"""

LINK = _record(
    i8="down lost",
    f8="weight",
    i4="link receiver pending newest kept heard taken misses ended",
    b1="awaited came",
)
"""The receiving end of a link, in a place that goes by receiver and then by sender.

Messages are `pending`, earliest first, or have arrived and are `kept` for later rounds, latest
first. `heard` is the broadcast of the open round, which either `came` or is known to be lost.
`down`, `lost`, `misses` and `ended`, the number of the sender's lives known to be over, are the
`Detector`'s.
"""

MESSAGE = _record(i8="arrival position", i4="broadcast next", b1="lost flying")
"""A broadcast on one link. It is `flying` while it counts as in flight."""

BROADCAST = _record(
    i8="round previous sent_at", i4="incarnation account form readers next", b1="gone"
)
"""One broadcast, or the notice that its sender is `gone`. Its payload is in `rows`."""


class State(NamedTuple):
    clock: np.ndarray
    sites: np.ndarray
    calls: np.ndarray  # by site
    links: np.ndarray
    messages: np.ndarray
    broadcasts: np.ndarray
    rows: np.ndarray  # (broadcasts, floats)
    memory: np.ndarray  # (sites, 2, floats): what a call carries from round to round
    ids: np.ndarray  # (sites, rounds): the numbers of a recursion's rounds
    lifts: np.ndarray  # (sites, rounds times floats): `Quantizing.lifts`
    agenda: np.ndarray  # see `agenda.py`
    place: np.ndarray  # by link
    cut: np.ndarray
    notice_delay: np.ndarray
    counts: np.ndarray  # (accounts, rows, links)
    spent: np.ndarray  # one number: `Engine.spent`
    rules: np.ndarray  # (rules, 1 + sites): the account that each is for, and its links by sender
    rules_left: np.ndarray  # `Rules.left`
    found: np.ndarray  # the broadcasts that one site heard, and last its own
    weights: np.ndarray
    came: np.ndarray  # by link that it hears: whether its message came
