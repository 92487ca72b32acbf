"""A scenario at one real site. It reads only that site's data, and sends nothing to evaluate."""

from __future__ import annotations

import asyncio
import functools
import math
import os
import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from netsim.base.errors import InputError, RunError, SiteFailed
from netsim.base.threads import one_blas_thread
from netsim.deploy import account
from netsim.deploy.account import PrivacyAccount
from netsim.deploy.checkpoint import Kept, SiteCheckpoint
from netsim.deploy.identity import secret_seed
from netsim.deploy.neighbours import GaveUp
from netsim.deploy.real_site import RealSite, numeric
from netsim.deploy.roster import Roster, digest
from netsim.deploy.sent_log import timestamp
from netsim.deploy.status import Status, StatusFile
from netsim.emulator.outcome import Record
from netsim.experiment.evaluator import Evaluator
from netsim.experiment.experiment import Experiment, versions
from netsim.experiment.hashes import sha256
from netsim.experiment.interfaces import Recorded, Snapshot, site_layers
from netsim.experiment.joining import Joining, judge_sites
from netsim.experiment.owner import Owner
from netsim.experiment.result import Result
from netsim.experiment.scenario import Scenario
from netsim.experiment.site_result import Point, site_result

Tell = Callable[[str], None]  # gives the site's owner a line of news
CURVE_POINTS = 32  # at most; they are scored after the run, so that neighbours don't wait for it
NO_DEPLOY = "`netsim site` needs this block, with each site's certificate"
NO_GUARANTEE = (
    "{kind} promises no privacy, and what it sends can give samples away; pass "
    "--no-privacy-guarantee to accept that, or use a method such as private_ksvd"
)


