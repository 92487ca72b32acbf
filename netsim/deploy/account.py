"""The privacy that a site's data has paid over all its runs, and the most that it may pay.

A run is charged in full before it begins, and refunded what it left unused once it has ended. So
whatever becomes of the process or its folder, the account never shows too little.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, get_args

from filelock import FileLock
from pydantic import BaseModel, Field, ValidationError, model_validator

from netsim.base.errors import InputError
from netsim.base.writing import write_durably
from netsim.protocols import Guarantee
from netsim.protocols.privacy import epsilon_of

Unit = Literal["row", "file", "person"]  # from the least protection to the most
UNITS: tuple[Unit, ...] = get_args(Unit)
DELTA = 1e-6


class Charge(BaseModel):
    began: datetime
    method: str
    mu_squared: float | None = Field(ge=0)  # None for a method with no guarantee
    unit: Unit = "row"
    colluders: int | None = None  # which format 1 did not record
    sent: float = Field(0, ge=0)  # the part of `mu_squared` whose sums may have left


class PrivacyAccount(BaseModel):
    """`budget` is the most epsilon of all runs together. The next three fields are its terms."""

    format_version: Literal[2] = 2
    budget: float | None = Field(None, gt=0)
    delta: float = Field(DELTA, gt=0, lt=1)
    unit: Unit | None = None  # by default the least that any run has protected
    colluders: int = Field(1, ge=0)
    runs: dict[str, Charge] = {}

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """Its delta was the least of any run, so a lax scenario could set it."""
        if isinstance(stored, dict) and stored.get("format_version") == 1:
            return stored | {"format_version": 2, "delta": min(DELTA, stored.get("delta", 1))}
        return stored

    @property
    def protected(self) -> Unit:
        units = [charge.unit for charge in self.runs.values()]
        return self.unit or min(units, key=UNITS.index, default="row")

    def epsilon(self, delta: float | None = None) -> float:
        """Of all runs together, for the `protected` unit; infinite if one did not protect that."""
        total, least = 0.0, UNITS.index(self.protected)
        for charge in self.runs.values():
            if charge.mu_squared is None or UNITS.index(charge.unit) < least:
                return math.inf
            # A larger unit that loses a part is removed and added again, which is twice mu.
            total += charge.mu_squared * (4 if UNITS.index(charge.unit) > least else 1)
        return epsilon_of(math.sqrt(total), delta or self.delta)

    def summary(self) -> str:
        if math.isinf(epsilon := self.epsilon()):
            spent = f"at least one of its runs gave no guarantee for each {self.protected}"
        elif self.runs:
            spent = (
                f"its runs together are charged epsilon {epsilon:.3g} at delta {self.delta:g} "
                f"for each {self.protected}"
            )
        else:
            spent = "it starts from zero, with no earlier run"
        return f"{spent}; " + (
            f"the budget is {self.budget:g}" if self.budget else "no budget is set"
        )

    def admit(self, run: str, method: str, guarantee: Guarantee | None, sent: float | None) -> None:
        """Charge a whole run, of which its checkpoint shows so much as `sent`, or refuse it."""
        self.check_checkpoint(run, sent)
        protected = self.protected
        self.charge(run, method, guarantee, sent)
        if self.budget is None:
            return
        if guarantee is None:
            problem, flag = "would leave this site's data with no guarantee", "another --account"
        elif UNITS.index(guarantee.unit) < UNITS.index(protected):
            problem = f"protects only a {guarantee.unit}, and the budget is for a {protected}"
            flag = "--budget-unit"
        elif guarantee.colluders < self.colluders:
            problem = (
                f"holds against {guarantee.colluders} colluders, and the budget asks for "
                f"{self.colluders}"
            )
            flag = "--budget-colluders"
        elif math.isinf(total := self.epsilon()):
            problem = f"follows one that left a {self.protected} with no guarantee"
            flag = "another --account"
        elif total > self.budget:
            problem = (
                f"would bring this site's epsilon to {total:.3g} at delta {self.delta:g}, and its "
                f"budget is {self.budget:g}"
            )
            flag = "--budget"
        else:
            return
        raise InputError(f"this run {problem}; only the site's owner can allow that, with {flag}")

    def check_checkpoint(self, run: str, sent: float | None) -> None:
        """An old copy of a checkpoint would make the sums since then a second time."""
        if run in self.runs and self.runs[run].sent > (sent or 0):
            raise InputError(
                "the account shows that this run has sent more than its checkpoint does, so that "
                "is an old copy, and would spend privacy twice; put back the latest, or start a "
                "new run with --overwrite"
            )

    def charge(
        self,
        run: str,
        method: str,
        guarantee: Guarantee | None,
        sent: float | None,
        ended: bool = False,
    ) -> None:
        """In full, unless it has `ended` and says what it sent. That never goes down."""
        earlier = self.runs.get(run)
        most = max(sent or 0, earlier.sent if earlier else 0)
        self.runs[run] = charge = Charge(
            began=earlier.began if earlier else datetime.now(UTC),
            method=method,
            mu_squared=None,
            sent=most,
        )
        if guarantee:
            charge.unit, charge.colluders = guarantee.unit, guarantee.colluders
            charge.mu_squared = most if ended and sent is not None else max(most, guarantee.mu**2)


def beside(key: Path, site: str) -> Path:
    """Where a site's account is kept, unless its owner says otherwise."""
    return key.with_name(f"{site}.account.json")


def read(path: Path, new: bool = False) -> PrivacyAccount:
    """Only with `new` may it be missing."""
    try:
        return PrivacyAccount.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        if new:
            return PrivacyAccount()
        raise InputError(
            f"there is no privacy account at {path}; put it back or give its place with "
            "--account, or if no run has ever used this data, pass --new-account"
        ) from None
    except (ValidationError, TypeError):
        raise InputError(
            f"the privacy account {path} is damaged, or from a later netsim; restore it from a copy"
        ) from None


@contextmanager
def opened(path: Path, new: bool = False) -> Iterator[PrivacyAccount]:
    """The account in `path`. Changes are stored if the block succeeds."""
    try:
        with FileLock(path.with_name(f".{path.name}.lock")):
            yield (account := read(path, new))
            write_durably(path, account.model_dump_json(indent=1).encode())
    except OSError as error:
        raise InputError(
            f"can't keep the privacy account in {path}: {error.strerror}; see --account"
        ) from None
