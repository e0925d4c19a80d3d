"""Controls: stratified random samples of the same size as a method's selection."""

import numpy as np

from densel.sampling.allocation import allocate_counts
from densel.sampling.stratification import draw_stratified_sample
from densel.study.folds import FoldKey, derive_seed


def sample_control_indices(fold_key: FoldKey, labels: np.ndarray, n_rows: int) -> np.ndarray:
    """Return the ascending indices of a stratified random sample of `n_rows` training rows.

    The sample depends only on the fold and `n_rows`. It uses the seed of the method Random, so the
    control of F65's size equals Random's selection. If `n_rows` is less than the number of classes
    in `labels`, the largest classes get one row each.
    """
    _, class_codes, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    counts = allocate_counts(class_sizes, max(n_rows, len(class_sizes)))
    counts[np.argsort(-class_sizes, kind="stable")[n_rows:]] = 0
    random_state = np.random.RandomState(derive_seed(*fold_key, "Random"))
    return np.sort(draw_stratified_sample(class_codes, counts, random_state))
