"""Partitioned tables, from a stream and on a local Dask cluster."""

import os
import signal
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from scipy import sparse
from statistical import get_seed

from densel import RepresentativeSampler, StratifiedSampler
from densel.representative import selection
from densel.sampling.allocation import allocate_to_partitions

SAMPLER_CLASSES = [RepresentativeSampler, StratifiedSampler]


def make_sorted_table(n_rows=6000):
    """Return X and y, sorted by class. One class and one category occur only in the last rows."""
    rng = np.random.default_rng(0)
    y = np.repeat(["elm", "oak", "ash"], [n_rows // 3, n_rows - n_rows // 3 - 3, 3])
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)) + (y == "oak")[:, None], columns=list("abc"))
    X["soil"] = np.where(np.arange(n_rows) > 0.95 * n_rows, "peat", rng.choice(["1", "2"], n_rows))
    return X, pd.Series(y, name="tree")


def split_rows(X, y, boundaries):
    """Return `(X, y)` partitions, in each of which a `soil` column has its own categories."""
    parts = []
    for start, stop in pairwise([0, *boundaries, X.shape[0]]):
        X_part = X[start:stop]
        if hasattr(X_part, "soil"):
            X_part = X_part.astype({"soil": "category"})
        parts.append((X_part, None if y is None else y[start:stop]))
    return parts


@pytest.mark.parametrize("seed", range(5))
def test_partition_counts_sum_exactly_and_are_within_one_row_of_proportional(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 10**10, size=(7, 4)) * (rng.random((7, 4)) < 0.7) + 1
    counts = (sizes.sum(axis=0) * rng.random(4)).astype(np.int64)
    partition_counts = allocate_to_partitions(counts, sizes, rng.random(4))
    assert np.array_equal(partition_counts.sum(axis=0), counts)
    assert np.abs(partition_counts - sizes * (counts / sizes.sum(axis=0))).max() < 1.001


@pytest.mark.parametrize("sampler_class", SAMPLER_CLASSES)
@pytest.mark.parametrize("max_rows_in_memory", [2000, 10_000])
def test_fit_parts_has_exact_class_counts_and_covers_values_in_the_last_partition(
    sampler_class, max_rows_in_memory, monkeypatch
):
    monkeypatch.setattr(
        selection, "MAX_ROWS_IN_MEMORY_BOUNDS", (max_rows_in_memory, max_rows_in_memory)
    )
    X, y = make_sorted_table()
    fitted = sampler_class(size=300, random_state=get_seed()).fit_parts(
        split_rows(X, y, [1500, 1500, 4000, 5998])
    )
    indices = fitted.sample_indices_
    assert np.all(np.diff(indices) > 0) and "peat" in set(X.soil[indices])
    assert y[indices].value_counts().to_dict() == {"oak": 199, "elm": 100, "ash": 1}
    assert fitted.classes_.tolist() == ["ash", "elm", "oak"]
    assert fitted.class_sizes_.tolist() == [3, 2000, 3997]
    assert fitted.feature_names_in_.tolist() == list(X.columns)
    weighted_class_sizes = (
        pd.Series(fitted.sample_weight_).groupby(y[indices].to_numpy()).sum() * 20
    )
    assert weighted_class_sizes.round().tolist() == [3, 2000, 3997]


@pytest.mark.parametrize("sampler_class", SAMPLER_CLASSES)
@pytest.mark.parametrize("size", [400, 45_000])
@pytest.mark.parametrize("task", ["regression", None])
def test_subset_of_time_ordered_partitions_preserves_the_mean_time(sampler_class, size, task):
    time = np.linspace(0, 1, 90_000)
    X = np.column_stack([time, np.random.default_rng(0).normal(size=90_000)])
    y = time + X[:, 1] if task else None
    fitted = sampler_class(size=size, random_state=get_seed()).fit_parts(
        split_rows(X, y, range(9000, 90_000, 9000))
    )
    assert fitted.task_ == task and len(set(fitted.sample_indices_)) == size
    # 20 standard errors of 400 random rows, stratified by partition.
    assert time[fitted.sample_indices_].mean() == pytest.approx(0.5, abs=0.03)


@pytest.mark.parametrize("sampler_class", SAMPLER_CLASSES)
def test_fit_parts_accepts_sparse_partitions(sampler_class):
    X, y = sparse.random_array((400, 900), density=0.02, format="csr", rng=0), np.arange(400) % 2
    indices = sampler_class(size=40).fit_parts(split_rows(X, y, [100, 250])).sample_indices_
    assert np.bincount(y[np.unique(indices)]).tolist() == [20, 20]


