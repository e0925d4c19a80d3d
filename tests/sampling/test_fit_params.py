"""Strata, groups, weights, multiple targets and required rows, in both sized samplers."""

import subprocess
import sys
from itertools import combinations

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from panel_data import make_panel
from scipy import sparse
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import GroupKFold, StratifiedKFold, cross_validate
from statistical import Measured, assert_below, assert_between, assert_close, get_seed

from densel import CNN, RepresentativeSampler, StratifiedSampler, SubsetEstimator, evaluate
from densel.representative import selection

both_samplers = pytest.mark.parametrize("sampler_class", [RepresentativeSampler, StratifiedSampler])
TABLE = make_panel()
X, LATE, AMOUNT = TABLE[list("abc")], TABLE.late, TABLE.amount
TARGETS = {"classes": LATE, "continuous": AMOUNT, "none": None}


def fit_sampler(sampler_class, y=LATE, size=400, seed=0, X=X, **fit_params):
    return sampler_class(size=size, random_state=get_seed(seed)).fit(X, y, **fit_params)


def compute_count_errors(column, indices):
    """Return the absolute difference of each value's subset count from its proportional count."""
    expected = column.value_counts(normalize=True) * len(indices)
    return column.iloc[indices].value_counts().sub(expected, fill_value=0).abs()


@both_samplers
@pytest.mark.parametrize("target", TARGETS)
def test_stratum_counts_are_within_one_row_of_proportional(sampler_class, target):
    strata = pd.DataFrame({"region": TABLE.region, "high": X.b > 0.5})
    indices = fit_sampler(sampler_class, TARGETS[target], strata=strata).sample_indices_
    assert len(np.unique(indices)) == 400
    assert compute_count_errors(strata, indices).max() < 1
    assert target != "classes" or compute_count_errors(LATE, indices).max() < 1


@both_samplers
def test_weights_restore_class_and_stratum_totals_with_one_row_per_stratum(sampler_class):
    sampler = sampler_class(size=700, min_per_stratum=1, random_state=get_seed())
    subset = TABLE.iloc[sampler.fit(X, LATE, strata=TABLE.user).sample_indices_]
    assert len(subset) == 700 and subset.user.nunique() == 600
    assert np.average(subset.late, weights=sampler.sample_weight_) == pytest.approx(LATE.mean())
    stratum_totals = np.bincount(subset.user, sampler.sample_weight_)
    assert np.corrcoef(stratum_totals, np.bincount(TABLE.user))[0, 1] > 0.98


def test_rows_have_equal_inclusion_probability():
    y = np.arange(40) % 3 == 0
    strata = np.arange(40) // 8
    selection_counts = np.zeros(40)
    for seed in range(500):
        sampler = fit_sampler(StratifiedSampler, y, 15, seed, y[:, None], strata=strata)
        selection_counts[sampler.sample_indices_] += 1
    assert_close(selection_counts / 500, 15 / 40, np.sqrt(15 / 40 * 25 / 40 / 500))


@both_samplers
@pytest.mark.parametrize("target", TARGETS)
def test_subset_of_whole_groups_has_requested_size(sampler_class, target):
    indices = fit_sampler(sampler_class, TARGETS[target], groups=TABLE.user).sample_indices_
    assert len(indices) == 400
    assert TABLE.user.isin(TABLE.user.iloc[indices]).sum() == 400


@pytest.mark.parametrize("seed", range(8))
def test_group_subset_size_matches_exhaustive_search(seed):
    sizes = np.random.default_rng(seed).integers(5, 60, 7)
    groups = np.repeat(np.arange(7), sizes)
    size = 3 + 9 * seed
    totals = np.array([sum(subset) for n in range(1, 8) for subset in combinations(sizes, n)])
    indices = fit_sampler(
        StratifiedSampler, None, size, seed, groups[:, None], groups=groups
    ).sample_indices_
    assert abs(len(indices) - size) == np.abs(totals - size).min()


