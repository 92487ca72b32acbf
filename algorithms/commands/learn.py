"""`netsim learn`: from files to a dictionary, with no scenario to write."""

from __future__ import annotations

import json
import math
import re
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

LAPS, FEWEST_STOPS, MOST_STOPS = 7, 50, 150  # past these, more laps buy little
FOR_ACCURACY = {"rounding": 0.001, "remembered": 20}
ALL_JOINED = 32  # sites; more of them form a ring, or finding the walk would cost more than it
ModelName = StrEnum("ModelName", "sparse nonnegative pca")


def learn(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", exists=True, help="A file or a folder for each site."),
    ],
    atoms: Annotated[int, typer.Option(min=1, help="The size of the dictionary, or pca's rank.")],
    model: Annotated[
        ModelName, typer.Option(help="What to learn: any atoms, non-negative ones, or pca.")
    ] = ModelName.sparse,
    sparsity: Annotated[int, typer.Option(min=1, help="The most atoms in a sample's code.")] = 3,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to store it; by default in results/.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that are there.")
    ] = False,
    center: Annotated[
        bool, typer.Option("--center", help="Subtract from each sample its own mean.")
    ] = False,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Then scale each sample to unit length.")
    ] = False,
    window: Annotated[
        int | None, typer.Option(help="Cut signals, or long columns, into samples of this length.")
    ] = None,
    patch: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE",
            help="Cut pictures into patches, as 8 or 8x12, or volumes into blocks, as 4x4x4. "
            "With 1, each pixel of a cube is a sample.",
        ),
    ] = None,
    together: Annotated[
        bool, typer.Option("--together", help="Put all channels into each window or patch.")
    ] = False,
    hop: Annotated[
        int | None,
        typer.Option(help="The step from one window or patch to the next; by default its size."),
    ] = None,
    held_out: Annotated[
        Path | None,
        typer.Option(help="A file, or a quoted pattern, to test on; by default a tenth is kept."),
    ] = None,
    init: Annotated[
        Path | None, typer.Option(help="Start from a file of atoms, or an earlier result's folder.")
    ] = None,
    laps: Annotated[
        int | None,
        typer.Option(
            min=1,
            help=f"Visits to each site; by default about {LAPS}, "
            f"for {FEWEST_STOPS} to {MOST_STOPS} visits in all.",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(help="The seed of all random choices.")] = 1,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="Any other key of a scenario. Give paths in full."
        ),
    ] = None,
) -> None:
    """Learn one model from files that stand for sites.

    The result holds the scenario that was run, and `netsim apply` puts it to use.
    """
    from algorithms.data.owners import natural
    from netsim import InputError

    paths = sorted((str(file.absolute()) for file in files), key=natural)
    data: dict[str, Any] = {"kind": "file", "path": dict(enumerate(paths)), "held_out": held_out}
    data |= {"center": center, "normalize": normalize}
    data |= {"window": window, "patch": patch and _sides(patch), "hop": hop, "together": together}
    stops = min(max(LAPS * len(paths), FEWEST_STOPS), MOST_STOPS)
    laps = laps or max(2, math.ceil(stops / len(paths)))
    scenario = {
        "seed": seed,
        "topology": {
            "kind": "complete" if len(paths) <= ALL_JOINED else "ring",
            "sites": len(paths),
        },
        "data": data,
        "algorithm": _algorithm(model, atoms, sparsity, laps) | {"init": init},
        "baselines": [],
        "evaluation": {"sites": 1},
    }
    flags = [f"--set={setting}" for setting in settings or ()]
    flags += [f"--out={out}"] * (out is not None) + ["--overwrite"] * overwrite
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "learn.yaml")
        text = json.dumps(scenario, ensure_ascii=False, default=lambda path: str(path.absolute()))
        file.write_text(text, encoding="utf-8")
        netsim: Any = context.find_root().command
        try:
            code = netsim.main(["run", str(file), *flags], standalone_mode=False)
        except InputError as error:  # a line of a file that the user never saw would not help
            raise InputError(
                re.sub(rf"{re.escape(str(file))}\S*( as changed:)? ", "", str(error))
            ) from None
    raise typer.Exit(code or 0)


def _algorithm(model: str, atoms: int, sparsity: int, laps: int) -> dict[str, Any]:
    """The scheme that suits the model."""
    if model == "pca":  # one sum is exact
        return {"kind": "tree", "model": {"kind": "pca", "rank": atoms}}
    relay = {"iterations": laps, **FOR_ACCURACY}
    sparse = {"atoms": atoms, "sparsity": sparsity, "pursuit": "ormp"}
    if model == "sparse":
        return {"kind": "relay_ksvd", **sparse, **relay}
    return {"kind": "relay", "model": {"kind": "sparse", **sparse, "nonnegative": True}, **relay}


def _sides(patch: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,6}([x,][0-9]{1,6}){0,2}", patch):
        raise typer.BadParameter(f"{patch!r} is not a size such as 8 or 8x12", param_hint="--patch")
    sides = list(map(int, re.split("[x,]", patch)))
    return sides * 2 if len(sides) == 1 else sides
