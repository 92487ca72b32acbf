"""The calls that run and read sweeps."""

from __future__ import annotations

import contextlib
import importlib
import math
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from netsim.base.errors import InputError, require
from netsim.experiment.experiment import Progress
from netsim.experiment.source import Source
from netsim.report.sweep.findings import Findings
from netsim.report.tables import write_csv
from netsim.sweeps import folder as stored
from netsim.sweeps.grid import Variations
from netsim.sweeps.manifest import Contents, Run
from netsim.sweeps.plan import Plan
from netsim.sweeps.pools import Pool, local_pool
from netsim.sweeps.result import SweepResult, run_columns
from netsim.sweeps.schedule import finishing

TABLE_SHARE = 0.01  # of the client's time, spent on keeping results.csv up to date
FOR_THE_REPORT = "netsim.report.sweep.page", "pandas", "scipy.special"


def sweep(
    scenario: str | os.PathLike | Mapping[str, Any],
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    trials: int | None = None,
    metric: str | None = None,
    set: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    out: str | os.PathLike | None = None,
    overwrite: bool = False,
) -> SweepResult:
    """Run every combination of the values in `vary`, by dotted key, in paired trials.

    It uses `jobs` processes, by default one a core, or the Dask cluster whose address or `Client`
    is `scheduler`. With `out`, runs are stored as they end, the same call resumes, and the tables
    and report are written. Raises `InputError`; a run that fails is a row with its cause.
    """
    source = Source.of(scenario).with_values(set or {})
    plan = Plan.of(Variations.of(source, vary, trials=trials, metric=metric))
    study = Study(plan, None if out is None else Path(out), jobs, scheduler, overwrite)
    study.run()
    if out is None:
        return SweepResult(study.contents, None)
    findings = Findings(study.contents, Path(out))
    draw(findings, Path(out))
    return findings.result


def load_sweep(folder: str | os.PathLike) -> SweepResult:
    """Read a stored sweep, finished or not. No plug-in is imported, and nothing is unpickled."""
    return SweepResult(stored.read(Path(folder)), Path(folder))


def redraw(folder: str | os.PathLike) -> list[str]:
    """Write a stored sweep's tables, figures and page again. Returns what could not be drawn."""
    return draw(Findings(stored.read(Path(folder)), Path(folder)), Path(folder))


def draw(findings: Findings, folder: Path) -> list[str]:
    from netsim.report.sweep.page import draw_report

    write_csv(folder / "results.csv", run_columns(findings.contents))
    write_csv(folder / "summary.csv", findings.result.summary.to_dict("list"))
    write_csv(folder / "curves.csv", findings.result.curves.to_dict("list"))
    return draw_report(findings, folder)


class Study:
    """A sweep under way. `contents` holds the runs that have ended, from earlier attempts too."""

    def __init__(
        self, plan: Plan, folder: Path | None, jobs: int | None, scheduler: Any, overwrite: bool
    ) -> None:
        self._plan, self._folder = plan, folder
        self._table_due = -math.inf
        self._pool = _pool(plan, jobs, scheduler)  # first, so that a wrong address clears nothing
        with contextlib.ExitStack() as on_error:
            on_error.callback(self._pool.close)
            runs = stored.prepare(folder, plan, overwrite) if folder else {}
            self.notes = self._pool.notes()
            on_error.pop_all()
        self.contents = Contents(plan.manifest, runs)

    def run(self, progress: Progress = lambda *_: None) -> None:
        """However it ends, results.csv then holds every run that did."""
        runs, total = self.contents.runs, self.contents.total
        with contextlib.closing(self._pool):
            try:
                self._write_table()
                progress("runs", len(runs), total)
                for cell, trial, run in finishing(self._plan, runs, self._pool):
                    self._check_files(run)
                    if self._folder:
                        stored.save_run(self._folder, cell, trial, run)
                    runs[cell.id, trial] = run
                    for module in FOR_THE_REPORT if self._folder else ():
                        importlib.import_module(module)  # while other workers are still busy
                    if time.monotonic() >= self._table_due:
                        self._write_table()
                    progress("runs", len(runs), total)
            finally:
                self._write_table()

    def _check_files(self, run: Run) -> None:
        for path, digest in run.data_hashes.items():
            if self._plan.data_hashes.get(path, digest) != digest:
                raise InputError(
                    f"{path} changed while the sweep ran; put it back and resume, or start anew"
                )

    def _write_table(self) -> None:
        started = time.monotonic()
        if self._folder:
            write_csv(self._folder / "results.csv", run_columns(self.contents))
        self._table_due = started + (time.monotonic() - started) / TABLE_SHARE


def _pool(plan: Plan, jobs: int | None, scheduler: Any) -> Pool:
    if scheduler is None:
        if jobs is not None and jobs < 1:
            raise InputError(f"jobs should be at least 1, not {jobs}; leave it out for every core")
        return local_pool(jobs)
    if jobs is not None:
        raise InputError("give either jobs or a scheduler: a cluster has its own number of workers")
    require("distributed", "dask")
    from netsim.sweeps.cluster import DaskPool

    return DaskPool(scheduler, plan.files)
