"""The teacher's feature selection, leak detection and out-of-fold predictions."""

import numpy as np
import pytest
from statistical import Measured, assert_below, assert_between, get_seeds
from synthetic import make_noisy_interaction

from densel.representative.teacher import Teacher


def test_teacher_detects_relevant_column_and_soft_labels_are_out_of_fold():
    data_rng = np.random.default_rng(0)
    codes = data_rng.integers(300, size=9000)
    noise_codes = data_rng.integers(3000, size=(9000, 12))
    y = codes % 2 ^ (data_rng.random(9000) < 0.2)
    false_positive_counts, accuracies = [], []
    for rng in map(np.random.default_rng, get_seeds(8)):
        teacher, soft_labels = Teacher.cross_fit(
            values=np.column_stack([codes, noise_codes]).astype(float),
            category_counts=np.array([300] + [3000] * 12),
            targets=np.eye(2, dtype=np.float32)[y],
            weights=np.ones(9000, np.float32),
            rng=rng,
        )
        assert teacher.relevance[0] == 1
        false_positive_counts.append(np.sum(teacher.relevance[1:] > 0.99))
        accuracies.append(np.mean(soft_labels.argmax(axis=1) == y))
    assert_below(false_positive_counts, Measured(0.73, 1.11, seed_count=40), limit=4)
    assert_between(accuracies, Measured(0.794, 0.0002, seed_count=40), low=0.77, high=0.81)


@pytest.mark.parametrize("leak", ["id", "copy", "continuous"])
def test_leaking_column_has_zero_relevance(leak):
    rng = np.random.default_rng(0)
    X, y = make_noisy_interaction(3000)
    if leak == "continuous":
        y = X[:, 2] + rng.logistic(size=len(X))
    column = y + 0.1 * rng.normal(size=len(y)) if leak == "copy" else y.argsort().argsort()
    targets = y[:, None] if leak == "continuous" else np.eye(2)[y]
    teacher, _ = Teacher.cross_fit(
        values=np.column_stack([X, column]),
        category_counts=np.zeros(5, int),
        targets=targets.astype(np.float32),
        weights=np.ones(len(y), np.float32),
        rng=rng,
    )
    assert teacher.relevance[-1] == 0 < teacher.relevance[:-1].min()
