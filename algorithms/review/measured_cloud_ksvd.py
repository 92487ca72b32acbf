"""Cloud K-SVD as Theorem 4.1 assumes it."""

from __future__ import annotations

from typing import ClassVar, Literal

from pydantic import Field

import netsim
from algorithms.review.cloud_ksvd import CloudKSVD
from algorithms.tasks.stability import Stability


class MeasuredCloudKSVD(CloudKSVD):
    """Cloud K-SVD with lasso codes, which also measures the constants of the review's theorem.

    The centralized baseline measures them, as the worst over its iterations, so a run on a cluster
    leaves them out. Past 20,000 sets of atoms, `c2` is of that many drawn at random, and so only an
    upper bound.
    """

    task: ClassVar[type[netsim.Task]] = Stability

    kind: str = "measured_cloud_ksvd"
    coder: Literal["lasso"] = Field("lasso", description="The theorem assumes the lasso.")
    from_samples: Literal[False] = Field(
        False, description="The theorem needs a common random start."
    )
    renew: Literal[False] = Field(False, description="The theorem does not cover renewing atoms.")
