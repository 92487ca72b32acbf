"""Differential privacy with no trusted centre: the guarantee, and the sum that keeps it.

docs/privacy.md has the proof. Privacy is counted as Gaussian differential privacy: a release with
parameter mu tells as much about a row as one draw tells N(0, 1) from N(mu, 1). Squares of mu add.
"""

from __future__ import annotations

import functools
import math
import operator
import os
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from netsim.base.config import Config
from netsim.base.units import Count
from netsim.protocols.noise import rounded_normal
from netsim.protocols.secure_sum import HEADROOM, MaskedTree
from netsim.protocols.traffic import Traffic
from netsim.site.site import Site

ACCOUNT = "netsim.account"  # in `site.storage`: the `next` number, and the mu squared `spent`
STEPS = 3  # of the grid in a deviation of one site's noise
ROUNDING = 1e-22  # what that grid adds to delta, over as many as 10^15 draws of noise
COARSE = 0.7  # the step to which a total is rounded on its way down, in deviations of its noise
UNITS = {"row": "one row", "person": "all rows of one person", "file": "one whole file"}


class Guarantee(Config):
    """What a whole run promises: (epsilon, delta)-differential privacy."""

    epsilon: float = Field(gt=0, le=1000, description="The privacy loss; lower is more private.")
    delta: float = Field(ge=1e-20, lt=1, description="The allowance for a greater loss.")
    colluders: int = Field(1, ge=0, description="The most sites that may pool what they know.")
    releases: Count = Field(1, description="The sums, failed ones too, that share the budget.")
    unit: Literal["row", "person", "file"] = Field("row", description="One protected individual.")
    system_noise: bool = Field(
        False, description="Whether noise comes from the system, and not from an emulator's seed."
    )
    covers_model: bool = Field(
        False, description="Whether the recorded dictionary follows from the noisy totals alone."
    )

    @property
    def mu(self) -> float:
        """The same guarantee as a Gaussian parameter, whose squares add up over runs."""
        return _mu_of(self.epsilon, self.delta)

    def noise(self, members: int) -> float:
        """The deviation of each member's noise. The honest members' alone must be enough."""
        return math.sqrt(self.releases / max(1, members - self.colluders)) / self.mu

    def deviation(self, members: int) -> float:
        """Of the error in each entry of a total: the members' noise, and all rounding."""
        return self.noise(members) * math.sqrt(members * (1 + (STEPS**-2 + COARSE**2) / 12))

    def statement(self) -> str:
        """The guarantee in plain words."""
        unit = UNITS[self.unit]
        others = {0: "no site", 1: "one other site"}.get(self.colluders)
        return (
            f"Differential privacy at epsilon {self.epsilon:g} and delta {self.delta:g}: adding or "
            f"removing {unit} at a site makes no outcome more than {_times(self.epsilon)} times as "
            f"likely, give or take a probability of {self.delta:g}. That covers the contents of "
            f"all messages, and whatever is learned from them, against a listener on every link "
            f"in league with {others or f'up to {self.colluders} other sites'}. It does not cover "
            f"the timing of messages."
        )


