"""`netsim audit`."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Annotated

import typer

from algorithms.commands.options import settings_of


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A scenario, in YAML.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where to write audit.json and the page.")
    ],
    site: Annotated[
        str | None, typer.Option(metavar="ID", help="The site to listen to; by default the last.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a key, as in links.loss=0.1."),
    ] = None,
) -> None:
    """Run a scenario, and show which of one site's samples a listener can recover."""
    from rich.console import Console

    import netsim
    from algorithms.audit import page
    from algorithms.audit.findings import Audit

    if (out / "report.html").exists() and not (out / "audit.json").exists():
        raise netsim.InputError(f"{out} holds another report; choose another folder")
    out.mkdir(parents=True, exist_ok=True)
    found = Audit.of(file, settings_of(settings), site)
    (out / "audit.json").write_text(json.dumps(found.summary(), indent=2), encoding="utf-8")
    title, answer = f"Audit of {found.result.algorithm}", page.answer(found)
    advice = page.next_step(found, file, settings or [], out)
    path = netsim.write_report(out, title, answer, [*advice, *page.blocks(found)], found.warnings)
    console = Console(markup=False, highlight=False, emoji=False)
    warnings = (f"warning: {it}" for it in found.warnings)
    for text in (answer, *(advice or [page.NO_PROOF]), *warnings):
        whole = text in advice[1:]  # a command
        console.print(netsim.printable(text), end="\n\n", soft_wrap=whole)
    print(f"The page is {path}")
