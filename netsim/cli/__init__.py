"""The command line. A command imports what it needs when it runs, so that `--help` is quick."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys

import typer

from netsim.base.errors import InputError, RunError
from netsim.base.garbage import collecting_seldom
from netsim.cli import catalog, deploying, installed, reporting, running, sweeping
from netsim.cli.common import BAD_INPUT, FAILED, INTERRUPTED, complain

app = typer.Typer(
    name="netsim",
    help="Emulate a network of sites that learn together, and count what it costs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for commands in (running, sweeping, deploying, reporting, catalog):
    app.add_typer(commands.app)
app.add_typer(installed.commands())


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Ctrl-C, so that work is stored
    # BLAS's threads spin for 2 ** 28 cycles whenever they are made, on the core that forks need.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")
    for stream in (sys.stdout, sys.stderr):  # whose encoding may lack the letters of a site's name
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with collecting_seldom():  # or importing and drawing walk all that was imported before
            app(prog_name="netsim")
    except InputError as error:
        complain(str(error))
        sys.exit(BAD_INPUT)
    except RunError as error:
        complain(str(error))
        sys.exit(FAILED)
    except OSError as error:  # such as a full disk
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or exiting walks all that was imported, for up to half a second
