"""A scenario made ready, and its run."""

from __future__ import annotations

import contextlib
import functools
import importlib.metadata
import platform
import time
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from operator import attrgetter, methodcaller
from typing import Any

import numpy as np

from netsim.base.beside import Beside
from netsim.base.errors import InputError, RunError
from netsim.base.threads import one_blas_thread
from netsim.emulator.beyond_wires import beyond_wires
from netsim.emulator.checkpoints import CheckpointedEmulation
from netsim.emulator.emulation import Emulation, link_specs, speeds
from netsim.emulator.fast.forecast import network_seconds
from netsim.emulator.frames import describe_error
from netsim.emulator.injector import aim
from netsim.emulator.interrupts import deferring_interrupts
from netsim.emulator.outcome import Outcome, Record
from netsim.emulator.trace import TraceWindow
from netsim.experiment.baselines import Baseline, LoneBaselines, run_baseline
from netsim.experiment.checkpoint_file import CheckpointFile
from netsim.experiment.clock import ClockObserver
from netsim.experiment.evaluator import Evaluator
from netsim.experiment.hashes import by_folder, named_files, sha256
from netsim.experiment.interfaces import site_layers
from netsim.experiment.joining import Joining, judge_sites
from netsim.experiment.observer import (
    FINAL_SITES,
    JOULES,
    NOT_METRICS,
    Curve,
    Observer,
    StepObserver,
    Target,
)
from netsim.experiment.result import EnergySummary, PhaseTraffic, Privacy, Result, TopologySummary
from netsim.experiment.scenario import SHIPPING, Scenario
from netsim.experiment.sensors import sensor_warnings, site_columns
from netsim.experiment.shipping import check_shipping, run_shipping
from netsim.experiment.tasks import name_of
from netsim.experiment.warnings import foreseen, observed, out_of_reach
from netsim.graphs.topology import Topology
from netsim.network.faults import Lie
from netsim.protocols import Guarantee, Traffic

START_AND_REPORT = 8  # seconds
# Told the stage, how much of it is done, and of how much if that is known.
Progress = Callable[[str, float, float | None], None]


