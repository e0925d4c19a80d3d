"""`min_per_stratum` and `max_per_stratum`, small strata, and the keys that strata are read from."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from statistical import assert_close, assert_mean_close, get_seed, get_seeds

from densel import RepresentativeSampler, StratifiedSampler, smallest_size

both_samplers = pytest.mark.parametrize("sampler_class", [RepresentativeSampler, StratifiedSampler])
SIZES = np.array([600, 300, 80, 17, 3])
STRATA = np.repeat(np.arange(5), SIZES)
X = np.random.default_rng(0).normal(size=(len(STRATA), 2))
Y = X[:, 0] > 0


def make_tiny_strata():
    """Return 4,000 values, and strata of which 500 have two rows and larger values."""
    strata = np.append(np.arange(3000) % 3, 3 + np.arange(1000) // 2)
    return np.random.default_rng(0).normal(size=4000) + 3 * (strata >= 3), strata


@both_samplers
@pytest.mark.parametrize("as_classes", [False, True])
@pytest.mark.parametrize(
    ("parameters", "expected_counts"),
    [
        ({"size": 113, "min_per_stratum": 10}, [60, 30, 10, 10, 3]),
        ({"size": 1.0, "max_per_stratum": 20}, [20, 20, 20, 17, 3]),
        ({"size": 0.5, "min_per_stratum": 5, "max_per_stratum": 5}, [5, 5, 5, 5, 3]),
    ],
)
def test_bounds_set_counts_and_weights_restore_sizes(
    sampler_class, as_classes, parameters, expected_counts
):
    sampler = sampler_class(**parameters, random_state=0)
    if as_classes:
        sampler.fit(X, STRATA)
    else:
        sampler.fit(X, None, strata=STRATA)
    strata = STRATA[sampler.sample_indices_]
    assert np.bincount(strata).tolist() == expected_counts
    weighted_shares = np.bincount(strata, sampler.sample_weight_) / len(strata)
    np.testing.assert_allclose(weighted_shares, SIZES / SIZES.sum())


@pytest.mark.parametrize("seed", range(5))
def test_bounds_hold_for_whole_groups(seed):
    rng = np.random.default_rng(seed)
    groups = np.repeat(np.arange(300), rng.integers(1, 12, 300))
    strata = rng.choice(6, 300, p=[0.5, 0.3, 0.1, 0.04, 0.03, 0.03])[groups]
    sampler = StratifiedSampler(size=200, min_per_stratum=15, max_per_stratum=60, random_state=seed)
    indices = sampler.fit(groups, groups=groups, strata=strata).sample_indices_
    counts = np.bincount(strata[indices])
    assert len(indices) == 200 and counts.min() >= 15 and counts.max() <= 60


@pytest.mark.parametrize(
    ("parameters", "fit_params", "message"),
    [
        ({"min_per_stratum": -1}, {}, "min_per_stratum must be an integer of at least 0"),
        ({"min_per_stratum": 5, "max_per_stratum": 4}, {}, "max_per_stratum must .* at least 5"),
        ({"size": 20, "min_per_stratum": 5}, {}, "take 23 rows. Increase size"),
        ({"size": 100, "max_per_stratum": 5}, {}, "more than the 23 rows"),
        ({"max_per_stratum": 5}, {"keep": range(6)}, "max_per_stratum=5 is too small"),
        ({"max_per_stratum": 5}, {"strata": None, "y": None}, "need strata"),
        (
            {"max_per_stratum": 5, "balance": True},
            {"strata": None},
            "max_per_stratum cannot be combined with balance",
        ),
    ],
)
def test_invalid_bounds_raise_value_error(parameters, fit_params, message):
    with pytest.raises(ValueError, match=message):
        StratifiedSampler(**parameters).fit(X, **{"y": Y, "strata": STRATA} | fit_params)


@both_samplers
def test_implicit_minimum_that_would_bias_the_subset_raises_value_error(sampler_class):
    values, strata = make_tiny_strata()
    with pytest.raises(ValueError, match=r"min_per_stratum=0.*weighted=True"):
        sampler_class(size=600).fit(values[:, None], strata=strata)


@pytest.mark.parametrize(
    "sampler",
    [
        StratifiedSampler(size=600, min_per_stratum=1),
        RepresentativeSampler(size=600, min_per_stratum=1),
        RepresentativeSampler(size=600, weighted=True),
    ],
)
def test_weights_correct_a_minimum_of_one_row(sampler):
    values, strata = make_tiny_strata()
    sampler.set_params(random_state=get_seed()).fit(values[:, None], strata=strata)
    indices, weights = sampler.sample_indices_, sampler.sample_weight_
    assert len(set(strata[indices])) == 503
    standard_error = np.linalg.norm(weights) / weights.sum()  # The noise has unit variance.
    assert_close(np.average(values[indices], weights=weights), values.mean(), standard_error)


def test_minimum_of_zero_is_unbiased_without_weights():
    values, strata = make_tiny_strata()
    means = []
    for seed in get_seeds(30):
        sampler = StratifiedSampler(size=200, min_per_stratum=0, random_state=seed)
        means.append(values[sampler.fit(values, strata=strata).sample_indices_].mean())
        np.testing.assert_allclose(sampler.sample_weight_, 1)
    assert_mean_close(means, values.mean())


def test_size_search_starts_above_the_implicit_minimum():
    strata = np.append(np.zeros(900), 1 + np.arange(100) // 2)
    size = smallest_size(X, Y, within=0.3, strata=strata, sampler="random", estimator="linear")
    assert len(StratifiedSampler(size=int(size)).fit(X, Y, strata=strata).sample_indices_) == size


@both_samplers
@pytest.mark.parametrize("target_index", [0, 1])
@pytest.mark.parametrize("with_strata", [False, True])
def test_rare_classes_of_every_target_get_a_row(sampler_class, target_index, with_strata):
    rare = np.where(np.arange(1000) % 200 == 7, 1 + np.arange(1000) // 200, 0)
    y = np.column_stack([rare, Y] if target_index == 0 else [Y, rare])
    strata = np.arange(1000) % 7 if with_strata else None
    for seed in range(3):
        sampler = sampler_class(size=30, random_state=seed).fit(X, y, strata=strata)
        assert len(sampler.sample_indices_) == 30
        assert set(rare[sampler.sample_indices_]) == set(range(6))


def test_missing_class_of_second_target_warns():
    y = pd.DataFrame({"first": Y, "second": np.arange(1000) % 4})
    with pytest.warns(UserWarning, match="no row of class . of the target column 'second'"):
        StratifiedSampler(size=3).fit(X, y)


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series(["a", None, "b", ""]),
        [2**62, None, 2**62 + 1, None],
        pl.Series([2**62, None, 2**62 + 1, None]),
    ],
)
def test_missing_values_form_one_stratum_and_long_integers_stay_distinct(keys):
    sampler = StratifiedSampler(size=1.0, max_per_stratum=1).fit(np.arange(4), strata=keys)
    assert sampler.sample_indices_.tolist() in ([0, 1, 2], [0, 2, 3])


def test_reduce_command_applies_stratum_bounds(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values, strata = make_tiny_strata()
    pd.DataFrame({"x": values, "shop": strata}).to_csv("in.csv", index=False)
    command = "reduce in.csv --strata shop --method random -o out.csv"
    status, _, errors = run_command(f"{command} --size 600")
    assert status == 1 and "--min-per-stratum 0" in errors and "--weights" in errors
    for options, row_count in [
        ("--size 600 --min-per-stratum 0", 600),
        ("--size 100% --max-per-stratum 4", 1012),
        ("--size 600 --weights w", 600),
    ]:
        assert run_command(f"{command} {options}")[0] == 0
        assert len(pd.read_csv("out.csv")) == row_count
    assert pd.read_csv("out.csv").shop.nunique() == 503
