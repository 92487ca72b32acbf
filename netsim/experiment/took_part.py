"""Who took part in a real run, as its result stores it and in words."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence

Stretch = tuple[int, int]  # a first and a last step


def stretches(
    sites: Sequence[Hashable], spans: Sequence[tuple[int, int, frozenset[int]]]
) -> dict[str, list[Stretch]]:
    """For each site, from spans of steps that each name their contributors by index."""
    return {
        str(name): _joined((first, last) for first, last, present in spans if index in present)
        for index, name in enumerate(sites)
    }


def _joined(parts: Iterable[Stretch]) -> list[Stretch]:
    joined: list[Stretch] = []
    for first, last in parts:
        joined.append((joined.pop()[0] if joined and joined[-1][1] + 1 == first else first, last))
    return joined


def absences(took_part: dict[str, list[Stretch]], own: str, last: int) -> Iterator[str]:
    """Warnings of who was missing, and of the steps that this site knows nothing of."""
    steps = {name: {n for a, b in it for n in range(a, b + 1)} for name, it in took_part.items()}
    known = set().union(*steps.values())
    for name, present in steps.items():
        if missed := known - present:
            yield f"{name} took no part in {iterations(_joined((n, n) for n in sorted(missed)))}"
    if unknown := _joined((n, n) for n in range(last + 1) if n not in known):
        yield f"{own} saw no end to {iterations(unknown)}: a site dropped out, or this one was away"


def iterations(steps: list[Stretch]) -> str:
    """In words, counted from 1."""
    parts = [f"{a + 1}" if a == b else f"{a + 1} to {b + 1}" for a, b in steps]
    several = len(steps) > 1 or steps[0][0] < steps[0][1]
    return f"iteration{'s' * several} {', '.join(parts[:8])}{' and more' * (len(parts) > 8)}"
