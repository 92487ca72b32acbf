"""`report` and `compare`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from netsim.base.errors import InputError
from netsim.cli.common import Overwrite

if TYPE_CHECKING:
    from netsim.experiment.result import Result

app = typer.Typer()
Trust = Annotated[
    bool,
    typer.Option(
        "--trust", help="Run the Python file that the result names as its task, for its figures."
    ),
]


@app.command()
def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder of a run or a sweep.")],
    trust: Trust = False,
) -> None:
    """Redraw report.html and the figures from stored results."""
    from netsim.experiment import store
    from netsim.experiment.tasks import import_task
    from netsim.report.run.page import draw_report
    from netsim.report.run.terminal import print_result
    from netsim.report.text import printable

    if _is_sweep(folder):
        from netsim.studies import load_sweep, redraw

        for run in load_sweep(folder).contents.runs.values() if trust else ():
            if run.task:
                import_task(run.task)
        for problem in redraw(folder):
            print(printable(f"warning: {problem}"))
        print(printable(f"Wrote {folder / 'report.html'}"))
        return
    result = _load(folder)
    if result.backend == "public":
        raise InputError(f"{folder} holds only a model, with no run to report on; see `apply`")
    store.check_destination(folder, overwrite=True)
    if trust:
        import_task(result.task)
    if result.site:
        from netsim.report.site import draw_site_report, print_site

        result.warnings += draw_site_report(result, result.site, folder)
        return print_site(result, result.site)
    result.warnings += draw_report(result, folder)
    print_result(result)


@app.command()
def compare(
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of runs.")],
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also write a page, a figure and a CSV file.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Set stored runs side by side: what differs, how well each did, and at what cost."""
    from netsim.experiment import store
    from netsim.report.console import show
    from netsim.report.run import comparison
    from netsim.report.text import printable

    runs = dict(zip(comparison.short_names(folders), map(_load, folders), strict=True))
    if len(runs) < 2:
        raise InputError("compare needs the folders of two or more different runs")
    warnings = list(comparison.caveats(runs))
    if out:
        from netsim.report.run.comparison_page import write_comparison

        if _is_sweep(out) or (out / "result.json").exists():
            raise InputError(
                f"{out} holds results with a report of their own; choose another --out"
            )
        store.check_destination(out, overwrite)
        warnings += write_comparison(runs, out)
    tables = comparison.side_by_side(runs)
    show(comparison.verdict(runs), *tables, *(f"warning: {warning}" for warning in warnings))
    if out:
        print(printable(f"\nWrote {out / 'report.html'}"))


def _is_sweep(folder: Path) -> bool:
    return (folder / "results.csv").exists()


def _load(folder: Path) -> Result:
    from netsim.experiment import store

    if _is_sweep(folder):
        raise InputError(f"{folder} is a sweep, and its own report.html compares its runs")
    if not (folder / "result.json").exists():
        if folder.is_file():
            raise InputError(f"{folder} is a file; give the folder that `run` wrote")
        if not folder.exists():
            raise InputError(f"there is no folder {folder}")
        inside = next(iter(sorted(folder.glob("*/result.json"))), None)
        hint = f"did you mean {inside.parent}?" if inside else "give the folder that `run` wrote"
        raise InputError(f"{folder} has no result.json; {hint}")
    return store.load(folder)