class Experiment:
    """Making one checks all that can be checked without running, and raises `InputError`."""

    def __init__(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.error: RunError | None = None  # of the latest run
        try:
            self.topology = topology = scenario.topology.build(scenario.seed)
        except InputError as error:
            raise error.under("topology") from error.__cause__
        self.link_specs = link_specs(topology, scenario)
        speeds(topology, scenario)
        self.liars: set[int] = set()
        for place, fault in enumerate(scenario.faults):
            targets, _ = aim(fault, place, topology, scenario.seed)
            self.liars.update(targets if isinstance(fault, Lie) else ())
        self.evaluator = self._load()
        if SHIPPING in scenario.baselines:
            check_shipping(self.evaluator)
        if scenario.adapt and not self.evaluator.ask(attrgetter("adapts")):
            raise InputError(
                f"what {scenario.algorithm.kind} learns here can't be adapted", "adapt"
            )
        self.guarantee: Guarantee | None = self.evaluator.ask(methodcaller("guarantee"))
        self.warnings = [*topology.notes, *self.evaluator.check(topology)]
        if not topology.directed and not topology.mixing.gap:
            self.warnings.append(
                "the spectral gap is zero, so averaging never converges on this graph with "
                "these weights; use topology.weights: metropolis"
            )
        self._steps = steps = self.evaluator.ask(scenario.algorithm.steps)
        self.warnings += out_of_reach(scenario.faults, steps).values()

    def _load(self) -> Evaluator:
        return Evaluator(self.scenario, self.topology)

    def predict(self) -> Traffic | None:
        """The traffic without faults; with compression, the bytes are a ceiling."""
        scenario = self.scenario
        traffic = self.evaluator.ask(functools.partial(scenario.algorithm.traffic, self.topology))
        budget = scenario.stop.bytes or scenario.stop.virtual_time is not None
        upset = scenario.faults or budget or beyond_wires(scenario.links, self.topology)
        if traffic and (site_layers(scenario.algorithm) or upset):
            return replace(traffic, exact=False)
        return traffic

    def remarks(self) -> list[str]:
        """The algorithm's guarantee, and whatever else it has to say before the run."""
        algorithm = self.scenario.algorithm
        promised = [self.guarantee.statement()] if self.guarantee else []
        return promised + self.evaluator.ask(functools.partial(algorithm.remarks, self.topology))

    def real_seconds(self, traffic: Traffic) -> float:
        """Roughly how long the command takes, with its baselines and report, to send this."""
        scenario, topology = self.scenario, self.topology
        work = self.evaluator.ask(functools.partial(scenario.algorithm.work, topology))
        codec = scenario.algorithm.compression if site_layers(scenario.algorithm) else None
        network = network_seconds(scenario, topology, self.link_specs, traffic, codec)
        return START_AND_REPORT + network + work * (1 + len(scenario.baselines) / 2)

    def forecast(self) -> list[str]:
        """Warnings that are of use before the run, and so are not stored with its result."""
        return list(foreseen(self.scenario, self.topology, self.link_specs, self.predict()))

    def hashes(self) -> dict[str, str]:
        """Of every file that the scenario names, and every file that its data came from."""
        named = named_files({**vars(self.scenario), "data": None})
        return {str(path): sha256(path) for path in named} | self.evaluator.hashes()

    def baseline(
        self, name: str, centralized: Baseline | None, progress: Progress = lambda *_: None
    ) -> Baseline:
        algorithm = self.evaluator.ask(functools.partial(self.scenario.algorithm.baseline, name))
        with one_blas_thread():
            stage = functools.partial(progress, name)
            return run_baseline(name, algorithm, self.evaluator, centralized, stage)

    def run(
        self,
        progress: Progress = lambda *_: None,
        trace: TraceWindow | None = None,
        known: Mapping[str, Baseline] | None = None,
        checkpoints: CheckpointFile | None = None,
        tap: Iterable[Hashable] = (),
    ) -> Result:
        """The result, however the run ends. `known` holds baselines that need not run again."""
        started = time.perf_counter()
        known = dict(known or {}) | (checkpoints.baselines if checkpoints else {})
        if checkpoints:
            checkpoints.baselines = known  # so one that ends later is in the run's next checkpoint
        lone = LoneBaselines(functools.partial(self.baseline, progress=progress), known)
        with contextlib.closing(lone), Beside(self.evaluator.raw_sizes) as self._raw_sizes:
            result = self._run_after(lone, progress, checkpoints, {"trace": trace, "tap": tap})
        result.wall_time_s = time.perf_counter() - started
        if self.error:
            self.error.result = result
        return result

    def _run_after(
        self,
        lone: LoneBaselines,
        progress: Progress,
        checkpoints: CheckpointFile | None,
        watching: dict[str, Any],
    ) -> Result:
        scenario, algorithm = self.scenario, self.scenario.algorithm
        baselines, interrupted = lone.done, False
        try:
            for _ in lone.start(scenario.lone_baselines):
                if checkpoints:
                    checkpoints.write(checkpoints.checkpoint)
            # To stop at a target, each point must be scored at once.
            if scenario.stop.target and lone.reference(wait=True) is None:
                lone.finish()
        except KeyboardInterrupt:
            interrupted = True
        goal = scenario.evaluation.target
        headline, better = self.evaluator.ask(attrgetter("headline", "higher_is_better"))
        observer = (ClockObserver if scenario.by_clock else StepObserver)(
            self.evaluator.evaluate,
            self.evaluator.setting,
            watched=algorithm.task.watched,
            reference=lone.reference,
            left_out=self.liars,
            target=None if goal is None else Target(goal, headline, better),
        )
        steps = self._steps

        def observe(index: int, record: Record) -> None:
            front = observer.front
            observer(index, record)
            if observer.front > front:
                progress(algorithm.kind, observer.front + 1, steps)
                lone.collect()

        with one_blas_thread():
            progress(algorithm.kind, 0, steps)
            outcome = self._execute(
                observer, interrupted, checkpoints, watching | {"observer": observe}
            )
            try:
                if outcome.status != "interrupted":
                    lone.finish()
            except KeyboardInterrupt:
                outcome = replace(outcome, status="interrupted")
            lone.collect()
            lone.close()
            later: list[str] = []
            outcome, scores = self._score(outcome, observer, later)
            saving = checkpoints.warnings if checkpoints else ()
            warnings = [*self.warnings, *lone.warnings, *saving, *later]
            if SHIPPING in scenario.baselines and outcome.status != "interrupted":
                progress(SHIPPING, 0, None)
                baselines |= self._shipping(outcome.ledger.bytes.wire, warnings)
            joining = Joining()
            if outcome.status in ("completed", "budget"):
                joining = self._joining(observer, baselines, progress)
            with deferring_interrupts():
                result = self._result(outcome, observer, scores, baselines, warnings)
                joining.add_to(result, range(self.topology.sites))
        result.warnings += observed(scenario, result, outcome, steps)
        result.warnings += sensor_warnings(scenario.links, self.topology, outcome)
        return result

    def _joining(
        self, observer: Observer, baselines: dict[str, Baseline], progress: Progress
    ) -> Joining:
        """As with `_shipping`, the run's result must outlast it. Every live site adapts."""
        adapt, sites = bool(self.scenario.adapt), observer.final_sites()[:FINAL_SITES]
        if adapt:
            sites = [i for i in observer.latest.keys() - self.liars if observer.is_alive(i)]
        shared, stage = {i: observer.latest[i] for i in sites}, functools.partial(progress, "adapt")
        alone = baselines["local"].last if "local" in baselines else None
        steps = baselines["centralized"].states if "centralized" in baselines else None
        pooled = steps[max(steps)] if steps else None
        try:
            return judge_sites(self.evaluator, shared, alone or {}, adapt, stage, pooled)
        except (Exception, KeyboardInterrupt) as error:
            cause = (str(error) or "it was interrupted").splitlines()[-1]
            return Joining(warnings=[f"{'adapting' if adapt else 'scoring'} sites failed: {cause}"])

    def _shipping(self, budget: int, warnings: list[str]) -> dict[str, Baseline]:
        """It follows the run, whose result must outlast whatever befalls it."""
        try:
            return {SHIPPING: run_shipping(self.evaluator, self.topology, budget)}
        except (InputError, RunError, KeyboardInterrupt) as error:
            cause = (str(error) or "it was interrupted").splitlines()[-1]
            warnings.append(f"the {SHIPPING} baseline failed: {cause}")
            return {}

    def _execute(
        self,
        observer: Observer,
        interrupted: bool,
        checkpoints: CheckpointFile | None,
        watching: dict[str, Any],
    ) -> Outcome:
        algorithm = self.scenario.algorithm
        kind: Callable[..., Emulation] = Emulation
        # A checkpoint holds no frames on the air, no batteries and no links of an overlay.
        afresh = beyond_wires(self.scenario.links, self.topology) or self.topology.overlay
        if checkpoints and not afresh:
            kind = functools.partial(
                CheckpointedEmulation,
                save=checkpoints.write,
                saved=checkpoints.checkpoint,
                observed=vars(observer),
            )
        emulation = kind(
            algorithm.run,
            self.topology,
            self.scenario,
            data=self.evaluator.site_data,
            layers=site_layers(algorithm),
            **watching,
        )
        hosts = emulation.hosts
        observer.is_alive = lambda index: hosts[index].state != "crashed"
        observer.sent_by, observer.sent = emulation.sent_by, emulation.sent
        if isinstance(observer, ClockObserver):
            emulation.watcher = observer
        if self.scenario.stop.target:
            observer.on_target = emulation.stop
        if batteries := emulation.transport.batteries:
            observer.joules = batteries.total
        if interrupted:
            emulation.loop.interrupt()
        outcome = emulation.run()
        self.error = emulation.error
        return outcome

    def _score(
        self, outcome: Outcome, observer: Observer, warnings: list[str]
    ) -> tuple[Outcome, tuple[dict[str, float], Curve]]:
        """The final metrics and the curve. If scoring is cut short, what was learned is kept."""
        curve: Curve = {}
        try:
            totals = outcome.messages.sent, outcome.bytes.payload, outcome.bytes.wire
            curve = observer.curve(totals, outcome.virtual_time_s)
            return outcome, (observer.metrics(), curve)
        except KeyboardInterrupt:
            warnings.append("the final scoring was interrupted, so there are no final metrics")
            return replace(outcome, status="interrupted"), ({}, curve)
        except Exception as error:
            self.error = self.error or RunError(describe_error("the final scoring failed", error))
            return replace(outcome, status="failed", cause=str(self.error)), ({}, curve)

    def _result(
        self,
        outcome: Outcome,
        observer: Observer,
        scores: tuple[dict[str, float], Curve],
        baselines: dict[str, Baseline],
        warnings: list[str],
    ) -> Result:
        from netsim.experiment.comparisons import averaging_bias, raw_data_cost

        scenario, topology = self.scenario, self.topology
        ledger, (metrics, curve) = outcome.ledger, scores
        phases = {phase: ledger.where(phase=phase) for phase in ledger.phases}
        sites = _site_table(topology, outcome)
        states = [observer.latest.get(index) for index in range(topology.sites)]
        arrays, headline, higher_is_better = self.evaluator.ask(
            lambda task: (task.arrays(states), task.headline, task.higher_is_better)
        )
        doubts = []
        if outcome.status in ("completed", "budget") and (live := observer.final_sites()):
            doubts = self.evaluator.ask(lambda task: list(task.doubts(arrays, live)))
        judged = [name for name in (*metrics, *curve) if name not in NOT_METRICS]
        arrival: dict[str, Any] = observer.at_target(outcome.status == "completed") or {}
        numbered = all(isinstance(site, int) for site in sites["id"])
        return Result(
            status=outcome.status,
            cause=outcome.cause,
            warnings=[*warnings, *outcome.warnings, *doubts],
            algorithm=scenario.algorithm.kind,
            headline=headline if headline in judged or not judged else judged[0],
            higher_is_better=sorted(higher_is_better),
            metrics=metrics,
            scored_sites=len(observer.final_sites()),
            baselines={name: baseline.metrics for name, baseline in baselines.items()},
            messages=ledger.messages,
            bytes=ledger.bytes,
            drops=ledger.drops,
            phases={n: PhaseTraffic(messages=p.messages, bytes=p.bytes) for n, p in phases.items()},
            virtual_time_s=outcome.virtual_time_s,
            target=scenario.evaluation.target,
            time_to_target_s=arrival.get("time_s"),
            bytes_to_target=arrival.get("wire_bytes"),
            joules_to_target=arrival.get(JOULES),
            by_clock=scenario.by_clock,
            baseline_times_s={name: b.virtual_time_s for name, b in baselines.items()},
            wall_time_s=0,
            topology=summarize(topology),
            raw_data=raw_data_cost(
                topology.first if topology.first.connected else topology,
                self._raw_sizes.answer() or self.evaluator.raw_sizes(),
            ),
            averaging_bias=averaging_bias(topology, scenario) if "loss" in ledger.drops else None,
            energy=EnergySummary.of(outcome.energy),
            privacy=Privacy.of(self.guarantee),
            engine=outcome.engine,
            detector="idealised" if scenario.links.deadline is None else "deadline",
            prior_knowledge=outcome.prior_knowledge,
            faults=outcome.faults,
            versions=versions(),
            data_hashes=by_folder(self.hashes(), scenario.data),
            task=name_of(scenario.algorithm.task),
            curve=curve,
            baseline_curves={name: baseline.curve for name, baseline in baselines.items()},
            sites=sites,
            links={name: column.tolist() for name, column in ledger.by_link().items()},
            scenario=scenario.resolved(),
            arrays={
                **arrays,
                "site_ids": np.array(sites["id"], None if numbered else str),
                "alive": np.array(sites["alive"]),
            },
            values=outcome.values,
            trace=outcome.trace,
            overheard=outcome.overheard,
        )


def summarize(topology: Topology) -> TopologySummary:
    topology = topology.first
    mixing = None if topology.directed else topology.mixing
    return TopologySummary(
        sites=topology.sites,
        edges=topology.edges,
        directed=topology.directed,
        spectral_gap=mixing.gap if mixing else None,
        mixing_time=mixing.time if mixing else None,
        mixing_time_exact=mixing.exact if mixing else False,
    )


@functools.cache
def versions() -> dict[str, str]:
    packages = ("netsim-dictlearn", "numpy", "scipy", "networkx", "numba")
    found = {name: importlib.metadata.version(name) for name in packages}
    return {"python": platform.python_version(), **found}


def _site_table(topology: Topology, outcome: Outcome) -> dict[str, list[Any]]:
    links = outcome.ledger.by_link()

    def total(column: str, end: str) -> list[int]:
        return np.bincount(links[end], links[column], topology.sites).astype(np.int64).tolist()

    computing, waiting, down = map(list, zip(*outcome.times.values(), strict=True))
    return {
        "id": [site if isinstance(site, int) else str(site) for site in topology.ids],
        "alive": list(outcome.alive.values()),
        "sent": total("sent", "sender"),
        "received": total("delivered", "receiver"),
        "wire_bytes": total("wire_bytes", "sender"),
        "computing_s": computing,
        "waiting_s": waiting,
        "down_s": down,
        **site_columns(topology, outcome),
    }
