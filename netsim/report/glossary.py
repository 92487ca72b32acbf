"""What the words on a page mean, for a reader who has only the page."""

from __future__ import annotations

from collections.abc import Iterable

from netsim.base.errors import InputError
from netsim.experiment.interfaces import Task
from netsim.experiment.tasks import find_task
from netsim.report.tables import Tabulation

TERMS = {
    "cell": "One combination of the values that the sweep varies.",
    "trial": "One run of every cell, with a seed of its own.",
    "centralized": "A baseline: one site that has all the data. Its time is of computing only.",
    "local": "A baseline: each site alone with its own data. Its time is of computing only.",
    "ship_samples": "A baseline: one site learns from samples sent for the bytes of this run.",
    "message": "One payload on one directed link. A broadcast to 5 neighbours is 5 messages.",
    "payload": "The bytes of what sites sent, whether or not it arrived.",
    "on wire": "The payload and the headers of the messages.",
    "virtual time": "How long the modelled network took, whatever the speed of this computer.",
    "spectral gap": "The least share of the sites' differences that a round of averaging removes.",
}
COST_TERMS = ("message", "payload", "on wire", "virtual time")


def glossary(tasks: Iterable[str], metrics: Iterable[str], terms: Iterable[str]) -> Tabulation:
    """The `metrics`, as the named `tasks` define them, and then some `terms` of netsim's own."""
    meanings: dict[str, str] = {}
    unknown = "The mean over sites of what they last recorded under this name."
    for name in dict.fromkeys(tasks):
        try:
            task = find_task(name)
        except InputError:
            unknown = "Its task was not loaded."
            continue
        meanings |= task.meanings
        if task.evaluate is not Task.evaluate:
            unknown = "The task does not define it."
    groups = dict.fromkeys(metric.partition(".")[0] for metric in metrics)
    rows = [(group, meanings.get(group, unknown)) for group in groups]
    return Tabulation([], rows + [(term, TERMS[term]) for term in dict.fromkeys(terms)], names=2)
