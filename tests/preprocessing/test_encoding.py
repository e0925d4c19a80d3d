"""Encoding of features and labels, and the class counts of an encoded table."""

import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from densel import StratifiedSampler
from densel.base.sizes import compute_class_counts
from densel.preprocessing import one_hot
from densel.preprocessing.encoding import TableEncoder, encode_table

LABELS = ["a", "b", "a", "b"]


def encode_column(values):
    """Return the features of a table whose only column is `values`, as nested lists."""
    return encode_table(pd.DataFrame({"x": values}), np.arange(len(values)) % 2).features.tolist()


def test_float_array_is_not_copied():
    X = np.random.default_rng(0).normal(size=(4, 3))
    assert encode_table(X, LABELS).features is X


def test_numeric_input_does_not_import_pandas():
    code = (
        "import sys; from densel.preprocessing.encoding import encode_table;"
        "encode_table([[1], [2], [3]], [0, 1, 0]); sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("missing_value", [None, np.nan, "", " ", "?", "NA", "n/a", "<null>"])
def test_missing_number_is_imputed_with_median(missing_value):
    assert encode_column([1, missing_value, "2", 10.0]) == [[1], [2], [2], [10]]


def test_masked_value_is_missing():
    X = np.ma.masked_equal([[1], [-999], [2], [10]], -999)
    assert encode_table(X, LABELS).features.tolist() == [[1], [2], [2], [10]]


def test_missing_category_is_distinct_from_literal_na():
    assert encode_column(["NA", None, "?", "DE"]) == [[0, 1, 0], [1, 0, 0], [1, 0, 0], [0, 0, 1]]


def test_zero_padded_codes_and_ordinal_levels_are_categorical():
    assert np.shape(encode_column(["007", "010", "007", "123"])) == (4, 3)
    assert np.shape(encode_column(["2", "3", "more", "2"])) == (4, 3)
    assert np.shape(encode_column(pd.Categorical([1, 2, 3, 1]))) == (4, 3)


def test_datetimes_are_encoded_as_seconds():
    days = pd.to_datetime(["1970-01-01", "1970-01-02", None, "1970-01-03"])
    assert encode_column(days) == [[0], [86400], [86400], [172800]]


def test_month_names_are_parsed_by_three_letter_prefix():
    expected = encode_column(pd.to_datetime(["2020-09-05", "2020-06-15", "2020-01-06"]))
    assert encode_column(["Sept 5, 2020", "15. Juni 2020", "Monday, 6 January 2020"]) == expected


@pytest.mark.parametrize("n_seasons", [5, 20])
def test_year_ranges_are_categorical(n_seasons):
    seasons = [f"{2000 + i}-{i + 1:02}" for i in range(n_seasons)] * 4
    assert TableEncoder().fit_transform(np.c_[seasons]).max() == n_seasons - 1


def test_month_with_two_digits_is_parsed_only_if_year_is_unambiguous():
    assert encode_column(["Jan-70", "Feb-70"] * 2)[:2] == [[0], [31 * 86400]]
    with pytest.warns(UserWarning, match="'Dec-11' is ambiguous"):
        assert encode_column(["Dec-11", "Jan-12"] * 2)[:2] == [[1], [0]]


def test_invalid_text_in_numeric_column_raises_value_error():
    with pytest.raises(ValueError, match="row 30, column 'x': '12 kg' is not a number"):
        encode_column([*map(str, range(30)), "12 kg"])


def test_source_columns_and_indicator_mask_describe_features():
    X = pd.DataFrame({"n": [1, 2, 3, 4], "c": list("rgbr"), "same": "x", "t": [True, False] * 2})
    table = encode_table(X, LABELS)
    assert table.source_columns.tolist() == [0, 1, 1, 1, 3]
    assert table.indicator_mask.tolist() == [False, True, True, True, True]


def test_one_hot_width_is_limited(monkeypatch):
    categories = [f"w{i % 500}" for i in range(2000)]
    with pytest.warns(UserWarning, match="500 categories. The 64 most frequent"):
        assert np.shape(encode_column(categories)) == (2000, 64)
    monkeypatch.setattr(one_hot, "MAX_INDICATOR_VALUES", 20_000)
    with pytest.warns(UserWarning, match="The 10 most frequent"):
        assert np.shape(encode_column(categories)) == (2000, 10)


def transform_features(table, X):
    """Return the features of the X_new rows `X` under the encoders fitted for `table`."""
    return table.one_hot_encoder.transform(table.encoder.transform(X))


def test_transform_uses_training_medians_and_categories():
    table = encode_table(pd.DataFrame({"n": [1, 2, 3, 4], "c": list("rgbr")}), LABELS)
    X_new = pd.DataFrame({"n": [None, 100, 100], "c": ["b", "purple", "r"]})
    assert transform_features(table, X_new).tolist() == [
        [2.5, 0, 0, 1],
        [100, 0, 0, 0],
        [100, 1, 0, 0],
    ]
    with pytest.raises(ValueError, match="in training they were"):
        transform_features(table, X_new[["c", "n"]])
    table = encode_table(np.array([[1], [2], [3], [4]]), LABELS)
    assert transform_features(table, [[np.nan], [9]]).tolist() == [[2.5], [9]]


@pytest.mark.parametrize(
    "y", [[9, 7, 9, 7], [9, -7, 9, -7], [2.0, 1.0, 2.0, 1.0], list("zaza"), [True, False] * 2]
)
@pytest.mark.parametrize("container", [list, np.array, pd.Series, pd.Categorical, pd.DataFrame])
def test_labels_are_encoded_in_sorted_order(y, container):
    table = encode_table(np.eye(4), container(y))
    assert table.labels.tolist() == [1, 0, 1, 0]
    assert table.labels.dtype == np.int64
    assert table.classes.tolist() == sorted(set(y))


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.eye(3), LABELS, "3 rows, but y has 4"),
        (np.arange(4), LABELS, "Reshape"),
        (pd.DataFrame({"a": [1, 2], "label": [0, 1]}), "label", r"X.drop\(columns='label'\)"),
        (pl.LazyFrame({"a": [1, 2, 3, 4]}), LABELS, r"X.collect\(\)"),
        (np.eye(4), ["0", "1", "None", "1"], "missing or infinite in row 2"),
        (np.eye(4), np.ones((4, 2)), "one label per row"),
        (np.eye(4), pd.Series(["a", 1, "a", 1]), "mix int and str"),
    ],
)
def test_malformed_input_raises_error(X, y, message):
    with pytest.raises((TypeError, ValueError), match=message):
        encode_table(X, y)


