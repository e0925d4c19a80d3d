"""Sizes, reproducibility, score variance and groups in RepresentativeSplit."""

import numpy as np
import pytest
from sklearn.model_selection import StratifiedShuffleSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from statistical import compute_critical_value, compute_standard_error, get_seed
from synthetic import make_gaussian_classes, make_noisy_interaction

from densel import RepresentativeSplit


@pytest.mark.parametrize("target", ["classes", "continuous", None])
def test_splits_partition_rows_and_are_reproducible(target):
    X, y = make_gaussian_classes(203, n_classes=4)
    y = {"classes": y, "continuous": X[:, 0], None: None}[target]
    splitter = RepresentativeSplit(3, random_state=0)
    splits = list(splitter.split(X, y))
    assert len({tuple(test) for _, test in splits}) == splitter.get_n_splits() == 3
    for (train, test), (_, repeated_test) in zip(splits, splitter.split(X, y), strict=True):
        assert len(test) == 41 and sorted([*train, *test]) == list(range(203))
        assert np.array_equal(test, repeated_test)


def test_split_scores_have_low_variance_and_no_upward_bias():
    X, y = make_noisy_interaction(1500)
    splitters = (
        RepresentativeSplit(200, random_state=get_seed()),
        StratifiedShuffleSplit(200, test_size=0.2, random_state=0),
    )
    scores, baselines = (cross_val_score(KNeighborsClassifier(15), X, y, cv=cv) for cv in splitters)
    critical_value = compute_critical_value(1, df=len(scores) - 1)
    # The expected ratio is measured. A standard deviation's relative error is 1 / sqrt(2 n).
    max_ratio = 0.79 * (1 + critical_value / np.sqrt(2 * len(scores)))
    assert scores.std() / baselines.std() < max_ratio < 1
    standard_error = np.hypot(compute_standard_error(scores), compute_standard_error(baselines))
    assert scores.mean() - baselines.mean() < critical_value * standard_error


@pytest.mark.parametrize("test_size", [0, 1.0, 20, "half"])
def test_invalid_test_size_raises_value_error(test_size):
    with pytest.raises(ValueError, match="test_size must be"):
        next(RepresentativeSplit(test_size=test_size).split(*make_gaussian_classes(20)))


def test_groups_are_disjoint_between_train_and_test():
    X, y = make_gaussian_classes(200)
    groups = np.arange(len(y)) // 5
    train, test = next(RepresentativeSplit(random_state=0).split(X, y, groups))
    assert len(test) == len(y) // 5 and not set(groups[train]) & set(groups[test])
