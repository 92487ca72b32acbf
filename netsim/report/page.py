"""The frame of every report.html: one file, with no script, that asks the network for nothing."""

from __future__ import annotations

import base64
import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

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
    sections = [(section.title, renderer.blocks(section)) for section in page.sections]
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

    def blocks(self, section: Section) -> list[dict[str, Any]]:
        shown: list[dict[str, Any]] = []
        with self._trying(f"part of {section.title!r}"):
            for block in section.blocks:
                if isinstance(block, Chart):
                    with self._trying(f"the figure {block.name!r}"):
                        shown.append(self._figure(block))
                elif not isinstance(block, Tabulation) or block.rows:
                    shown.append({"kind": type(block).__name__, "block": block})
        return shown

    def _figure(self, chart: Chart) -> dict[str, Any]:
        name = re.sub(r"[^\w-]", "_", chart.name)[:60] or "figure"
        while name.casefold() in self._names:
            name += "_"
        self._names.add(name.casefold())
        charts.save(chart, self._folder / name)
        files = {form: (self._folder / f"{name}.{form}").read_bytes() for form in charts.FORMATS}
        downloads = {
            form: _embedded(files[form], media) if len(files[form]) <= LARGEST_DOWNLOAD else None
            for form, media in charts.FORMATS.items()
        }
        form = "svg" if downloads["svg"] else "png"
        image = downloads[form] or _embedded(files[form], charts.FORMATS[form])
        narrow = (drawn := charts.for_phone(chart, form)) and _embedded(drawn, charts.FORMATS[form])
        shown = {"name": name, "image": image, "narrow": narrow, "downloads": downloads}
        return {"kind": "Chart", "block": chart, **shown}

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            self.problems.append(f"{what} could not be drawn: {cause}")