class SiteExperiment(Experiment):
    def __init__(self, scenario: Scenario, owner: Owner) -> None:
        if scenario.deploy is None:
            raise InputError(NO_DEPLOY, "deploy")
        self.owner, self.deploy = owner, scenario.deploy
        if not (scenario.algorithm.guarantee() or owner.no_privacy_guarantee):
            raise InputError(NO_GUARANTEE.format(kind=scenario.algorithm.kind))
        if scenario.faults or scenario.stop != type(scenario.stop)():
            key = "faults" if scenario.faults else "stop"
            raise InputError("only the emulator can do this; take it out for a real run", key)
        super().__init__(scenario)
        algorithm = scenario.algorithm
        shared = {
            "netsim": versions()["netsim-dictlearn"],
            "seed": scenario.seed,
            "algorithm": _without_paths(algorithm.model_dump(context="terms")),
            "data": self.evaluator.data.terms(),
        }
        self.roster = Roster.read(scenario.deploy, self.topology, self.index, owner.key, shared)
        self._points: list[Point] = []
        place = {"site": owner.name, "account": owner.account.absolute()}
        status = Status(**place, method=algorithm.kind, iterations=self._steps)
        self._status = StatusFile(owner.out, status)
        if algorithm.task.watched is None:
            self.warnings.append(
                f"{algorithm.kind} can be scored only on all sites' states together, so there are "
                "no metrics, and state.npz holds this site's part"
            )

    def _load(self) -> Evaluator:
        if self.topology.moves:
            raise InputError("real sites keep their neighbours, so they can't move", "topology")
        if self.topology.overlay:
            raise InputError("real sites connect beforehand, so use kind: complete", "topology")
        self.index = self.topology.index(self.owner.name)
        data = self.scenario.data.at_site(self.owner.name)
        self.scenario = self.scenario.model_copy(update={"data": data})
        seed = secret_seed(self.owner.key) if self.scenario.algorithm.guarantee() else None
        return Evaluator(self.scenario, self.topology, [self.index], secret_seed=seed)

    def open_checkpoint(self) -> SiteCheckpoint:
        """This changes nothing on disk."""
        owner, roster, codec = self.owner, self.roster, self.scenario.algorithm.compression
        terms = self._own_terms | roster.lasting_terms
        return SiteCheckpoint(owner.out, terms, roster.identity, codec, owner.overwrite)

    @functools.cached_property
    def _own_terms(self) -> dict[str, str]:
        return {
            "the site": self.owner.name,
            "the digest of its data": digest(sorted(self.evaluator.hashes().values())),
            "evaluation.holdout": str(self.scenario.evaluation.holdout),
        }

    def try_account(self, checkpoint: SiteCheckpoint) -> PrivacyAccount:
        """The account as it stands, if it allows the run. This changes nothing on disk."""
        standing = account.read(self.owner.account, self.owner.new_account)
        self.owner.set_budget(standing)
        if self.index not in checkpoint.kept.votes:  # or it has nothing more to send
            self.owner.check_history(standing, checkpoint.kept)
            self._admit(standing.model_copy(deep=True), checkpoint)
        return standing

    def take_part(self, checkpoint: SiteCheckpoint, tell: Tell) -> Result:
        """Run, or go on from the checkpoint. Raises `RunError` if the site can't finish."""
        started, kept = time.perf_counter(), checkpoint.kept
        tell(
            f"the privacy account is {self.owner.account}: {self.try_account(checkpoint).summary()}"
        )
        with one_blas_thread():
            if not kept.finished:
                if kept.lives:
                    tell(f"going on from the checkpoint, after {kept.step + 1} iterations")
                elif "local" in self.scenario.baselines:
                    self._learn_alone(kept, tell)
                self._run(checkpoint, tell)
            curve = [(point, self._judge(point.values, final=False)) for point in self._points]
            metrics = self._judge(kept.recorded, final=True)
            alone = self._judge(kept.alone, final=True, baseline="local")
            joining = self._at_home(kept, tell)
        spent = account.read(self.owner.account, self.owner.new_account)
        epsilon = spent.epsilon(self.guarantee.delta) if self.guarantee else math.inf
        baselines = {"local": alone} if kept.alone else {}
        result = site_result(self, self.roster, checkpoint, metrics, baselines, curve, epsilon)
        joining.add_to(result, [self.index])
        result.wall_time_s = time.perf_counter() - started
        return result

    def stay(self, checkpoint: SiteCheckpoint, tell: Tell) -> None:
        """Having finished, wait a while for neighbours that were away, to hand them the model."""
        seconds = self.deploy.timeout if self.owner.stay is None else self.owner.stay

        def away() -> str:
            peers = (peer for peer in self.roster.peers if peer not in checkpoint.kept.served)
            return ", ".join(str(self.topology.ids[peer]) for peer in peers)

        if away() and seconds:
            tell(f"finished, and staying {seconds:g} s in case {away()} should return")
            asyncio.run(self._site(checkpoint, tell).stay(seconds))
        if away():
            tell(f"{away()} may lack the final model; the same command offers it again")

    def _site(self, checkpoint: SiteCheckpoint, tell: Tell) -> RealSite:
        algorithm, kept = self.scenario.algorithm, checkpoint.kept
        return RealSite(
            roster=self.roster,
            conditions=self.scenario,
            checkpoint=checkpoint,
            codec=algorithm.compression,
            layers=site_layers(algorithm),
            ends_alike=algorithm.ends_alike(),
            listen=self.owner.listen,
            wait=self.owner.wait,
            tell=tell,
            on_glance=lambda links: self._status.follow(links, kept.step + 1, kept.finished),
        )

    def _run(self, checkpoint: SiteCheckpoint, tell: Tell) -> None:
        algorithm, run, steps = self.scenario.algorithm, checkpoint.kept.run, self._steps
        stride, told = 1, -math.inf

        def admit() -> None:
            with account.opened(self.owner.account, self.owner.new_account) as spent:
                self.owner.set_budget(spent)
                self._admit(spent, checkpoint)
            tell(f"running {algorithm.kind}")

        def spend(before: float | None, now: float) -> None:
            with account.opened(self.owner.account) as spent:
                spent.check_checkpoint(run, before)
                spent.charge(run, algorithm.kind, self.guarantee, now)

        def observe(step: int, values: Recorded, now: int) -> None:
            nonlocal stride, told
            points = [point for point in self._points if point.step < step]
            if len(points) >= CURVE_POINTS:
                stride *= 2
            points = [point for point in points if point.step % stride == 0]
            self._points = [*points, Point(step, now, timestamp(), values)]
            if time.monotonic() > told + 5:
                told = time.monotonic()
                tell(f"iteration {step + 1}" + f" of {steps}" * bool(steps))

        site = self._site(checkpoint, tell)
        if not self.guarantee:
            site.scale = float(f"{self.evaluator.data.scale(self.index):.2g}")
            site.on_scales = self.deploy.check_scales
        site.on_begin, site.on_record, checkpoint.on_spending = admit, observe, spend
        try:
            asyncio.run(site.run(algorithm.run, self.evaluator.site_data(self.index)))
        except BaseException as error:
            stopped = isinstance(error, GaveUp | KeyboardInterrupt)
            self._status.end(str(error) or "it was interrupted", failed=not stopped)
            if isinstance(error, InputError | RunError | OSError | KeyboardInterrupt):
                raise
            cause = "".join(traceback.format_exception(error, limit=-3)).rstrip()
            raise SiteFailed(f"site {self.owner.name} failed:\n{cause}") from error
        finally:
            if checkpoint.kept.lives:
                with account.opened(self.owner.account, self.owner.new_account) as spent:
                    spent.charge(run, algorithm.kind, self.guarantee, checkpoint.spent, ended=True)

    def _admit(self, spent: PrivacyAccount, checkpoint: SiteCheckpoint) -> None:
        kind = self.scenario.algorithm.kind
        spent.admit(checkpoint.kept.run, kind, self.guarantee, checkpoint.spent)

    def _learn_alone(self, kept: Kept, tell: Tell) -> None:
        """Before connecting, which also shows that the data and the method work here."""
        if not self.evaluator.task.raw_bytes(self.index):
            return
        tell("learning alone first, to compare with")
        algorithm = self.evaluator.ask(functools.partial(self.scenario.algorithm.baseline, "local"))
        latest: Recorded = {}

        def keep(record: Record) -> None:
            latest.update(record.values)

        try:
            self.evaluator.alone(algorithm, self.index, keep)
            kept.alone = numeric(latest)
        except RunError as error:
            kept.warnings.append(f"the local baseline failed: {str(error).splitlines()[-1]}")

    def _at_home(self, kept: Kept, tell: Tell) -> Joining:
        """Adapt the model, and judge whether joining paid. A failure must not cost the result."""
        task = self.evaluator.task
        if not (kept.recorded and task.watched and task.raw_bytes(self.index)):
            return Joining()
        if adapt := task.adapts and self.scenario.adapt is not False:
            tell("adapting the model to this site's data, which sends nothing")
        shared, alone = {self.index: kept.recorded}, {self.index: kept.alone}
        try:
            return judge_sites(self.evaluator, shared, alone, adapt)
        except Exception as error:
            return Joining(warnings=[f"{'adapting' if adapt else 'scoring'} failed: {error}"])

    def _judge(self, state: Recorded, final: bool, baseline: str | None = None) -> dict[str, float]:
        if not state or self.evaluator.task.watched is None:
            return {}
        snapshot = Snapshot({self.index: state}, [self.index], final, baseline=baseline)
        metrics = self.evaluator.evaluate(snapshot)
        metrics.pop("disagreement", None)  # one site can't tell
        return metrics


def _without_paths(value: Any) -> Any:
    """A file stands for its content, since each site keeps it where it likes."""
    if isinstance(value, Mapping):
        return {key: _without_paths(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_without_paths, value))
    if isinstance(value, str) and os.path.isfile(file := value.rpartition(":")[0]):
        return f"{sha256(Path(file))[:32]}:{value.rpartition(':')[2]}"
    if isinstance(value, Path):
        return sha256(value)[:32] if value.is_file() else "a folder"
    return value
