"""Edge-case inputs and the scikit-learn and imbalanced-learn checks, for every sampler."""

import pickle
import signal
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from imblearn.pipeline import make_pipeline
from imblearn.utils.estimator_checks import estimator_checks_generator
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

import densel
from densel.base.sampler import SizeLimitError
from densel.base.sized_sampler import SizedSampler
from densel.evaluation.classifiers import CLASSIFIERS, predict
from densel.registry import REGISTRY, SIZED_METHODS, make_sampler

pytestmark = pytest.mark.filterwarnings("ignore:.*kept no row")

FAST_PARAMS = {
    "population_size": 8,
    "n_generations": 5,
    "n_evaluations": 300,
    "C": 1.0,
    "gamma": 1.0,
    "random_state": 0,
}
GENERAL_PURPOSE_METHODS = [name for name, entry in REGISTRY.items() if entry.is_general_purpose]
"""The samplers that also accept a continuous target, no target, or sparse input."""
IN_MEMORY_METHODS = [name for name in REGISTRY if name not in GENERAL_PURPOSE_METHODS]
FEATURE_READING_METHODS = [name for name in REGISTRY if name != "random"]


def make_fast_sampler(method, **params):
    size = 0.3 if method in GENERAL_PURPOSE_METHODS else None
    return make_sampler(method, **FAST_PARAMS | {"size": size} | params)


def list_methods_with(parameter):
    return [method for method in REGISTRY if parameter in make_fast_sampler(method).get_params()]


@pytest.fixture(params=REGISTRY)
def sampler(request):
    return make_fast_sampler(request.param)


def make_blobs(sizes=(20, 20, 20), separation=3.0):
    y = np.repeat(np.arange(len(sizes)), sizes)
    return np.random.default_rng(0).normal(size=(len(y), 3)) + separation * y[:, None], y


def select_indices(sampler, X, y):
    """Fit `sampler`, assert that its indices are valid, distinct and sorted, and return them."""
    indices = sampler.fit(X, y).sample_indices_
    assert indices.dtype.kind == "i" and np.all(np.diff(indices) > 0)
    assert np.all((indices >= 0) & (indices < len(y)))
    return indices.tolist()


def make_mixed_frame():
    X, y = make_blobs()
    frame = pd.DataFrame(
        {
            "length": X[:, 0].astype("float32"),
            "count": pd.array((X[:, 1] * 9).astype(int), dtype="Int64"),
            "colour": np.resize(["red", "green", "blue", "red"], 60),
            "grade": pd.Categorical(np.resize([1, 2], 60)),
            "tall": X[:, 2] > 3,
            "day": pd.date_range("2024-01-01", periods=60, tz="UTC"),
        },
        index=[f"row{i}" for i in range(60)],
    )
    return frame, pd.Series(np.array(["a", "b", "c"])[y], frame.index, "category", name="kind")


def check_class_coverage(sampler, X, y):
    """Assert that a warning names exactly the missing classes, and return the selected indices.

    A sampler with a `size` parameter must not miss any class.
    """
    with warnings.catch_warnings(record=True, action="always") as records:
        indices = select_indices(sampler, X, y)
    messages = [str(record.message) for record in records]
    warning_text = " ".join(message for message in messages if "kept no row" in message)
    missing_classes = set(y) - {y[index] for index in indices}
    assert missing_classes == {label for label in y if repr(label) in warning_text}
    assert not (missing_classes and "size" in sampler.get_params())
    return indices


def test_warning_names_each_missing_class(sampler):
    check_class_coverage(sampler, make_blobs()[0], ["common"] * 59 + ["rare"])


def test_enn_warns_when_it_drops_a_singleton_class():
    with pytest.warns(UserWarning, match="ENN kept no row of class 'rare'"):
        make_fast_sampler("enn").fit(make_blobs()[0], ["common"] * 59 + ["rare"])


@pytest.mark.parametrize("method", SIZED_METHODS)
@pytest.mark.parametrize(("size", "counts"), [(0.01, [1, 1, 1]), ({0: 4, 1: 0.5}, [4, 5, 1])])
def test_size_is_exact_with_at_least_one_row_per_class(method, size, counts):
    _, y_subset = make_fast_sampler(method, size=size).fit_resample(*make_blobs((89, 10, 1)))
    assert np.bincount(y_subset).tolist() == counts


def test_dataframe_subset_preserves_values_dtypes_and_index(sampler):
    X, y = make_mixed_frame()
    X_subset, y_subset = sampler.fit_resample(X, y)
    pd.testing.assert_frame_equal(X_subset, make_mixed_frame()[0].iloc[sampler.sample_indices_])
    pd.testing.assert_series_equal(y_subset, y.iloc[sampler.sample_indices_])
    assert sampler.feature_names_in_.tolist() == list(X.columns)


