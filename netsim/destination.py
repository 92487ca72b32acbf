"""The folder that a run is stored in. Nothing there is given up for something lesser."""

from __future__ import annotations

import contextlib
import importlib
import shutil
from pathlib import Path

from netsim.base.beside import Standby
from netsim.base.errors import InputError, RunError
from netsim.base.writing import SCRATCH
from netsim.emulator.interrupts import deferring_interrupts
from netsim.experiment import store
from netsim.experiment.checkpoint_file import CheckpointFile
from netsim.experiment.experiment import Experiment, versions
from netsim.experiment.public import save_public_part
from netsim.experiment.result import Result
from netsim.experiment.source import read_yaml, write_yaml
from netsim.sweeps.labels import leaves

FINISHED = ("completed", "budget")
MOST_HANDED_OVER = 50e6  # bytes of arrays, of which a drawer needs copies


class Destination:
    """Make one before the run, so that a folder that can't take it is refused at once."""

    def __init__(self, folder: Path, overwrite: bool = False, resume: bool = False) -> None:
        if overwrite and resume:
            raise InputError("give either --resume or --overwrite")
        self.folder, self._resume, self._replaces = folder, resume, overwrite or resume
        self._checkpoint = folder / store.CHECKPOINT
        if self._checkpoint.exists() and not self._replaces:
            raise InputError(
                f"{folder} holds an unfinished run; pass --resume to go on with it, or --overwrite"
            )
        store.check_destination(folder, self._replaces)
        scenario = folder / "scenario.yaml"
        if scenario.exists() and not _was_stored(scenario):
            raise InputError(
                f"{scenario} is your own file, and the result's would replace it; "
                "choose another folder"
            )

    def finished(self, experiment: Experiment) -> Result | None:
        """The result to resume, if there is nothing left to do."""
        if not self._resume or self._checkpoint.exists() or not (stored := self._stored()):
            return None
        if leaves(stored.scenario) != leaves(experiment.scenario.resolved()):
            raise InputError(f"{self.folder} holds the result of another scenario; see --overwrite")
        return stored if stored.status in FINISHED else None

    def checkpoints(self, experiment: Experiment) -> CheckpointFile:
        files = experiment.hashes()
        for name in store.FILES:
            if str(path := (self.folder / name).resolve()) in files:
                raise InputError(f"the run reads {path}, and would replace it; use another folder")
        digests = {f"the hash of {path}": digest[:12] for path, digest in files.items()}
        identity = leaves(experiment.scenario.resolved()) | digests | versions()
        checkpoints = CheckpointFile(self._checkpoint, identity)
        if self._resume and self._checkpoint.exists():
            checkpoints.read()
        return checkpoints

    def publish(self, result: Result, drawer: Standby[list[str]] | None = None) -> None:
        """Store a result and draw its report. `result.folder` says where."""
        try:
            with deferring_interrupts():
                folder = self._folder_for(result)
                save_public_part(result, folder)
                store.save(result, folder)
                if result.status in FINISHED:
                    self._checkpoint.unlink(missing_ok=True)
        except OSError as error:
            advice = "; make room, then use --resume" if self._checkpoint.exists() else ""
            failure = RunError(f"can't store the result in {self.folder}: {error.strerror}{advice}")
            failure.result = result
            raise failure from error
        for scratch in folder.glob(f"{SCRATCH}*") if self._resume else ():
            shutil.rmtree(scratch, ignore_errors=True)  # of the process that was killed
        is_small = sum(array.nbytes for array in result.arrays.values()) < MOST_HANDED_OVER
        warnings = drawer.answer_to(result, folder) if drawer and is_small else None
        result.warnings = _report(result, folder) if warnings is None else warnings

    def _folder_for(self, result: Result) -> Path:
        if not self._replaces:  # another run may have got there meanwhile
            taken = (self.folder / "result.json").exists()
            return store.new_folder(self.folder.resolve()) if taken else self.folder
        stored = self._stored()
        if not stored or result.status in FINISHED or _progress(result) >= _progress(stored):
            return self.folder
        beside = store.new_folder(self.folder.resolve())
        result.warnings.append(
            f"this run did not get as far as the one in {self.folder}, which was therefore kept"
        )
        return beside

    def _stored(self) -> Result | None:
        with contextlib.suppress(InputError):
            return store.load(self.folder)
        return None


def standing_drawer() -> Standby[list[str]]:
    """For `publish`. It loads matplotlib while the run goes on."""

    def warm_up() -> None:
        importlib.import_module("netsim.report.run.page")
        importlib.import_module("netsim.report.charts").warm_up()

    return Standby(warm_up, _report)


def _report(result: Result, folder: Path) -> list[str]:
    """Write it, and return the result's warnings, to which that may have added."""
    from netsim.report.run.page import write_report

    write_report(result, folder)
    return result.warnings


def _progress(result: Result) -> tuple:
    return result.status in FINISHED, result.curve.get("step", [])[-1:], bool(result.metrics)


def _was_stored(scenario: Path) -> bool:
    """Whether netsim wrote it: it has every block, and neither comments nor a layout of its own."""
    with contextlib.suppress(InputError, OSError, UnicodeError):
        text = scenario.read_text("utf-8")
        values, _ = read_yaml(text, str(scenario))
        whole = isinstance(values, dict) and {"format_version", "compute", "stop"} <= values.keys()
        return whole and write_yaml(values) == text
    return False
