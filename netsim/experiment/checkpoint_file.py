"""An unfinished run on disk. It is a pickle, for the user and the netsim that wrote it."""

from __future__ import annotations

import io
import pickle
from pathlib import Path
from typing import Any

import cloudpickle

from netsim.base import seal
from netsim.base.errors import InputError
from netsim.base.writing import atomically
from netsim.emulator.checkpoints import Checkpoint
from netsim.experiment.baselines import Baseline

START_ANEW = "pass --overwrite in place of --resume to start anew"


class CheckpointFile:
    """`identity` is all that decides the run, as plain values by name."""

    def __init__(self, path: Path, identity: dict[str, Any]) -> None:
        self.path = path
        self.baselines: dict[str, Baseline] = {}
        self.checkpoint: Checkpoint | None = None  # as it was read
        self.warnings: list[str] = []
        self._identity = identity

    def read(self) -> None:
        try:
            if (content := seal.unsealed(self.path.read_bytes())) is None:
                raise InputError(
                    f"can't read {self.path}: it is damaged, or was not sealed with your key, "
                    f"{seal.key_path()}, and reading a checkpoint runs code; {START_ANEW}"
                )
            with io.BytesIO(content) as file:
                self._check_identity(pickle.load(file))
                self.baselines, self.checkpoint, self.warnings = pickle.load(file)
        except InputError:
            raise
        except Exception as error:  # unpickling can raise anything
            raise InputError(f"can't read {self.path}: {error!r}; {START_ANEW}") from None
        if self.checkpoint and not self.checkpoint.sites:
            self.warnings.append(
                f"this run was resumed after iteration {self.checkpoint.step} by a warm start: "
                "sites restarted from their storage, so its numbers are not an unbroken run's"
            )

    def write(self, checkpoint: Checkpoint | None) -> None:
        """A failure costs only the chance to resume, so the run goes on."""
        try:
            state = cloudpickle.dumps((self.baselines, checkpoint, self.warnings))
            with atomically(self.path) as scratch:
                scratch.write_bytes(seal.sealed(pickle.dumps(self._identity) + state))
        except (OSError, TypeError, pickle.PicklingError) as error:
            problem = f"no checkpoint could be written: {getattr(error, 'strerror', error)}"
            self.warnings += [problem] * (problem not in self.warnings)

    def _check_identity(self, then: dict[str, Any]) -> None:
        now = self._identity
        changes = [
            f"{name} was {then.get(name, 'not set')} and is now {now.get(name, 'not set')}"
            for name in then | now
            if then.get(name) != now.get(name)
        ]
        if changes:
            what = "; ".join(changes[:3])
            raise InputError(f"{self.path.parent} holds another run: {what}; {START_ANEW}")
