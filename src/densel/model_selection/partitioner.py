"""Partition rows into parts with similar distributions, without biasing test scores upward."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densel.model_selection.difficulty import compute_difficulty
from densel.model_selection.split_completion import complete_split, warn_of_missing_classes
from densel.preprocessing.encoding import EncodedTable
from densel.representative.embedding import FeatureEmbedding
from densel.representative.group_features import GroupFeatures
from densel.representative.halving import normalize_points, select_by_halving
from densel.representative.parallel import open_thread_map
from densel.sampling.allocation import allocate_counts, allocate_to_partitions, compute_shares
from densel.sampling.frame import SamplingFrame
from densel.sampling.group_sums import FeatureSums, compute_group_sums
from densel.sampling.groups import select_groups
from densel.sampling.random_sample import draw_sample
from densel.sampling.stratification import split_indices_by_class
from densel.sources.in_memory import InMemorySource

# The weight of the features relative to difficulty. A larger one would balance difficulty less
# well, and so increase the variance of test scores.
_FEATURE_WEIGHT = 0.3
# The weight of each column of difficulty in the sums of groups.
_GROUP_DIFFICULTY_WEIGHT = 4


class RepresentativePartitioner:
    """Estimates each row's difficulty once, and then draws any number of random partitions.

    `table` is None for input that does not fit in memory. Then only `frame` is balanced.
    """

    def __init__(
        self, frame: SamplingFrame, table: EncodedTable | None, random_state: np.random.RandomState
    ) -> None:
        self._frame = replace(frame, min_per_stratum=0, covers_classes=False)
        self._table = table
        self._random_state = random_state
        self._difficulty: np.ndarray | None = None
        self._feature_sums: FeatureSums | None = None
        if table is None:
            return
        with open_thread_map(1):  # Limits BLAS to one thread.
            self._embedding = FeatureEmbedding(
                table.values, table.encoder.category_counts, scale=True, random_state=random_state
            )
            self._difficulty = compute_difficulty(
                table, frame.groups, self._embedding, random_state
            )
            if frame.groups is not None:
                self._feature_sums = self._compute_feature_sums(table, frame)

    def assign_parts(self, counts: np.ndarray, part_names: Sequence[str]) -> np.ndarray:
        """Return each row's part, with about `counts[part]` rows in each.

        Part 0 gets every class. `part_names` appear in the warning that a part lacks a class.
        """
        frame = self._frame
        # The largest part takes the remaining rows, so that the others' sizes are more exact.
        largest_part, *other_parts = np.argsort(-counts, kind="stable")
        feasible_counts = counts
        if frame.groups is not None:
            group_sizes = np.bincount(frame.groups)
            if len(group_sizes) < len(counts):
                raise ValueError(f"{len(group_sizes)} groups are too few for {len(counts)} parts.")
            min_shares = np.where(np.arange(len(counts)) == largest_part, group_sizes.max(), 0)
            shares = compute_shares(counts, counts.sum(), min_shares)
            feasible_counts = allocate_counts(shares, counts.sum())
        parts = np.full(len(frame.labels), largest_part)
        for part in other_parts:
            remaining_indices = np.flatnonzero(parts == largest_part)
            if feasible_counts[part] < len(remaining_indices):
                selected = self._select_rows(remaining_indices, int(feasible_counts[part]))
                parts[remaining_indices[selected]] = part
        parts = complete_split(frame, parts, counts, self._random_state)
        warn_of_missing_classes(frame, parts, part_names)
        return parts

    def _compute_feature_sums(self, table: EncodedTable, frame: SamplingFrame) -> FeatureSums:
        """Return each group's sums of features and difficulty, and the weights of the columns."""
        assert frame.groups is not None
        group_features = GroupFeatures(table, self._embedding, self._random_state)
        sums, column_weights = group_features.compute_sums(InMemorySource(table), frame)
        column_weights = _FEATURE_WEIGHT * column_weights
        if self._difficulty is None:
            return sums, column_weights
        difficulty_sums = compute_group_sums(
            frame.groups, len(sums), frame.sample_weight, self._difficulty
        )
        difficulty_weights = [_GROUP_DIFFICULTY_WEIGHT] * difficulty_sums.shape[1]
        return np.hstack([sums, difficulty_sums]), np.append(column_weights, difficulty_weights)

    def _select_rows(self, indices: np.ndarray, count: int) -> np.ndarray:
        """Select about `count` of the rows `indices`, and return their positions in `indices`."""
        frame, table, random_state = self._frame, self._table, self._random_state
        if frame.groups is not None:
            feature_sums = None
            if self._feature_sums is not None:
                sums, column_weights = self._feature_sums
                remaining_groups = np.flatnonzero(np.bincount(frame.groups[indices]))
                feature_sums = sums[remaining_groups], column_weights
            result = select_groups(frame.take_rows(indices), count, random_state, feature_sums)
            return result.indices
        if table is not None:
            n_targets = len(frame.targets) + (table.task == "classification")
            if frame.strata is None and n_targets <= 1:
                return self._select_by_halving(table, indices, count)
            if self._difficulty is not None:
                # Stratify also on the squared error, or on the probability of the true class.
                column = 0 if table.task == "regression" else -1
                frame = replace(frame, targets=[*frame.targets, self._difficulty[:, column]])
        return draw_sample(frame.take_rows(indices), np.array([count]), random_state).indices

    def _select_by_halving(
        self, table: EncodedTable, indices: np.ndarray, count: int
    ) -> np.ndarray:
        """Return `count` positions in `indices`, balanced on difficulty, features and classes."""
        embedding, difficulty, random_state = self._embedding, self._difficulty, self._random_state

        def get_coordinates(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """Return the coordinates in which rows are paired, and those that are balanced."""
            points = embedding.embed(table.values[indices[positions]])
            if difficulty is None:
                return points, points
            neighbour_points = normalize_points(difficulty[indices[positions]])
            feature_points = _FEATURE_WEIGHT * normalize_points(points)
            return neighbour_points, np.hstack([neighbour_points, feature_points])

        # All classes are halved together. Matching the features within each class would let a
        # model that overfits the training rows' noise fit that of the test rows too.
        selected_mask = np.zeros(len(indices), dtype=bool)
        with open_thread_map(1):
            selected_positions = select_by_halving(
                np.arange(len(indices)), count, get_coordinates, count, random_state
            )
        selected_mask[selected_positions] = True

        # Add or drop random rows, so that each class has its proportional count.
        labels = table.labels[indices]
        class_counts = allocate_to_partitions(
            np.array([count]), np.bincount(labels)[:, None], random_state.random_sample(1)
        )[:, 0]
        for members, class_count in zip(split_indices_by_class(labels), class_counts, strict=True):
            shuffled = random_state.permutation(members)
            selected_first = shuffled[np.argsort(~selected_mask[shuffled], kind="stable")]
            selected_mask[selected_first] = np.arange(len(members)) < class_count
        return np.flatnonzero(selected_mask)
