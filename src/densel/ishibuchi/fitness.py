"""Ishibuchi's fitness: the rows that 1-NN classifies correctly, minus the cost of the selection.

A genome is a row of 64-bit words: the feature bits, padded to a whole word, then the row bits.

Most children do not survive, and their evaluation stops as soon as their errors exclude survival.
To stop early, rows are classified in a test order that starts with those that the last fully
evaluated genome misclassified. A row's position is its index in that order.
"""

from typing import Any, NamedTuple

import numpy as np

from densel.jit.bits import append_set_bits
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import (
    FLOAT64_LANES,
    aligned_zeros,
    compare_less,
    load,
    multiply_add,
    round_up,
    splat,
    where_less,
)

# Rows classified at once: four vectors, which hide each other's latency and stay in registers.
BLOCK_SIZE = 4 * FLOAT64_LANES
# A later row must be nearer by more than rounding error to replace the nearest neighbour.
_TIE_FACTOR = 1 - 2.0**-30


class FitnessState(NamedTuple):
    """The training data in test order, the fitness parameters, and work buffers."""

    columns: np.ndarray
    """The features, of shape (n_columns, n_positions), padded to whole blocks."""
    labels: np.ndarray
    """The class code at each position as a float, padded with NaN."""
    row_positions: np.ndarray
    """Each row's position."""
    test_order: np.ndarray
    """The row at each position."""
    n_rows: int
    column_offsets: np.ndarray
    """Feature f consists of the columns `column_offsets[f] : column_offsets[f + 1]`."""
    self_distance: np.ndarray
    """Zeros, except at index `BLOCK_SIZE`: a row's distance to itself, which is 0 or inf."""
    weights: tuple[float, ...]
    """The reward per correct row, the cost per selected feature, and the cost per selected row."""
    error_positions: np.ndarray
    """A buffer for the positions that the current genome misclassifies."""
    selected_rows: np.ndarray
    """A buffer, like the next two, for the indices that the current genome selects."""
    selected_features: np.ndarray
    selected_columns: np.ndarray


def make_fitness_state(
    features: np.ndarray,
    labels: np.ndarray,
    feature_widths: np.ndarray,
    allow_self_neighbour: bool,
    weights: tuple[float, ...],
) -> FitnessState:
    """Return the state for `features` of shape (n_rows, n_columns) and their `labels`.

    `feature_widths` has the number of consecutive columns that each feature bit selects.
    """
    n_rows, n_columns = features.shape
    columns = aligned_zeros((n_columns, round_up(n_rows, BLOCK_SIZE)), np.float64)
    columns[:, :n_rows] = features.T
    self_distance = aligned_zeros((2 * BLOCK_SIZE + FLOAT64_LANES,), np.float64)
    self_distance[BLOCK_SIZE] = 0 if allow_self_neighbour else np.inf
    return FitnessState(
        columns=columns,
        labels=np.append(labels, np.full(columns.shape[1] - n_rows, np.nan)),
        row_positions=np.arange(n_rows, dtype=np.uint32),
        test_order=np.arange(n_rows, dtype=np.uint32),
        n_rows=n_rows,
        column_offsets=np.append(0, np.cumsum(feature_widths)),
        self_distance=self_distance,
        weights=weights,
        error_positions=np.empty(n_rows, dtype=np.uint32),
        selected_rows=np.empty(n_rows, dtype=np.uint32),
        selected_features=np.empty(len(feature_widths), dtype=np.uint32),
        selected_columns=np.empty(n_columns, dtype=np.uint32),
    )


@inlined
def count_words(n_bits: int) -> int:
    """Return the number of 64-bit words that hold `n_bits` bits."""
    return (n_bits + 63) >> 6


