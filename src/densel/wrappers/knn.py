"""The fitness of WkNN, computed by updating each row's list of its k nearest selected rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from densel.algorithms.genetic.tournament import Evaluate, Population
from densel.jit.bits import append_set_bits, copy_row, flip_bit, has_bit, list_differing_bits
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import aligned_zeros, compare_less, load, splat, store, where_less
from densel.wrappers.fitness import compute_wrapper_fitness, make_class_masks
from densel.wrappers.ranks import NO_RANK, RANK_LANES, rank_neighbours

# Up to this many selected rows, scanning them all is faster than following a row's neighbour order.
_MAX_SCANNED_ROWS = 128


class _KnnFitnessState(NamedTuple):
    """The neighbour ranks, the results that children inherit from their parents, and workspace.

    `width` is n_samples rounded up to a multiple of 64, and `n_words` is width / 64.
    """

    labels: np.ndarray
    """Shape (n_samples,): class codes."""
    class_masks: np.ndarray
    """Shape (n_classes, n_words): a bit set of each class's rows."""
    order: np.ndarray
    """Shape (n_samples, n_samples - 1): order[i] lists the other rows, nearest to row i first."""
    ranks: np.ndarray
    """Shape (n_samples, width): ranks[j, i] is the index of row j in order[i]."""
    neighbour_lists: np.ndarray
    """Shape (n_slots, 2 * k, width): the ranks of a row's k nearest selected rows, then labels."""
    misclassified: np.ndarray
    """Shape (n_slots, n_words): a bit set of the rows that k-NN misclassifies."""
    replacements: np.ndarray
    """Shape (2, width): workspace for the rank and label that refill each list after a removal."""
    selected_rows: np.ndarray
    """Shape (n_samples,): workspace for the row indices of a small subset."""
    changes: np.ndarray
    """Shape (n_samples,): workspace for the rows in which a child differs from its parent."""
    pending_rows: np.ndarray
    """Shape (n_samples,): workspace for the rows whose list or prediction must be updated."""
    stale_rows: np.ndarray
    """Shape (n_words,): a bit set of the rows to predict again, which is empty between children."""


