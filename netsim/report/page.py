"""The frame of every report.html: one file, with no script, that asks the network for nothing."""

from __future__ import annotations

import base64
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from netsim.base.beside import shared_out
from netsim.base.errors import InputError
from netsim.base.writing import write_text
from netsim.experiment.interfaces import Chart
from netsim.report import charts
from netsim.report.tables import Tabulation
from netsim.report.text import printable

LARGEST_DOWNLOAD = 1_000_000  # bytes; a larger file would make the page too large to mail


@dataclass(frozen=True)
class Listing:
    """Text shown as it is, folded under its title."""

    title: str
    text: str
    file: str = ""  # if it has a name, the reader can save it


@dataclass(frozen=True)
class Command:
    words: Sequence[str]

    def __str__(self) -> str:
        return shlex.join(self.words)


Content = str | Tabulation | Chart | Listing | Command  # a `str` is a paragraph


@dataclass(frozen=True)
class Section:
    """If `blocks` is a generator that raises, the page keeps what it gave, and says so."""

    title: str
    blocks: Iterable[Content]


@dataclass(frozen=True)
class Page:
    title: str
    answer: str  # a sentence or two, set large
    sections: Sequence[Section]
    subtitle: str = ""
    key_figures: Sequence[tuple[str, str, str]] = ()  # name, value, and a remark under it
    warnings: Sequence[str] = ()


def write_page(page: Page, folder: Path) -> list[str]:
    """Write report.html, and each chart to figures/. Returns what could not be drawn, and why."""
    renderer = _Renderer(folder / "figures")
    sections = renderer.sections(page.sections)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if str(value).isprintable() else printable(value),
    )
    environment.filters["embedded"] = _embedded
    html = environment.get_template("page.html.j2").render(
        page=page,
        sections=[(title, blocks) for title, blocks in sections if blocks],
        warnings=[*page.warnings, *renderer.problems],
    )
    write_text(folder / "report.html", html)
    return renderer.problems


def write_report(
    folder: str | os.PathLike,
    title: str,
    answer: str,
    blocks: Iterable[str | Chart | Mapping[str, Sequence[Any]]] = (),
    warnings: Iterable[str] = (),
) -> Path:
    """Write a page like a run's, as `folder`/report.html, and return its path.

    `answer` is the sentence or two that it leads with. Each block is a paragraph, a `Chart`, or a
    table as a dict of columns. Charts are also saved in `folder`/figures; one that can't be drawn
    becomes a warning on the page. A page that is already there is replaced.
    """
    shown = [Tabulation.of(block) if isinstance(block, Mapping) else block for block in blocks]
    remove_page(Path(folder))
    write_page(Page(title, answer, [Section("", shown)], warnings=list(warnings)), Path(folder))
    return Path(folder, "report.html")


def remove_page(folder: Path) -> None:
    """Delete report.html and the figures that it names, and no other file in figures/."""
    page = folder / "report.html"
    html = page.read_text("utf-8", "replace") if page.exists() else ""
    for link in [page.name, *re.findall(r'(?:href|title)="(figures/[\w-]+\.\w+)"', html)]:
        (folder / link).unlink(missing_ok=True)


def _embedded(content: str | bytes, media_type: str) -> str:
    """An address that holds the content itself, and so works wherever the page is sent."""
    raw = content.encode() if isinstance(content, str) else content
    return f"data:{media_type};base64,{base64.b64encode(raw).decode()}"


class _Renderer:
    """Charts may be a plug-in's code, so one that fails costs only itself."""

    def __init__(self, folder: Path) -> None:
        self.problems: list[str] = []
        self._folder = folder
        self._names: set[str] = set()

    def sections(self, sections: Sequence[Section]) -> list[tuple[str, list[dict[str, Any]]]]:
        listed = [(section.title, self._blocks(section)) for section in sections]
        figures = [it for _, blocks in listed for it in blocks if it["kind"] == "Chart"]
        jobs = [partial(_draw, it["block"], self._folder / it["name"]) for it in figures]
        for figure, drawn in zip(figures, shared_out(jobs), strict=True):
            if isinstance(drawn, str):
                self.problems.append(drawn)
                figure.clear()
            else:
                figure |= drawn
        return [(title, list(filter(None, blocks))) for title, blocks in listed]

    def _blocks(self, section: Section) -> list[dict[str, Any]]:
        shown: list[dict[str, Any]] = []
        try:
            for block in section.blocks:
                if isinstance(block, Chart):
                    shown.append({"kind": "Chart", "block": block, "name": self._name(block)})
                elif not isinstance(block, Tabulation) or block.rows:
                    shown.append({"kind": type(block).__name__, "block": block})
        except Exception as error:
            self.problems.append(_problem(f"part of {section.title!r}", error))
        return shown

    def _name(self, chart: Chart) -> str:
        name = re.sub(r"[^\w-]", "_", chart.name)[:60] or "figure"
        while name.casefold() in self._names:
            name += "_"
        self._names.add(name.casefold())
        return name


def _draw(chart: Chart, stem: Path) -> dict[str, Any] | str:
    """Save its files, and return what the page needs of them, or else what went wrong."""
    try:
        charts.save(chart, stem)
        files = {form: stem.with_suffix(f".{form}").read_bytes() for form in charts.FORMATS}
    except Exception as error:
        return _problem(f"the figure {chart.name!r}", error)
    downloads = {
        form: _embedded(files[form], media) if len(files[form]) <= LARGEST_DOWNLOAD else None
        for form, media in charts.FORMATS.items()
    }
    form = "svg" if downloads["svg"] else "png"
    image = downloads[form] or _embedded(files[form], charts.FORMATS[form])
    narrow = (drawn := charts.for_phone(chart, form)) and _embedded(drawn, charts.FORMATS[form])
    return {"image": image, "narrow": narrow, "downloads": downloads}


def _problem(what: str, error: Exception) -> str:
    cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    return f"{what} could not be drawn: {cause}"
