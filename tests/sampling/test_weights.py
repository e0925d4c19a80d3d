"""Under `sample_weight_`, a subset with required rows or whole groups has the table's means."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from statistical import assert_close, assert_mean_close, assert_rate_at_most, get_seed, get_seeds

from densel import RepresentativeSampler, StratifiedSampler

both_samplers = pytest.mark.parametrize("sampler_class", [RepresentativeSampler, StratifiedSampler])
ROW_COUNT = 4000


def make_table(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4)), columns=list("abcd"))
    X["amount"], X["day"] = rng.lognormal(size=ROW_COUNT), np.sort(rng.random(ROW_COUNT))
    return X, X.a + rng.logistic(size=ROW_COUNT) > 0


def assert_weighted_mean_close(sampler, values):
    """Compare with the table's mean, by the standard error of a random sample with such weights."""
    weights = sampler.sample_weight_
    actual = np.average(np.asarray(values)[sampler.sample_indices_], weights=weights)
    assert_close(actual, values.mean(), values.std() * np.linalg.norm(weights) / weights.sum())


@both_samplers
@pytest.mark.parametrize("expression", ["amount", "-b", "b * b", "b * c", "a + b + c + d"])
def test_required_extreme_rows_do_not_bias_the_weighted_mean(sampler_class, expression):
    X, y = make_table(get_seed())
    values = X.eval(expression)
    keep = values.nlargest(100).index
    sampler = sampler_class(size=400, random_state=get_seed()).fit(X, y, keep=keep)
    assert len(sampler.sample_indices_) == 400 and keep.isin(sampler.sample_indices_).all()
    assert_weighted_mean_close(sampler, values)


