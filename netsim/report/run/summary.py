"""What a result says, in the sentences and tables that the terminal and the page share."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from pathlib import PurePath

import numpy as np

from netsim.base.units import ENERGY, SIZE
from netsim.emulator.injector import FaultSpan
from netsim.experiment.result import PhaseTraffic, Result
from netsim.report.run.joining import verdict
from netsim.report.run.prediction import describe_topology
from netsim.report.tables import Tabulation
from netsim.report.text import NOTHING, counted, duration, finite, number, share

MOST_FAULTS = 3  # named in one line
ENDINGS = {
    "budget": "The run stopped at its budget",
    "all_crashed": "The run ended early, because every site crashed",
    "stalled": "The run stalled",
    "failed": "The run failed",
    "interrupted": "The run was interrupted",
}


def method(result: Result) -> str:
    """The algorithm's name; for a user's own, without the file that it came from."""
    return PurePath(result.algorithm).name.rpartition(":")[2]


def title(result: Result) -> str:
    return f"{method(result)} on {counted(result.topology.sites, 'site')}"


def network(result: Result) -> str:
    return describe_topology(result.topology) if result.topology.edges else "1 site, alone"


def clock(result: Result) -> str:
    return "virtual time" if result.backend == "emulator" else "real time"


def is_on_radio(result: Result) -> bool:
    return bool(result.scenario.get("links", {}).get("radio"))


def is_detail(metric: str) -> bool:
    """Whether it is one of a group, as `detection.3` is. Tasks draw those themselves."""
    return "." in metric


def is_zero_for(baseline: str, metric: str) -> bool:
    """Whether the baseline is compared with itself there, so that all it shows is rounding."""
    return baseline == "centralized" and metric in ("disagreement", "distance_to_centralized")


def answer(result: Result) -> str:
    """How the run ended, how well it did, at what cost, and what went wrong on the way."""
    parts = _rehearsal, _ending, verdict, _achievement, _arrival, _cost, _trouble
    sentences = [part(result) for part in parts]
    return " ".join(sentence for sentence in sentences if sentence)


def _rehearsal(result: Result) -> str:
    if not result.privacy or result.backend == "site":
        return ""
    if result.privacy.system_noise:
        shown = (
            "only the folder public may be published"
            if result.privacy.covers_model
            else "keep it secret"
        )
        return f"This report lies outside the run's privacy guarantee, so {shown}."
    return "This run is a rehearsal, and is not private: its noise follows from its stored seed."


def _ending(result: Result) -> str:
    at_target = result.time_to_target_s is not None and result.scenario["stop"]["target"]
    if result.status == "completed" or (at_target and result.status == "budget"):
        return ""
    steps = result.curve.get("step")
    return ENDINGS[result.status] + (f"; its last iteration was {steps[-1]}." if steps else ".")


def _achievement(result: Result) -> str:
    name = result.headline
    if name not in result.metrics:
        return "There are no final metrics, because no live site had recorded a value."
    if not finite(result.metrics[name]):
        return f"{method(result)} diverged: its {name} is not finite."
    text = f"{method(result)} reached {name} {number(result.metrics[name])}"
    if is_partial(result):
        text += f" at {result.scored_sites:,} of the {result.topology.sites:,} sites"
    others = [f"{number(own[name])} {b}" for b, own in result.baselines.items() if name in own]
    if others and not any(is_zero_for(baseline, name) for baseline in result.baselines):
        text += f" on this one seed, against {' and '.join(others)}"
        text += ", on all sites' held-out samples" * (
            name in ("error", "accuracy") and "own_error" in result.sites
        )
    return f"{text}."


def _arrival(result: Result) -> str:
    if result.target is None or result.time_to_target_s is None:
        return ""
    joules = "" if result.joules_to_target is None else f", {ENERGY.show(result.joules_to_target)}"
    cost = (
        f"{duration(result.time_to_target_s)}{joules} and {SIZE.show(result.bytes_to_target or 0)}"
    )
    return f"It met the target of {number(result.target)} after {cost}."


def is_partial(result: Result) -> bool:
    """Whether its metrics leave some sites out."""
    return 0 < (result.scored_sites or 0) < result.topology.sites


def command(result: Result, file: str) -> list[str]:
    """The words that repeat the run from its scenario."""
    return ["netsim", "run", file, *(["--backend", "dask"] if result.backend == "dask" else [])]


def _trouble(result: Result) -> str:
    """The faults and the lost messages, without which the other figures would mislead."""
    sentences, counts = [], result.messages
    if result.faults:
        sentences.append(f"It met {counted(len(result.faults), 'fault')}: {_faults(result)}.")
    if counts.dropped:
        sentences.append(f"The network dropped {share(counts.dropped, counts.sent)} of messages.")
    return " ".join(sentences)


def _faults(result: Result) -> str:
    named = (" of ".join(filter(None, [f.kind, hit(result, f)])) for f in result.faults)
    more = len(result.faults) - MOST_FAULTS
    return "; ".join([*itertools.islice(named, MOST_FAULTS), *[f"and {more:,} more"] * (more > 0)])


def _cost(result: Result) -> str:
    time = f"{duration(result.virtual_time_s)} of {clock(result)}"
    if result.energy:
        time += f" and {ENERGY.show(result.energy.total_j)}"
    if not result.messages.sent:
        return f"It sent nothing, and took {time}."
    messages = counted(result.messages.sent, "message")
    return f"It sent {SIZE.show(result.bytes.wire)} in {messages}, and took {time}."


def _ratio(value: float) -> str:
    return f"{value:,.0f}" if 9.95 <= value < 1e7 else f"{value:.2g}"


def metric_cell(metrics: Mapping[str, float | None], name: str, baseline: str = "") -> str:
    if name not in metrics:
        return NOTHING
    return number(0 if is_zero_for(baseline, name) else metrics[name])


def accuracy(result: Result, *, details: bool = False) -> Tabulation:
    """A row for each metric, the headline first; or with `details`, for those of groups."""
    columns = [("", result.metrics), *result.baselines.items()]
    names = dict.fromkeys(name for _, metrics in columns for name in metrics)
    rows = [
        [name, *(metric_cell(metrics, name, baseline) for baseline, metrics in columns)]
        for name in sorted(names, key=lambda name: name != result.headline)
        if is_detail(name) == details
    ]
    if rows and not details and result.backend == "emulator":  # baselines have no real time
        times = [result.virtual_time_s, *map(result.baseline_times_s.__getitem__, result.baselines)]
        rows.append(["virtual time", *map(duration, times)])
    return Tabulation(
        ["In detail" if details else "Accuracy", method(result), *result.baselines], rows
    )


def messages(result: Result) -> Tabulation:
    """A row for each phase, the largest first, and their total."""
    phases = sorted(result.phases.items(), key=lambda item: -item[1].bytes.wire)
    if len(phases) > 1:
        phases.append(("total", PhaseTraffic(messages=result.messages, bytes=result.bytes)))
    rows = [
        [
            name,
            *(f"{n:,}" for n in (of.messages.sent, of.messages.delivered, of.messages.dropped)),
            *map(SIZE.show, (of.bytes.payload, of.bytes.wire)),
        ]
        for name, of in phases
    ]
    return Tabulation(["Messages", "sent", "delivered", "dropped", "payload", "on wire"], rows)


def traffic_facts(result: Result) -> Iterator[tuple[str, str]]:
    counts = result.messages
    if result.drops:
        causes = (f"{n:,} by {cause.replace('_', ' ')}" for cause, n in result.drops.items())
        yield "Dropped", f"{share(counts.dropped, counts.sent)} of those sent: {', '.join(causes)}."
    others = {
        "duplicated": counts.duplicated,
        "delivered late": counts.late,
        "in flight at the end": counts.in_flight,
    }
    if any(others.values()):
        yield "Also", ", ".join(f"{n:,} {what}" for what, n in others.items() if n) + "."
    if is_on_radio(result):
        yield (
            "Radio",
            f"{counted(counts.transmissions, 'transmission')}. Bytes are those on the air, with "
            "frames' headers, retries and acknowledgements, and a broadcast's count once.",
        )
    elif counts.transmissions != counts.sent:
        yield (
            "As radio",
            f"{counted(counts.transmissions, 'transmission')}, counting a broadcast once.",
        )
    if counts.sent:
        yield "Busiest link", _busiest_link(result)
    if result.raw_data.moved_bytes:
        yield "Raw data", _raw_data(result)
    if bias := result.averaging_bias:
        yield (
            "Bias",
            f"Under this loss, {counted(bias.rounds, 'round')} of plain averaging shift the mean "
            f"by {share(bias.bias)} of the values' standard deviation. Push-sum keeps it exact.",
        )
    if result.backend != "emulator":
        yield (
            "Evaluation",
            f"{SIZE.show(result.evaluation_bytes)} more, to score the sites; not counted above.",
        )


def link_name(result: Result, link: int) -> str:
    sender, receiver = (result.sites["id"][result.links[e][link]] for e in ("sender", "receiver"))
    return f"{sender} -> {receiver}"


def busiest_first(result: Result) -> np.ndarray:
    """Links by their bytes, and then by their messages."""
    return np.lexsort((-np.array(result.links["sent"]), -np.array(result.links["wire_bytes"])))


def _busiest_link(result: Result) -> str:
    loads, link = np.array(result.links["wire_bytes"]), busiest_first(result)[0]
    load = f"{SIZE.show(loads[link])} in {counted(result.links['sent'][link], 'message')}"
    equals = int((loads == loads[link]).sum()) - 1
    if equals == len(loads) - 1:
        return f"None stands out: each carried {load}."
    tie = f", tied with {counted(equals, 'other')}" if equals else ""
    return f"{link_name(result, link)}, with {load}{tie}."


def _raw_data(result: Result) -> str:
    raw = result.raw_data
    best = "the best placed" if raw.exact else "the best placed of those tried"
    text = f"Sending all {SIZE.show(raw.bytes)} to site {raw.site}, {best}, would move "
    text += f"{SIZE.show(raw.moved_bytes)} over the links"
    if not (zipped := raw.compressed_moved_bytes):
        return f"{text}. This run's payload was {against(result, raw.moved_bytes, 'that')}."
    return (
        f"{text}, or {SIZE.show(zipped)} after zlib. This run's payload was "
        f"{against(result, raw.moved_bytes, 'the first')}, "
        f"and {against(result, zipped, 'the second')}."
    )


def against(result: Result, size: int, what: str) -> str:
    """The run's payload as a multiple of `size`, which is called `what`."""
    ratio = result.bytes.payload / size
    return f"{_ratio(ratio)} times {what}" if ratio >= 1.05 else f"{share(ratio)} of {what}"


