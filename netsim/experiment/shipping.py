"""The baseline that sends samples to one site, for as many bytes as the run sent."""

from __future__ import annotations

from netsim.base.errors import InputError
from netsim.emulator.conditions import Conditions
from netsim.emulator.emulation import Emulation
from netsim.experiment.baselines import Baseline
from netsim.experiment.evaluator import Evaluator
from netsim.experiment.observer import StepObserver
from netsim.experiment.scenario import SHIPPING, Scenario
from netsim.graphs.topology import Topology


def check_shipping(evaluator: Evaluator) -> None:
    """Raise `InputError` if the scenario can't have this baseline."""
    _rival(evaluator.scenario, None)
    if len(evaluator.setting.hosted) < len(evaluator.setting.sites):
        raise InputError(f"{SHIPPING} is a baseline only in the emulator", "baselines")


def _rival(scenario: Scenario, budget: int | None) -> Scenario:
    return scenario.model_copy(update={"algorithm": scenario.algorithm.shipping(budget)})


def run_shipping(evaluator: Evaluator, topology: Topology, budget: int) -> Baseline:
    """Over the run's graph and links, without its faults."""
    scenario = _rival(evaluator.scenario, max(budget, 1))
    evaluator = Evaluator(scenario, topology, data=evaluator.data)
    evaluator.check(topology)
    observer = StepObserver(evaluator.evaluate, evaluator.setting, baseline=SHIPPING)
    emulation = Emulation(
        scenario.algorithm.run,
        topology,
        Conditions(seed=scenario.seed, links=scenario.links, compute=scenario.compute),
        data=evaluator.site_data,
        observer=observer,
    )
    outcome = emulation.run()
    if outcome.status == "interrupted":
        raise KeyboardInterrupt
    if emulation.error:
        raise emulation.error
    return Baseline(observer.metrics(), observer.curve(), outcome.virtual_time_s, {})
