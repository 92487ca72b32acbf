"""`netsim learn`: from files to a dictionary, with no scenario to write."""

from __future__ import annotations

import json
import re
import tempfile
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from algorithms.commands.options import settings_of

ALL_JOINED = 32  # sites; more of them form a ring, or finding the walk would cost more than it
ModelName = StrEnum("ModelName", "sparse nonnegative pca subspaces")


def learn(
    context: typer.Context,
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", exists=True, help="A file or a folder for each site."),
    ],
    atoms: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="The size of a dictionary, the rank of pca, or the count of subspaces; by "
            "default chosen from the data.",
        ),
    ] = None,
    model: Annotated[
        ModelName | None,
        typer.Option(
            help="What to learn. By default subspaces for signals and pictures, and sparse for "
            "other samples or with --atoms."
        ),
    ] = None,
    sparsity: Annotated[int, typer.Option(min=1, help="The most atoms in a sample's code.")] = 3,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to store it; by default in results/.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results that are there.")
    ] = False,
    center: Annotated[
        bool | None,
        typer.Option(
            help="Subtract from each sample its own mean; by default only from subspaces' cuts."
        ),
    ] = None,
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
        typer.Option(
            help="The step from one window or patch to the next; by default its size, "
            "and less for subspaces."
        ),
    ] = None,
    held_out: Annotated[
        Path | None,
        typer.Option(help="A file, or a quoted pattern, to test on; by default a tenth is kept."),
    ] = None,
    new: Annotated[
        Path | None, typer.Option(help="Files of persons whom no site has, to test on as well.")
    ] = None,
    init: Annotated[
        Path | None, typer.Option(help="Start from a file of atoms, or an earlier result's folder.")
    ] = None,
    laps: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Visits to each site; by default enough for 30 to 150 visits in all.",
        ),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(
            help="Learn with differential privacy, and the system's noise. The model in the "
            "result's folder `public` may then be published."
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
    """Learn one model from files that stand for sites, adapt it at each, and say who gained.

    The result holds the scenario that was run, and `netsim apply` puts it to use.
    """
    import netsim
    from algorithms.commands import defaults

    if epsilon is not None and atoms is None:
        raise netsim.InputError(
            "--epsilon needs --atoms: a size chosen from the data would tell of it"
        )
    if epsilon is not None and laps:
        raise netsim.InputError("--epsilon learns by sums over all sites, so it takes no --laps")
    paths = defaults.named(files)
    data: dict[str, Any] = {"kind": "file", "path": paths, "held_out": held_out, "new": new}
    data |= {"center": bool(center), "normalize": normalize}
    data |= {"window": window, "patch": patch and _sides(patch), "hop": hop, "together": together}
    sides = [window] if window else data["patch"] or [1]
    if max(sides) > 1 and (model == "subspaces" or not (model or atoms)):
        data |= {"center": center is not False, "hop": hop or defaults.hop(sides)}
    scenario = {
        "seed": seed,
        "topology": {
            "kind": "complete" if len(paths) <= ALL_JOINED else "ring",
            "sites": len(paths),
            "names": list(paths),
        },
        "data": data,
        "baselines": [],
        "adapt": len(paths) > 1,
        "evaluation": {"sites": 1},
    }
    flags = [f"--set={setting}" for setting in settings or ()]
    flags += [f"--out={out}"] * (out is not None) + ["--overwrite"] * overwrite
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "learn.yaml")

        def write(algorithm: dict[str, Any]) -> None:
            whole = scenario | {"algorithm": algorithm}
            text = json.dumps(whole, ensure_ascii=False, default=lambda path: str(path.absolute()))
            file.write_text(text, encoding="utf-8")

        command: Any = context.find_root().command
        try:
            block: dict[str, Any] = {"kind": model or "sparse", "atoms": atoms}
            if atoms is None or model == "subspaces":
                write({"kind": "relay_ksvd", "atoms": 1, "sparsity": 1})
                of_data = {
                    k: v for k, v in settings_of(settings).items() if not k.startswith("algorithm")
                }
                block = defaults.sized(model, atoms, netsim.load_task(file, set=of_data))
            algorithm = defaults.algorithm(block, sparsity, len(paths), laps)
            algorithm = algorithm if epsilon is None else defaults.private(algorithm, epsilon)
            write(algorithm | {"init": init})
            code = command.main(["run", str(file), *flags], standalone_mode=False)
        except netsim.InputError as error:  # of a file that the user never saw
            raise netsim.InputError(
                re.sub(rf"{re.escape(str(file))}\S*( as changed:)? ", "", str(error))
            ) from None
    raise typer.Exit(code or 0)


def _sides(patch: str) -> list[int]:
    if not re.fullmatch(r"[0-9]{1,6}([x,][0-9]{1,6}){0,2}", patch):
        raise typer.BadParameter(f"{patch!r} is not a size such as 8 or 8x12", param_hint="--patch")
    sides = list(map(int, re.split("[x,]", patch)))
    return sides * 2 if len(sides) == 1 else sides
