"""Turns a `Chart` into files."""

from __future__ import annotations

import io
import math
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib import ticker
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from netsim.base.writing import atomically, write_text
from netsim.experiment.interfaces import Chart
from netsim.report.style import HEIGHT, PHONE_WIDTH, RC, WIDTH
from netsim.report.tables import write_csv

FORMATS = {
    "svg": "image/svg+xml",
    "pdf": "application/pdf",
    "png": "image/png",
    "csv": "text/csv",
}
_NOT_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def save(chart: Chart, stem: Path) -> None:
    """Write `stem` with each suffix of `FORMATS`."""
    write_csv(stem.with_suffix(".csv"), chart.table)
    with drawn(chart) as figure:
        with atomically(stem.with_suffix(".png")) as png:
            FigureCanvasAgg(figure).print_png(png)
        figure.set_layout_engine(None)  # it has run, and costs more than drawing does
        with atomically(stem.with_suffix(".pdf")) as pdf:
            figure.savefig(pdf, metadata={"Title": chart.title, "CreationDate": None})
        write_text(stem.with_suffix(".svg"), _svg(figure))


def for_phone(chart: Chart, form: str) -> str | bytes | None:
    """As "svg" or "png", laid out anew for a narrow screen. None if it needs its full width."""
    with suppress(Exception), drawn(chart, PHONE_WIDTH) as figure:
        warnings.filterwarnings("error", "constrained_layout not applied")
        if figure.get_figwidth() == PHONE_WIDTH:
            # A plug-in's chart was not made for this width, and its legend may stick out.
            foreign = isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine)
            box = "tight" if foreign else None
            if form == "svg":
                return _svg(figure, bbox_inches=box)
            figure.savefig(picture := io.BytesIO(), format=form, bbox_inches=box)
            return picture.getvalue()
    return None


def warm_up() -> None:
    """Load the fonts and the writers, which makes the first chart as quick as later ones."""
    with drawn(Chart("", "", lambda figure: figure.text(0, 0, "a"), {}), width=0.1) as figure:
        for form in ("png", "pdf", "svg"):
            figure.savefig(io.BytesIO(), format=form)


def _svg(figure: Figure, **options: Any) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None}, **options)
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text.getvalue())


@contextmanager
def drawn(chart: Chart, width: float = WIDTH) -> Iterator[Figure]:
    """The chart in netsim's style, whatever the user's matplotlibrc or backend."""
    with matplotlib.style.context(["default", RC]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # the CSV has the name
        figure = Figure((width, HEIGHT), layout="constrained")
        chart.draw(figure)
        for axes in figure.axes:
            for axis in (axes.xaxis, axes.yaxis):
                if isinstance(axis.get_major_formatter(), ticker.LogFormatterSciNotation):
                    axis.set_major_formatter(_PlainLog())
                if isinstance(axis.get_minor_formatter(), ticker.LogFormatterSciNotation):
                    axis.set_minor_formatter(_PlainLog())
        yield figure


class _PlainLog(ticker.LogFormatter):
    """Matplotlib labels a log axis in mathtext, which the style turns off."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        if not super().__call__(x, pos) and x:
            return ""
        assert self.axis
        if all(1e-3 <= abs(end) < 1e5 for end in self.axis.get_view_interval()) or not x:
            return self.fix_minus(f"{x:g}")
        exponent = math.floor(math.log10(abs(x)) + 1e-9)
        factor = f"{x / 10.0**exponent:.3g}\N{MULTIPLICATION SIGN}"
        power = f"10{str(exponent).translate(_RAISED)}"
        return power if factor[:-1] == "1" else self.fix_minus(factor) + power
