"""Greedy placement of scatter plot labels that minimizes their overlaps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Annotation
from matplotlib.transforms import Bbox

_LABEL_STYLE: dict = {
    "textcoords": "offset points",
    "fontsize": 6.8,
    "ha": "center",
    "va": "center",
}
# Candidate offsets from the marker, in points and in order of preference.
_ADJACENT_OFFSETS = [(0, 7), (7, 7), (-7, 7), (12, 4), (-12, 4), (13, 0), (-13, 0)]
_CALLOUT_OFFSETS = [
    (1.9 * radius * np.cos(angle), radius * np.sin(angle))
    for radius in range(13, 60, 4)
    for angle in np.radians([270, 225, 180, 315, 0, 200, 340, 45, 135, 90])
]


class ScatterLabeller:
    """Adds labels to `axes` that avoid each other and the markers at `points` (n_points, 2).

    It works in display coordinates, so construct it after the figure's layout is final.
    """

    def __init__(self, axes: Axes, points: np.ndarray) -> None:
        self._axes = axes
        self._pixels_per_point = axes.figure.dpi / 72
        self._occupied_boxes = [
            Bbox([centre, centre]).padded(3 * self._pixels_per_point)
            for centre in axes.transData.transform(points)
        ]

    def add_label(self, point: Any, text: str) -> None:
        """Add `text` directly above or beside `point`."""
        self._add_annotation(point, text, _ADJACENT_OFFSETS, margin=0)

    def add_callout(self, point: Any, text: str, colour: Any) -> None:
        """Add `text` in a box further from `point`, with a leader line."""
        label = self._add_annotation(point, text, _CALLOUT_OFFSETS, margin=1)
        line_style = {"color": colour, "linewidth": 0.6}
        label.set_bbox({"boxstyle": "square,pad=0.22", **line_style, "fc": "white"})
        leader = {"arrowstyle": "-", "shrinkA": 0, **line_style}
        self._axes.annotate("", point, label.xyann, arrowprops=leader, zorder=1, **_LABEL_STYLE)

    def _add_annotation(self, point: Any, text: str, offsets: list, margin: float) -> Annotation:
        """Annotate `point` at the first of `offsets` that has the fewest overlaps.

        Extending beyond the axes counts as one overlap. `margin` scales the label's padding.
        """
        label = self._axes.annotate(text, point, (0, 0), **_LABEL_STYLE)
        label.set_in_layout(False)
        scale = self._pixels_per_point
        extent = label.get_window_extent().padded(4 * margin * scale, 1.8 * margin * scale)
        boxes = [extent.translated(x * scale, y * scale) for x, y in offsets]
        overlap_counts = []
        for box in boxes:
            n_overlaps = box.count_overlaps(self._occupied_boxes)
            if self._axes.bbox.count_contains(box.corners()) < 4:
                n_overlaps += 1
            overlap_counts.append(n_overlaps)
        best_index = int(np.argmin(overlap_counts))
        self._occupied_boxes.append(boxes[best_index])
        label.xyann = offsets[best_index]
        return label