def hit(result: Result, fault: FaultSpan, most: int = 4) -> str:
    """The sites or links that a fault hit."""
    ids, links = result.sites["id"], result.links
    ends = {(links["sender"][link], links["receiver"][link]) for link in fault.links}
    names = [str(ids[site]) for site in fault.sites] or [
        f"{ids[a]} {'<->' if (b, a) in ends else '->'} {ids[b]}"
        for a, b in sorted(ends)
        if a < b or (b, a) not in ends
    ]
    if not names:
        return ""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    noun = ("site" if fault.sites else "link") + "s" * (len(names) > 1)
    return f"{noun} {', '.join(names[:most])}{more}"


def time_spent(result: Result) -> list[str]:
    """What share of their time the sites spent on what."""
    spent = {what: sum(result.sites[f"{what}_s"]) for what in ("computing", "waiting", "down")}
    total = sum(spent.values())
    return [f"{share(time, total)} {what}" for what, time in spent.items() if time]


def deaths(result: Result) -> str:
    if not result.energy or result.energy.first_death_s is None:
        return "no battery ran out"
    first = duration(result.energy.first_death_s)
    return f"{result.energy.deaths:,} ran out of battery, the first at {first}"


def energy(result: Result) -> str:
    """What the joules went on, and which site used the most."""
    assert result.energy
    total, used = result.energy.total_j, result.sites["energy_j"]
    causes = [f"{share(j, total)} {cause}" for cause, j in result.energy.by_cause.items() if j]
    return (
        f"{ENERGY.show(total)} in all: {', '.join(causes) or 'nothing was charged'}. Site "
        f"{result.sites['id'][np.argmax(used)]} used the most, {ENERGY.show(max(used))}, "
        f"and {deaths(result)}."
    )