def test_balanced_groups_have_half_the_random_error_and_unbiased_sizes():
    columns = TABLE[["amount", *"abc"]]
    sizes = np.bincount(TABLE.user)
    draws = (np.random.default_rng(seed).permutation(600)[:60] for seed in range(50))
    baseline_error = pd.DataFrame([columns[TABLE.user.isin(users)].mean() for users in draws]).std()
    samplers = (
        fit_sampler(RepresentativeSampler, AMOUNT, 0.1, seed, groups=TABLE.user)
        for seed in range(8)
    )
    subsets = [TABLE.iloc[sampler.sample_indices_] for sampler in samplers]
    errors = pd.DataFrame([subset[list(columns)].mean() for subset in subsets]) - columns.mean()
    assert_below(
        np.abs(errors / baseline_error).max(axis=1), Measured(0.077, 0.035, 160), limit=0.5
    )
    size_ratios = [len(subset) / subset.user.nunique() / sizes.mean() for subset in subsets]
    assert_between(size_ratios, Measured(1.002, 0.067, 160))
    assert len({tuple(subset.index) for subset in subsets}) == 8


@both_samplers
def test_groups_combine_with_strata_weights_and_keep(sampler_class):
    fit_params = {"groups": TABLE.user, "strata": TABLE.region, "sample_weight": TABLE.weight}
    indices = fit_sampler(sampler_class, size=1000, keep=[5], **fit_params).sample_indices_
    assert 5 in indices and TABLE.user.isin(TABLE.user.iloc[indices]).sum() == len(indices)
    assert compute_count_errors(TABLE.region, indices).max() < 3


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("target", TARGETS)
def test_weighted_subset_means_match_weighted_table_means(target, weighted):
    sampler = RepresentativeSampler(size=400, weighted=weighted, random_state=get_seed())
    indices = sampler.fit(X, TARGETS[target], sample_weight=TABLE.weight).sample_indices_
    weights = TABLE.weight.to_numpy()
    values = X.assign(y=TARGETS[target]).dropna(axis=1) * 1.0

    def compute_errors(indices, subset_weights):
        means = np.average(values.iloc[indices], axis=0, weights=subset_weights)
        return np.abs(means - np.average(values, axis=0, weights=weights))

    draws = np.random.default_rng(0).integers(len(X), size=(40, 400))
    baseline_error = np.sqrt(
        np.mean([compute_errors(draw, weights[draw]) ** 2 for draw in draws], axis=0)
    )
    # Measured for unweighted classes, which vary most.
    assert_below(
        (compute_errors(indices, sampler.sample_weight_) / baseline_error).max(),
        Measured(0.167, 0.111),
        limit=1,
    )
    assert sampler.sample_weight_.mean() == pytest.approx(1)
    if weighted:
        assert weights[indices].mean() > 1.4 * weights.mean()
    else:
        assert_close(weights[indices].mean(), weights.mean(), weights.std() / np.sqrt(400))
        assert np.corrcoef(sampler.sample_weight_, weights[indices])[0, 1] > 0.99


def test_weight_column_and_zero_weight_rows_are_excluded():
    weights = TABLE.weight.where(TABLE.user % 3 > 0, 0)
    from_column = fit_sampler(
        RepresentativeSampler, X=X.assign(weight=weights), sample_weight="weight"
    )
    from_array = fit_sampler(RepresentativeSampler, sample_weight=weights)
    assert from_column.column_kinds_["weight"] == "left out"
    np.testing.assert_array_equal(from_column.sample_indices_, from_array.sample_indices_)
    assert weights[from_array.sample_indices_].min() > 0


@both_samplers
def test_multilabel_counts_are_within_one_row_of_proportional(sampler_class):
    rng = np.random.default_rng(0)
    labels = (X.a.to_numpy()[:, None] + rng.normal(size=(len(X), 12))) > np.linspace(0, 4, 12)
    subset = sampler_class(size=400, random_state=get_seed()).fit_resample(X, labels)[1]
    assert np.abs(subset.sum(axis=0) - 400 * labels.mean(axis=0)).max() < 1


