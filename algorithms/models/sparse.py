"""The sparse model: each row is a sum of a few atoms of a dictionary."""

from __future__ import annotations

import math
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from algorithms.coding.atoms import quick_unit, unit
from algorithms.coding.coders import Coder, Pursuit, noise_bound
from algorithms.coding.codes import Codes
from algorithms.coding.omp import PURSUITS, PursuitName, ormp
from algorithms.models.bounded import Bounds
from algorithms.models.model import Model
from algorithms.models.sums import Parameters, Sums
from netsim import Count, InputError

SHRINK = 0.03  # an l1 weight, as a share of a row's length
SHORT, GROWTH = 5, 0.3  # longer codes than the first grow during this share of a run
MATERIALS = 5
UNUSED = 1e-3  # of the mean usage; a dark material may have little more
RARE, SPLITS = 0.4, 4  # so many atoms at a time are moved, if under this share of the mean usage

Atoms = Annotated[Count, Field(description="How many atoms the dictionary has.")]
Sparsity = Annotated[Count, Field(description="The most atoms in one sample's code.")]
PursuitKey = Annotated[
    PursuitName,
    Field(
        description="How a code's atoms are picked, in learning and in measuring the error. omp "
        "takes the atom most like the residual, and ormp the one that most lowers it. "
        "The schemes relay and ship always learn with ormp."
    ),
]


class Sparse(Model):
    """A dictionary of atoms, a few of which add up to each sample. Learning it is K-SVD."""

    scale_free: ClassVar[bool] = True

    kind: str = "sparse"
    atoms: Atoms
    sparsity: Sparsity = 3
    pursuit: PursuitKey = "omp"
    nonnegative: bool = Field(
        False,
        description="No atom and no code has a negative entry, as suits spectra and counts. "
        "Codes are then picked by ormp.",
    )

    @property
    def size(self) -> int:
        return self.atoms

    @property
    def interchangeable(self) -> bool:  # type: ignore[override]
        """A few non-negative atoms stand for materials, and the rarest must not be replaced."""
        return not (self.nonnegative and self.atoms <= MATERIALS)

    def check(self, dim: int) -> None:
        if self.sparsity > min(self.atoms, dim):
            raise InputError(
                f"{self.sparsity} is more than {self.atoms} atoms in {dim} dimensions allow",
                "sparsity",
            )

    def start(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        atoms = rng.normal(size=(self.atoms, math.prod(shape)))
        return unit(np.abs(atoms) if self.nonnegative else atoms)

    def encode(self, rows: np.ndarray, parameters: Parameters) -> Codes:
        if self.nonnegative:
            return ormp(rows, parameters.directions, self.sparsity, nonnegative=True)
        return PURSUITS[self.pursuit](rows, parameters.directions, self.sparsity)

    def pull(self, codes: Codes) -> Sums:
        """Any non-negative atoms that enclose the rows fit them alike, however far out they lie.

        Codes that a penalty has shrunk a little draw them in, to the purest rows.
        """
        if self.nonnegative:
            rows = codes.filled()
            codes = ormp(rows, codes.atoms, self.sparsity, nonnegative=True, penalty=SHRINK)
        return super().pull(codes)

    def project(self, directions: np.ndarray) -> np.ndarray:
        return quick_unit(np.maximum(directions, 0) if self.nonnegative else directions)

    def split(self, parameters: Parameters, rng: np.random.Generator) -> Parameters:
        atoms, usage = (array.copy() for array in parameters)
        order = usage.argsort(kind="stable").tolist()
        little = (RARE if self.interchangeable else UNUSED) / len(usage)
        for rare, busy in zip(order[: min(SPLITS, len(order) // 2)], order[::-1], strict=False):
            if usage[rare] >= little * usage.sum():
                break
            aside = 0.2 * quick_unit(rng.normal(size=(1, len(atoms))) @ atoms)
            atoms[[rare, busy]] = self.project(atoms[busy] + np.vstack([aside, -aside]))
            usage[rare] = usage[busy] = usage[busy] / 2
        return Parameters(atoms, usage)

    def thorough(self, progress: float = 1) -> Model:
        """Long codes fit rows with almost any atoms, and so keep the first. They start short."""
        growing = self.sparsity > SHORT and progress < GROWTH
        sparsity = 1 + int((self.sparsity - 1) * progress / GROWTH) if growing else self.sparsity
        return self.model_copy(update={"pursuit": "ormp", "sparsity": sparsity})

    def bounds(self, clip: float, rows_per_person: int) -> Bounds:
        return Bounds(clip, rows_per_person)

    def coder(
        self, parameters: Parameters, *, center: bool = False, noise: float | None = None
    ) -> Coder:
        atoms = parameters.directions
        return Pursuit(
            atoms=atoms,
            center=center,
            kind=self.pursuit,
            sparsity=self.sparsity,
            nonnegative=self.nonnegative,
            max_error=None if noise is None else noise_bound(noise, atoms.shape[1]),
        )
