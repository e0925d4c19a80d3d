"""The sums on which whole groups are balanced: of each coordinate and its quartile indicators."""

from typing import Any

import numpy as np

from densel.preprocessing.encoding import EncodedTable
from densel.representative.algebra import compute_principal_axes
from densel.representative.embedding import FeatureEmbedding
from densel.sampling.frame import SamplingFrame
from densel.sampling.group_sums import compute_group_sums
from densel.sources.data_source import DataSource

_SAMPLE_ROWS = 8192
# Points with more dimensions are projected on their principal axes.
_MAX_DIMENSIONS = 160
_MAX_QUARTILE_DIMENSIONS = 20
# The weight of a quartile indicator, relative to a coordinate.
_QUARTILE_WEIGHT = 0.6
_BLOCK_ROWS = 20_000


class GroupFeatures:
    """Computes each group's sums of row features, whose quartiles are estimated from `table`."""

    def __init__(
        self, table: EncodedTable, embedding: FeatureEmbedding, random_state: np.random.RandomState
    ) -> None:
        self._embedding = embedding
        self._axes: np.ndarray | None = None
        sample = table.values[random_state.permutation(len(table.labels))[:_SAMPLE_ROWS]]
        points = embedding.embed(sample)
        if points.shape[1] > _MAX_DIMENSIONS:
            self._axes = compute_principal_axes(points, random_state.randint(2**31))
            points = points @ self._axes
        quartiles = np.quantile(points, [0.25, 0.5, 0.75], axis=0).astype(np.float32)
        has_distinct_quartiles = np.diff(quartiles, axis=0).all(axis=0)
        self._quartile_columns = np.flatnonzero(has_distinct_quartiles)[:_MAX_QUARTILE_DIMENSIONS]
        self._quartiles = quartiles[:, self._quartile_columns]
        self._feature_weights = self._compute_features(sample).std(axis=0) + 0.1
        self._feature_weights[points.shape[1] :] *= _QUARTILE_WEIGHT

    def compute_sums(
        self, source: DataSource, frame: SamplingFrame
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the weighted sums, of shape (n_groups, n_features), and each feature's weight."""
        assert frame.groups is not None
        sums = np.zeros((frame.groups.max() + 1, len(self._feature_weights)))
        row_values = np.column_stack([frame.groups, frame.sample_weight])
        for groups, partition_sums in source.map_partitions(self._sum_partition, row_values, None):
            sums[groups] += partition_sums
        return sums, self._feature_weights

    def _sum_partition(
        self, partition: EncodedTable, row_values: np.ndarray, _: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the codes of the partition's groups, and their sums.

        `row_values`, of shape (n_rows, 2), holds each row's group and sample weight.
        """
        groups, codes = np.unique_inverse(row_values[:, 0].astype(np.int64))
        sums = np.zeros((len(groups), len(self._feature_weights)))
        order = np.argsort(codes)
        for rows in np.array_split(order, len(order) // _BLOCK_ROWS + 1):
            start, stop = codes[rows[0]], codes[rows[-1]] + 1
            sums[start:stop] += compute_group_sums(
                groups=codes[rows] - start,
                n_groups=stop - start,
                sample_weight=row_values[rows, 1],
                values=self._compute_features(partition.values[rows]),
            )
        return groups, sums

    def _compute_features(self, values: Any) -> np.ndarray:
        """Return the rows' coordinates, followed by indicators of exceeding each quartile."""
        points = self._embedding.embed(values)
        if self._axes is not None:
            points = points @ self._axes
        indicators = [points[:, self._quartile_columns] > quartile for quartile in self._quartiles]
        return np.hstack([points, *indicators])
