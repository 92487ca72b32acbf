"""What commands share: options, exit codes, logging and the progress bar."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netsim.base.errors import InputError

if TYPE_CHECKING:
    from netsim.experiment.experiment import Progress
    from netsim.experiment.source import Source

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

File = Annotated[Path, typer.Argument(metavar="FILE", help="A scenario, in YAML.")]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in links.loss=0.1."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that are there.")]


def read_source(file: Path, settings: list[str] | None, **more: Any) -> Source:
    from netsim.experiment.source import Source, read_yaml

    changes = {}
    for setting in settings or ():
        key, equals, value = setting.partition("=")
        if not equals or not key:
            raise InputError(f"--set takes KEY=VALUE, as in links.loss=0.1, not {setting!r}")
        changes[key.strip()], _ = read_yaml(value, f"--set {key}")
    changes |= {key: value for key, value in more.items() if value is not None}
    return Source.of(file).with_values(changes)


def complain(message: str) -> None:
    from netsim.report.text import printable

    print(f"error: {printable(message)}", file=sys.stderr)


def start_logging(verbosity: int, as_json: bool) -> None:
    if not (verbosity or as_json):
        return
    import structlog

    renderer: Any = structlog.processors.JSONRenderer()
    if not as_json:
        renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True)
    processors = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.ProcessorFormatter.remove_processors_meta,
        renderer,
    ]
    handler = logging.StreamHandler()
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processors=processors))
    logger = logging.getLogger("netsim")
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbosity > 1 else logging.INFO)


@contextmanager
def progress_bars(shown: bool = True) -> Iterator[Progress]:
    """A bar for each stage, with the time remaining, on a terminal."""
    from rich import progress
    from rich.console import Console

    from netsim.report.text import printable

    console = Console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(elapsed_when_finished=True),
        console=console,
        transient=True,
        auto_refresh=False,  # its thread would stand in the way of a fork
        disable=not (shown and console.is_terminal),
    )
    stages: dict[str, progress.TaskID] = {}

    drawn, owner = 0.0, os.getpid()

    def update(stage: str, done: float, total: float | None) -> None:
        nonlocal drawn
        if os.getpid() != owner:
            return
        if stage not in stages:
            stages[stage] = bars.add_task(printable(Path(stage).name), total=total)
        bars.update(stages[stage], completed=done, total=total)
        if time.monotonic() > drawn + 0.1:
            drawn = time.monotonic()
            bars.refresh()

    with bars:
        yield update
