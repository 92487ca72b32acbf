"""Which site a file, or a value in a site column, belongs to."""

from __future__ import annotations

import difflib
import glob
import re
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np

from netsim import InputError


def natural(text: str) -> tuple[list[str | int], str]:
    """A key that sorts part2 before part10."""
    return [int(run) if n % 2 else run for n, run in enumerate(re.split(r"(\d+)", text))], text


def matching_files(pattern: Path) -> dict[str, list[str]]:
    """Each path that fits, with what may name its site: what a `*` stood for, or its stem."""
    pieces = str(pattern).split("*")
    wildcards = re.compile("(.*)".join(map(re.escape, pieces)))
    found = {}
    for path in glob.glob("*".join(map(glob.escape, pieces))):
        match = wildcards.fullmatch(path)
        stood_for = [*(match.groups() if match else ()), Path(path).name]
        stems = [Path(name.removesuffix(".gz")).stem for name in stood_for]
        found[path] = stood_for + stems
    return found


def owners(
    spellings: Mapping[str, Sequence[str]], sites: Sequence[Hashable], *, by_order: bool = True
) -> tuple[dict[str, int], list[str]]:
    """A site's index for each item, by name. Failing that, if there is one for each, in order."""
    index = {_composed(str(site)): place for place, site in enumerate(sites)}
    found = {item: _named(list(map(_composed, names)), index) for item, names in spellings.items()}
    strangers = sorted((item for item, site in found.items() if site is None), key=natural)
    if not strangers:
        return {item: site for item, site in found.items() if site is not None}, []
    # Among sites with names, a few strangers are misspelt; among numbered ones, counted from 1.
    numbered = all(isinstance(site, int) for site in sites)
    if by_order and len(found) == len(sites) and (numbered or len(strangers) == len(found)):
        items = sorted(found, key=natural)
        order = [index[name] for name in (sorted(index, key=natural) if numbered else index)]
        pairs = [f"{item} to site {sites[n]}" for item, n in zip(items[:2], order, strict=False)]
        note = f"the data does not name the sites, so it went in order: {', '.join(pairs)}, ..."
        return dict(zip(items, order, strict=True)), [note]
    folded = {name.casefold(): name for name in index}
    close = [
        folded[match]
        for name in spellings[strangers[0]]
        for match in difflib.get_close_matches(name.casefold(), folded, 1, cutoff=0.7)
    ]
    hint = f"did you mean {close[0]!r}?" if close else f"they begin {', '.join(list(index)[:8])}"
    raise InputError(f"{strangers[0]!r} names none of the {len(sites):,} sites; {hint}")


def rows_by_site(
    names: np.ndarray, sites: Sequence[Hashable]
) -> tuple[list[np.ndarray], list[str]]:
    """The numbers of each site's rows, given the name in each row; and notes."""
    owner, notes = owners({name: [name] for name in set(names.tolist())}, sites)
    homes = np.array([owner[name] for name in names.tolist()])
    ends = np.cumsum(np.bincount(homes, minlength=len(sites)))
    return np.split(np.argsort(homes, kind="stable"), ends[:-1]), notes


def _composed(name: str) -> str:
    """macOS stores the accents of a file's name apart from their letters."""
    return unicodedata.normalize("NFC", name)


def _named(names: Sequence[str], index: Mapping[str, int]) -> int | None:
    numbers = [match[1] for name in names if (match := re.fullmatch(r"0*(\d+)(\.0+)?", name))]
    return next((index[name] for name in (*names, *numbers) if name in index), None)
