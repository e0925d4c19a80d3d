"""Which rows `evaluate` trains and tests on."""

import numpy as np
import pandas as pd
import pytest
from evaluation.quick_evaluation import (
    LowestValueSampler,
    evaluate_quickly,
    get_summary_row,
    make_noisy_classification,
)
from scipy.sparse import csr_array
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from statistical import Measured, assert_below

from densel.evaluation.experiment import Experiment


def make_folds(X, y, **params):
    return list(Experiment(X, y, **params).iter_folds())


@pytest.mark.parametrize("cv", [None, 3, KFold(shuffle=True, random_state=0)])
@pytest.mark.parametrize("container", [np.asarray, csr_array])
def test_duplicate_rows_do_not_leak_random_labels(cv, container):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)).repeat(4, axis=0), rng.integers(2, size=300).repeat(4)
    result = evaluate_quickly(container(X), y, estimators=KNeighborsClassifier(1), cv=cv)
    assert_below(get_summary_row(result, "all").score, Measured(0.511, 0.020))
    assert "not shown to beat a constant" in " ".join(str(result).split())


def test_low_cardinality_rows_are_not_treated_as_duplicates():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.choice(list("abcdefghijkl"), 1200)})
    y = X.shop.isin(list("acegik")) ^ (rng.random(1200) < 0.1)
    result = evaluate_quickly(X, y)
    assert get_summary_row(result, "all").score > 0.85 and "only 12 combinations" in result.protocol


@pytest.mark.parametrize("n_duplicates", [5, 150])
def test_groups_and_duplicates_are_disjoint_between_train_and_test(n_duplicates):
    X, y = make_noisy_classification(400)
    X[-n_duplicates:] = X[:n_duplicates]
    groups = np.random.default_rng(0).integers(80, size=400)
    folds = make_folds(X, y, groups=groups.astype(str))
    assert sorted(np.concatenate([fold.test_indices for fold in folds])) == list(range(400))
    for fold in folds:
        assert len(fold.train_indices) > 200 and not set(groups[fold.train_indices]) & set(
            groups[fold.test_indices]
        )
        assert not set(X[fold.train_indices, 0]) & set(X[fold.test_indices, 0])


def test_test_rows_are_later_than_training_rows():
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(400) * 7 % 50, "D")
    formatted_days = [days.strftime(pattern) for pattern in ("%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y")]
    for times in (days, days.date, days.day_of_year, days.day_of_year.astype(str), *formatted_days):
        folds = make_folds(*make_noisy_classification(400), times=times)
        assert len(folds) == 5 and sum(len(fold.test_indices) for fold in folds) == 200
        assert all(days[fold.train_indices].max() < days[fold.test_indices].min() for fold in folds)


def test_test_rows_do_not_leak_into_sampler_or_scaling():
    X, y = make_noisy_classification(200)
    X[::7, 0] = np.nan
    recorded_columns = []

    class RecordingSampler(LowestValueSampler):
        def fit_resample(self, X, y):
            recorded_columns.append(X[:, 1])
            self.sample_indices_ = np.arange(20)

    cv = [(np.arange(150), np.arange(150, 200))]
    evaluate_quickly(X, y, samplers=RecordingSampler(), cv=cv)
    np.testing.assert_array_equal(recorded_columns, [X[:150, 1]])
    (before,) = make_folds(X, y, cv=cv)
    X[150:, 0] = 1e6
    (after,) = make_folds(X, y, cv=cv)
    np.testing.assert_array_equal(before.standardized_features[0], after.standardized_features[0])
    np.testing.assert_array_equal(before.range_scaled_features[0], after.range_scaled_features[0])


@pytest.mark.parametrize(
    ("n_rows", "params", "n_folds"),
    [
        (20_000, {}, 5),
        (50_000, {}, 2),
        (100_000, {}, 1),
        (100_000, {"groups": np.arange(100_000) % 600}, 1),
        (100_000, {"groups": np.arange(100_000) % 50}, 5),
        (50_000, {"times": np.arange(50_000)}, 2),
    ],
)
def test_default_fold_count_decreases_with_table_size(n_rows, params, n_folds):
    assert len(make_folds(*make_noisy_classification(n_rows), **params)) == n_folds


def test_large_table_with_rare_class_uses_all_folds():
    assert len(make_folds(make_noisy_classification(100_000)[0], np.arange(100_000) < 300)) == 5


def test_validation_order_follows_times_or_groups():
    times = np.random.default_rng(0).permutation(400)
    fold = make_folds(*make_noisy_classification(400), times=times)[0]
    np.testing.assert_array_equal(fold.validation_order, times[fold.train_indices])
    fold = make_folds(*make_noisy_classification(400), groups=times % 40)[0]
    assert (
        pd.Series(fold.validation_order).groupby(times[fold.train_indices] % 40).nunique() == 1
    ).all()


def test_date_feature_adds_evaluation_on_latest_rows():
    X, _ = make_noisy_classification(1000)
    X = pd.DataFrame({"x": X[:, 0], "day": pd.date_range("2024-01-01", periods=1000)})
    y = (X.x > 0) ^ (X.index >= 800)
    X.loc[3, "day"] = pd.NaT
    result = evaluate_quickly(X, y, estimators="booster")
    assert (
        get_summary_row(result, "all").score > 0.9
        and get_summary_row(result.latest, "all").score < 0.1
    )
    assert result.time_column == "day" and "'day' holds times" in str(result)
    assert evaluate_quickly(X, y, times=X.index).latest is None
    seconds = (X.pop("day") - pd.Timestamp(0)).dt.total_seconds()
    assert evaluate_quickly(X.assign(created_at=1000 * seconds), y).time_column == "created_at"
    assert evaluate_quickly(X.assign(revenue=seconds, time_taken=seconds / 1e7), y).latest is None
    assert evaluate_quickly(X.assign(wait=pd.to_timedelta(seconds, "s")), y).latest is None
