"""A gradient booster and a random forest for binned data."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densel.algorithms.trees import kernels
from densel.jit.simd import aligned_zeros, make_vector_shape, pad_rows

MAX_CLASSES = 31
"""With the hessian, this many gradients fill a vector of 32 lanes."""
_MAX_FEATURES_PER_LEAF = 24
# Each tree of a wider table uses this many random columns, so that a row fills one cache line.
_MAX_COLUMNS_PER_TREE = 64
_VALIDATION_INTERVAL = 8
# The best split of a noise column gains about this multiple of the gradients' variance.
_NOISE_GAIN_FACTOR = 10


class BinnedData(NamedTuple):
    """The binned features of a set of rows."""

    bins: np.ndarray
    """The uint8 bin indices, of shape (n_columns, n_rows)."""
    n_bins: np.ndarray
    """The number of bins in each column, of shape (n_columns,)."""
    columns: np.ndarray
    """The indices of the columns that trees may split."""

    def take(self, rows: np.ndarray) -> BinnedData:
        """Return the data of the rows at the indices `rows`."""
        return self._replace(bins=self.bins.take(rows, axis=1))


class BoosterParameters(NamedTuple):
    """The hyperparameters of `fit_booster`."""

    n_trees: int
    n_leaves: int
    min_samples_leaf: int
    learning_rate: float
    l2_penalty: float = 1
    """Added to each leaf's hessian."""
    batch_size: int = 2**31
    """Each tree is trained on the next batch of at most this many rows, which must be shuffled."""
    min_gain_ratio: float = 0
    """The minimum gain of a split, as a fraction of the gain expected of a noise column."""


class ValidationSet(NamedTuple):
    """Held-out rows for early stopping."""

    bins: np.ndarray
    """Of shape (n_columns, n_rows)."""
    targets: np.ndarray
    """Of shape (n_rows, n_outputs)."""
    weights: np.ndarray
    """Of shape (n_rows,)."""


class TreeGrower:
    """Grows trees on one table, and reuses the work arrays of `kernels.grow_tree`.

    Each leaf evaluates up to `max_features` random columns. `leaf_table` and `gains` describe the
    most recent tree.
    """

    def __init__(
        self,
        data: BinnedData,
        n_outputs: int,
        n_leaves: int,
        max_features: int,
        rng: np.random.Generator,
    ) -> None:
        self.lane_shape = make_vector_shape(n_outputs + 1)
        self._data = data
        self._rng = rng
        n_columns = min(len(data.columns), _MAX_COLUMNS_PER_TREE)
        self._column_order = np.arange(n_columns, dtype=np.uint32)
        self._row_major_bins = np.empty((data.bins.shape[1], n_columns), np.uint8)
        self._sample_columns()
        n_histograms = min(max_features, _MAX_FEATURES_PER_LEAF)
        # One bin of padding keeps the histograms from mapping to the same cache set.
        n_bins = int(data.n_bins.max()) + 1
        self._histograms = aligned_zeros((n_histograms, n_bins, len(self.lane_shape)), np.float32)
        self._rng_state = rng.integers(2**63, size=1, dtype=np.uint64)
        self.leaf_table = np.zeros((n_leaves, 4), np.int64)
        self.gains = np.zeros((2, n_leaves), np.float32)

    def grow_tree(
        self,
        gradients: np.ndarray,
        rows: np.ndarray,
        min_samples_leaf: int,
        l2_penalty: float,
        min_gain: float,
    ) -> np.ndarray:
        """Return the splits of a new tree, of shape (n_splits, 3). `rows` is reordered by leaf."""
        if len(self._data.columns) > _MAX_COLUMNS_PER_TREE:
            self._sample_columns()
        splits = np.zeros((len(self.leaf_table) - 1, 3), np.int32)
        n_splits = kernels.grow_tree(
            bins=self._row_major_bins,
            n_bins=self._data.n_bins[self._columns],
            gradients=gradients,
            rows=rows,
            columns=self._column_order,
            histograms=self._histograms,
            min_samples_leaf=min_samples_leaf,
            l2_penalty=np.float32(l2_penalty),
            min_gain=np.float32(min_gain),
            rng_state=self._rng_state,
            splits=splits,
            leaf_table=self.leaf_table,
            gains=self.gains,
            lane_shape=self.lane_shape,
        )
        splits = splits[:n_splits]
        splits[:, 1] = self._columns[splits[:, 1]]
        return splits

    def _sample_columns(self) -> None:
        """Draw the columns of the next tree, and copy their bins in row-major order."""
        self._columns = np.sort(self._rng.permutation(self._data.columns)[:_MAX_COLUMNS_PER_TREE])
        kernels.transpose_bytes(self._data.bins[self._columns], self._row_major_bins, 0)


