"""The compiled loop that fills a row's gaps under each of several Gaussians."""

from __future__ import annotations

import numpy as np

import netsim

TEMPER = 3  # a posterior's root: neighbouring values are never as independent as a model says


@netsim.kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def conditional_means(
    rows: np.ndarray, precisions: np.ndarray, costs: np.ndarray, tried: np.ndarray
) -> np.ndarray:
    """The rows with each NaN replaced by its mean, given the row's known entries.

    Row s mixes the Gaussians `tried[s]` by their posteriors, each at the scale that suits the row.
    `costs` are the logarithms of their covariances' determinants, less twice those of their shares.
    """
    filled, dim = rows.copy(), rows.shape[1]
    lower, whitened = np.empty((dim, dim)), np.empty(dim)
    for s in range(len(rows)):
        gaps = np.flatnonzero(np.isnan(rows[s]))
        known = np.where(np.isnan(rows[s]), 0.0, rows[s])
        means, scores = np.zeros((tried.shape[1], len(gaps))), np.empty(tried.shape[1])
        for place, k in enumerate(tried[s]):
            pull = precisions[k] @ known
            square, cost, mean = pull @ known, costs[k], means[place]
            for i, gap in enumerate(gaps):  # Cholesky's factor of the precision among the gaps
                for j in range(i + 1):
                    left = precisions[k, gap, gaps[j]]
                    for n in range(j):
                        left -= lower[i, n] * lower[j, n]
                    lower[i, j] = left / lower[j, j] if j < i else np.sqrt(max(left, 1e-12))
                left = pull[gap]
                for n in range(i):
                    left -= lower[i, n] * whitened[n]
                whitened[i] = left / lower[i, i]
                square -= whitened[i] ** 2
                cost += 2 * np.log(lower[i, i])
            for i in range(len(gaps) - 1, -1, -1):
                mean[i] = -whitened[i] / lower[i, i]
                for n in range(i):
                    whitened[n] += lower[i, n] * mean[i]
            scores[place] = cost + (dim - len(gaps)) * np.log(max(square, 1e-300))
        weights = np.exp((scores.min() - scores) / (2 * TEMPER))
        for i, gap in enumerate(gaps):
            filled[s, gap] = (weights * means[:, i]).sum() / weights.sum()
    return filled