def privacy(result: Result) -> list[str]:
    """The guarantee and its limits, as paragraphs; none if the algorithm gives none."""
    return [result.privacy.summary, result.privacy.limits] if result.privacy else []


def run_facts(result: Result) -> Iterator[tuple[str, str]]:
    """How the figures came about, and what they take for granted."""
    if is_partial(result):
        yield (
            "Scored sites",
            f"{result.scored_sites:,} of {result.topology.sites:,}. Metrics are of live sites that "
            "recorded a value, and of a random sample if those are many.",
        )
    if result.energy:
        yield "Energy", energy(result)
    if spent := time_spent(result):
        yield "Sites' time", ", ".join(spent) + "."
    if result.faults:
        alive = f"{sum(result.sites['alive']):,} of {result.topology.sites:,} sites alive"
        yield "Faults", f"{_faults(result)}. {alive} at the end."
    if result.backend != "emulator":
        yield "Backend", f"{result.backend}: time is real, so it differs from run to run."
    elif result.messages.sent:
        yield "Engine", _engine(result)
    if result.topology.edges:
        yield "Detector", _detector(result)
        yield "Prior knowledge", ", ".join(["Number of sites", *result.prior_knowledge]) + "."


def _engine(result: Result) -> str:
    fused = f"{share(result.engine.fused_share)} of messages fused."
    reasons = [f"{why} ({counted(n, 'call')})" for why, n in result.engine.fallbacks.items()]
    if result.engine.fused_share == 1:
        return fused
    return f"{fused} Why not more: {'; '.join(reasons) or 'only rounds can be fused'}."


def _detector(result: Result) -> str:
    if result.detector == "deadline":
        return "Deadlines: a round closes when its time is up."
    return (
        "Idealised: sites learn of drops and crashes without a timeout. "
        "Set links.deadline for real timeouts."
    )