def test_selection_is_invariant_to_category_names(sampler):
    X, y = make_mixed_frame()
    renamed = X.assign(colour=X["colour"].map({"red": "blue", "green": "red", "blue": "green"}))
    assert select_indices(sampler, X, y) == select_indices(sampler, renamed, y)


@pytest.mark.parametrize("missing_value", [np.nan, None, "", "?"])
def test_missing_value_is_imputed_for_selection_and_returned_unchanged(sampler, missing_value):
    X, y = make_blobs()
    X_missing = X.astype(object)
    X_missing[::2, 0] = missing_value
    # RepresentativeSampler treats NaN as a distinct value. In-memory samplers impute the median.
    X[::2, 0] = np.nan if isinstance(sampler, SizedSampler) else np.median(X[1::2, 0])
    indices = select_indices(sampler, X, y)
    assert repr(sampler.fit_resample(X_missing, y)[0].tolist()) == repr(X_missing[indices].tolist())


def test_missing_label_error_names_row_and_column(sampler):
    X, y = make_mixed_frame()
    with pytest.raises(ValueError, match="row row7 of the target column 'kind'"):
        sampler.fit(X, y.mask(y.index == "row7"))


@pytest.mark.parametrize("method", FEATURE_READING_METHODS)
def test_infinite_value_error_names_row_and_column(method):
    X, y = make_mixed_frame()
    sampler = make_fast_sampler(method)
    X.loc["row9", "length"] = np.inf
    with pytest.raises(ValueError, match="row row9, column 'length'"):
        sampler.fit(X, y)
    with pytest.raises(ValueError, match="row 1, column 0"):
        sampler.fit([[0.0], [-np.inf], [1.0]], [0, 0, 1])


@pytest.mark.parametrize("sizes", [(10, 10, 1), (10,), (2, 1), (1,)])
def test_classes_of_one_or_two_rows_give_a_valid_selection(sampler, sizes):
    X, y = make_blobs(sizes)
    check_class_coverage(sampler, X, ["abc"[label] for label in y])


def test_identical_rows_of_two_singleton_classes_are_treated_alike(sampler):
    X = np.r_[[[-9.0] * 3] * 2, make_blobs((20,))[0]]
    indices = check_class_coverage(sampler, X, ["one", "other"] + ["rest"] * 20)
    assert (0 in indices) == (1 in indices)


@pytest.mark.parametrize("value", [1.0, "same"])
def test_identical_rows_give_distinct_indices(sampler, value):
    has_size = "size" in sampler.get_params()
    if has_size:
        sampler.set_params(size=8)
    indices = check_class_coverage(sampler, [[value] * 2] * 10, ["a"] * 5 + ["b"] * 5)
    if has_size:
        assert len(indices) == 8
    else:
        assert len(indices) > 0


@pytest.mark.parametrize("values", [[1, 1, 1, 1, 2], [0.1, 0.1], [0, 1]])
def test_hellinger_distance_of_a_degenerate_class_is_between_0_and_1(sampler, values):
    X = np.array([*values, 0.5, 3, 4, 4.5])[:, None]
    y = [0] * len(values) + [1] * 4
    for bandwidth in ("dpi", "silverman"):
        distances = densel.hellinger_matrix(
            X, y, select_indices(sampler, X, y), bandwidth=bandwidth
        )
        assert np.all((distances >= 0) & (distances <= 1))


def test_selection_is_invariant_to_feature_scale(sampler):
    X, y = make_blobs(separation=1)
    assert select_indices(sampler, X, y) == select_indices(sampler, X / [1024, 1, 1], y)


def test_column_of_zeros_and_subnormals_is_treated_as_constant(sampler):
    X, y = make_blobs(separation=1)
    X_zeros = np.c_[X, np.zeros(60)]
    X_subnormal = np.c_[X, np.resize([0, 1e-310, 0], 60)]
    assert select_indices(sampler, X_subnormal, y) == select_indices(sampler, X_zeros, y)


@pytest.mark.parametrize("method", IN_MEMORY_METHODS)
def test_feature_range_may_overflow_float64(method):
    X, y = make_blobs(separation=1)
    X /= abs(X).max(axis=0)
    X[:2] = [[-1.5], [1.5]]
    assert select_indices(make_fast_sampler(method), X * 2.0**1023, y) == select_indices(
        make_fast_sampler(method), X, y
    )