def test_invalid_partitions_raise():
    X, y = make_sorted_table(600)
    sampler = StratifiedSampler()
    parts = split_rows(X, y, [300])

    class ShrinkingParts(list):
        def __iter__(self):
            yield from self[:]
            self.pop()

    with pytest.raises(TypeError, match="cannot be an iterator"):
        sampler.fit_parts(iter(parts))
    with pytest.raises(ValueError, match="has no rows"):
        sampler.fit_parts([])
    with pytest.raises(ValueError, match="changed between two readings"):
        sampler.fit_parts(ShrinkingParts(parts))
    with pytest.raises(ValueError, match=r"Part 1 has the columns \['a', 'c'"):
        sampler.fit_parts([parts[0], (X.drop(columns="b"), y)])
    with pytest.raises(ValueError, match="missing or infinite in row 400"):
        sampler.fit_parts(split_rows(X, y.mask(y.index == 400), [300]))


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("size", [300, 45_000])
def test_dask_matches_fit_parts_despite_worker_failure_or_cluster_size(client, size, tmp_path):
    X, y = make_sorted_table(60_000)
    table = dd.from_pandas(X.assign(tree=y), npartitions=6)
    sampler = RepresentativeSampler(size=size, random_state=0)
    parts = [
        (X[start : start + 10_000], y[start : start + 10_000]) for start in range(0, 60_000, 10_000)
    ]
    expected = sampler.fit_parts(parts).sample_indices_

    def select_indices(table):
        return sampler.fit(table.drop(columns="tree"), table.tree).sample_indices_

    client.wait_for_workers(2)
    X_subset, y_subset = sampler.fit_resample(table.drop(columns="tree"), table.tree)
    assert X_subset.npartitions == 6 and X_subset.compute().index.tolist() == expected.tolist()
    assert y_subset.compute().tolist() == y[expected].tolist()

    def kill_worker_once(part):
        """Kill the worker that reads the fourth partition for the second time."""
        if part.index[0] == 30_000:
            with open(tmp_path / "read_log", "a") as file:
                file.write("x")
            if (tmp_path / "read_log").read_text() == "xx":
                os.kill(os.getpid(), signal.SIGKILL)
        return part

    assert np.array_equal(
        select_indices(table.map_partitions(kill_worker_once, meta=table._meta)), expected
    )
    assert len((tmp_path / "read_log").read_text()) > 2

    client.wait_for_workers(2)
    with (
        LocalCluster(
            n_workers=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as small_cluster,
        Client(small_cluster),
    ):
        assert np.array_equal(select_indices(table), expected)


def test_dask_features_and_target_from_parquet_stay_aligned(tmp_path):
    X, y = make_sorted_table(600)
    dd.from_pandas(X.assign(tree=y), npartitions=6).to_parquet(tmp_path, write_index=False)
    table = dd.read_parquet(tmp_path)
    table = table[table.c > -1]
    sampler = RepresentativeSampler(size=40)
    X_subset, y_subset = sampler.fit_resample(table[["a", "soil"]], table.tree)
    expected = X.assign(tree=y)[X.c > -1].iloc[sampler.sample_indices_]
    actual = X_subset.assign(tree=y_subset).compute()
    assert actual.to_numpy().tolist() == expected[["a", "soil", "tree"]].to_numpy().tolist()


def test_dask_features_require_a_dask_target():
    X, y = make_sorted_table(600)
    with pytest.raises(ValueError, match="y must be a Dask Series"):
        RepresentativeSampler().fit(dd.from_pandas(X, npartitions=2), y)


@pytest.mark.parametrize("convert_target", [pd.DataFrame, pd.get_dummies, list, lambda y: np.c_[y]])
def test_fit_parts_accepts_the_same_target_containers_as_fit(convert_target):
    X, y = make_sorted_table(600)
    fitted = StratifiedSampler().fit_parts(split_rows(X, convert_target(y), [300]))
    assert fitted.class_sizes_.tolist() == [3, 200, 397]


@pytest.mark.parametrize("missing", [None, "?"])
def test_error_reports_the_global_row_number_for_array_partitions(missing):
    y = np.where(np.arange(100) == 57, missing, "oak")
    with pytest.raises(ValueError, match="in row 57 "):
        StratifiedSampler().fit_parts(split_rows(np.eye(100), y, [25, 50]))


@pytest.mark.parametrize("container", [pd.DataFrame, np.array, sparse.csr_array])
def test_partitions_reordered_between_passes_raise(container):
    class ShufflingParts:
        rng = np.random.default_rng(0)

        def __iter__(self):
            yield container(self.rng.permutation(np.eye(50))), np.arange(50) % 2

    with pytest.raises(ValueError, match="changed between two readings"):
        StratifiedSampler().fit_parts(ShufflingParts())


def test_dask_rows_reordered_after_fit_or_misaligned_raise():
    X, y = make_sorted_table(600)
    order = {"step": 1}
    table = dd.from_pandas(X.assign(tree=y), npartitions=2)
    reversible_table = table.map_partitions(lambda part: part[:: order["step"]], meta=table._meta)
    with dask.config.set(scheduler="synchronous"):
        X_subset, _ = StratifiedSampler().fit_resample(
            reversible_table.drop(columns="tree"), reversible_table.tree
        )
        order["step"] = -1
        with pytest.raises(ValueError, match="changed between two readings"):
            X_subset.compute()
        with pytest.raises(ValueError, match="different indexes"):
            StratifiedSampler().fit(table.drop(columns="tree"), reversible_table.tree)


@pytest.mark.parametrize("sampler_class", SAMPLER_CLASSES)
def test_dask_output_preserves_vector_columns_and_a_dataframe_target(sampler_class):
    vectors = np.random.default_rng(0).normal(size=(60, 1200))
    frame = pd.DataFrame({"v": list(vectors), "k": np.arange(60) % 2})
    with dask.config.set({"dataframe.convert-string": False}):
        table = dd.from_pandas(frame, npartitions=3)
    with dask.config.set(scheduler="synchronous"):
        sampler = sampler_class(size=10)
        X_subset, y_subset = dask.compute(*sampler.fit_resample(table[["v"]], table[["k"]]))
    np.testing.assert_array_equal(np.stack(X_subset.v), vectors[sampler.sample_indices_])
    pd.testing.assert_frame_equal(y_subset, frame[["k"]].iloc[sampler.sample_indices_])
