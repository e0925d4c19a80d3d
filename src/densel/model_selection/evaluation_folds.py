"""Train-test splits for an evaluation, without leakage through duplicates, groups or time."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array, issparse
from scipy.sparse.csgraph import connected_components

from densel.base.fit_params import encode_groups
from densel.messages import select_wording
from densel.model_selection.time_split import split_into_periods
from densel.preprocessing.encoding import EncodedTable
from densel.sampling.stratification import assign_folds

N_FOLDS = 5
MIN_TEST_ROWS = 20_000
"""By default, folds are added until they have this many test rows in total."""
_MIN_TEST_UNITS = 100
_RARE_MINORITY_FRACTION = 0.025
"""If a smaller fraction of rows is outside the largest class, proportionally more are tested."""
_MAX_TEST_BLOCKS = 10
_MIN_ROWS_PER_BLOCK = 25
_MIN_ROWS_PER_COMBINATION = 30
"""From this mean frequency, equal feature vectors may be independent rows and not duplicates."""

type _TrainTestPairs = Iterable[Any]
"""Pairs of training and test rows, as masks or indices."""


class EvaluationSplit(NamedTuple):
    """The row indices of one split."""

    train_indices: np.ndarray
    test_blocks: list[np.ndarray]
    """The test indices, in blocks. A score's variance across blocks estimates its noise."""
    validation_order: np.ndarray
    """A sort key for each training row. Early stopping validates on the rows with the largest."""