@both_samplers
def test_categorical_and_continuous_target_distributions_are_preserved(sampler_class):
    y = TABLE[["region", "amount"]]
    sampler = fit_sampler(sampler_class, y)
    indices = sampler.sample_indices_
    shares = np.arange(1, 10) / 10
    assert sampler.classes_.tolist() == sorted(set(y.region))
    assert compute_count_errors(y.region, indices).max() < 1
    subset_cdf = (AMOUNT.to_numpy()[indices, None] <= AMOUNT.quantile(shares).to_numpy()).mean(
        axis=0
    )
    np.testing.assert_allclose(subset_cdf, shares, atol=0.01)


@both_samplers
@pytest.mark.parametrize("target", TARGETS)
def test_keep_produces_nested_subsets(sampler_class, target):
    small = fit_sampler(sampler_class, TARGETS[target], 200).sample_indices_
    indices = fit_sampler(sampler_class, TARGETS[target], keep=small).sample_indices_
    assert len(np.unique(indices)) == 400 and np.isin(small, indices).all()
    np.testing.assert_array_equal(
        fit_sampler(sampler_class, TARGETS[target], 200, keep=small).sample_indices_, small
    )


@pytest.mark.parametrize("input_kind", ["parts", "searched by part", "Dask", "sparse"])
@pytest.mark.parametrize("argument", ["strata", "groups"])
def test_fit_params_apply_to_chunked_dask_and_sparse_input(input_kind, argument, monkeypatch):
    sampler = RepresentativeSampler(size=600, random_state=get_seed())
    y = TABLE[["late", "region"]]
    table = TABLE[[*"abc", "user", "weight"]].assign(zone=TABLE.user % 7)
    column = "zone" if argument == "strata" else "user"
    fit_params = {argument: column, "sample_weight": "weight", "keep": [3, 4000]}
    if input_kind == "sparse":
        fit_params |= {argument: table[column], "sample_weight": table.weight}
        sampler.fit(sparse.csr_array(X), y, **fit_params)
    elif input_kind == "Dask":
        dask_frame = dd.from_pandas(table.join(y), npartitions=3)
        subset, _ = sampler.fit_resample(dask_frame[list(table)], dask_frame[list(y)], **fit_params)
        np.testing.assert_array_equal(subset.compute().index, sampler.sample_indices_)
    else:
        if input_kind == "searched by part":
            monkeypatch.setattr(selection, "MAX_ROWS_IN_MEMORY_BOUNDS", (2500, 2500))
        chunks = slice(2000), slice(0), slice(2000, None)
        sampler.fit_parts([(table[chunk], y[chunk]) for chunk in chunks], **fit_params)
    indices = sampler.sample_indices_
    assert len(np.unique(indices)) == 600 and {3, 4000} <= set(indices)
    assert input_kind == "sparse" or sampler.column_kinds_["weight"] == "left out"
    mean = np.average(X.a[indices], weights=sampler.sample_weight_)
    # Measured for strata that are searched by part, which vary most.
    assert_between(mean - np.average(X.a, weights=table.weight), Measured(-0.0085, 0.0221))
    if argument == "groups":
        assert table.user.isin(table.user[indices]).sum() == 600
    else:
        assert (
            max(compute_count_errors(values, indices).max() for values in (table.zone, y.region))
            < 1.5
        )


def corrupt_column(column, value):
    """Return `column` with `value` at position 57, and with index labels that start at 1000."""
    return column.where(column.index != 57, value).set_axis(column.index + 1000)


