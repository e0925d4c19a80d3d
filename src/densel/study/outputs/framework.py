"""Figure 1: the paper's evaluation framework, as a diagram of the workflow's rules."""

from itertools import pairwise

from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch

from densel.study.outputs.basis import format_count
from densel.study.outputs.digest import Digest
from densel.study.outputs.page import GREY, PRIMARY_COLOUR, SECONDARY_COLOUR, create_figure

RULES = {
    "download": (0, 1, "The dataset, in\nstratified folds"),
    "tune": (0, 2, "Table 4's search,\non all the rows"),
    "select": (2, 2, "Instance selection:\n{methods}"),
    "predict": (3, 1, "Train and test\n{classifiers}"),
    "gather": (4, 1, "Indices and\nMcNemar's counts"),
    "tables": (4, 0, "Means, tests\nand tables"),
    "figures": (4, 2, "Draw the\nfigures"),
}
"""The column, row and text of each rule's box."""
_DATA_NODES = {
    "train": (1, 1, "Training fold"),
    "test": (1, 0, "Test fold"),
    "subset": (3, 2, "Selected subset"),
}
_STRAIGHT_PATHS = (
    "download train predict gather tables",
    "download tune select subset predict",
    "train select",
    "gather figures",
)
# Each arrow's source node, target node and matplotlib connection style.
_ARROWS = [
    *((*ends, "arc3") for path in _STRAIGHT_PATHS for ends in pairwise(path.split())),
    ("download", "test", "angle,angleA=90,angleB=0"),
    ("test", "predict", "angle,angleA=0,angleB=90"),
]
_NOTES = {"C and gamma, for WSVM": (1, 2.07), "All its rows, as the control": (2, 0.85)}


def plot_framework(digest: Digest) -> Figure:
    """Plot figure 1, with the numbers of methods and classifiers in `digest`."""
    caption = (
        "Blue: a rule of the workflow, by name. Orange: rows of data. Only tune and predict see "
        "test rows."
    )
    figure = create_figure(
        "Figure 1. How each fold is evaluated", f"{caption} {digest.describe_basis()}", 2.9
    )
    axes = figure.subplots()
    axes.set(xlim=(-0.47, 4.47), ylim=(-0.35, 2.35))
    axes.axis("off")
    counts = {
        "methods": format_count(len(set(digest.list_methods()) - {"Full"}), "method"),
        "classifiers": format_count(len(digest.classifiers), "classifier"),
    }
    boxes = {}
    nodes = RULES | _DATA_NODES
    for name, (x, y, text) in nodes.items():
        half_height = 0.28 if name in RULES else 0.14
        colour = PRIMARY_COLOUR if name in RULES else SECONDARY_COLOUR
        box = FancyBboxPatch(
            (x - 0.41, y - half_height), 0.82, 2 * half_height, "round,pad=0.01", lw=0.8
        )
        box.set(edgecolor=colour, facecolor=(colour, 0.1))
        boxes[name] = axes.add_patch(box)
        text_style: dict = {"ha": "center", "va": "center", "fontsize": 7}
        text_y = y - 0.08 if name in RULES else y
        axes.text(x, text_y, text.format(**counts), **text_style)
        if name in RULES:
            axes.text(
                x,
                y + 0.17,
                name,
                color=PRIMARY_COLOUR,
                weight="bold",
                family="monospace",
                **text_style,
            )
    for start, end, connection_style in _ARROWS:
        arrow_style = {
            "arrowstyle": "-|>",
            "color": GREY,
            "lw": 0.8,
            "connectionstyle": connection_style,
        }
        ends = {"patchA": boxes[start], "patchB": boxes[end]}
        axes.annotate("", nodes[end][:2], nodes[start][:2], arrowprops=arrow_style | ends)
    for note, position in _NOTES.items():
        axes.annotate(note, position, ha="center", fontsize=6.8, color=GREY)
    return figure
