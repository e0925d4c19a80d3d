"""Stratified folds and samples that accept classes of any size."""

import numpy as np


def assign_folds(labels: np.ndarray, n_folds: int) -> np.ndarray:
    """Return each row's fold, assigned round-robin to the rows sorted by `labels`.

    The assignment is deterministic, so shuffle the rows first.
    """
    folds = np.empty(len(labels), dtype=np.int64)
    folds[np.argsort(labels, kind="stable")] = np.arange(len(labels)) % n_folds
    return folds


def split_indices_by_class(labels: np.ndarray, n_classes: int = 0) -> list[np.ndarray]:
    """Return the ascending row indices of each class, in a list of at least `n_classes` arrays."""
    class_sizes = np.bincount(labels, minlength=n_classes)
    # NumPy uses a radix sort for narrow integer types.
    order = np.argsort(labels.astype(np.min_scalar_type(len(class_sizes))), kind="stable")
    return np.split(order, class_sizes.cumsum()[:-1])


def draw_stratified_sample(
    labels: np.ndarray, counts: np.ndarray, random_state: np.random.RandomState
) -> np.ndarray:
    """Return the indices of `counts[label]` rows of each class, drawn without replacement."""
    samples = [
        random_state.permutation(class_indices)[:count]
        for class_indices, count in zip(split_indices_by_class(labels), counts, strict=True)
    ]
    return np.concatenate(samples)
