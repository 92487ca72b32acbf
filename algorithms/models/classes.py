"""How well each class's parameters explain a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from algorithms.models.model import Model
from algorithms.models.sums import Parameters

Rule = Literal["separate", "joint"]


def class_errors(
    rows: np.ndarray, model: Model, classes: Sequence[Parameters], rule: Rule
) -> np.ndarray:
    """The model's score of each row, with a column for each class. The lowest is the best.

    By the separate rule, a row is coded with each class's directions alone. By the joint rule, the
    review's (28), it is coded over all at once, and each class keeps its part of the code.
    """
    if rule == "separate":
        return np.column_stack([model.coder(own).scores(rows) for own in classes])
    directions = np.concatenate([own.directions for own in classes])
    codes = model.coder(Parameters(directions)).encode(rows)
    parts = np.split(np.arange(len(directions)), len(classes))
    fits = (codes[:, part] @ directions[part] for part in parts)
    return np.column_stack([np.nansum((rows - fit) ** 2, axis=1) for fit in fits])
