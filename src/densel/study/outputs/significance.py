"""Statistical tests. A table of scores has a row per dataset and a column per method."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from densel.study.optional_dependencies import require_study_extra

with require_study_extra():
    import scikit_posthocs

ALPHA = 0.05
# Equal scores, summed in different orders, must still tie.
_TIE_DECIMALS = 12


class Estimate(NamedTuple):
    """A mean and its 95% confidence interval, whose bounds are NaN for a single value."""

    mean: float
    low: float
    high: float


class PairedTest(NamedTuple):
    """The result of comparing two methods' scores on the same datasets."""

    difference: Estimate
    wins: int
    ties: int
    losses: int
    p: float


def estimate_mean(values: ArrayLike) -> Estimate:
    """Return the mean of `values` with its Student's t confidence interval.

    >>> [round(value, 2) for value in estimate_mean([1, 2, 3])]
    [2.0, -0.48, 4.48]
    """
    values = np.asarray(values, dtype=float)
    mean = float(values.mean())
    if len(values) < 2:
        return Estimate(mean, np.nan, np.nan)
    standard_error = values.std(ddof=1) / np.sqrt(len(values))
    half_width = float(stats.t.ppf(1 - ALPHA / 2, len(values) - 1) * standard_error)
    return Estimate(mean, mean - half_width, mean + half_width)


def run_kruskal_wallis_test(scores: pd.DataFrame) -> float:
    """Return the Kruskal-Wallis p-value for equal score distributions of all methods."""
    scores = scores.round(_TIE_DECIMALS)
    return 1.0 if _is_constant(scores) else float(stats.kruskal(*scores.to_numpy().T).pvalue)


def run_dunn_test(scores: pd.DataFrame) -> pd.DataFrame:
    """Return Dunn's p-values (n_methods, n_methods), with Bonferroni's correction."""
    scores = scores.round(_TIE_DECIMALS)
    p = 1.0
    if not _is_constant(scores):
        p = scikit_posthocs.posthoc_dunn(list(scores.to_numpy().T), p_adjust="bonferroni").values
    return pd.DataFrame(p, index=scores.columns, columns=scores.columns)


def run_mcnemar_test(
    n_only_first_correct: ArrayLike, n_only_second_correct: ArrayLike
) -> np.ndarray:
    """Return McNemar's two-sided mid-p value, from the counts of rows only one model gets right.

    >>> float(run_mcnemar_test(0, 5).round(6))
    0.03125
    """
    min_count = np.minimum(n_only_first_correct, n_only_second_correct)
    n_discordant = np.add(n_only_first_correct, n_only_second_correct)
    return np.minimum(
        2 * stats.binom.cdf(min_count, n_discordant, 0.5)
        - stats.binom.pmf(min_count, n_discordant, 0.5),
        1,
    )


def run_paired_test(first: ArrayLike, second: ArrayLike) -> PairedTest:
    """Return `first - second` with Wilcoxon's two-sided signed-rank test, which discards ties."""
    differences = np.round(np.subtract(first, second), _TIE_DECIMALS)
    wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
    p = float(stats.wilcoxon(differences[differences != 0]).pvalue) if wins + losses > 1 else 1.0
    return PairedTest(estimate_mean(differences), wins, len(differences) - wins - losses, losses, p)


def apply_bonferroni(p_values: pd.Series, n_tests: int) -> pd.Series:
    """Return `p_values` with Bonferroni's correction for `n_tests` tests."""
    return (p_values * n_tests).clip(upper=1)


def compute_mean_ranks(scores: pd.DataFrame) -> pd.Series:
    """Return each method's mean rank, where 1 is a dataset's highest score."""
    return scores.round(_TIE_DECIMALS).rank(axis=1, ascending=False).mean()


def run_friedman_test(scores: pd.DataFrame) -> float:
    """Return Friedman's p-value for equal mean ranks. For two methods this is a sign test."""
    ranks = scores.round(_TIE_DECIMALS).rank(axis=1) - (scores.shape[1] + 1) / 2
    # scipy.stats.friedmanchisquare rejects two methods, which a partial run may have.
    sum_of_squares = np.square(ranks.to_numpy()).sum()
    degrees_of_freedom = scores.shape[1] - 1
    statistic = (
        degrees_of_freedom * np.square(ranks.sum()).sum() / sum_of_squares if sum_of_squares else 0
    )
    return float(stats.chi2.sf(statistic, degrees_of_freedom))


def compute_critical_difference(n_methods: int, n_datasets: int) -> float:
    """Return the difference in mean rank above which Nemenyi's test is significant."""
    studentized = stats.studentized_range.ppf(1 - ALPHA, n_methods, np.inf)
    return float(studentized * np.sqrt(n_methods * (n_methods + 1) / (12 * n_datasets)))


def _is_constant(scores: pd.DataFrame) -> bool:
    return bool(np.ptp(scores.to_numpy()) == 0)
