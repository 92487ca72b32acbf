import pytest


@pytest.fixture
def small():
    """Makes a scenario that runs in a few hundredths of a second, from an `algorithm` block."""

    def scenario(algorithm, **blocks):
        return {
            "seed": 1,
            "topology": {"kind": "ring", "sites": 4},
            "data": {"kind": "synthetic", "dim": 4, "atoms": 3, "sparsity": 1}
            | {"samples_per_site": 20},
            "algorithm": {"atoms": 3, "sparsity": 1, **algorithm},
            "baselines": [],
            "evaluation": {"every": 100},
            **blocks,
        }

    return scenario
