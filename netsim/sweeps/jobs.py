"""What a worker does: one run, or the baselines that several runs share."""

from __future__ import annotations

import contextlib
import json
import traceback
from collections.abc import Hashable
from dataclasses import dataclass

from netsim.base.errors import InputError, RunError
from netsim.experiment.baselines import Baseline
from netsim.experiment.experiment import Experiment
from netsim.experiment.result import Result
from netsim.network.ledger import CAUSES
from netsim.sweeps.labels import walk
from netsim.sweeps.manifest import Run
from netsim.sweeps.portable import Portable

TO_TARGET = ("time_to_target_s", "bytes_to_target", "joules_to_target")
# The keys of result.json that become columns. Wall time is not one, so that rows repeat exactly.
COLUMNS = (
    *("metrics", "baselines", "messages", "bytes", "drops", "virtual_time_s", "baseline_times_s"),
    *("topology", "raw_data", "averaging_bias", "scored_sites", "energy"),
    *TO_TARGET,
)


@dataclass(frozen=True)
class Shared:
    sites: tuple[Hashable, ...]
    baselines: dict[str, Baseline]


@dataclass(frozen=True)
class BaselineJob:
    scenario: Portable
    seed: int

    def __call__(self, root: str = "") -> Shared:
        experiment = Experiment(self.scenario.scenario(self.seed, root))
        found: dict[str, Baseline] = {}
        for name in experiment.scenario.lone_baselines:
            with contextlib.suppress(RunError):  # each run then finds that out, and says so
                found[name] = experiment.baseline(name, found.get("centralized"))
        return Shared(experiment.topology.ids, found)


@dataclass(frozen=True)
class RunJob:
    scenario: Portable
    seed: int
    shared: Shared | None = None

    def __call__(self, root: str = "") -> Run:
        try:
            run = _kept(self._result(root))
        except InputError as error:  # such as a trial whose random graph does not suit
            run = Run(status="failed", cause=str(error))
        except Exception:
            run = Run(status="failed", cause=f"the run raised:\n{traceback.format_exc().rstrip()}")
        # Paths as the client knows them, and None for what is not finite, as it will be stored.
        return Run.model_validate_json(run.model_dump_json().replace(root, ""))

    def _result(self, root: str) -> Result:
        experiment = Experiment(self.scenario.scenario(self.seed, root))
        # Cells were matched by trial 0, and a random graph may draw other sites in this one.
        shared = (
            self.shared if self.shared and self.shared.sites == experiment.topology.ids else None
        )
        result = experiment.run(known=shared.baselines if shared else None)
        if result.status == "interrupted":
            raise KeyboardInterrupt
        return result


def _kept(result: Result) -> Run:
    stored = json.loads(result.model_dump_json(include=set(COLUMNS)))
    stored["drops"] = dict.fromkeys(CAUSES, 0) | stored["drops"]
    aimed = TO_TARGET[: 3 if result.energy else 2] if result.target is not None else ()
    found = walk({key: stored[key] for key in COLUMNS if stored[key] is not None or key in aimed})
    return Run(
        **result.model_dump(include=Run.model_fields.keys() & Result.model_fields.keys()),
        columns={".".join(key): value for key, value in found},
        curves={"network": result.curve, **result.baseline_curves},
    )