@pytest.mark.parametrize(
    ("parameters", "fit_params", "message"),
    [
        ({}, {"groups": corrupt_column(TABLE.user, None)}, "group is missing in row 1057"),
        ({}, {"sample_weight": corrupt_column(TABLE.weight, -1)}, "weight in row 1057 is -1"),
        ({}, {"sample_weight": corrupt_column(TABLE.weight, None).tolist()}, "row 57 is missing"),
        ({}, {"sample_weight": 0 * TABLE.weight}, "Every weight is zero"),
        ({}, {"sample_weight": [1, 2]}, "one number for each of the"),
        ({}, {"groups": TABLE.user[1:]}, "one group for each of the"),
        ({}, {"strata": "nowhere"}, "no column 'nowhere'"),
        ({}, {"keep": [10**6]}, "keep has row 1000000"),
        ({}, {"keep": [0.5]}, "must list positions"),
        ({"size": 10}, {"keep": range(20)}, "too small"),
        ({}, {"groups": TABLE.user, "strata": X.a > 0}, "one group but of different strata"),
        ({"balance": True}, {"strata": TABLE.region}, "strata cannot be combined with balance"),
        ({"balance": True}, {"groups": TABLE.user}, "groups cannot be combined with balance"),
        (
            {"weighted": True},
            {"groups": TABLE.user},
            "weighted=True cannot be combined with groups",
        ),
    ],
)
def test_invalid_fit_params_raise_value_error(parameters, fit_params, message):
    with pytest.raises(ValueError, match=message):
        RepresentativeSampler(**parameters).fit(X, LATE, **fit_params)


@both_samplers
def test_balance_combines_with_keep_and_sample_weight(sampler_class):
    sampler = sampler_class(size=200, balance=True, random_state=get_seed())
    indices = sampler.fit(X, LATE, keep=range(30), sample_weight=TABLE.weight).sample_indices_
    assert sampler.class_counts_.tolist() == [100, 100] and set(range(30)) <= set(indices)
    rate = np.average(LATE[indices], weights=sampler.sample_weight_)
    assert rate == pytest.approx(np.average(LATE, weights=TABLE.weight))


def test_subset_estimator_forwards_and_routes_fit_params():
    sampler = StratifiedSampler(size=0.2, random_state=get_seed())
    model = SubsetEstimator(LogisticRegression(), sampler).fit(X, LATE, sample_weight=TABLE.weight)
    indices, weights = model.sampler_.sample_indices_, model.sampler_.sample_weight_
    expected_model = LogisticRegression().fit(X.iloc[indices], LATE[indices], sample_weight=weights)
    assert weights.std() > 0.3 and (model.estimator_.coef_ == expected_model.coef_).all()
    with config_context(enable_metadata_routing=True):
        model = SubsetEstimator(LogisticRegression(), sampler.set_fit_request(groups=True))
        options = {"cv": GroupKFold(2), "return_estimator": True, "return_indices": True}
        cv_results = cross_validate(model, X, LATE, params={"groups": TABLE.user}, **options)
    indices = cv_results["indices"]["train"][0][cv_results["estimator"][0].sampler_.sample_indices_]
    assert TABLE.user.isin(TABLE.user[indices]).sum() == len(indices)


def test_imblearn_pipeline_routes_fit_params_when_imported_after_densel():
    program = """
import numpy as np, sklearn
from densel import StratifiedSampler
from imblearn.pipeline import make_pipeline
from sklearn.dummy import DummyClassifier
sklearn.set_config(enable_metadata_routing=True)
indices = np.arange(200)
sampler = StratifiedSampler(size=20)
sampler.set_fit_request(groups=True).set_fit_resample_request(groups=True)
model = make_pipeline(sampler, DummyClassifier())
model.fit(indices[:, None], indices % 2, groups=indices // 10)
print(len(set(model[0].sample_indices_ // 10)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "2\n"


def test_evaluate_trains_and_scores_with_sample_weight():
    train, test = next(StratifiedKFold(3).split(X, LATE))
    weights = TABLE.weight / TABLE.weight.mean()
    options = {"cv": [(train, test)], "sizes": [300]}
    result = evaluate(X, LATE, estimators=LogisticRegression(), sample_weight=weights, **options)
    model = LogisticRegression().fit(X.iloc[train], LATE[train], sample_weight=weights[train])
    y_score = model.predict_proba(X.iloc[test])[:, 1]
    scores = result.summary
    actual_scores = scores[scores.method == "all"].set_index("metric").score
    for name, metric in (("roc_auc", roc_auc_score), ("log_loss", log_loss)):
        assert actual_scores[name] == pytest.approx(
            metric(LATE[test], y_score, sample_weight=weights[test])
        )
    with pytest.raises(ValueError, match="CNN takes no strata"):
        evaluate(X, LATE, samplers=CNN(), strata=TABLE.region)
