"""Compiled code takes another path where arrays lie close together. Results must not show it."""

import itertools

import numpy as np
import pytest

from algorithms.coding import kernels


def side_by_side(arrays, order, gap):
    memory, start, placed = np.zeros(10_000), 0, {}
    for number in order:
        array = arrays[number]
        placed[number] = memory[start : start + array.size].reshape(array.shape)
        placed[number][...] = array
        start += array.size + gap
    return [placed[number] for number in range(len(arrays))]


@pytest.mark.parametrize("dim", [6, 20, 45])
@pytest.mark.parametrize(
    ("kernel", "rows"),
    [(kernels.normalise, [0, 0]), (kernels.power_step, [9, 0, 0]), (kernels.converge, [5, 0])],
)
def test_rounding_does_not_depend_on_where_arrays_lie(kernel, rows, dim):
    rng = np.random.default_rng(0)
    for _ in range(20):
        arrays = [rng.normal(size=(count, dim) if count else dim) for count in rows]
        results = set()
        for order, gap in itertools.product(itertools.permutations(range(len(rows))), [0, 5, 500]):
            arguments = side_by_side(arrays, order, gap)
            kernel(*arguments)
            results.add(arguments[-1].tobytes())
        assert len(results) == 1