def test_representative_sampler_covers_inliers_despite_an_outlier():
    X = np.random.default_rng(0).permutation(np.linspace(1, 2, 200))[:, None]
    X[0] = 1e6
    X_subset, _ = make_fast_sampler("representative", size=20).fit_resample(X, np.zeros(200, int))
    # Twenty random rows leave a gap of 0.17 on average.
    assert np.diff(np.sort(np.r_[1, X_subset[X_subset < 3], 2])).max() < 0.1


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_fit_a_constant_feature_and_tiny_classes(name):
    X, y = make_blobs((12, 2, 1), separation=20)
    X = np.column_stack([X / 40, np.ones(len(y))])
    assert np.mean(predict(name, X, y, X, seed=0) == y) >= 0.8


def test_100000_rows_use_bounded_memory_or_raise_size_limit_error(sampler, measure_peak_memory):
    X, y = make_blobs((50_000, 50_000), separation=0)
    X = X[:, :2]
    sampler.fit(X[::1000], y[::1000])
    if "size" in sampler.get_params():
        sampler.set_params(size=100)
    if len(y) <= (getattr(sampler, "max_rows", None) or np.inf):
        assert measure_peak_memory(sampler.fit, X, y) < 300e6
    else:
        with pytest.raises(SizeLimitError, match=r"at most [\d,]+ rows.*RepresentativeSampler"):
            sampler.fit(X, y)


@pytest.mark.parametrize("method", IN_MEMORY_METHODS)
@pytest.mark.parametrize("exceeded_limit", ["rows", "values"])
def test_size_limit_error_is_raised_before_one_hot_encoding(method, exceeded_limit):
    sampler = make_fast_sampler(method)
    shape = (sampler.max_rows + 1, 1) if exceeded_limit == "rows" else (5000, 20_001)
    table = sampler.encode(np.zeros((4, shape[1])), [0, 0, 1, 1])
    table = replace(table, values=np.broadcast_to(0.0, shape), labels=np.arange(shape[0]) % 2)
    with pytest.raises(SizeLimitError, match=r"at most.*RepresentativeSampler"):
        sampler.fit_encoded(table)
    assert "one_hot_encoder" not in vars(table)


@pytest.mark.parametrize("method", ["greedy", "density-ga"])
def test_classes_count_toward_the_limit_of_a_density_method(method):
    with pytest.raises(SizeLimitError, match="classes"):
        make_fast_sampler(method).fit(np.zeros((3000, 400)), np.arange(3000) % 1000)


def test_selection_is_invariant_to_thread_count(sampler):
    X, y = make_blobs((500, 500), separation=1)
    with threadpool_limits(1):
        expected = select_indices(sampler, X, y)
    if "n_jobs" in sampler.get_params():
        sampler.set_params(n_jobs=-1)
    with threadpool_limits(2):
        assert select_indices(sampler, X, y) == expected


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, bool])
def test_array_subset_preserves_dtype(sampler, dtype):
    X, y = make_blobs()
    X = np.asfortranarray(np.abs(X).round().astype(dtype))
    y = np.array(["a", "b", "c"])[y]
    X_subset, y_subset = sampler.fit_resample(X, y)
    np.testing.assert_array_equal(X_subset, X[sampler.sample_indices_], strict=True)
    np.testing.assert_array_equal(y_subset, y[sampler.sample_indices_], strict=True)


def test_list_and_arrow_subsets_preserve_container_type(sampler):
    X, y = make_blobs()
    indices = select_indices(sampler, X, y)
    assert sampler.fit_resample(X.tolist(), y.tolist()) == (
        X[indices].tolist(),
        y[indices].tolist(),
    )
    table = pa.table(list(X.T), names=list("abc"))
    labels = pa.array(y)
    assert sampler.fit_resample(table, labels) == (table.take(indices), labels.take(indices))


@pytest.mark.parametrize("method", REGISTRY)
def test_classification_rejects_continuous_and_all_distinct_targets(method):
    X, _ = make_blobs()
    sampler = make_fast_sampler(method, task="classification")
    with pytest.raises(ValueError, match="continuous"):
        sampler.fit(X, X[:, 0])
    with pytest.raises(ValueError, match="a class per row"):
        sampler.fit(X, [f"name{i}" for i in range(60)])


