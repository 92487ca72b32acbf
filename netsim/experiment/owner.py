"""What a real site's owner decides alone, whatever the scenario says."""

from __future__ import annotations

from pathlib import Path

from pydantic import Field

from netsim.base.config import Block, Config
from netsim.base.errors import InputError
from netsim.base.units import Duration
from netsim.deploy.account import PrivacyAccount, Unit
from netsim.deploy.checkpoint import Kept
from netsim.deploy.settings import Address
from netsim.experiment import store


class Owner(Config):
    """The fields are named as the flags of `netsim site`."""

    name: str
    key: Path
    out: Path
    account: Path
    new_account: bool = False
    budget: float | None = Field(None, gt=0)
    budget_delta: float | None = Field(None, ge=1e-20, lt=1)
    budget_unit: Unit | None = None
    budget_colluders: int | None = Field(None, ge=0)
    no_privacy_guarantee: bool = False
    overwrite: bool = False
    listen: Address | None = None
    wait: Duration | None = None
    stay: Duration | None = None

    @classmethod
    def from_flags(cls, flags: Block) -> Owner:
        try:
            return cls.parse(flags)
        except InputError as error:
            raise InputError(f"--{str(error.key[0]).replace('_', '-')}: {error.message}") from None

    def set_budget(self, account: PrivacyAccount) -> None:
        """What the owner leaves out stays as the account has it."""
        terms = {"budget": self.budget, "delta": self.budget_delta, "unit": self.budget_unit}
        for name, value in (terms | {"colluders": self.budget_colluders}).items():
            if value is not None:
                setattr(account, name, value)

    def check_history(self, account: PrivacyAccount, kept: Kept) -> None:
        """Refuse an account that has forgotten runs, such as the empty one beside a new key."""
        if kept.lives and kept.run not in account.runs and not self.new_account:
            raise InputError(
                f"{self.account} does not list the run in {self.out}, so it is an old copy or "
                "another account; give the right one with --account, or if that is lost, pass "
                "--new-account"
            )
        if account.runs or self.new_account:
            return
        for path in sorted(self.out.absolute().parent.glob("*/result.json")):
            try:
                site = store.load(path.parent).site
            except InputError:
                continue
            if site and site.name == self.name:
                raise InputError(
                    f"{self.account} lists no run, but {path.parent} holds an earlier one of "
                    f"{self.name}; give that run's account with --account, or if this is "
                    "unrelated data, pass --new-account"
                )
