"""Stratified random sampling as a function, which the command calls without scikit-learn."""

import numpy as np

from densel.base.fit_params import FitParams
from densel.base.selection_options import SelectionOptions
from densel.base.sized_selection import SelectionProblem, select_sized_subset
from densel.preprocessing.encoding import EncodedTable
from densel.sampling.random_sample import draw_sample
from densel.sampling.result import SelectionResult
from densel.sampling.systematic import compute_systematic_indices
from densel.sources.data_source import DataSource, make_result
from densel.sources.in_memory import draw_stratified_indices


def select_stratified(
    source: DataSource, fit_params: FitParams, options: SelectionOptions
) -> SelectionResult:
    """Return a stratified random sample of `source`, with sorted indices and weights of mean 1."""
    return select_sized_subset(source, fit_params, options, _draw_from_source)


def _draw_from_source(source: DataSource, problem: SelectionProblem) -> SelectionResult:
    if problem.frame is not None:
        return draw_sample(
            problem.frame, problem.class_counts, problem.random_state, problem.has_per_class_size
        )
    return source.select_rows(_draw_from_partition, problem.class_counts, problem.random_state)


def _draw_from_partition(
    partition: EncodedTable, class_counts: np.ndarray, random_state: np.random.RandomState
) -> SelectionResult:
    """Draw random rows of each class, or a systematic sample of the sorted continuous target."""
    if partition.target is None:
        indices = draw_stratified_indices(partition.labels, class_counts, random_state)
        return make_result(partition, indices)
    n_rows = len(partition.target)
    order = random_state.permutation(n_rows)  # It breaks ties at random.
    order = order[np.argsort(partition.target[order], kind="stable")]
    ranks = compute_systematic_indices(n_rows, int(class_counts[0]), random_state.randint(n_rows))
    return make_result(partition, order[ranks])