@pytest.mark.parametrize("source", ["regression", "parts", "sparse", "groups", "infinite value"])
def test_required_rows_are_weighted_for_every_kind_of_input(source):
    X, y = make_table(get_seed())
    keep = X.amount.nlargest(100).index.to_numpy()
    sampler = StratifiedSampler(size=600, random_state=get_seed())
    if source == "regression":
        sampler.fit(["text"] * ROW_COUNT, X.amount, keep=keep)
    elif source == "parts":
        sampler.fit_parts([(X[:1500], y[:1500]), (X[1500:], y[1500:])], keep=keep)
    elif source == "sparse":
        sampler.fit(sparse.csr_array(X), y, keep=keep)
    elif source == "groups":
        sampler.fit(X, y, keep=keep, groups=np.arange(ROW_COUNT) // 2)
    else:
        sampler.fit(X.assign(a=np.inf), y, keep=keep)
    assert_weighted_mean_close(sampler, X.amount)


def test_reduce_command_weights_correct_for_required_rows(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_table(get_seed())
    table = X.assign(label=y).round(6)
    table.to_csv("in.csv", index=False)
    table.nlargest(100, "amount").to_csv("old.csv", index=False)
    options = "--target label --size 400 --keep old.csv --weights w --method random"
    assert run_command(f"reduce in.csv {options} -o out.csv")[0] == 0
    subset = pd.read_csv("out.csv")
    standard_error = X.amount.std() * np.linalg.norm(subset.w) / subset.w.sum()
    assert_close(np.average(subset.amount, weights=subset.w), X.amount.mean(), standard_error)


@pytest.mark.parametrize("growth", ["subset", "table", "groups"])
def test_weights_stay_nearly_equal_when_an_earlier_subset_is_required(growth):
    unequal = []
    for seed in get_seeds(10):
        X, y = make_table(seed)
        groups = np.arange(ROW_COUNT) % 800 if growth == "groups" else None
        old_count, old_size = (3600, 360) if growth == "table" else (ROW_COUNT, 200)
        sampler = StratifiedSampler(size=old_size, random_state=seed)
        keep = sampler.fit(X[:old_count], y[:old_count], groups=groups).sample_indices_
        sampler.set_params(size=400).fit(X, y, keep=keep, groups=groups)
        unequal.append(np.mean(sampler.sample_weight_**2) > 1.1)
    # Each of the three tests of typicality errs at a rate of about 0.002.
    assert_rate_at_most(unequal, 0.01)


def test_other_rows_compensate_for_required_rows_in_the_class_counts():
    X, y = make_table(0)
    keep = np.flatnonzero((X.b > 0.5) & y)[:60]
    sampler = RepresentativeSampler(size=400, random_state=get_seed()).fit(X, y, keep=keep)
    assert abs(sampler.class_counts_[1] - 400 * y.mean()) < 1
    assert_weighted_mean_close(sampler, X.b)
    assert_close(X.b[sampler.sample_indices_].mean(), X.b.mean(), 1 / np.sqrt(400))


@pytest.mark.parametrize("stratum_count", [1, 25])
def test_weighted_group_sample_is_unbiased_in_group_size(stratum_count):
    rng = np.random.default_rng(0)
    sizes = np.ceil(rng.lognormal(1.5, 1, 600)).astype(int)
    groups = np.repeat(np.arange(600), sizes)
    strata = rng.integers(stratum_count, size=600)[groups]
    row_sizes = sizes[groups]
    means = []
    for seed in get_seeds(60):
        sampler = StratifiedSampler(size=0.1, random_state=seed)
        sampler.fit(groups, groups=groups, strata=strata)
        assert len(set(strata[sampler.sample_indices_])) == stratum_count
        means.append(np.average(row_sizes[sampler.sample_indices_], weights=sampler.sample_weight_))
    assert_mean_close(means, row_sizes.mean())


@both_samplers
@pytest.mark.parametrize("argument", [None, "strata", "groups"])
def test_rows_of_weight_zero_are_selected_last(sampler_class, argument):
    X, y = make_table(0)
    weights = 1.0 * (np.arange(ROW_COUNT) // 2 % 50 == 0)
    columns = {"strata": np.arange(ROW_COUNT) % 3, "groups": np.arange(ROW_COUNT) // 2}
    fit_params = {argument: columns[argument]} if argument else {}
    for size, positive_count in [(20, 20), (200, 80)]:
        sampler = sampler_class(size=size, random_state=0)
        sampler.fit(X, y, sample_weight=weights, **fit_params)
        assert len(sampler.sample_indices_) == size
        assert np.count_nonzero(sampler.sample_weight_) == positive_count


@pytest.mark.parametrize("source", ["memory", "parts", "dask"])
@pytest.mark.parametrize(
    ("expression", "kind"), [("amount", "left out"), ("1 / amount", "numbers")]
)
def test_weight_column_is_excluded_only_if_its_values_are_the_weights(source, expression, kind):
    X = make_table(0)[0][:300]
    table = dd.from_pandas(X, npartitions=2) if source == "dask" else X
    weights = table.amount if expression == "amount" else 1 / table.amount
    sampler = RepresentativeSampler(size=1.0)
    if source == "parts":
        sampler.fit_parts([(X[:100], None), (X[100:], None)], sample_weight=weights)
    else:
        sampler.fit(table, sample_weight=weights)
    assert sampler.column_kinds_["amount"] == kind


def test_weighted_without_a_target_raises_value_error(run_command, write_file):
    with pytest.raises(ValueError, match="there is no target"):
        RepresentativeSampler(weighted=True).fit(make_table(0)[0])
    path = write_file("x\n1.5\n2.5\n3.5\n")
    status, _, errors = run_command(f"reduce {path} --method random --weights w -o -")
    assert status == 1 and "--weights would all be 1" in errors


def test_keep_matches_a_pandas_index_by_label():
    X = make_table(0)[0].sample(frac=1, random_state=0)
    earlier = X.sample(50, random_state=1)
    subset, _ = StratifiedSampler(size=60).fit_resample(X, keep=earlier.index)
    assert earlier.index.isin(subset.index).all()


@pytest.mark.parametrize(
    ("X", "keep", "message"),
    [
        (np.arange(6), np.array([0, 1, 1, 0, 0, 0]), "repeats the position 0.*astype"),
        (np.arange(6), pd.Index([1, 2]), "only if X is a pandas DataFrame"),
        (pd.Series(range(3), [5, 5, 6]), pd.Index([6]), "repeated labels"),
        (pd.Series(range(3), [4, 5, 6]), pd.Index([1]), "label 1, which is not in the index"),
    ],
)
def test_ambiguous_keep_raises_value_error(X, keep, message):
    with pytest.raises(ValueError, match=message):
        StratifiedSampler(size=0.9).fit(X, keep=keep)


@pytest.mark.parametrize("argument", ["groups", "strata", "sample_weight"])
def test_misaligned_dask_argument_raises_value_error(argument):
    frame = pd.DataFrame({"x": np.arange(100.0), "key": np.arange(100) // 10})
    column = dd.from_pandas(frame.key.sample(frac=1, random_state=0), npartitions=2, sort=False)
    with pytest.raises(ValueError, match=f"X and {argument} have different indexes"):
        StratifiedSampler().fit(dd.from_pandas(frame[["x"]], npartitions=2), **{argument: column})
