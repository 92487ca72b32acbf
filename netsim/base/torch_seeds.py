"""Makes PyTorch's own random draws, such as those of dropout, follow from the seed."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from netsim.base import seeds


@contextmanager
def seeded_torch(seed: int, purpose: str) -> Iterator[None]:
    """If it has been imported. Its generator on the CPU is afterwards as it was before."""
    if (torch := sys.modules.get("torch")) is None:
        yield
        return
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seeds.key(seed, "torch", purpose))
        yield