@kernel
def compute_fitness(
    state: FitnessState, genomes: np.ndarray, slot: int, min_fitness: float
) -> float:
    """Return the fitness of `genomes[slot]`, and move its errors to the front of the test order.

    Return -inf if it selects no row or no feature, or once it cannot reach `min_fitness`.
    """
    n_feature_words = count_words(len(state.selected_features))
    n_features = n_columns = n_selected = 0
    for word in range(n_feature_words):
        bits = genomes[slot, word]
        n_features = append_set_bits(bits, 64 * word, state.selected_features, n_features)
    for word in range(genomes.shape[1] - n_feature_words):
        bits = genomes[slot, n_feature_words + word]
        n_selected = append_set_bits(bits, 64 * word, state.selected_rows, n_selected)
    if not (n_features and n_selected):
        return -np.inf
    for feature_index in range(n_features):
        feature = state.selected_features[feature_index]
        for column in range(state.column_offsets[feature], state.column_offsets[feature + 1]):
            state.selected_columns[n_columns] = column
            n_columns += 1

    reward, feature_cost, row_cost = state.weights
    cost = feature_cost * n_features + row_cost * n_selected
    n_errors = 0
    for start in range(0, state.n_rows, BLOCK_SIZE):
        if reward * (state.n_rows - n_errors) - cost < min_fitness:
            return -np.inf
        error_bits = _find_block_errors(state, start, n_selected, n_columns)
        n_errors = append_set_bits(error_bits, start, state.error_positions, n_errors)
    for position in range(n_errors):
        _swap_positions(state, position, state.error_positions[position])
    return reward * (state.n_rows - n_errors) - cost


@inlined
def _swap_positions(state: FitnessState, i: int, j: int) -> None:
    """Swap the rows at positions `i` and `j` of the test order."""
    columns, labels, test_order = state.columns, state.labels, state.test_order
    for column in range(len(columns)):
        columns[column, i], columns[column, j] = columns[column, j], columns[column, i]
    labels[i], labels[j] = labels[j], labels[i]
    test_order[i], test_order[j] = test_order[j], test_order[i]
    state.row_positions[test_order[i]], state.row_positions[test_order[j]] = i, j


@inlined
def _find_block_errors(state: FitnessState, start: int, n_selected: int, n_columns: int) -> Any:
    """Return a bit mask of the rows that 1-NN misclassifies in the block at position `start`."""
    columns, labels = state.columns, state.labels
    # For each of the four vectors: the squared distance and label of the nearest row so far.
    nearest_a = nearest_b = nearest_c = nearest_d = splat(np.inf), splat(-1.0)
    for row_index in range(n_selected):
        position = state.row_positions[state.selected_rows[row_index]]
        # This offset aligns `self_distance` with the selected row, if that row is in the block.
        offset = start - int(np.int64(position)) + BLOCK_SIZE
        offset = min(max(offset, 0), BLOCK_SIZE + FLOAT64_LANES)
        a = load(state.self_distance, offset)
        b = load(state.self_distance, offset + FLOAT64_LANES)
        c = load(state.self_distance, offset + 2 * FLOAT64_LANES)
        d = load(state.self_distance, offset + 3 * FLOAT64_LANES)
        for column_index in range(n_columns):
            column = state.selected_columns[column_index]
            value = splat(columns[column, position])
            a = _add_square(a, load(columns, (column, start)) - value)
            b = _add_square(b, load(columns, (column, start + FLOAT64_LANES)) - value)
            c = _add_square(c, load(columns, (column, start + 2 * FLOAT64_LANES)) - value)
            d = _add_square(d, load(columns, (column, start + 3 * FLOAT64_LANES)) - value)
        label = splat(labels[position])
        nearest_a = _update_nearest(nearest_a, a, label)
        nearest_b = _update_nearest(nearest_b, b, label)
        nearest_c = _update_nearest(nearest_c, c, label)
        nearest_d = _update_nearest(nearest_d, d, label)
    return (
        _compare_labels(nearest_a[1], labels, start, 0)
        | _compare_labels(nearest_b[1], labels, start, FLOAT64_LANES)
        | _compare_labels(nearest_c[1], labels, start, 2 * FLOAT64_LANES)
        | _compare_labels(nearest_d[1], labels, start, 3 * FLOAT64_LANES)
    )


@inlined
def _add_square(total: Any, difference: Any) -> Any:
    """Return `total + difference**2` in each lane."""
    return multiply_add(difference, difference, total)


@inlined
def _update_nearest(nearest: Any, distance: Any, label: Any) -> Any:
    """Return the vector pair `nearest`, (distance, label), updated in the lanes that are nearer."""
    best_distance, best_label = nearest
    return (
        where_less(distance, best_distance, distance * splat(_TIE_FACTOR), best_distance),
        where_less(distance, best_distance, label, best_label),
    )


@inlined
def _compare_labels(predictions: Any, labels: np.ndarray, start: int, offset: int) -> Any:
    """Return a bit mask, shifted by `offset`, of the lanes where `predictions` are incorrect.

    The true labels begin at `labels[start + offset]`. NaN padding never sets a bit.
    """
    difference = predictions - load(labels, start + offset)
    return compare_less(splat(0.5), difference * difference) << np.uint64(offset)
