"""The part of a private run that may be published: its model, and how to use it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from netsim.base.errors import InputError
from netsim.emulator.outcome import EngineUse
from netsim.experiment import store
from netsim.experiment.result import RawData, Result, TopologySummary
from netsim.network.ledger import Bytes, Counts

FOLDER = "public"
LAYOUT = ("preparation", "image_shape", "classes", "atom_class")  # arrays beside the model
LIMITS = (
    "This is the model alone, and it may be published. The data's layout is taken to be public: "
    "its headings, its sample rate, and the number of sites. So is any `init`."
)


def public_part(result: Result) -> Result | None:
    """A result that holds nothing from outside the guarantee, or None if the run has no such part.

    It is built up from nothing, so whatever else a result comes to hold stays out of it.
    """
    privacy, arrays = result.privacy, result.arrays
    if not (privacy and privacy.covers_model and privacy.system_noise):
        return None
    finished = arrays["alive"] & np.isfinite(arrays["dictionaries"]).all(axis=(1, 2))
    if result.status != "completed" or not finished.any():
        return None
    # The model that most sites ended with; a site that was cut off has an earlier one.
    ended = arrays["dictionaries"][finished]
    _, firsts, counts = np.unique(ended, axis=0, return_index=True, return_counts=True)
    site = np.flatnonzero(finished)[firsts[[counts.argmax()]]]
    return Result(
        status="completed",
        backend="public",
        warnings=[],
        algorithm=result.algorithm,
        headline=result.headline,
        higher_is_better=result.higher_is_better,
        metrics={},
        baselines={},
        messages=Counts(0, 0, 0, 0, 0, 0, 0),
        bytes=Bytes(0, 0),
        drops={},
        phases={},
        virtual_time_s=0,
        baseline_times_s={},
        wall_time_s=0,
        topology=TopologySummary(
            sites=1, edges=0, directed=False, spectral_gap=1, mixing_time=0, mixing_time_exact=True
        ),
        raw_data=RawData(bytes=0, moved_bytes=0, site="0", exact=True),
        privacy=privacy.model_copy(update={"limits": LIMITS}),
        engine=EngineUse(0, {}),
        detector=result.detector,
        prior_knowledge=[],
        faults=[],
        versions=result.versions,
        data_hashes={},
        task=result.task,
        curve={},
        baseline_curves={},
        sites={},
        links={},
        scenario=_settings(result.scenario),
        arrays={name: arrays[name] for name in LAYOUT if name in arrays}
        | {
            name: arrays[name][site]
            for name in ("dictionaries", "usage", "alive")
            if name in arrays
        }
        | {"site_ids": np.array([0])},
    )


def save_public_part(result: Result, folder: Path) -> None:
    """In a folder of its own, from which the model of a run that this one replaces goes."""
    if public := public_part(result):
        store.save(public, folder / FOLDER)
        return
    with suppress(InputError):
        if store.load(folder / FOLDER).backend == "public":
            for name in ("result.json", "state.npz", "scenario.yaml"):
                (folder / FOLDER / name).unlink()


def _settings(scenario: dict[str, Any]) -> dict[str, Any]:
    """Without the names of files and sites, which may be those of people."""

    def without_init(block: dict[str, Any]) -> dict[str, Any]:
        inner = {key: without_init(block[key]) for key in block.keys() & {"learner"}}
        return {key: own for key, own in block.items() if key != "init"} | inner

    data = {key: own for key, own in scenario["data"].items() if not isinstance(own, dict)}
    data = {key: own for key, own in data.items() if key not in ("held_out", "new")}
    return {
        "seed": scenario["seed"],
        "topology": {"kind": "complete", "sites": 1},
        "links": {},
        "faults": [],
        "data": data | ({"path": "."} if "path" in scenario["data"] else {}),
        "algorithm": without_init(scenario["algorithm"]),
    }
