"""`run` and `check`."""

from __future__ import annotations

import shlex
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from netsim.base.beside import on_spare_cores
from netsim.base.errors import InputError
from netsim.cli import common, deploying, sweeping
from netsim.cli.common import File, Overwrite, Settings

app = typer.Typer()


@app.command()
def run(
    file: File,
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to store it; by default in results/.")
    ] = None,
    overwrite: Overwrite = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on from the last checkpoint in --out.")
    ] = False,
    engine: Annotated[
        str | None,
        typer.Option(metavar="auto|messages", help="`messages` is slower, with equal results."),
    ] = None,
    backend: Annotated[
        str, typer.Option(metavar="emulator|dask", help="In virtual time, or live on Dask workers.")
    ] = "emulator",
    scheduler: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Dask's scheduler; by default a local one."),
    ] = None,
    pool_data: Annotated[
        bool, typer.Option("--pool-data", help="On Dask, let a baseline gather all samples.")
    ] = False,
    trace: Annotated[
        bool, typer.Option("--trace", help="Write trace.json, of messages and waits, for Perfetto.")
    ] = False,
    trace_at: Annotated[str, typer.Option(metavar="TIME", help="When the trace starts.")] = "0s",
    trace_limit: Annotated[int, typer.Option(help="The most events in the trace.")] = 20_000,
    verbose: Annotated[
        int, typer.Option("--verbose", "-v", count=True, help="Log events; twice for more.")
    ] = 0,
    log_json: Annotated[bool, typer.Option("--log-json", help="Log as JSON lines.")] = False,
) -> None:
    """Run a scenario, store its result and print its report."""
    from netsim.api import prepared
    from netsim.destination import Destination, standing_drawer
    from netsim.emulator.trace import TraceWindow
    from netsim.experiment import store
    from netsim.report.run.terminal import print_result
    from netsim.report.text import printable

    window = TraceWindow.parse({"at": trace_at, "limit": trace_limit})
    common.start_logging(verbose, log_json)
    flags = {"engine": engine, "cluster.pool_data": pool_data or None}
    source = common.read_source(file, settings, **flags)
    if resume and out is None:
        raise InputError("--resume needs --out, the folder of the unfinished run")
    destination = Destination(out, overwrite, resume) if out else None
    store.check_destination(out or Path("results"), overwrite=True)
    with on_spare_cores(), ExitStack() as cluster, ExitStack() as forks:
        experiment = cluster.enter_context(prepared(source, backend, scheduler))
        destination = destination or Destination(store.new_folder(Path("results", file.stem)))
        if finished := destination.finished(experiment):
            print("note: this run had already finished", file=sys.stderr)
            return print_result(finished)
        checkpoints = destination.checkpoints(experiment)
        if resume:
            saved = checkpoints.checkpoint
            place = f"after iteration {saved.step}" if saved else "from the first iteration"
            print(f"note: going on {place}", file=sys.stderr)
        for warning in experiment.forecast():
            print(printable(f"warning: {warning}"), file=sys.stderr)
        drawer = forks.enter_context(standing_drawer())
        with common.progress_bars(shown=not (verbose or log_json)) as progress:
            result = experiment.run(progress, window if trace else None, checkpoints=checkpoints)
        cluster.close()
        try:
            destination.publish(result, drawer)
        finally:
            print_result(result)
    if checkpoints.path.exists():
        again = f"--out {printable(shlex.quote(str(destination.folder)))} --resume"
        print(f"note: to go on, repeat the command with {again}", file=sys.stderr)
    if experiment.scenario.sweep:
        print("note: this was one run; `netsim sweep` runs the file's sweep", file=sys.stderr)
    if result.cause:
        common.complain(result.cause)
        raise typer.Exit(common.FAILED)
    if result.status == "interrupted":
        raise typer.Exit(common.INTERRUPTED)


@app.command()
def check(file: File, settings: Settings = None) -> None:
    """Validate a scenario and predict its traffic, without running it."""
    from netsim.experiment.experiment import Experiment
    from netsim.report.run.prediction import describe

    source = common.read_source(file, settings)
    with source.locating():
        if (scenario := source.parse()).deploy:
            return deploying.check_shared(scenario)
        experiment = Experiment(scenario)
    print(describe(experiment))
    if experiment.scenario.sweep:
        print(sweeping.check_cells(source))
