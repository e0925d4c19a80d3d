"""Draw a random sample of rows or of whole groups from a sampling frame."""

import numpy as np

from densel.sampling.design import draw_design
from densel.sampling.frame import SamplingFrame
from densel.sampling.result import SelectionResult
lazy from densel.sampling.groups import select_groups


def draw_sample(
    frame: SamplingFrame,
    counts: np.ndarray,
    random_state: np.random.RandomState,
    by_class: bool = False,
) -> SelectionResult:
    """Draw random rows, or whole groups if `frame` has groups, without reading any feature.

    See `draw_design` for `counts` and `by_class`.
    """
    if frame.groups is None:
        design = draw_design(frame, counts, random_state, by_class=by_class)
        return design.to_result(frame.labels)

    return select_groups(frame, int(counts.sum()), random_state)
