"""The two things that pass between a model and a scheme."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Parameters(NamedTuple):
    """What a model has learned.

    Attributes:
        directions: Rows of unit length, each as long as a sample.
        usage: That of the `Sums` that they were fitted to. Only a model with `tallies` can rely on
            it; for others it may be empty.
    """

    directions: np.ndarray
    usage: np.ndarray = np.zeros(0)


class Sums(NamedTuple):
    """What rows say of a model. Both arrays add up across rows, and so across sites.

    Attributes:
        pull: For each direction, the residuals times its coefficients. It vanishes as a fit
            settles, so schemes round it coarsely.
        usage: For each direction, its squared coefficients; then the model's `tallies`. None is
            negative, and schemes keep several digits of each.
    """

    pull: np.ndarray
    usage: np.ndarray

    def move(self) -> np.ndarray:
        """Each direction's least-squares step, with the others held still; zero if unused."""
        usage = self.usage[: len(self.pull)]
        return self.pull / np.where(usage > 0, usage, np.inf)[:, None]
