"""A self-contained HTML page of paragraphs, tables and plots."""

import base64
import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lcformula.files.ownership import with_seals
from lcformula.reporting.axes import figure_size
from lcformula.summaries.document import Summary

# Text is left to the browser, which has fonts for every script. A fixed salt gives the elements of
# an image the same ids in every run.
_SVG_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "lcformula"}
# These margins, in inches, have room for a legend above a plot and for the axis below it.
_TOP_MARGIN, _BOTTOM_MARGIN = 0.35, 0.5
# On the left is either a numeric axis with its title, or ticks and row labels, in inches.
_AXIS_MARGIN = 0.8
_TICK_MARGIN, _CHARACTER_WIDTH = 0.3, 0.08
# The plot ends at this share of the width, so that the label of its last tick is not cut off.
_RIGHT_EDGE = 0.98


class Picture(NamedTuple):
    """A plot for a page: its alternative text, and the image as SVG in base64."""

    description: str
    svg: str


# A string is a paragraph.
PagePart = str | Summary | Picture


def embed_plot(description: str, draw: Callable[[Axes], object], rows: int = 10) -> Picture:
    """Embed what ``draw(ax)`` plots, in a figure that is tall enough for so many labelled rows."""
    buffer = io.BytesIO()
    with matplotlib.rc_context(_SVG_STYLE), warnings.catch_warnings():
        # It does not matter which letters matplotlib's own fonts lack.
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        figure = Figure(figsize=figure_size(rows))
        ax = figure.subplots()
        draw(ax)
        _set_margins(figure, ax)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return Picture(description, base64.b64encode(buffer.getvalue()).decode())


def _set_margins(figure: Figure, ax: Axes) -> None:
    """Estimate the margins from the length of the labels. A layout engine would double the time."""
    width, height = figure.get_size_inches()
    longest_label = max((len(str(label.get_text())) for label in ax.get_yticklabels()), default=0)
    if ax.get_ylabel():
        left_margin = _AXIS_MARGIN
    else:
        left_margin = min(_TICK_MARGIN + _CHARACTER_WIDTH * longest_label, width / 2)
    figure.subplots_adjust(
        left=left_margin / width,
        bottom=_BOTTOM_MARGIN / height,
        right=_RIGHT_EDGE,
        top=1 - _TOP_MARGIN / height,
    )


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("lcformula.reporting", "")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)


def fill_template(template: str, **content: Any) -> str:
    """Fill in a template of this folder, and add the checksum that shows the page is unedited."""
    page = _templates().get_template(template).render(**content)
    return with_seals(f"{page}\n".encode(), {}).decode()


def render_page(
    title: str,
    alerts: Sequence[str],
    sections: Mapping[str, Sequence[PagePart]],
    verdict: str = "",
    folded: Sequence[str] = (),
) -> str:
    """The HTML of a report, with the verdict and the alerts above the sections.

    ``sections`` goes by heading. Those whose headings are in ``folded`` open only on a click.
    """
    return fill_template(
        "page.html", title=title, warnings=alerts, sections=sections, verdict=verdict, folded=folded
    )
