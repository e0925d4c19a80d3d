"""The style, colours and page layout (title and footnote) that all figures share."""

import textwrap
from collections.abc import Iterable
from contextlib import AbstractContextManager
from itertools import cycle
from typing import Any

from matplotlib import colormaps, style
from matplotlib.figure import Figure

from densel.study.outputs.digest import DENSITY_METHODS

FIGURE_WIDTH = 7.2
"""The text width of a two-column page, in inches."""
PRIMARY_COLOUR = "#0072B2"
SECONDARY_COLOUR = "#E69F00"
GREY = "#555555"
METHOD_COLOURS = {
    **{name: colormaps["Blues"](0.45 + 0.06 * step) for step, name in enumerate(DENSITY_METHODS)},
    "WkNN": "#E69F00",
    "WSVM": "#D55E00",
    "CNN": "#009E73",
    "ENN": "#8FBF3F",
    "DROP3": "#CC79A7",
    "ICF": "#7E57A5",
    "Random": GREY,
    "Matched": "#999999",
    "Greedy": "#E69F00",
    "Representative": "#009E73",
    "Full": "#BBBBBB",
    "LSSm": "#66C2A5",
    "LSBo": "#A6761D",
    "LDIS": "#E7298A",
    "FCNN": "#17BECF",
    "RMHC": "#7570B3",
    "CHC": "#666600",
}
_CUSTOM_METHOD_COLOURS = ("#B2182B", "#000000", "#8C510A", "#C51B7D", "#01665E")
MARKERS = "osD^vP*X"
METRIC_LABELS = {
    "acc": "Accuracy (ACC)",
    "balanced_acc": "Balanced accuracy",
    "rr": "Reduction rate (RR)",
    "hdc": "Hellinger distance complement (HDC)",
    "e": "Efficiency (E)",
}

_STYLE = {
    "font.size": 8,
    "axes.titlesize": 8.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "text.parse_math": False,  # Dollar signs in user-supplied text are literal.
    "pdf.fonttype": 42,  # Publishers reject the default Type 3 fonts.
}
_NOTE_LINE_LENGTH = 135
_NOTE_LINE_INCHES = 0.125


def use_figure_style() -> AbstractContextManager:
    """Return a context that applies the figure style and ignores the user's matplotlibrc."""
    return style.context(["default", _STYLE])


def get_method_colours(methods: Iterable[str]) -> dict[str, Any]:
    """Return `METHOD_COLOURS`, extended with a colour for each custom method in `methods`."""
    custom_methods = [method for method in methods if method not in METHOD_COLOURS]
    return METHOD_COLOURS | dict(zip(custom_methods, cycle(_CUSTOM_METHOD_COLOURS)))


def create_figure(title: str, note: str, height: float) -> Figure:
    """Return an empty figure with `title`, and `height` inches above the footnote `note`."""
    lines = textwrap.wrap(" ".join(note.split()), _NOTE_LINE_LENGTH, break_on_hyphens=False)
    footer_height = _NOTE_LINE_INCHES * len(lines) + 0.15
    footer_share = footer_height / (height + footer_height)
    figure = Figure(figsize=(FIGURE_WIDTH, height + footer_height))
    figure.set_layout_engine("constrained", rect=(0.005, footer_share, 0.99, 1 - footer_share))
    figure.suptitle(title, x=0.01, ha="left", fontsize=9.5, fontweight="bold")
    baseline = 0.07 / (height + footer_height)
    figure.text(0.01, baseline, "\n".join(lines), va="bottom", fontsize=6.8, color=GREY)
    return figure


def create_placeholder_figure(title: str, requirement: str, basis: str) -> Figure:
    """Return a figure stating that the run lacks `requirement`, with the footnote `basis`."""
    figure = create_figure(title, basis, 1.0)
    figure.text(0.5, 0.55, f"Not drawn: it needs {requirement}.", ha="center", va="center")
    return figure
