"""Lazy frames and Arrow streams as X, and multilabel targets in partitions."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from densel import CNN, RepresentativeSampler, StratifiedSampler
from densel.sources import queries

RNG = np.random.default_rng(0)
TABLE = pa.table(
    {
        "x": RNG.normal(size=600),
        "colour": RNG.choice(["red", "green"], 600),
        "user": np.arange(600) // 5,
        "label": RNG.choice(["a", "b"], 600),
    }
)
QUERIES = {
    "polars": lambda table: pl.from_arrow(table).lazy(),
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
    "reader": lambda table: table.to_reader(70),
}


@pytest.mark.parametrize("sampler_class", [RepresentativeSampler, StratifiedSampler])
@pytest.mark.parametrize("y_kind", ["name", "array", "query"])
@pytest.mark.parametrize("library", QUERIES)
def test_fit_resample_returns_the_selected_rows_of_a_query(
    library, y_kind, sampler_class, monkeypatch
):
    monkeypatch.setattr(queries, "BATCH_VALUES", 900)
    make_query = QUERIES[library]
    features = TABLE.drop_columns("label")
    labels = TABLE["label"].to_numpy()
    y = {"name": "label", "array": labels, "query": make_query(TABLE.select(["label"]))}[y_kind]
    sampler = sampler_class(size=60, random_state=0)
    X = make_query(TABLE if y_kind == "name" else features)
    X_subset, y_subset = sampler.fit_resample(X, y, groups="user")
    indices = sampler.sample_indices_
    assert len(indices) == 60 and len(set(indices // 5)) == 12
    assert isinstance(X_subset, pl.DataFrame if library == "polars" else pa.Table)
    assert pa.table(X_subset).to_pydict() == features.take(indices).to_pydict()
    assert np.ravel(y_subset).tolist() == labels[indices].tolist()


def test_query_with_unstable_row_order_is_run_once():
    shuffled = duckdb.connect().from_arrow(TABLE).order("random()")
    X_subset, y_subset = StratifiedSampler(size=60).fit_resample(shuffled, "label")
    labels = dict(zip(TABLE["x"].to_pylist(), TABLE["label"].to_pylist(), strict=True))
    assert [labels[x] for x in X_subset["x"].to_pylist()] == y_subset.to_pylist()
    with pytest.raises(ValueError, match="pass its name as y"):
        StratifiedSampler().fit(shuffled.select("x"), shuffled.select("label"))


@pytest.mark.parametrize(
    ("sampler", "y", "error", "message"),
    [
        (StratifiedSampler(), "missing", ValueError, "which X does not have"),
        (StratifiedSampler(), [0, 1], ValueError, "X has 600 rows, but y has 2"),
        (CNN(), TABLE["label"], TypeError, "only RepresentativeSampler and StratifiedSampler"),
    ],
)
def test_invalid_use_of_a_query_raises_a_clear_error(sampler, y, error, message):
    with pytest.raises(error, match=message):
        sampler.fit(TABLE.to_reader(), y)


@pytest.mark.parametrize("source", ["parts", "dask"])
def test_multilabel_target_may_be_one_hot_in_one_partition(source):
    y = pd.DataFrame(np.eye(2, dtype=int)[np.arange(200) % 2], columns=["first", "second"])
    y[100:150] = 1
    X = pd.DataFrame({"x": np.arange(200.0)})
    sampler = StratifiedSampler(size=40, random_state=0)
    expected = sampler.fit(X, y).sample_indices_
    if source == "parts":
        sampler.fit_parts([(X[:100], y[:100]), (X[100:], y[100:])])
    else:
        sampler.fit(dd.from_pandas(X, npartitions=2), dd.from_pandas(y, npartitions=2))
    np.testing.assert_array_equal(sampler.sample_indices_, expected)
