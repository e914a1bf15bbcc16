"""A self-contained HTML page of paragraphs, tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.figure import Figure

from lcformula.files.ownership import sealed
from lcformula.reporting.plots import figure_size
from lcformula.summaries.document import Summary


class Picture(NamedTuple):
    description: str
    svg: str


PagePart = str | Summary | Picture


def picture(description: str, draw: Callable[[Any], object], rows: int = 10) -> Picture:
    """What ``draw(ax)`` plots, as an embedded image."""
    # Text is left to the browser, which has fonts for every script.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "lcformula"}
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure, out = Figure(figsize=figure_size(rows)), io.BytesIO()
        ax, (width, height) = figure.subplots(), figure_size(rows)
        draw(ax)
        # Margins by the labels' length: a layout engine would double the time.
        longest = max((len(str(label.get_text())) for label in ax.get_yticklabels()), default=0)
        left = 0.8 if ax.get_ylabel() else min(0.3 + 0.08 * longest, width / 2)
        figure.subplots_adjust(left / width, 0.5 / height, 0.98, 1 - 0.35 / height)
        figure.savefig(out, format="svg", metadata={"Date": None})
    return Picture(description, base64.b64encode(out.getvalue()).decode())


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("lcformula.reporting", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)


def fill(template: str, **content: Any) -> str:
    """A page, with the checksum by which it is known to be unchanged."""
    page = _templates().get_template(template).render(**content)
    return sealed(f"{page}\n".encode(), {}).decode()


def render(
    title: str,
    alerts: Sequence[str],
    sections: Mapping[str, Sequence[PagePart]],
    verdict: str = "",
    folded: Sequence[str] = (),
) -> str:
    """The sections with the ``folded`` headings open on a click."""
    return fill(
        "page.html", title=title, warnings=alerts, sections=sections, verdict=verdict, folded=folded
    )
