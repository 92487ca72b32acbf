"""Elad and Aharon's denoising: code every patch down to the noise, and average the overlaps."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from algorithms.coding.coders import Pursuit
from algorithms.coding.omp import omp
from algorithms.data.samples import NoisyImage
from algorithms.models.model import Model
from algorithms.models.sums import Parameters

GAIN = 1.15  # a patch is coded until its residual is within this many deviations of the noise
BLOCK = 2**14  # patches coded at once


def psnr(image: np.ndarray, clean: np.ndarray) -> float:
    """In decibels, for pixels from 0 to 1."""
    return float(-10 * np.log10(np.mean((image - clean) ** 2) or np.finfo(float).tiny))


def denoise(data: NoisyImage, model: Model, parameters: Parameters) -> np.ndarray:
    assert data.image_shape
    side = data.image_shape[0]
    patches = sliding_window_view(data.noisy, (side, side))
    # The last patch of a row or a column is always taken, so that every pixel is covered.
    tops, lefts = (np.union1d(range(0, n, data.stride), n - 1) for n in patches.shape[:2])
    total, count = np.zeros_like(data.noisy), np.zeros_like(data.noisy)
    for band in np.array_split(tops, min(len(tops), 1 + len(tops) * len(lefts) // BLOCK)):
        noisy = patches[np.ix_(band, lefts)].reshape(-1, data.dim)
        restored = _restored(noisy, data.noise, model, parameters)
        restored = restored.reshape(len(band), len(lefts), side, side)
        for down, right in np.ndindex(side, side):
            pixels = np.ix_(band + down, lefts + right)
            total[pixels] += restored[:, :, down, right]
            count[pixels] += 1
    return np.clip(total / count, 0, 1)


def _restored(noisy: np.ndarray, noise: float, model: Model, parameters: Parameters) -> np.ndarray:
    """A plain pursuit follows their paper, and any other coder its own rule."""
    coder = model.coder(parameters, center=True, noise=noise)
    if not isinstance(coder, Pursuit) or coder.nonnegative:
        return coder.reconstruct(noisy)
    centred, dim = noisy - noisy.mean(axis=1, keepdims=True), noisy.shape[1]
    return noisy - omp(centred, parameters.directions, dim // 2, dim * (GAIN * noise) ** 2).residual
