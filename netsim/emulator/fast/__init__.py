"""The fast engine: what `emulator/rounds.py` does, without a Python event for each message.

There are two ways to make a round, and `engine.py` chooses between them for each call.

    Fused rounds take every site through its rounds in compiled code, in the order of time, and wake
    it only when its call is over. Read `records.py`, then `stepping.py`, `messages.py`, `agenda.py`
    and `arithmetic.py`. `fused_rounds.py` is their Python side.

    A whole call waits until every site has made the same call, and then works all its rounds out at
    once, ahead of the clock. If anything interferes it is taken back, and its sites' entries are
    replayed as fused rounds. Read `whole_calls.py`, `whole_network.py` and `passes.py`.

Either can also run a loop of `protocols` (see `site/recursion.py`). Messages outside rounds are
ordinary ones, though `lazy_delivery.py` saves their events while their receiver only polls.

Glossary, besides that of docs/design.md:

    account     The ledger's counters for one phase.
    agenda      The time at which each site must next be attended to.
    batch       Messages without delay can answer each other within one instant. Each such exchange
                is a batch, and batches are numbered.
    broadcast   What one site sends in one round: a payload, or the notice that it has stopped.
    command     What Python tells the compiled code to do. A request goes the other way.
    epoch       The loop's count of the moments at which all that was due had been delivered.
    form        The number of a payload's shape and precision.
    frontier    The furthest round of any call so far.
    horizon     The time through which every message has been delivered.
    message     A broadcast on one link, or word that it was lost there.
    mishaps     By link, how many messages of a pass were lost, refused, doubled or late.
    moment      A time and an epoch. A mark adds the loop's latest event, for a replay.
    order       An event's turn within its instant: the loop's rank, and then a site or a position.
    pass        One or more rounds of a whole call, over all the links.
    patience    `links.deadline`.
    place       A link's number when links are sorted by receiver, and then by sender.
    position    A message's turn among those that arrive in one instant: its batch, then its place.
    recursion   A loop of rounds with fixed arithmetic between them, such as push-sum.
    regrouping  The time from a site's stop until its neighbours have all heard from its new life.
    repetition  A recursion that is made many times, with a site's own step before each.
    row         Where a broadcast's payload is kept, if it is floats.
    rule        Of a call, what it makes of a round. Of the transport, a `drop` or `delay` fault.
    setback     A whole call that was taken back. The next few of its kind are not tried.
    stage       How far a site is with its present round.
"""
