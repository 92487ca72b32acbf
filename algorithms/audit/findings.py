"""An audit: a run with one site tapped, and what was found."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import netsim
from algorithms.audit.listening import Matches, best_matches, rows_in
from algorithms.data.rows import Rows
from algorithms.data.samples import Samples
from netsim import InputError

MOST_SAMPLES = 2000


@dataclass(frozen=True)
class Audit:
    """`own` and `control` hold the matches in the "messages" and in the "dictionary"."""

    result: netsim.Result
    changes: dict[str, Any]  # to the scenario
    site: Hashable
    held: int  # the site's training samples, of which `own` may have only some
    own: dict[str, Matches]
    control: dict[str, Matches]
    unread_bytes: int
    image_shape: tuple[int, ...] | None

    @classmethod
    def of(cls, scenario: Path, changes: Mapping[str, Any], site: str | None) -> Audit:
        changes = {**changes, "baselines": []}
        task = netsim.load_task(scenario, set=changes)
        data, setting = task.data, task.setting
        if not isinstance(data, Samples):
            raise InputError("an audit needs data whose samples are rows of numbers")
        index, rng = _chosen(data, setting.sites, site), setting.rng("audit")
        here = data.held_out_rows(index)
        elsewhere = [data.held_out_rows(other) for other in setting.hosted if other != index]
        if not len(here):
            raise InputError("the control needs held-out samples; raise evaluation.holdout")
        # As many of each, so that the two counts compare.
        count = min(len(data.rows(index)), sum(map(len, [here, *elsewhere])), MOST_SAMPLES)
        own, control = data.rows(index).sample(rng, count), here.sample(rng, min(count, len(here)))
        if lacking := count - len(control):  # the site's own come first, as most like its others
            control = np.vstack([control, Rows.joined(elsewhere).sample(rng, lacking)])

        result = netsim.run(scenario, set=changes, tap=[setting.sites[index]])
        sent, unread = rows_in((message.payload for message in result.overheard), data.dim)
        final = result.arrays["dictionaries"][index] if "dictionaries" in result.arrays else None
        places = {"messages": sent, "dictionary": rows_in([final], data.dim)[0]}
        return cls(
            result,
            changes,
            setting.sites[index],
            len(data.rows(index)),
            {place: best_matches(own, rows) for place, rows in places.items()},
            {place: best_matches(control, rows) for place, rows in places.items()},
            unread,
            data.image_shape,
        )

    @property
    def tried(self) -> int:
        return len(self.own["messages"].samples)

    def recovered(self, group: Mapping[str, Matches], *places: str) -> np.ndarray:
        """Which of `own` or `control` pass the threshold in these places, or in any."""
        passed = [group[it].likeness > self.control[it].threshold for it in places or group]
        return np.any(passed, axis=0)

    @property
    def chance(self) -> float:
        """How likely so many matches are without a leak, by Fisher's exact test."""
        from scipy.stats import hypergeom

        own, control = (self.recovered(group).sum() for group in (self.own, self.control))
        return float(hypergeom.sf(own - 1, 2 * self.tried, self.tried, own + control))

    @property
    def warnings(self) -> list[str]:
        unread = (
            f"{self.unread_bytes:,} bytes of the messages were in a form that the audit can't "
            "read, and may hold samples; mark them with netsim.protocols.Encoded"
        )
        silent = f"site {self.site!r} sent nothing; choose another with --site"
        own = [unread] * bool(self.unread_bytes) + [silent] * (not self.result.overheard)
        return own + self.result.warnings

    def summary(self) -> dict[str, Any]:
        """What audit.json holds."""
        return {
            "algorithm": self.result.algorithm,
            "site": self.site if isinstance(self.site, int) else str(self.site),
            "messages": len(self.result.overheard),
            "unread_bytes": self.unread_bytes,
            "samples_held": self.held,
            "samples_tried": self.tried,
            **self._counts(),
            "chance": self.chance,
            **{
                f"from_{place}": {"threshold": found.threshold, **self._counts(place)}
                for place, found in self.control.items()
            },
            "warnings": self.warnings,
            "scenario": self.result.scenario,
        }

    def _counts(self, *places: str) -> dict[str, int]:
        groups = {"samples_recovered": self.own, "samples_recovered_by_chance": self.control}
        return {name: int(self.recovered(it, *places).sum()) for name, it in groups.items()}


def _chosen(data: Samples, sites: tuple[Hashable, ...], name: str | None) -> int:
    """By default the last that has samples: a tree's root is the first, and sends least."""
    holders = {str(site): index for index, site in enumerate(sites) if len(data.rows(index))}
    if name is None and holders:
        return max(holders.values())
    if name not in holders:
        raise InputError(f"no site {name!r} holds samples; try {', '.join(list(holders)[:10])}")
    return holders[name]