class EvaluationSplitter:
    """The `splits` of a table, their `description`, and their number of distinct test rows.

    With `cv=None`, it makes as many of the `N_FOLDS` folds as are needed to test `min_test_rows`
    rows. `X` and `y` are only passed to `cv.split`. See `evaluate` for the other parameters.

    A unit is a set of rows that must be on the same side of a split, because they are duplicates
    or share a group.
    """

    def __init__(
        self,
        table: EncodedTable,
        *,
        groups: Any,
        times: Any,
        time_format: str | None,
        cv: Any,
        X: Any,
        y: Any,
        random_state: np.random.RandomState,
        min_test_rows: int,
    ) -> None:
        n_rows = len(table.labels)
        if n_rows < 2 * N_FOLDS:
            raise ValueError(
                f"Cross-validation needs {2 * N_FOLDS} rows or more; the table has {n_rows}."
            )
        self._random_state = random_state
        self._notes: list[str] = []
        self._strata = table.labels
        if table.target is not None:  # A continuous target is stratified by deciles.
            self._strata = pd.Series(table.target).rank().to_numpy(np.int64) * 10 // (n_rows + 1)
        self._duplicate_ids = self._find_duplicates(table)
        self._groups = None if groups is None else encode_groups(groups, n_rows)
        self._time_ranks: np.ndarray | None = None
        self._units = self._find_units()
        if table.task == "classification":
            minority_fraction = 1 - np.bincount(table.labels).max() / n_rows
            rarity_factor = max(_RARE_MINORITY_FRACTION / minority_fraction, 1)
            min_test_rows = round(min_test_rows * rarity_factor)

        if cv is None or isinstance(cv, Integral):
            n_folds = N_FOLDS if cv is None else int(cv)
            if n_folds < 2:
                raise ValueError(f"cv must be at least 2 folds; got cv={cv}.")
            n_splits = n_folds
            if cv is None:
                n_splits = self._count_default_splits(min_test_rows, by_time=times is not None)
            if times is None:
                name, pairs = self._split_randomly(n_folds, n_splits)
            else:
                name, pairs = self._split_chronologically(times, time_format, n_splits)
        elif times is not None:
            raise ValueError(
                f"times requires cv to be None or an integer; got a {type(cv).__name__}."
            )
        else:
            name = "The splits given"
            pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
        self.splits = self._build_splits(pairs, max_test_rows=max(min_test_rows, MIN_TEST_ROWS) * 2)
        test_blocks = [block for split in self.splits for block in split.test_blocks]
        self.n_test_rows = len(np.unique(np.concatenate(test_blocks)))
        summary = f"{name}, tested on {self.n_test_rows:,} rows."
        self.description = " ".join([summary, *self._notes])

    def _find_duplicates(self, table: EncodedTable) -> np.ndarray:
        """Return an id for each row, which is shared by rows with identical features.

        The ids are all distinct if the features have so few combinations that repeats are expected.
        """
        duplicate_ids = pd.factorize(_hash_rows(table.values))[0]
        n_rows = len(duplicate_ids)
        n_distinct = duplicate_ids.max() + 1
        if n_distinct == n_rows:
            return duplicate_ids
        # True duplicates have equal targets. Independent rows that share one of a few feature
        # combinations do not, and unseen rows will have those combinations too.
        target = pd.Series(table.labels if table.target is None else table.target)
        has_mixed_targets = (target.groupby(duplicate_ids).nunique() > 1).to_numpy()
        is_mostly_mixed = has_mixed_targets[duplicate_ids].mean() > 0.5
        is_repetitive = n_rows >= _MIN_ROWS_PER_COMBINATION * n_distinct
        if n_distinct < 2 * N_FOLDS or (is_mostly_mixed and is_repetitive):
            self._notes.append(
                f"The features take only {n_distinct:,} combinations, so equal rows count as "
                "separate."
            )
            return np.arange(n_rows)
        self._notes.append("Identical rows are never on both sides of a split.")
        return duplicate_ids

    def _find_units(self) -> np.ndarray:
        """Return each row's unit: its connected component under shared groups and duplicate ids."""
        if self._groups is None:
            return self._duplicate_ids
        self._notes.append("Each group is on one side of a split.")
        # Each row is an edge of a bipartite graph, from its group to its duplicate id.
        duplicate_nodes = self._duplicate_ids + self._groups.max() + 1
        n_nodes = duplicate_nodes.max() + 1
        graph = coo_array(
            (np.ones(len(self._groups)), (self._groups, duplicate_nodes)), shape=(n_nodes, n_nodes)
        )
        units = connected_components(graph, directed=False)[1][self._groups]
        if np.bincount(units).max() <= len(units) / N_FOLDS:
            return units
        # A component exceeds a fold. `_remove_leaking_rows` separates the duplicates instead.
        return self._groups

    def _count_default_splits(self, min_test_rows: int, *, by_time: bool) -> int:
        """Return the number of folds that test `min_test_rows` rows and enough units."""
        test_fraction = min_test_rows / len(self._units)
        if not by_time:
            test_fraction = max(test_fraction, _MIN_TEST_UNITS / (self._units.max() + 1))
        return min(math.ceil(N_FOLDS * test_fraction), N_FOLDS)

    def _assign_folds(self, indices: np.ndarray, n_folds: int) -> np.ndarray:
        """Return a stratified fold for each row in `indices`, equal for all rows of a unit."""
        _, first_indices, unit_codes, unit_sizes = np.unique(
            self._units[indices], return_index=True, return_inverse=True, return_counts=True
        )
        order = self._random_state.permutation(len(first_indices))
        order = order[np.argsort(-unit_sizes[order], kind="stable")]
        unit_folds = np.empty_like(order)
        unit_folds[order] = assign_folds(self._strata[indices[first_indices[order]]], n_folds)
        return unit_folds[unit_codes]

    def _split_randomly(self, n_folds: int, n_splits: int) -> tuple[str, _TrainTestPairs]:
        """Return a description and the masks of the first `n_splits` of `n_folds` random folds."""
        n_folds = min(n_folds, self._units.max() + 1)
        if n_folds < 2:
            raise ValueError(
                f"All {len(self._units):,} rows are in the same group, so there are no test rows. "
                f"{select_wording('groups', '--group')} needs at least 2 distinct values."
            )
        folds = self._assign_folds(np.arange(len(self._units)), n_folds)
        pairs = [(folds != fold, folds == fold) for fold in range(min(n_splits, n_folds))]
        if n_splits >= n_folds:
            return f"{n_folds}-fold cross-validation", pairs
        if n_splits == 1:
            return "One 80:20 split", pairs
        return f"{n_splits} of {n_folds} folds", pairs

    def _split_chronologically(
        self, times: Any, time_format: str | None, n_periods: int
    ) -> tuple[str, _TrainTestPairs]:
        """Return a description and the masks of up to `n_periods` expanding-window splits.

        The test periods cover at most the later half of the rows. Sets `_time_ranks`.
        """
        n_rows = len(self._units)
        if np.ndim(times) != 1 or len(times) != n_rows:
            raise ValueError(
                f"times must hold one time for each of the {n_rows:,} rows; got shape "
                f"{np.shape(times)}."
            )
        test_fraction = min(n_periods / N_FOLDS, 0.5)
        self._time_ranks, periods = split_into_periods(
            pd.Series(times), n_periods, test_fraction, time_format
        )
        pairs = [(periods < period, periods == period) for period in range(1, periods.max() + 1)]
        subject = "The last period" if len(pairs) == 1 else f"{len(pairs)} periods, each"
        return f"{subject} predicted from earlier rows", pairs

    def _build_splits(self, pairs: _TrainTestPairs, max_test_rows: int) -> list[EvaluationSplit]:
        """Remove leaking training rows from each pair, and divide its test rows into blocks."""
        all_indices = np.arange(len(self._units))
        index_pairs = [(all_indices[train], all_indices[test]) for train, test in pairs]
        test_sizes = [len(test_indices) for _, test_indices in index_pairs]
        if not test_sizes or not all(test_sizes):
            raise ValueError(
                "cv must yield at least one split, and each must have test rows; got test sizes "
                f"{test_sizes}."
            )
        n_blocks = np.clip(min(test_sizes) // _MIN_ROWS_PER_BLOCK, 2, _MAX_TEST_BLOCKS)
        validation_order = self._time_ranks
        if validation_order is None:
            validation_order = self._random_state.permutation(self._units.max() + 1)[self._units]
        splits = []
        for train_indices, test_indices in index_pairs:
            train_indices = np.sort(self._remove_leaking_rows(train_indices, test_indices))
            test_indices = self._random_state.permutation(test_indices)[:max_test_rows]
            blocks = self._split_into_blocks(test_indices, n_blocks)
            splits.append(EvaluationSplit(train_indices, blocks, validation_order[train_indices]))
        return splits

    def _remove_leaking_rows(
        self, train_indices: np.ndarray, test_indices: np.ndarray
    ) -> np.ndarray:
        """Return the `train_indices` that share no duplicate id and no group with a test row."""
        for ids in (self._duplicate_ids, self._groups):
            if ids is not None:
                train_indices = train_indices[~np.isin(ids[train_indices], ids[test_indices])]
        if len(train_indices) < 2:
            raise ValueError(
                "No rows are left to train on after excluding those that duplicate, or share a "
                f"group with, one of the {len(test_indices):,} test rows."
            )
        return train_indices

    def _split_into_blocks(self, test_indices: np.ndarray, n_blocks: int) -> list[np.ndarray]:
        """Divide `test_indices` into stratified blocks, or consecutive ones in a time split."""
        if self._time_ranks is not None:
            order = np.argsort(self._time_ranks[test_indices])
            return np.array_split(test_indices[order], n_blocks)
        block_ids = self._assign_folds(test_indices, n_blocks)
        return [test_indices[block_ids == block] for block in range(n_blocks)]


def _hash_rows(values: Any) -> np.ndarray:
    """Return a 64-bit hash of each row of a dense or CSR matrix."""
    if not issparse(values):
        # Adding 0 turns -0.0 into 0.0.
        return pd.util.hash_pandas_object(pd.DataFrame(values + 0), index=False).to_numpy()
    entries = pd.DataFrame({"column": values.indices, "value": values.data})
    hashes = pd.util.hash_pandas_object(entries, index=False).to_numpy()
    hashes = np.where(values.data != 0, hashes, np.uint64(0))  # Explicit zeros do not count.
    return np.diff(np.concatenate([np.zeros(1, np.uint64), hashes.cumsum()])[values.indptr])
