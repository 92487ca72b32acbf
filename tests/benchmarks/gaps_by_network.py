"""What other wards' data says of a gap, to a learner that is made for nothing else.

    NETSIM_DATA=... python tests/benchmarks/gaps_by_network.py [SEED...]

A small neural network fills 100 ms in the middle of a window, as in `joining.py`. Each ward trains
one alone, and also refines one that was trained on all wards' pooled recordings. It needs PyTorch.
"""

import copy
import sys

import numpy as np
import torch
from joining import GAP, WARDS, recordings
from torch import nn

UNIT, WIDTH = 100, 256
KNOWN = (torch.arange(128) - 63.5).abs() > GAP / 2


def windows(*folders):
    signals = [own for folder in folders for own in recordings(folder).values()]
    return torch.tensor(np.array(signals, "f4") / UNIT).unfold(1, 128, 1)


def errors(network, rows):
    """Each row's mean squared error in its gap."""
    rows = rows - rows[:, [63 - GAP // 2, 64 + GAP // 2]].mean(1, keepdim=True)
    known = rows[:, KNOWN]
    guess = network(torch.cat([known, torch.asinh(10 * known.diff())], 1))
    return ((guess - rows[:, ~KNOWN]) ** 2).mean(1)


def untrained():
    inputs = 2 * (128 - GAP) - 1, WIDTH, WIDTH
    hidden = [layer for size in inputs for layer in (nn.Linear(size, WIDTH), nn.GELU())]
    return nn.Sequential(*hidden, nn.Linear(WIDTH, GAP))


def trained(network, data, steps, rate=3e-3):
    optimizer = torch.optim.AdamW(network.parameters(), rate, weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    for _ in range(steps):
        rows = data[tuple(torch.randint(size, (256,)) for size in data.shape[:2])]
        optimizer.zero_grad()
        (errors(network, rows * (0.15 * torch.randn(256, 1)).exp()) + 0.05).sqrt().mean().backward()
        optimizer.step()
        schedule.step()
    return network


def measure(seed):
    """For each ward: on its own patients and on new ones, alone and joined."""
    torch.manual_seed(seed)
    pooled = trained(untrained(), windows(*(f"train/{ward}" for ward in WARDS)), 12_000)
    for ward in WARDS:
        own = windows(f"train/{ward}")
        both = trained(untrained(), own, 3000), trained(copy.deepcopy(pooled), own, 1000, 7e-4)
        tests = [windows(folder)[:, ::3].reshape(-1, 128) for folder in (f"later/{ward}", "new")]
        yield [[errors(network, rows).mean().item() for network in both] for rows in tests]


if __name__ == "__main__":
    torch.set_num_threads(1)
    found = [ward for seed in sys.argv[1:] or range(1, 6) for ward in measure(int(seed))]
    for name, (alone, joined) in zip(("own", "new"), UNIT * np.mean(found, 0) ** 0.5, strict=True):
        print(f"{name} patients: {alone:.1f} alone, {joined:.1f} joined")
