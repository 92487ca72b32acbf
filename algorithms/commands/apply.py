"""`netsim apply`: put a stored dictionary to work."""

from __future__ import annotations

import math
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from algorithms.commands.options import settings_of

Task = StrEnum("Task", "encode decode score denoise inpaint classify")
CODING = ("coder", "sparsity", "max_error", "penalty")
REPAIRING = ("mask", "add_noise", "drop", "lossy", "suffix")
OPTIONS = {  # that only some tasks take
    "encode": CODING,
    "decode": ("suffix",),
    "score": CODING,
    "denoise": (*CODING, *REPAIRING, "noise"),
    "inpaint": (*CODING, *REPAIRING),
    "classify": (),
}


def apply(
    context: typer.Context,
    run: Annotated[
        Path,
        typer.Argument(
            metavar="DIR",
            help="A result's folder; or cosine, for a fixed dictionary to compare with.",
        ),
    ],
    source: Annotated[
        Path,
        typer.Argument(metavar="INPUT", help="A file of any format that is read, or a folder."),
    ],
    task: Annotated[Task, typer.Option(help="What to do with the input.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            help="Where to write. Its suffix chooses the format. For a folder, name a folder.",
        ),
    ],
    site: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Use that site's adapted model, not the shared one."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace FILE and its page.")
    ] = False,
    lossy: Annotated[
        bool, typer.Option("--lossy", help="Write FILE even if its format loses something.")
    ] = False,
    suffix: Annotated[
        str | None,
        typer.Option(help="The format of a folder's files; by default their own."),
    ] = None,
    noise: Annotated[
        float | None,
        typer.Option(
            min=0,
            help="The noise's standard deviation, in the input's own units: mV or Hounsfield units "
            "where the file says so, 0 to 255 in an 8-bit picture, and -1 to 1 in sound. By "
            "default it is estimated for each channel.",
        ),
    ] = None,
    mask: Annotated[
        Path | None,
        typer.Option(exists=True, help="A picture or array, white or 1 where a value is missing."),
    ] = None,
    add_noise: Annotated[
        float | None, typer.Option(min=0, help="As a trial, first add noise of this deviation.")
    ] = None,
    drop: Annotated[
        float | None,
        typer.Option(min=0, max=0.99, help="As a trial, first remove this share of the values."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of --add-noise and --drop.")] = 1,
    coder: Annotated[
        str | None,
        typer.Option(
            metavar="omp|ormp|lasso",
            help="How to find codes. By default as the run did, but restoring picks its own.",
        ),
    ] = None,
    sparsity: Annotated[
        int | None, typer.Option(min=1, help="The most atoms in a code; by default the run's.")
    ] = None,
    max_error: Annotated[
        float | None,
        typer.Option(
            help="In place of --sparsity, take atoms until the squared error is this small."
        ),
    ] = None,
    penalty: Annotated[
        float | None, typer.Option(help="The lasso's l1 weight, over a sample's length.")
    ] = None,
    hop: Annotated[
        int | None, typer.Option(min=1, help="The step from one patch or window to the next.")
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set", metavar="KEY=VALUE", help="A key of `kind: file`, as in ignore=time."
        ),
    ] = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Import the Python file of a model that the run names.")
    ] = False,
) -> None:
    """Encode, decode, score, denoise, inpaint or classify with a stored dictionary.

    The input is read and prepared as the run's own data was. A page beside FILE shows the result.
    """
    import netsim
    from algorithms.coding.coders import Coder
    from algorithms.data.layout import Layout
    from algorithms.data.preparation import Preparation
    from algorithms.data.writing import check_free, staged
    from algorithms.tasks.doubts import ONE_SCALE, of_the_model
    from algorithms.use import applying, coding, outputs
    from algorithms.use.inputs import Input, Reader
    from algorithms.use.repairing import Repair
    from algorithms.use.trained import Coding, Trained

    _check_options(task, context.params)
    chosen = Coding.parse({name: context.params[name] for name in CODING})
    keys = {key.removeprefix("data."): own for key, own in settings_of(settings).items()}
    if str(run) == "cosine" and not run.exists() and site is None:
        keys = keys if keys.keys() & {"window", "patch"} else keys | {"patch": 8}
        trained, doubts = Trained.cosine(Layout.parse(keys).sides), []
        reader = Reader(Preparation(center=True), trained.atoms.shape[1], keys)
    else:
        result = netsim.load(run)
        trained, doubts = Trained.of(result, trust, site=site), of_the_model(result)
        reader = Reader.of(result, keys, site)
    inputs = reader.read(source)
    out = out.resolve() if out.name in ("", "..") else out
    report = out.with_name(f"{out.name}.report")
    for path in (out, report):
        check_free(path, overwrite)
    if task in ("encode", "score", "classify"):
        outputs.check_suffix(out, coding.SUFFIXES if task == "encode" else outputs.ARRAYS)

    def coder_for(given: Input) -> Coder:
        return trained.coder(chosen, given.preparation.center)

    with staged(out, overwrite) as file:
        if task == "encode":
            findings = coding.encode(inputs, coder_for, hop, file)
        elif task == "decode":
            findings = coding.decode(source, trained.coder(), file, suffix)
        elif task == "score":
            findings = applying.score(inputs, coder_for, hop, file)
        elif task == "classify":
            trained.check_classifies()
            findings = applying.classify(inputs, trained, hop, file)
        else:
            how = noise, hop, mask, add_noise, drop, seed
            neglects = any(ONE_SCALE in doubt for doubt in doubts)
            repair = Repair(trained, chosen, task == "denoise", *how, neglects)
            findings = repair.run(inputs, file, suffix, lossy)
    answer, blocks, notes = findings
    notes = [*(f"of the run: {doubt}" for doubt in doubts), *dict.fromkeys(notes)]
    title = f"{source.name}: {task} with {run.resolve().name}"
    page = netsim.write_report(report, title, answer, blocks, notes)
    for note in notes:
        print(f"note: {netsim.printable(note)}", file=sys.stderr)
    print(netsim.printable(f"{answer}\nWrote {out} and {page}"))


def _check_options(task: str, given: dict[str, Any]) -> None:
    from netsim import InputError

    for name in OPTIONS["denoise"]:
        flag, value = f"--{name.replace('_', '-')}", given[name]
        if value is not None and value is not False and name not in OPTIONS[task]:
            raise InputError(f"--task {task} takes no {flag}")
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{flag} should be a finite number, not {value}")
