"""What a user should be told, because the figures alone would mislead."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Sequence

from netsim.base.units import SECOND, TIME
from netsim.emulator.fast.forecast import network_seconds, why_message_by_message
from netsim.emulator.injector import FaultSpan
from netsim.emulator.outcome import Outcome
from netsim.experiment.result import Result
from netsim.experiment.scenario import Scenario
from netsim.graphs.topology import Topology
from netsim.network.faults import Churn, Crash, Drop, Fault, LinkDown, Partition, Pause, Slow
from netsim.network.link_specs import LinkSpecs
from netsim.protocols import Traffic

FAR_APART = 0.5  # of `disagreement`
OFTEN_LATE = 0.2  # of the messages delivered
LONG_WAIT = 120  # seconds of real time


def roughly(seconds: float) -> str:
    """A stretch of real time, to no more digits than an estimate has."""
    if seconds > 7200:
        return f"{seconds / 3600:,.0f} hours"
    if seconds > 90:
        return f"{seconds / 60:.0f} minutes"
    return f"{5 * math.ceil(seconds / 5)} seconds"


def foreseen(
    scenario: Scenario, topology: Topology, specs: LinkSpecs, traffic: Traffic | None
) -> Iterator[str]:
    """Worth knowing before a run. Afterwards, `observed` says what came of it."""
    size = traffic.payload_bytes / traffic.messages if traffic and traffic.messages else 0
    delays = (specs.nominal + (size + specs.header) * specs.per_byte) / SECOND
    deadline = scenario.links.deadline
    if deadline is not None and (slow := int((delays > deadline).sum())):
        yield (
            f"links.deadline is {TIME.show(deadline)}, but on {slow:,} of {len(delays):,} links a "
            f"message takes longer, up to {TIME.show(delays.max())}, and will miss its round; "
            "raise the deadline, or remove it"
        )
    why = why_message_by_message(scenario, topology, specs)
    seconds = network_seconds(scenario, topology, specs, traffic, None) if why and traffic else 0
    if traffic and seconds > LONG_WAIT:
        yield (
            f"{why}, so the run goes message by message, and its {traffic.messages:,} messages "
            f"may take some {roughly(seconds)}; change that, try fewer sites or iterations, or "
            "set `stop`"
        )
    budget = scenario.stop.virtual_time
    for place, fault in enumerate(scenario.faults):
        unit, earliest, _ = fault.at.span()
        if unit == "time" and budget is not None and earliest > budget:
            yield f"{_name(place, fault)} starts after stop.virtual_time, so it will never apply"


def out_of_reach(faults: Sequence[Fault], steps: int | None) -> dict[int, str]:
    """Warnings, by their place in the list, of faults that wait for too late an iteration."""
    starts = {place: fault.at.iteration or 0 for place, fault in enumerate(faults)}
    return {
        place: f"faults.{place} starts at iteration {start}, but the last is {steps - 1}"
        for place, start in starts.items()
        if steps and start >= steps
    }


def observed(
    scenario: Scenario, result: Result, outcome: Outcome, steps: int | None
) -> Iterator[str]:
    """What a result calls for."""
    if broken := [name for name, value in result.metrics.items() if not math.isfinite(value or 0)]:
        yield f"the run diverged: {', '.join(broken)} not finite"
    late, delivered = result.messages.late, result.messages.delivered
    if scenario.links.deadline is not None and late > OFTEN_LATE * delivered:
        yield (
            f"{late:,} of the {delivered:,} messages delivered came after their round had closed, "
            "and were not used; raise links.deadline, or remove it"
        )
    if result.status in ("interrupted", "failed", "stalled"):
        return  # the rest would only be consequences of that
    if FAR_APART < (apart := result.metrics.get("disagreement") or 0) < math.inf:
        yield (
            f"the sites ended far apart, with a disagreement of {apart:.3g}, so they have no "
            f"common result; {_why_apart(result)}"
        )
    if (target := scenario.evaluation.target) is not None and result.curve.get("time_s"):
        if result.time_to_target_s is None:
            yield (
                f"the target, {result.headline} {target:g}, was not reached at any point by which "
                "every live site had recorded"
            )
        elif result.time_to_target_s == result.curve["time_s"][0]:
            better = "higher" if result.headline in result.higher_is_better else "lower"
            yield (
                f"the curve's first point already met the target, {result.headline} {target:g} or "
                f"{better}; check the target, `evaluation.every` and the task's `higher_is_better`"
            )
    yield from unapplied(scenario.faults, outcome, skip=out_of_reach(scenario.faults, steps))


def unapplied(
    faults: Sequence[Fault], outcome: Outcome, skip: Container[int] = ()
) -> Iterator[str]:
    """A run that a fault never touched would pass for one that withstood it."""
    spans = {span.place: span for span in outcome.faults}
    for place, fault in enumerate(faults):
        if place not in skip and (why := _why_not_applied(fault, spans.get(place), outcome)):
            yield f"{_name(place, fault)} never applied, so this run says nothing of it: {why}"


def _name(place: int, fault: Fault) -> str:
    return f"faults.{place} ({fault.kind})"


def _why_apart(result: Result) -> str:
    if not result.messages.sent:
        return "they sent each other nothing"
    if result.status == "budget":
        return "a larger `stop` budget may let them agree"
    if result.messages.dropped or result.messages.late or result.faults:
        return "see if they agree without the faults, loss or deadline, or give them more rounds"
    return "give them more rounds of averaging, or a better connected graph"


def _why_not_applied(fault: Fault, span: FaultSpan | None, outcome: Outcome) -> str | None:
    if span is None:
        return f"the run ended at {TIME.show(outcome.virtual_time_s)}, and it had not begun"

    times = list(outcome.times.values())
    if isinstance(fault, Crash) and fault.after_sending and not span.sites:
        return "its sites sent fewer messages than `after_sending`"
    if isinstance(fault, Crash | Pause | Slow | Churn) and not span.sites:
        return "its sites had already finished"
    if isinstance(fault, Churn) and not any(times[site].down for site in span.sites):
        return "none of its sites went down in that time; shorten `up`"
    if isinstance(fault, Slow) and not any(times[site].computing for site in span.sites):
        return "it slows only `site.compute`, on which its sites spent no time"
    if isinstance(fault, Drop) and not span.links:
        return "no message matched it"
    if isinstance(fault, Partition | LinkDown):
        dropped = outcome.ledger.by_link()["dropped"][span.links].any()
        if not (dropped and outcome.ledger.drops.keys() & {"partition", "link_down"}):
            return "no message tried to cross a link that it had cut"
    return None