class PrivateSum(MaskedTree):
    """Noisy secure sums that together keep a `Guarantee`. Use it like a `SecureSum`.

    The caller owes two things. One individual must move `x` by at most 1 in Euclidean norm,
    and nothing else that depends on the data may be sent, in `agree` or otherwise. Stop once
    `is_spent`. The account is in `site.storage`, so it outlasts a restart.

    Attributes:
        guarantee: What all its sums together promise.
    """

    def __init__(
        self, site: Site, guarantee: Guarantee, *, quorum: int | None = None, patience: float = 60
    ) -> None:
        super().__init__(site, guarantee.colluders, quorum, patience)
        self.guarantee = guarantee
        self.attempts = int(self._account["next"])

    @property
    def is_spent(self) -> bool:
        """Whether all the sums that the guarantee allows have been made."""
        return not self.left

    @property
    def left(self) -> int:
        """How many releases are not yet spent."""
        return max(0, self.guarantee.releases - int(self.attempts))

    @property
    def epsilon_spent(self) -> float:
        """What this site's attempts have cost so far, at the guarantee's delta."""
        return epsilon_of(math.sqrt(self._account["spent"]), self.guarantee.delta)

    @property
    def deviation(self) -> float:
        """Of the noise in each entry of a total that takes one release."""
        return self.guarantee.deviation(self.members)

    async def sum(self, x: ArrayLike, releases: int = 1) -> np.ndarray | None:
        """The noisy total of all members' `x`, or None if they have changed since `agree`.

        A sum that takes several `releases` of the budget is as good as the mean of so many sums,
        for the bytes of one. All members must give the same number.
        """
        if self.is_new:
            return None
        guarantee = self.guarantee
        if self.is_spent:
            raise RuntimeError(f"all {guarantee.releases} releases of the budget are spent")
        if not 0 < (releases := operator.index(releases)) <= self.left:
            raise ValueError(f"releases should be from 1 to the {self.left} left, not {releases}")
        grid = guarantee.noise(self.members) / math.sqrt(releases) / STEPS
        steps = self._in_steps(x, grid)
        with self._site.phase("secure_sum.ready"):  # so a site that left before now costs nothing
            if await self._tree.reduce(b"", lambda parts: b"") is None:
                return None
        # Charge first: the root may read a total and then say that the attempt failed.
        spent = self._account["spent"] + guarantee.mu**2 * releases / guarantee.releases
        self._site.storage[ACCOUNT] = {"next": self.attempts + releases, "spent": spent}
        self.attempts += releases - 1  # the sum itself takes the last of these numbers
        random = os.urandom if guarantee.system_noise else self._site.secrets.random
        noisy = functools.partial(rounded_normal, random, deviation=STEPS)
        return await self._add(steps, grid, noisy, COARSE * STEPS * math.sqrt(self.members))

    @staticmethod
    def traffic(sites: int, entries: int, sums: int, size: float = 3) -> Traffic:
        """About what so many sums send, if totals are `size` times as large as their noise."""
        up = math.log2(2 * HEADROOM * STEPS * math.sqrt(sites) * size) + 0.5
        down = math.log2(math.sqrt(2 * math.pi * math.e) * size / COARSE)  # a normal's entropy
        roll_calls = Traffic(2 * (sites - 1) * sums, 0).acknowledged()
        return MaskedTree.traffic(sites, entries, sums, up + down) + roll_calls

    @property
    def _account(self) -> dict[str, float]:
        return self._site.storage.get(ACCOUNT, {"next": 0, "spent": 0.0})


@functools.lru_cache(4096)
def epsilon_of(mu: float, delta: float) -> float:
    """The least epsilon that Gaussian privacy `mu` gives at this delta."""
    from scipy.optimize import brentq

    if not mu or _delta_of(mu, 0) <= delta:
        return 0.0
    return brentq(lambda epsilon: _delta_of(mu, epsilon) - delta, 0, mu * (mu / 2 + 10))


@functools.lru_cache(64)
def _mu_of(epsilon: float, delta: float) -> float:
    from scipy.optimize import brentq

    log_mu = brentq(lambda log_mu: _delta_of(math.exp(log_mu), epsilon) - delta, -60, 6)
    return math.exp(log_mu) * (1 - 1e-9)  # on the safe side of the solver's error


def _delta_of(mu: float, epsilon: float) -> float:
    """The exact curve of the Gaussian mechanism, and the error of rounding at each site."""
    from scipy.special import log_ndtr, ndtr

    curve = ndtr(mu / 2 - epsilon / mu) - math.exp(epsilon + log_ndtr(-mu / 2 - epsilon / mu))
    return curve + ROUNDING


def _times(epsilon: float) -> str:
    """e^epsilon, rounded up."""
    if epsilon > 14:
        return f"10^{math.ceil(epsilon / math.log(10))}"
    scale = 1 if epsilon > 3 else 100
    return f"{math.ceil(math.exp(epsilon) * scale) / scale:,.7g}"