@dataclass
class Booster:
    """A fitted gradient booster."""

    baseline: np.ndarray
    """The prediction before the first tree, of shape (n_outputs,)."""
    trees: list[np.ndarray]
    """Each tree's splits, of shape (n_splits, 3)."""
    leaf_values: list[np.ndarray]
    """Each tree's leaf values, of shape (n_splits + 1, n_lanes)."""
    importances: np.ndarray
    """Each column's total gain in excess of that expected of noise, of shape (n_columns,)."""

    def predict(self, bins: np.ndarray) -> np.ndarray:
        """Return class probabilities or one continuous column, of shape (n_rows, n_outputs)."""
        predictions = _RunningPredictions(bins, self.baseline)
        for splits, leaf_values in zip(self.trees, self.leaf_values, strict=True):
            predictions.add_tree(splits, leaf_values)
        return predictions.values[:, : len(self.baseline)]


class _RunningPredictions:
    """The predictions of the trees added so far, in `values` of shape (n_rows, n_lanes)."""

    def __init__(self, bins: np.ndarray, baseline: np.ndarray) -> None:
        n_rows, n_outputs = bins.shape[1], len(baseline)
        self._bins = bins
        self._is_classification = n_outputs > 1
        self._lane_shape = make_vector_shape(n_outputs + 1)
        self._leaves = np.empty(n_rows, np.uint8)
        initial_values = np.broadcast_to(baseline, (n_rows, n_outputs))
        self.values = pad_rows(initial_values, len(self._lane_shape))

    def add_tree(self, splits: np.ndarray, leaf_values: np.ndarray) -> None:
        """Update `values` with one more tree."""
        kernels.apply_tree(self._bins, splits, self._leaves)
        kernels.update_predictions(
            self._leaves, leaf_values, self._is_classification, self.values, self._lane_shape
        )