def make_knn_fitness(
    features: np.ndarray, labels: np.ndarray, k: int, weight: float, n_slots: int
) -> Evaluate:
    """Return the fitness function of WkNN, for a population with `n_slots` slots.

    `features` has shape (n_samples, n_features) and `labels` (n_samples,). Ties in distance go to
    the lower row index, and ties in the vote to the lowest label.
    """
    n_rows = len(labels)
    order, ranks = rank_neighbours(features)
    width = ranks.shape[1]
    neighbour_lists = aligned_zeros((n_slots, 2 * k, width), np.uint16)
    neighbour_lists[-1] = NO_RANK
    state = _KnnFitnessState(
        labels=labels.astype(np.uint16),
        class_masks=make_class_masks(labels),
        order=order,
        ranks=ranks,
        neighbour_lists=neighbour_lists,
        misclassified=np.zeros((n_slots, width // 64), dtype=np.uint64),
        replacements=aligned_zeros((2, width), np.uint16),
        selected_rows=np.zeros(n_rows, dtype=np.uint16),
        changes=np.zeros(n_rows, dtype=np.int64),
        pending_rows=np.zeros(n_rows, dtype=np.uint16),
        stale_rows=np.zeros(width // 64, dtype=np.uint64),
    )
    return partial(_evaluate_children, state, float(weight))


@kernel
def _evaluate_children(state: _KnnFitnessState, weight: float, population: Population) -> None:
    """Write the fitness of each child to `population.fitness`.

    A child copies the neighbour lists and misclassified rows of its more similar parent. Each added
    or removed row updates the lists that it affects and marks them as stale. Only the stale rows
    are predicted again.
    """
    genomes, fitness, _, children, parent_pairs = population
    neighbour_lists, stale_rows, n_rows = state.neighbour_lists, state.stale_rows, len(state.labels)
    for index in range(len(children)):
        child, parent = children[index], parent_pairs[index, 0]
        copy_row(state.misclassified, parent, child)
        for list_index in range(neighbour_lists.shape[1]):
            for row in range(0, n_rows, RANK_LANES):
                store(
                    neighbour_lists,
                    (child, list_index, row),
                    load(neighbour_lists, (parent, list_index, row)),
                )
        n_changes = list_differing_bits(genomes, child, parent, state.changes)
        # Apply additions first, so that a removal can search the final genome for a replacement.
        for change in range(n_changes):
            if has_bit(genomes, child, state.changes[change]):
                _insert_neighbour(state, child, state.changes[change])
        for change in range(n_changes):
            if not has_bit(genomes, child, state.changes[change]):
                _remove_neighbour(state, genomes, child, state.changes[change])
        n_stale = 0
        for word in range(len(stale_rows)):
            n_stale = append_set_bits(stale_rows[word], 64 * word, state.pending_rows, n_stale)
            stale_rows[word] = 0
        for pending_index in range(n_stale):
            row = state.pending_rows[pending_index]
            if (_predict_label(neighbour_lists, child, row) != state.labels[row]) != has_bit(
                state.misclassified, child, row
            ):
                flip_bit(state.misclassified, child, row)
        fitness[child] = compute_wrapper_fitness(
            genomes, state.misclassified, child, state.class_masks, n_rows, weight
        )


@inlined
def _insert_neighbour(state: _KnnFitnessState, child: int, added_row: int) -> None:
    """Insert `added_row` into each of the child's neighbour lists where it is among the k nearest.

    One SIMD vector of lists is processed at a time.
    """
    neighbour_lists = state.neighbour_lists[child]
    k = len(neighbour_lists) // 2
    added_label = splat(state.labels[added_row])
    for row in range(0, len(state.labels), RANK_LANES):
        rank, label = load(state.ranks, (added_row, row)), added_label
        if not compare_less(rank, load(neighbour_lists, (k - 1, row))):
            continue
        for list_index in range(k):
            listed_rank, listed_label = (
                load(neighbour_lists, (list_index, row)),
                load(neighbour_lists, (k + list_index, row)),
            )
            store(
                neighbour_lists, (list_index, row), where_less(rank, listed_rank, rank, listed_rank)
            )
            store(
                neighbour_lists,
                (k + list_index, row),
                where_less(rank, listed_rank, label, listed_label),
            )
            label = where_less(rank, listed_rank, listed_label, label)
            rank = where_less(rank, listed_rank, listed_rank, rank)
        # A prediction can change only if the evicted neighbour has a different label.
        changed_lanes = compare_less(label, added_label) | compare_less(added_label, label)
        state.stale_rows[row >> 6] |= changed_lanes << np.uint64(row & 63)


@inlined
def _remove_neighbour(
    state: _KnnFitnessState, genomes: np.ndarray, child: int, removed_row: int
) -> None:
    """Replace `removed_row` with the next nearest selected row in the child's neighbour lists.

    `genomes` has shape (n_slots, n_words), and already holds the child's final genome.
    """
    neighbour_lists, n_rows = state.neighbour_lists[child], len(state.labels)
    k = len(neighbour_lists) // 2
    n_pending = n_selected = 0
    for word in range(genomes.shape[1]):
        if n_selected <= _MAX_SCANNED_ROWS:
            n_selected = append_set_bits(
                genomes[child, word], 64 * word, state.selected_rows, n_selected
            )
    for row in range(0, n_rows, RANK_LANES):
        ranks, kth_ranks = (
            load(state.ranks, (removed_row, row)),
            load(neighbour_lists, (k - 1, row)),
        )
        affected_lanes = ~compare_less(kth_ranks, ranks) & compare_less(
            ranks, splat(np.uint16(NO_RANK))
        )
        state.stale_rows[row >> 6] |= affected_lanes << np.uint64(row & 63)
        n_pending = append_set_bits(affected_lanes, row, state.pending_rows, n_pending)
        if affected_lanes and n_selected <= _MAX_SCANNED_ROWS:
            _find_replacements(state, kth_ranks, row, n_selected)
    for pending_index in range(n_pending):
        row = state.pending_rows[pending_index]
        rank = state.ranks[removed_row, row]
        list_index = 0
        while neighbour_lists[list_index, row] < rank:
            list_index += 1
        if neighbour_lists[list_index, row] != rank:
            continue  # The replacement search of an earlier removal has already skipped this row.
        if n_selected > _MAX_SCANNED_ROWS:
            next_rank = np.int64(neighbour_lists[k - 1, row]) + 1
            while next_rank < n_rows - 1 and not has_bit(
                genomes, child, state.order[row, next_rank]
            ):
                next_rank += 1
            has_replacement = next_rank < n_rows - 1
            state.replacements[0, row] = next_rank if has_replacement else NO_RANK
            state.replacements[1, row] = (
                state.labels[state.order[row, next_rank]] if has_replacement else NO_RANK
            )
        for later_index in range(list_index, k - 1):
            neighbour_lists[later_index, row] = neighbour_lists[later_index + 1, row]
            neighbour_lists[k + later_index, row] = neighbour_lists[k + later_index + 1, row]
        neighbour_lists[k - 1, row] = state.replacements[0, row]
        neighbour_lists[2 * k - 1, row] = state.replacements[1, row]


@inlined
def _find_replacements(state: _KnnFitnessState, kth_ranks: Any, row: int, n_selected: int) -> None:
    """Write to `state.replacements` the nearest selected row ranked after each of `kth_ranks`.

    `kth_ranks` is a SIMD vector of the last ranks in the lists from `row` on. The candidates are
    `state.selected_rows[:n_selected]`.
    """
    min_rank = label = no_rank = splat(np.uint16(NO_RANK))
    for index in range(n_selected):
        rank = load(state.ranks, (state.selected_rows[index], row))
        rank = where_less(kth_ranks, rank, rank, no_rank)
        label = where_less(rank, min_rank, splat(state.labels[state.selected_rows[index]]), label)
        min_rank = where_less(rank, min_rank, rank, min_rank)
    store(state.replacements, (0, row), min_rank)
    store(state.replacements, (1, row), label)


@inlined
def _predict_label(neighbour_lists: np.ndarray, slot: int, row: int) -> int:
    """Return the most frequent label in the list of `row`, or NO_RANK if the list is empty.

    `neighbour_lists` has shape (n_slots, 2 * k, width). The argmax is branchless: each label has
    the key votes * 2^16 - label, so the maximum has the most votes and then the lowest label, and
    the low 16 bits of its negation are that label.
    """
    k = neighbour_lists.shape[1] // 2
    max_key = 0
    for list_index in range(k, 2 * k):
        label = neighbour_lists[slot, list_index, row]
        votes = 0
        for other_index in range(list_index, 2 * k):
            votes += neighbour_lists[slot, other_index, row] == label
        max_key = max(max_key, (votes << 16) - label if label != NO_RANK else 0)
    return -max_key & NO_RANK