IMBALANCED_TABLE = encode_table(np.zeros((100, 1)), ["a"] * 70 + ["b"] * 29 + ["c"])


@pytest.mark.parametrize(
    ("size", "counts"),
    [
        (0.1, [7, 2, 1]),
        (10, [7, 2, 1]),
        (1.0, [70, 29, 1]),
        (0.001, [1, 1, 1]),
        ({"a": 5}, [5, 29, 1]),
        ({"a": 0.5, "b": np.int64(3)}, [35, 3, 1]),
    ],
)
def test_class_counts_for_each_form_of_size(size, counts):
    assert compute_class_counts(size, IMBALANCED_TABLE).tolist() == counts


def test_class_counts_sum_to_integer_size():
    for size in range(3, 101):
        counts = compute_class_counts(size, IMBALANCED_TABLE)
        assert counts.sum() == size
        assert (counts >= 1).all() and (counts <= [70, 29, 1]).all()


@pytest.mark.parametrize(
    "size", [0, 0.0, -1, 1.5, 2, 101, True, "10%", None, np.nan, {"z": 1}, {"c": 2}, {"a": 0}]
)
def test_invalid_size_raises_value_error(size):
    with pytest.raises(ValueError, match="size"):
        compute_class_counts(size, IMBALANCED_TABLE)


@pytest.mark.parametrize("container", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_input_stays_sparse(container):
    X = np.diag([1, 2, 3, 4])
    values = TableEncoder().fit_transform(container(X))
    assert isinstance(values, sparse.csr_array) and values.dtype == np.float64
    np.testing.assert_array_equal(values.toarray(), X)
    with pytest.raises(ValueError, match="row 2, column 2"):
        TableEncoder().fit_transform(container(np.diag([1, 2, np.nan, 4])))


DATES = [datetime.date(1970, 1, 2), None, datetime.date(9999, 12, 31), datetime.date(1970, 1, 1)]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"day": DATES}),
        pd.DataFrame({"day": pd.array(DATES, pd.ArrowDtype(pa.date32()))}),
        pd.DataFrame({"day": ["Jan 2, 1970", "", "9999-12-31", "1 January 1970"]}),
        pa.table({"day": DATES}),
        pl.DataFrame({"day": DATES}),
    ],
)
def test_dates_in_any_container_are_encoded_as_seconds(X):
    np.testing.assert_array_equal(
        encode_table(X, LABELS).values[:, 0], [86400, np.nan, 253402214400, 0]
    )


@pytest.mark.parametrize("container", [pd.DataFrame, pa.table, pl.DataFrame])
def test_vector_column_expands_to_features(container):
    X = container({"v": [[1.0, 2.0], [3.0, 4.0], None, [5.0, 9.0]], "tags": [["a"], [], [], ["b"]]})
    with pytest.warns(UserWarning, match="'tags' holds lists"):
        table = encode_table(X, LABELS)
    assert table.features.tolist() == [[1, 2], [3, 4], [3, 4], [5, 9]]
    assert table.source_columns.tolist() == [0, 0]


def test_fit_resample_preserves_image_and_polars_containers():
    images = np.arange(48).reshape(4, 3, 4)
    sampler = StratifiedSampler(size=2)
    np.testing.assert_array_equal(
        sampler.fit_resample(images, LABELS)[0], images[sampler.sample_indices_]
    )
    X, y = pl.DataFrame({"n": [1, 2, 3, 4], "c": list("rgbr")}), pl.Series(LABELS)
    X_resampled, y_resampled = sampler.fit_resample(X, y)
    assert X_resampled.equals(X[sampler.sample_indices_])
    assert y_resampled.equals(y[sampler.sample_indices_])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("remark", [f"remark {max(i, 1)}" for i in range(40)]),
        ("remark", [f"remark {max(i, 15)}" for i in range(40)]),
        ("number", range(1001, 1041)),
        ("user_id", np.arange(40) ** 2),
    ],
)
def test_id_and_free_text_columns_are_excluded(name, values):
    X, y = pd.DataFrame({name: values, "hour": np.arange(40) % 24}), np.arange(40) % 2
    with pytest.warns(UserWarning, match=f"{name}.* left out"):
        assert encode_table(X, y).source_columns.tolist() == [1]
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="No feature is left"):
        encode_table(X[[name]].assign(id=range(40)), y)


def test_literal_na_label_is_class_with_warning():
    with pytest.warns(UserWarning, match="'NA' may be a word"):
        assert encode_table(np.eye(4), ["NA", "EU"] * 2).classes.tolist() == ["EU", "NA"]