def fit_booster(
    data: BinnedData,
    targets: np.ndarray,
    weights: np.ndarray,
    parameters: BoosterParameters,
    rng: np.random.Generator,
    validation: ValidationSet | None = None,
) -> Booster:
    """Return a booster fitted by Newton boosting.

    `targets`, of shape (n_rows, n_outputs), holds one-hot labels or one continuous column.
    `weights`, of shape (n_rows,), must have a mean of about 1. Training stops early when the
    squared error on `validation` no longer decreases.
    """
    n_rows, n_outputs = targets.shape
    is_classification = n_outputs > 1
    pseudocount = 0.5 if is_classification else 0.0
    baseline = (weights @ targets + pseudocount) / (weights.sum() + pseudocount * n_outputs)
    booster = Booster(baseline, trees=[], leaf_values=[], importances=np.zeros(len(data.bins)))
    max_features = -(-len(data.columns) * 2 // 3)
    grower = TreeGrower(data, n_outputs, parameters.n_leaves, max_features, rng)
    lane_shape = grower.lane_shape
    predictions = _RunningPredictions(data.bins, baseline)
    if validation is not None:
        validation_predictions = _RunningPredictions(validation.bins, baseline)
    targets = pad_rows(targets, len(lane_shape))
    gradients = aligned_zeros((n_rows, len(lane_shape)), np.float32)
    # With two classes, both outputs' steps move the same log-odds.
    learning_rate = np.float32(parameters.learning_rate / (2 if n_outputs == 2 else 1))
    l2_penalty = np.float32(parameters.l2_penalty)
    n_batches = -(-n_rows // parameters.batch_size)
    best_loss = np.inf
    for iteration in range(parameters.n_trees):
        if validation is not None and iteration % _VALIDATION_INTERVAL == 0:
            residuals = validation.targets - validation_predictions.values[:, :n_outputs]
            loss = (validation.weights @ np.square(residuals)).sum()
            if loss >= best_loss:
                break
            best_loss = loss

        batch_index = iteration % n_batches
        batch = slice(batch_index * n_rows // n_batches, (batch_index + 1) * n_rows // n_batches)
        rows = np.arange(batch.start, batch.stop, dtype=np.uint32)
        kernels.compute_gradients(
            predictions=predictions.values[batch],
            targets=targets[batch],
            weights=weights[batch],
            is_classification=is_classification,
            gradients=gradients[batch],
            lane_shape=lane_shape,
        )
        noise_gain = 0.0
        if parameters.min_gain_ratio:
            noise_gain = _estimate_noise_gain(gradients[batch], n_outputs)
        splits = grower.grow_tree(
            gradients,
            rows,
            min_samples_leaf=parameters.min_samples_leaf,
            l2_penalty=float(l2_penalty),
            min_gain=noise_gain * parameters.min_gain_ratio,
        )
        excess_gains = np.maximum(grower.gains[1, : len(splits)] - noise_gain, 0)
        booster.importances += np.bincount(splits[:, 1], excess_gains, len(data.bins))

        steps = np.empty((len(splits) + 1, len(lane_shape)), np.float32)
        kernels.compute_newton_steps(
            rows=rows,
            leaf_table=grower.leaf_table,
            gradients=gradients,
            predictions=predictions.values,
            weights=weights,
            is_classification=is_classification,
            l2_penalty=l2_penalty,
            steps=steps,
            lane_shape=lane_shape,
        )
        leaf_values = learning_rate * steps
        if is_classification:
            leaf_values = np.exp(np.clip(leaf_values, -2, 2))
        leaf_values[:, n_outputs:] = 0
        booster.trees.append(splits)
        booster.leaf_values.append(leaf_values)
        predictions.add_tree(splits, leaf_values)
        if validation is not None:
            validation_predictions.add_tree(splits, leaf_values)
    return booster


def _estimate_noise_gain(gradients: np.ndarray, n_outputs: int) -> float:
    """Return the expected gain of a noise column's best split, from the first rows' gradients."""
    sample = gradients[:4096]
    return _NOISE_GAIN_FACTOR * np.square(sample[:, :n_outputs]).sum() / sample[:, -1].sum()


def fit_forest(
    data: BinnedData,
    targets: np.ndarray,
    *,
    n_trees: int,
    bootstrap_size: int,
    min_samples_leaf: int,
    rng: np.random.Generator,
) -> list[np.ndarray]:
    """Return the splits of each tree of a random forest for `targets`, (n_rows, n_outputs)."""
    max_features = max(round(np.sqrt(len(data.columns))), 1)
    grower = TreeGrower(data, targets.shape[1], kernels.MAX_LEAVES, max_features, rng)
    gradients = pad_rows(targets, len(grower.lane_shape))
    gradients[:, -1] = 1
    bootstrap_samples = rng.integers(len(targets), size=(n_trees, bootstrap_size), dtype=np.uint32)
    return [
        grower.grow_tree(gradients, rows, min_samples_leaf, l2_penalty=1e-3, min_gain=0)
        for rows in bootstrap_samples
    ]


def find_leaves(bins: np.ndarray, trees: list[np.ndarray]) -> np.ndarray:
    """Return each row's leaf index in each tree, with the shape (n_trees, n_rows)."""
    leaves = np.empty((len(trees), bins.shape[1]), np.uint8)
    for splits, tree_leaves in zip(trees, leaves, strict=True):
        kernels.apply_tree(bins, splits, tree_leaves)
    return leaves
