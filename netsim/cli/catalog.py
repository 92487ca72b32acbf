"""`init`, `list` and `schema`."""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Annotated

import typer

from netsim.base.errors import InputError, suggest

app = typer.Typer()


def shipped() -> dict[str, Path]:
    """Scenarios by name, such as `faults/crash`. A wheel holds them inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "scenarios"
    if not folder.is_dir():
        folder = package.parent / "scenarios"
    files = sorted(folder.rglob("*.yaml"), key=lambda path: (len(path.parts), path))
    return {path.relative_to(folder).with_suffix("").as_posix(): path for path in files}


@app.command()
def init(
    folder: Annotated[
        Path, typer.Argument(metavar="[DIR]", help="Where to put them.", show_default=True)
    ] = Path("scenarios"),
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Just this one; `list scenarios` shows the names."),
    ] = None,
) -> None:
    """Copy the shipped scenarios, to run and to change. No file is replaced."""
    import shlex

    scenarios = shipped()
    names = [name.removesuffix(".yaml") for name in only or scenarios]
    for name in names:
        if name not in scenarios:
            raise InputError(f"there is no scenario {name!r}; {suggest(name, scenarios)}")
    new = [name for name in dict.fromkeys(names) if not (folder / f"{name}.yaml").exists()]
    try:
        for name in new:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(scenarios[name], folder / f"{name}.yaml")
            table, copy = scenarios[name].with_suffix(".csv"), folder / f"{name}.csv"
            if table.exists() and not copy.exists():  # one that the scenario reads
                shutil.copyfile(table, copy)
    except OSError as error:
        raise InputError(f"can't write to {error.filename}: {error.strerror}") from None
    kept = len(set(names)) - len(new)
    print(f"Copied {len(new)} scenario{'s' * (len(new) != 1)} to {folder}", end="")
    print(f", and kept {kept} already there." if kept else ".")
    first = folder / f"{'quickstart' if 'quickstart' in names else names[0]}.yaml"
    print(f"Next: netsim run {shlex.quote(str(first))}")


@app.command("list")
def list_kinds(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="[NAME]",
            help="A family, such as algorithms; a kind, such as ring or mine:Mine; or scenarios.",
        ),
    ] = None,
) -> None:
    """Show every kind of block with its parameters, and the shipped scenarios."""
    from netsim.cli import reference
    from netsim.report.text import printable

    sections = [] if name == "scenarios" else reference.describe(name)
    if name in (None, "scenarios"):
        sections.append(reference.describe_scenarios(shipped()))
    print(printable("\n\n".join(sections)))


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenarios, for an editor to complete and check them."""
    from netsim.cli.schema import scenario_schema

    print(json.dumps(scenario_schema(), indent=2))
