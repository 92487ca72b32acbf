"""Each scheme with the sparse model, under a kind of its own that has the model's keys."""

from __future__ import annotations

from typing import ClassVar

from algorithms.dictionary import SparseKeys
from algorithms.review.ksvd import plain_ksvd
from algorithms.schemes.asynchronous import Asynchronous
from algorithms.schemes.private import Private
from algorithms.schemes.relay import Relay
from algorithms.schemes.robust import Robust
from algorithms.schemes.ship import Ship
from algorithms.schemes.tree import TreeScheme


class LeanKSVD(SparseKeys, TreeScheme):
    """K-SVD for networks where traffic is dear or averaging is slow: `tree`, for short."""

    kind: str = "lean_ksvd"
    baseline: ClassVar = plain_ksvd


class RelayKSVD(SparseKeys, Relay):
    """K-SVD in the fewest bytes, where sites hold many samples: `relay`, for short."""

    kind: str = "relay_ksvd"


class ShipSamples(SparseKeys, Ship):
    """K-SVD at one site, on samples that the others send it: `ship`, for short."""

    kind: str = "ship_samples"


class AsyncKSVD(SparseKeys, Asynchronous):
    """K-SVD that waits for nobody: `asynchronous`, for short."""

    kind: str = "async_ksvd"
    baseline: ClassVar = plain_ksvd


class RobustKSVD(SparseKeys, Robust):
    """K-SVD for sites that don't trust each other's numbers: `robust`, for short."""

    kind: str = "robust_ksvd"
    baseline: ClassVar = plain_ksvd


class PrivateKSVD(SparseKeys, Private):
    """K-SVD with differential privacy, and no centre to trust: `private`, for short."""

    kind: str = "private_ksvd"
    baseline: ClassVar = plain_ksvd
