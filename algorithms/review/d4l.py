"""Online discriminative dictionary learning (Koppel and others): the review's (14-17)."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from pydantic import Field

import netsim
from algorithms.coding.atoms import unit
from algorithms.coding.lasso import fista, fista_flops
from algorithms.common.learner import State
from algorithms.review.networked import ball
from algorithms.review.online import OnlineLearner
from algorithms.tasks.discrimination import Discrimination
from netsim import Count, Site, Topology
from netsim.protocols import Channel, Traffic

Pair = tuple[np.ndarray, np.ndarray]  # for the dictionary, and for the classifier


class D4L(OnlineLearner):
    """Sites learn a dictionary and a linear classifier of its codes, by a saddle-point method.

    A message lost in one direction leaves the multipliers' sum off zero for good, which biases
    both. `reliable` prevents that.
    """

    task: ClassVar[type[netsim.Task]] = Discrimination
    shared: ClassVar[tuple[str, ...]] = ("dictionary", "classifier")
    kept: ClassVar[tuple[str, ...]] = ("multipliers",)  # the neighbours' multipliers balance them

    kind: str = "d4l"
    iterations: Count = Field(500, description="Batches that each site takes.")
    batch: Count = Field(4, description="The samples that a site takes in each iteration.")
    l1: float = Field(
        0.1, ge=0, lt=1, description="The elastic net's l1 weight, for unit-length samples."
    )
    l2: float = Field(0.1, gt=0, description="The elastic net's l2 weight.")
    dictionary_step: float = Field(
        0.2, ge=0, description="The dictionary's step size. At 0 it stays random."
    )
    classifier_step: float = Field(
        5.0,
        gt=0,
        description="The classifier's step size. All steps shrink after a quarter of the run.",
    )
    multiplier_step: float = Field(
        0.2, ge=0, description="The step size of the multipliers, which draw sites together."
    )
    damping: float = Field(0.5, ge=0, le=1, description="The pull to the neighbours' average.")
    coding_steps: Count = Field(
        30, description="The steps of the solver FISTA that code each batch."
    )

    def start(self, site: Site, atoms: np.ndarray) -> dict[str, Any]:
        classifier = np.zeros((scores_for(site.data.classes), self.atoms + 1))
        return {"classifier": classifier, "gaps": (0, 0), "multipliers": (0, 0)}

    async def iterate(self, site: Site, link: Channel, state: State, t: int) -> None:
        """D is the dictionary and W the classifier; `lam` and `nu` are their multipliers."""
        d, w = state.dictionary, state.classifier
        (gap_d, gap_w), (lam, nu) = state.gaps, state.multipliers
        by_d, by_w = await self.gradients_on_batch(site, t, d, w)
        shrink = min(1, self.iterations / (4 * (t + 1)))
        d = ball(d - shrink * (self.dictionary_step * by_d + lam) - self.damping * gap_d)  # (16)
        w = w - shrink * (self.classifier_step * by_w + nu) - self.damping * gap_w
        gap_d, gap_w = state.gaps = await self.gaps(site, link, t, d, w)
        kappa = shrink * self.multiplier_step
        state.multipliers = lam + kappa * gap_d, nu + kappa * gap_w  # (17)
        state.dictionary, state.classifier = d, w

    async def gaps(self, site: Site, link: Channel, t: int, d: np.ndarray, w: np.ndarray) -> Pair:
        """Each less its average with the neighbours'. They travel as one array."""
        both = np.append(d, w)
        gap = both - await link.mix(both, step=(t,))
        self.warn_if_apart(site, t, gap, both, "take smaller steps, or raise algorithm.iterations")
        return gap[: d.size].reshape(d.shape), gap[d.size :].reshape(w.shape)

    async def gradients_on_batch(self, site: Site, t: int, d: np.ndarray, w: np.ndarray) -> Pair:
        samples, labels = await site.data.take(site, t * self.batch, self.batch)
        await site.compute(fista_flops(samples, d, self.coding_steps + 4) + 2 * d.size * len(d))
        return self.gradients(samples, labels, d, w)

    def readings(self, site: Site, state: State) -> dict[str, Any]:
        return {"classifier": state.classifier, **super().readings(site, state)}

    def code(self, samples: np.ndarray, atoms: np.ndarray) -> np.ndarray:
        return fista(samples, atoms, self.l1, self.coding_steps, l2=self.l2)

    def gradients(
        self, samples: np.ndarray, labels: np.ndarray, atoms: np.ndarray, classifier: np.ndarray
    ) -> Pair:
        """Of the mean of -log(the probability given to the right label), through the codes."""
        codes = self.code(samples, atoms)
        scores = class_scores(codes, classifier)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        misses = odds / odds.sum(axis=1, keepdims=True) - np.eye(scores.shape[1])[labels]
        misses = misses[:, -len(classifier) :] / (len(samples) or 1)
        beta = np.zeros_like(codes)
        for own, code, miss in zip(beta, codes, misses, strict=True):
            used = np.flatnonzero(code)
            hessian = atoms[used] @ atoms[used].T + self.l2 * np.eye(len(used))
            own[used] = np.linalg.solve(hessian, miss @ classifier[:, used])
        by_atoms = beta.T @ (samples - codes @ atoms) - codes.T @ (beta @ atoms)
        return by_atoms, np.column_stack([misses.T @ codes, misses.sum(axis=0)])

    def predict(self, samples: np.ndarray, atoms: np.ndarray, classifier: np.ndarray) -> np.ndarray:
        """The number of each sample's likeliest class."""
        return class_scores(self.code(unit(samples), atoms), classifier).argmax(axis=1)

    def sent(self, topology: Topology, task: Any) -> Traffic:
        floats = self.atoms * task.dim + scores_for(len(task.data.classes)) * (self.atoms + 1)
        return Traffic.of_rounds(topology, self.iterations, floats)


def scores_for(classes: int) -> int:
    """Two classes need one score: the softmax of it and zero is the logistic function."""
    return 1 if classes == 2 else classes


def class_scores(codes: np.ndarray, classifier: np.ndarray) -> np.ndarray:
    """A column for each class. The classifier's last column is its bias."""
    scores = codes @ classifier[:, :-1].T + classifier[:, -1]
    return np.hstack([0 * scores, scores]) if len(classifier) == 1 else scores