@pytest.mark.parametrize("method", FEATURE_READING_METHODS)
def test_id_column_is_excluded_from_features_but_returned(method):
    X, y = make_mixed_frame()
    sampler = make_fast_sampler(method)
    indices = select_indices(sampler, X, y)
    with pytest.warns(UserWarning, match="'name' has mostly unique text values"):
        X_subset, _ = sampler.fit_resample(X.assign(name=X.index), y)
    assert X_subset["name"].tolist() == X.index[indices].tolist()
    assert sampler.column_kinds_ == {
        **dict.fromkeys(["length", "count", "tall"], "numbers"),
        **dict.fromkeys(["colour", "grade"], "categories"),
        "day": "times",
        "name": "left out",
    }


@pytest.mark.parametrize("name", ["balance", "scale"])
def test_string_for_a_boolean_parameter_raises_value_error(name):
    for method in list_methods_with(name):
        with pytest.raises(ValueError, match=f"{name} must be True or False, not 'no'"):
            make_fast_sampler(method, **{name: "no"}).fit(*make_blobs())


@pytest.mark.parametrize("method", IN_MEMORY_METHODS)
def test_in_memory_sampler_rejects_sparse_input(method):
    X, y = make_blobs()
    with pytest.raises(TypeError, match=r"sparse input.*toarray.*RepresentativeSampler"):
        make_fast_sampler(method).fit(sparse.csr_array(X), y)


@pytest.mark.parametrize("method", GENERAL_PURPOSE_METHODS)
def test_sparse_input_gives_a_sparse_subset(method):
    X, y = make_blobs()
    sampler = make_fast_sampler(method)
    X_subset, _ = sampler.fit_resample(sparse.csr_array(X), y)
    np.testing.assert_array_equal(X_subset.toarray(), X[sampler.sample_indices_])


@pytest.mark.parametrize("method", list_methods_with("verbose"))
def test_progress_bar_is_shown_only_if_verbose(method, capsys):
    make_fast_sampler(method).fit(*make_blobs())
    assert capsys.readouterr() == ("", "")
    make_fast_sampler(method, verbose=True).fit(*make_blobs())
    assert "%|" in capsys.readouterr().err


@pytest.mark.parametrize("method", list_methods_with("n_generations"))
def test_keyboard_interrupt_stops_a_long_fit(method):
    X, y = make_blobs((300, 300), separation=1)
    sampler = (
        make_fast_sampler(method).fit(X, y).set_params(population_size=100, n_generations=10**6)
    )
    previous_handler = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            sampler.fit(X, y)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
    assert time.process_time() - start < 3


def test_clone_and_pickle_preserve_the_selection(sampler):
    X, y = make_blobs()
    indices = select_indices(sampler, X, y)
    assert select_indices(clone(sampler), X, y) == indices
    assert pickle.loads(pickle.dumps(sampler)).sample_indices_.tolist() == indices


def test_pipeline_resamples_only_the_training_folds(sampler):
    X, y = make_blobs((40, 40, 40), separation=6)
    pipeline = make_pipeline(sampler, KNeighborsClassifier(1))
    step = pipeline.steps[0][0]
    choices = {"size": [0.2, 0.5], "weight": [0.7, 0.9], "scale": [True, False]}
    grid = {f"{step}__{key}": choices[key] for key in choices.keys() & sampler.get_params().keys()}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.9
    assert len(search.predict(X)) == len(y)
    assert search.best_estimator_[-1].n_samples_fit_ == len(
        search.best_estimator_[0].sample_indices_
    )


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_estimator_checks_pass(sampler):
    results = check_estimator(sampler, on_fail=None)
    failures = [result for result in results if result["status"] == "failed"]
    assert {result["check_name"]: result["exception"] for result in failures} == {}


INAPPLICABLE_CHECKS = {
    "check_samplers_one_label": "One class is a valid table to shrink; nothing is being balanced.",
    "check_samplers_fit": "It expects `sampling_strategy_`, imbalanced-learn's class targets.",
}
VALUE_COVERAGE_CHECKS = {
    "check_samplers_string": "It expects every category, but rows with random labels are noise.",
    "check_samplers_nan": "It expects a row with NaN, but rows with random labels are noise.",
}


@pytest.mark.filterwarnings("ignore")
def test_imbalanced_learn_sampler_checks_pass(sampler):
    preserves_distribution = isinstance(sampler, SizedSampler | densel.DensityGreedy)
    skipped = INAPPLICABLE_CHECKS | ({} if preserves_distribution else VALUE_COVERAGE_CHECKS)
    if isinstance(sampler, SizedSampler):
        skipped["check_target_type"] = "It expects an error for a continuous or multilabel target."
    checks = [check for _, check in estimator_checks_generator(sampler)]
    applicable = [check for check in checks if check.func.__name__ not in skipped]
    assert len(applicable) == len(checks) - len(skipped) > 10
    for check in applicable:
        check(clone(sampler))
