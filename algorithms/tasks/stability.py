"""Theorem 4.1 put to the test: the constants of P1 to P3, and the distance (27) in a sweep."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import networkx as nx
import numpy as np

import netsim
from algorithms.coding.atoms import turn
from algorithms.coding.lasso import fista, penalties
from algorithms.tasks.meanings import MEANINGS
from algorithms.tasks.representation import Representation
from netsim import Chart, Mean, Site, Snapshot

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

EXACT_STEPS = 2000  # of FISTA: P1 is about the lasso's exact solution
SUBSETS = 20_000  # of atoms, the most that are tried for P2
AXES = {
    "algorithm.power_iterations": ("power iterations", "Tp"),
    "algorithm.consensus.rounds": ("consensus rounds", "Tc"),
}
DISTANCE = "metrics.distance_to_centralized"


class Stability(Representation):
    """Gives the centralized baseline the metrics `c1`, `c2` and `c3`, the worst of its run."""

    headline: ClassVar[str] = "distance_to_centralized"
    meanings = MEANINGS | {
        headline: "The review's (27), which pairs atoms by their numbers and takes the worst: the "
        "sine of the largest angle between an atom and that of the centralized baseline."
    }
    _distance = staticmethod(turn)

    def evaluate(self, snapshot: Snapshot) -> dict[str, float | Mean]:
        metrics = super().evaluate(snapshot)
        pooled_here = len(self.setting.hosted) == len(self.setting.sites)
        if snapshot.final and snapshot.baseline == "centralized" and pooled_here:
            metrics |= self._constants
        return metrics

    @cached_property
    def _constants(self) -> dict[str, float]:
        learner, samples = self.algorithm.baseline("centralized", self), self.pooled_data()
        history = _history(learner, samples, self.setting.seed)
        tau = penalties(samples, learner.penalty)
        margins, supports = zip(
            *(lasso_margin(samples, atoms, tau) for atoms in history[:-1]),
            strict=True,
        )
        size = max(1, *supports)
        subsets = _subsets(learner.atoms, size, self.setting.rng("subsets"))
        return {
            "c1": min(margins),
            "c2": min(least_eigenvalue(atoms, subsets) for atoms in history[:-1]),
            "c3": max(
                eigenvalue_ratio(learner, samples, *pair) for pair in itertools.pairwise(history)
            ),
            "largest_support": size,
            "c2_coverage": len(subsets) / math.comb(learner.atoms, size),
        }

    @classmethod
    def sweep_figures(cls, runs: DataFrame, varied: Sequence[str]) -> Iterator[Chart]:
        swept = [key for key in AXES if key in varied]
        if not swept or DISTANCE not in runs:
            return
        others = [key for key in varied if key not in AXES]
        names = runs[others].astype(str).agg(", ".join, axis=1) if others else "all runs"
        columns = [DISTANCE, "topology.mixing_time", "topology.spectral_gap"]
        medians = runs.assign(line=names).groupby(["line", *swept], sort=False)[columns].median()
        table = medians.reset_index()
        yield Chart(
            "stability",
            "Distance (27) from centralized K-SVD",
            lambda figure: _draw(figure, table, swept),
            table.to_dict("list"),
            "Medians over trials. In each panel, the other count is the largest that was run."
            + _worst_constants(runs),
        )


def lasso_margin(samples: np.ndarray, atoms: np.ndarray, tau: np.ndarray) -> tuple[float, int]:
    """P1: how near an unused atom comes to entering a code. Also, the largest support."""
    codes = fista(samples, atoms, tau, EXACT_STEPS)
    margins = tau - np.abs((samples - codes @ atoms) @ atoms.T)
    return float(margins[codes == 0].min(initial=tau.max())), int((codes != 0).sum(axis=1).max())


def least_eigenvalue(atoms: np.ndarray, subsets: np.ndarray) -> float:
    """P2: the least squared singular value of any of these subsets of atoms."""
    grams = (atoms @ atoms.T)[subsets[:, :, None], subsets[:, None, :]]
    return max(0, float(np.linalg.eigvalsh(grams)[:, 0].min()))


def eigenvalue_ratio(
    learner: Any, samples: np.ndarray, before: np.ndarray, after: np.ndarray
) -> float:
    """P3: the largest ratio of second to first eigenvalue, as one iteration updates each atom."""
    codes, worst = learner.code(samples, before), 0.0
    for k, atom in enumerate(after):
        error = codes.error_without(k)
        if error.any() and min(error.shape) > 1:
            first, second, *_ = np.linalg.svd(error, compute_uv=False)
            worst = max(worst, float(second / first) ** 2)
        codes.refit(k, atom, error)
    return worst


def _history(learner: Any, samples: np.ndarray, seed: int) -> list[np.ndarray]:
    """The centralized dictionaries, from the initial one on."""

    async def learn(site: Site) -> np.ndarray:
        await learner.run(site)
        return learner.initial_dictionary(site, samples.shape[1])

    run = netsim.simulate(learn, nx.empty_graph(1), data={0: samples}, seed=seed)
    return [run.values[0], *(record.values["dictionary"] for record in run.records[0])]


def _subsets(atoms: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """All of them or, if there are too many, a random sample."""
    if math.comb(atoms, size) <= SUBSETS:
        return np.array(list(itertools.combinations(range(atoms), size)))
    drawn = rng.random((SUBSETS, atoms)).argpartition(size - 1)[:, :size]
    return np.unique(np.sort(drawn), axis=0)


def _worst_constants(runs: DataFrame) -> str:
    if "baselines.centralized.c1" not in runs:
        return ""
    c1, c2, c3, size, coverage = (
        runs[f"baselines.centralized.{name}"]
        for name in ("c1", "c2", "c3", "largest_support", "c2_coverage")
    )
    tried = "every subset" if coverage.min() == 1 else "a sample of subsets, so an upper bound"
    return (
        f" In the worst trial C1 is {c1.min():.2g}, C2 is {c2.min():.2g} (over {tried}) and C3 is "
        f"{c3.max():.2g}. Codes have up to {size.max():g} atoms."
    )


def _draw(figure: Figure, table: DataFrame, swept: Sequence[str]) -> None:
    panels = figure.subplots(1, len(swept), sharey=True, squeeze=False)[0]
    for axes, key in zip(panels, swept, strict=True):
        rows, fixed = table, [other for other in swept if other != key]
        for other in fixed:
            rows = rows[rows[other] == rows[other].max()]
            axes.set_title(f"{AXES[other][1]} = {table[other].max()}")
        for number, (name, line) in enumerate(rows.groupby("line", sort=False)):
            time, gap = line[["topology.mixing_time", "topology.spectral_gap"]].median()
            label = f"{name}: Tmix {time:g}, gap {gap:.2g}"
            line = line.sort_values(key)
            axes.semilogy(line[key], line[DISTANCE], marker="osD^v<>"[number % 7], label=label)
        axes.set_xlabel(", ".join(AXES[key]))
    panels[0].set_ylabel("distance (27)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
