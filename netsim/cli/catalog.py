"""`init`, `list` and `schema`."""

import typer

app = typer.Typer()
