"""What the forms of K-SVD that update every atom at once have in common."""

from __future__ import annotations

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import unit_or
from algorithms.common.dictionary import State
from algorithms.common.renewal import Sampling
from netsim import Count


class AllAtoms(Sampling):
    """With R the residuals and X the codes, a site's evidence on all atoms is two sums.

    The pull X^T R, over the usage diag(X^T X), is each atom's least-squares step with the others
    held still. Both add up across sites, so one message carries a whole iteration.
    """

    iterations: Count = Field(60, description="Rounds of coding and moving every atom.")
    momentum: float = Field(0.5, ge=0, lt=1, description="The share of a move that is repeated.")

    def move(self, state: State, target: np.ndarray) -> None:
        """Momentum makes up for K-SVD's head start: it updates each atom in view of the last.

        A coarse codec delivers steps late, and full momentum on top of that would overshoot.
        """
        momentum = self.momentum * (self.compression.damping() if self.compression else 1)
        atoms = unit_or(target + momentum * state.last_move, state.dictionary)
        state.dictionary, state.last_move = atoms, atoms - state.dictionary
