"""What all the plots share: their colours, their size, and the labelling of their axes."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# These colours can be told apart with the common kinds of colour blindness. Blue is for matches and
# for evidence of a match, and orange for the opposite.
BLUE, ORANGE, GREY, LIGHT_GREY = "#0072b2", "#d55e00", "#666666", "#cccccc"
_PALETTE = (BLUE, ORANGE, "#009e73", "#cc79a7", GREY)
_MARKERS = "osD^v"
# Guides, such as the line at 0, are thinner than data.
GUIDE_WIDTH = 0.8

# In inches, a figure is as wide as a page of text, and has a line of text for each row.
_FIGURE_WIDTH, _ROW_HEIGHT, _AXIS_HEIGHT = 7.0, 0.23, 1.1
# A plot of fewer rows is not made flatter, and one without rows is as tall as the second number.
_LEAST_ROWS, _DEFAULT_ROWS = 6, 12


def figure_size(rows: int) -> tuple[float, float]:
    """The width and height in inches of a figure with so many labelled rows."""
    return _FIGURE_WIDTH, _AXIS_HEIGHT + _ROW_HEIGHT * max(rows, _LEAST_ROWS)


def prepare_axes(ax: "Axes | None", rows: int = _DEFAULT_ROWS) -> "Axes":
    """The given axes, or else those of a new figure, without their top and right frame."""
    if ax is None:
        # Reports draw without pyplot, which would choose a backend and keep every figure open.
        import matplotlib.pyplot as plt

        _, ax = plt.subplots(figsize=figure_size(rows), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def series_style(index: int) -> tuple[str, str]:
    """A marker and a colour for a series. Once the colours repeat, they get other markers."""
    cycle, colour = divmod(index, len(_PALETTE))
    return _MARKERS[(index + cycle) % len(_MARKERS)], _PALETTE[colour]


def label_rows(ax: "Axes", labels: Iterable[object]) -> None:
    """Name the rows of a plot from the top down, and draw the line at 0 from which they start."""
    names = [str(label) for label in labels]
    # A field's name may hold dollar signs, which matplotlib would typeset.
    ax.set_yticks(range(len(names)), names, parse_math=False)
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.axvline(0, color=GREY, linewidth=GUIDE_WIDTH)


def add_legend(ax: "Axes", handles: list[Any], labels: Iterable[str], **options: Any) -> None:
    """Add a legend whose labels are shown as they stand, dollar signs included."""
    for text in ax.legend(handles, list(labels), frameon=False, **options).get_texts():
        text.set_parse_math(False)


def add_legend_above(ax: "Axes", handles: list[Any], labels: Iterable[str], **options: Any) -> None:
    """Add a small legend above a plot that has no corner free."""
    position = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    add_legend(ax, handles, labels, fontsize="small", **position, **options)
