"""What happens at each site after a run: it is scored on its own rows, and adapts the model."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

import netsim
from algorithms.coding.atoms import unit
from algorithms.data.rows import Rows
from algorithms.data.samples import Samples
from algorithms.models.adapting import FEWEST, chosen
from algorithms.models.model import Model
from algorithms.models.sums import Parameters
from netsim import Adapted, Mean

MOST_TESTED = 10_000  # of others' rows, and of new ones
EXACT = 1e-20  # of a row's energy; a smaller error is rounding, which would pass for a gain or loss
TOO_FEW = f"fewer than {FEWEST} samples are too few to choose on, so the shared model is kept"


def parameters_in(state: Mapping[str, Any]) -> Parameters:
    """Those that a site has recorded."""
    return Parameters(unit(state["dictionary"]), state.get("usage", np.zeros(0)))


class AtHome(netsim.Task):
    """A task in which each site ends with one `model`. Without `adapts`, no site is scored."""

    adapts = True
    data: Samples
    model: Model
    _latest: tuple[Parameters, list[np.ndarray]] | None = None  # sites often hold the same

    def site_errors(self, index: int, state: Mapping[str, Any]) -> dict[str, Mean]:
        if not self.adapts:
            return {}
        parameters, kinds = parameters_in(state), {}
        if index in self.setting.hosted:
            kinds["own"] = self._errors(self.data.held_out_rows(index), parameters)
        *tested, owners = self._tested
        if not (self._latest and all(map(np.array_equal, self._latest[0], parameters))):
            self._latest = parameters, [self._errors(Rows.of(own), parameters) for own in tested]
        everyones, kinds["new"] = self._latest[1]
        kinds["others"] = everyones[owners != index]
        return {name: Mean(errors.sum(), len(errors)) for name, errors in kinds.items()}

    def adapt(
        self, index: int, shared: Mapping[str, Any], alone: Mapping[str, Any] | None
    ) -> Adapted:
        rows, rng = self.data.rows(index), self.setting.rng("adapt", self.setting.sites[index])
        own, sites = parameters_in(alone) if alone else None, len(self.setting.sites)
        name, (directions, usage) = chosen(self.model, rows, parameters_in(shared), own, sites, rng)
        state = {"dictionary": directions} | ({"usage": usage} if self.model.tallies else {})
        return Adapted(state, name, TOO_FEW * (name == "shared"))

    def _errors(self, rows: Rows, parameters: Parameters) -> np.ndarray:
        """Of the rows in which anything is known."""
        known = (some[~np.isnan(some).all(axis=1)] for some in rows.batches())
        errors = [np.empty(0)]
        for some in filter(len, known):
            each = self.model.encode(some, parameters).errors()
            errors.append(np.where(each < EXACT * np.nansum(some**2, axis=1), 0, each))
        return np.concatenate(errors)

    @cached_property
    def _tested(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Held-out rows of all sites, new rows, and the site of each of the first."""
        hosted = self.setting.hosted
        held_out, owners = _spread([self.data.held_out_rows(index) for index in hosted])
        new, _ = _spread([self.data.new_rows(index) for index in hosted])
        return held_out, new, np.array(hosted)[owners]


def _spread(parts: list[Rows]) -> tuple[np.ndarray, np.ndarray]:
    """Rows in which anything is known, at even steps through all the parts; and each one's part."""
    owners = np.repeat(np.arange(len(parts)), list(map(len, parts)))
    every = slice(None, None, 1 + (len(owners) - 1) // MOST_TESTED or 1)
    rows = Rows.joined(parts)[every]
    known = ~np.isnan(rows).all(axis=1)
    return rows[known], owners[every][known]
