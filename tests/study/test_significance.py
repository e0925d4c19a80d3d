"""The statistical tests, checked against their formulas and SciPy."""

from math import comb

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from densel.study.outputs import significance

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def scores():
    values = np.random.default_rng(0).normal([0, 0.3, 2], size=(15, 3))
    return pd.DataFrame(values, columns=["z", "a", "m"])


@pytest.mark.parametrize(("first", "second"), [(0, 0), (0, 1), (3, 3), (2, 9), (30, 12)])
def test_mcnemar_mid_p_matches_binomial_formula(first, second):
    total, min_count = first + second, min(first, second)
    expected = (
        2 * sum(comb(total, k) for k in range(min_count)) + comb(total, min_count)
    ) / 2**total
    assert significance.run_mcnemar_test(first, second) == pytest.approx(expected)


def test_dunn_test_matches_formula_and_preserves_column_order(scores):
    ranks = stats.rankdata(scores).reshape(scores.shape).mean(axis=0)
    z = np.abs(np.subtract.outer(ranks, ranks)) / np.sqrt(45 * 46 / 12 * 2 / 15)
    p = significance.run_dunn_test(scores)
    assert list(p) == list(p.index) == ["z", "a", "m"]
    np.testing.assert_allclose(p, np.minimum(3 * 2 * stats.norm.sf(z), 1))
    assert significance.run_kruskal_wallis_test(scores) < 0.001


def test_friedman_test_matches_scipy_with_ties(scores):
    scores = scores.round()
    expected = stats.friedmanchisquare(*scores.to_numpy().T).pvalue
    assert significance.run_friedman_test(scores) == pytest.approx(expected)
    assert significance.compute_mean_ranks(scores).idxmin() == "m"


def test_scores_equal_up_to_rounding_give_p_value_of_one():
    scores = pd.DataFrame({"a": [0.1 + 0.2] * 9, "b": [0.3] * 9})
    assert (
        significance.run_kruskal_wallis_test(scores) == significance.run_friedman_test(scores) == 1
    )
    assert (significance.run_dunn_test(scores) == 1).all(axis=None)
    assert significance.run_paired_test(scores["a"], scores["b"]) == ((0, 0, 0), 0, 9, 0, 1)


def test_paired_test_gives_exact_p_value_for_six_wins():
    test = significance.run_paired_test([1, 2, 3, 4, 5, 6, 0], np.zeros(7))
    assert (test.difference.mean, test.wins, test.ties, test.losses) == (3, 6, 1, 0)
    assert test.p == pytest.approx(2 / 2**6)


def test_confidence_interval_matches_student_t(scores):
    expected = stats.ttest_1samp(scores["m"], 0).confidence_interval()
    assert significance.estimate_mean(scores["m"])[1:] == pytest.approx(expected)
    assert np.isnan(significance.estimate_mean([1.0]).low)


def test_critical_difference_of_two_methods_is_normal_quantile():
    assert significance.compute_critical_difference(2, 25) == pytest.approx(1.96 / 5, abs=1e-4)
