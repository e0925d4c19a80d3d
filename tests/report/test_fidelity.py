"""Tests of the errors in the HTML page's fidelity table."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

from densel.report.fidelity import measure_fidelity


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=5000), "shop": rng.choice(list("abc"), 5000)})
    return X, pd.Series(np.exp(X.x + rng.normal(size=5000)))


def test_distribution_errors_match_pandas_and_scipy(table):
    X, y = table
    indices = np.flatnonzero(X.x > -1)[:500]
    fidelity = measure_fidelity(table, [table], n_rows=5000, selected_indices=indices, classes=[])
    shop_errors = X.shop[indices].value_counts(normalize=True) - X.shop.value_counts(normalize=True)
    assert fidelity.column_errors.subset["shop"] == pytest.approx(shop_errors.abs().max())
    assert fidelity.column_errors.subset["x"] == pytest.approx(
        ks_2samp(X.x, X.x[indices])[0], abs=0.01
    )
    assert fidelity.target_errors[0] == pytest.approx(ks_2samp(y, y[indices])[0], abs=0.01)
    assert fidelity.moments.subset["mean"] == pytest.approx(abs(y[indices].mean() - y.mean()))
    assert fidelity.moments.table["sd"] == pytest.approx(y.std(ddof=0))
    assert fidelity.column_errors.random["x"] == pytest.approx(0.87 * np.sqrt(0.9 / 500), rel=0.25)


def test_subgroup_error_uses_weighted_class_proportions(table):
    X = table[0][["shop"]]
    y = np.where(table[1] > 1, "high", "low")
    indices = np.arange(300)
    weights = np.linspace(0.1, 2, 300)
    fidelity = measure_fidelity(
        (X, y),
        [(X, y)],
        n_rows=5000,
        selected_indices=indices,
        classes=["low", "high"],
        subset_weights=weights,
    )
    is_high = pd.Series(y == "high")
    shop = X.shop
    proportions = (is_high[indices] * weights).groupby(shop).sum() / pd.Series(weights).groupby(
        shop
    ).sum()
    squared_errors = (proportions - is_high.groupby(shop).mean()) ** 2
    assert fidelity.subgroup_errors[0] == pytest.approx(np.sqrt(shop.map(squared_errors).mean()))


def test_partitioned_table_gives_same_errors(table):
    X, y = table
    chunks = [(X[start : start + 700], y[start : start + 700]) for start in range(0, 5000, 700)]
    expected, actual = (
        measure_fidelity(
            table, partitions, n_rows=5000, selected_indices=np.arange(0, 5000, 9), classes=[]
        )
        for partitions in ([table], chunks)
    )
    pd.testing.assert_frame_equal(expected.column_errors, actual.column_errors)
    pd.testing.assert_frame_equal(expected.moments, actual.moments)
    np.testing.assert_allclose(expected.subgroup_errors, actual.subgroup_errors)
