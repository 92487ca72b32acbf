"""Stated limits, set well above real use. Input past them is refused before any work is done."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from netsim.base.errors import InputError

SCENARIO_BYTES = 2_000_000
SCENARIO_VALUES = 500_000  # with YAML aliases expanded
SCENARIO_DEPTH = 32
SITES = 1_000_000
LINKS = 8_000_000  # directed
SWEEP_CELLS = 10_000
OWN_CGROUPS, CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def at_most(limit: int, count: float, what: str, *key: str) -> None:
    if count > limit:
        raise InputError(f"{count:,.0f} {what} is past the limit of {limit:,}", *key)


def fit_in_memory(needed: float, what: str, *key: str) -> None:
    """Refuse work whose `needed` bytes are more than this process may use."""
    most, why = min(_memory_limits())
    if needed > most:
        raise InputError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and {why} {most / 1e9:,.1f} GB",
            *key,
        )


def _memory_limits() -> Iterator[tuple[int, str]]:
    yield psutil.virtual_memory().total, "this machine has"
    if not psutil.LINUX:  # only Linux enforces the others
        return
    process = psutil.Process()
    used = process.memory_info()
    ulimits = (psutil.RLIMIT_AS, "-v", used.vms), (psutil.RLIMIT_DATA, "-d", used.data)
    for kind, flag, taken in ulimits:
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - taken, f"`ulimit {flag}` leaves"
    # A batch job's limit may stand on any group above its own. Version 2 has no controller's name.
    for line in OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                limit = int(Path(f"{CGROUPS / controller}{folder}", name).read_text())
                yield limit, "its control group (cgroup) allows"
