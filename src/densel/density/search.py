"""Greedy search and simulated annealing on the Hellinger distance of one class.

Both kernels take:

rows : ndarray of shape (class_size,)
    The row indices of class `label`. They are permuted in place, and a prefix is the subset.
sums : int32 array of shape (2, n_bins)
    Workspace for the kernel sums of the current subset and a candidate; see `KernelTable`.
"""

import math

import numpy as np

from densel.density.kernel_table import KernelTable, compute_class_distance, update_kernel_sum
from densel.jit.bits import mix_bits
from densel.jit.decorators import inlined, kernel


@inlined
def _draw_index(counter: int, limit: int) -> np.int64:
    """Return a pseudorandom integer in [0, limit), determined by `counter`. `limit` < 2**32."""
    high_bits = mix_bits(np.uint64(counter + 1)) >> np.uint64(32)
    return np.int64(high_bits * np.uint64(limit) >> np.uint64(32))


@kernel
def build_greedy_order(
    table: KernelTable,
    label: int,
    rows: np.ndarray,
    n_candidates: int,
    sums: np.ndarray,
    distances: np.ndarray,
) -> None:
    """Order `rows` by repeatedly appending the best of `n_candidates` pseudorandom candidates.

    `distances` has shape (class_size,), and receives the distance of each prefix of `rows`.
    """
    for n_selected in range(len(rows)):
        n_remaining = len(rows) - n_selected
        best_index, min_distance = n_selected, np.inf
        for candidate in range(min(n_candidates, n_remaining)):
            index = n_selected + (
                candidate
                if n_remaining <= n_candidates
                else _draw_index(n_selected * n_candidates + candidate, n_remaining)
            )
            update_kernel_sum(table, label, rows[index], True, sums, 0, 1)
            distance = compute_class_distance(table, label, sums, 1, n_selected + 1)
            if distance < min_distance:
                best_index, min_distance = index, distance
        update_kernel_sum(table, label, rows[best_index], True, sums, 0, 0)
        rows[n_selected], rows[best_index] = rows[best_index], rows[n_selected]
        distances[n_selected] = min_distance


@kernel
def anneal_subset(
    table: KernelTable,
    label: int,
    rows: np.ndarray,
    size: int,
    row_cost: float,
    can_resize: bool,
    temperatures: np.ndarray,
    seed: int,
    sums: np.ndarray,
    undo_log: np.ndarray,
) -> tuple[int, float]:
    """Minimise `distance + row_cost * size` by simulated annealing, starting from `rows[:size]`.

    Leaves the best subset at the start of `rows`, and returns its size and distance.

    Parameters
    ----------
    can_resize : bool
        Whether moves may add or remove a row, in addition to swapping two.
    temperatures : ndarray of shape (n_moves,)
        The temperature of each move.
    undo_log : int array of shape (n_moves, 2)
        Workspace for the swaps in `rows` since the best subset.
    """
    for bin_index in range(table.bounds[label, 0], table.bounds[label, table.bounds.shape[1] - 1]):
        sums[0, bin_index] = 0
    for index in range(size):
        update_kernel_sum(table, label, rows[index], True, sums, 0, 0)
    cost = compute_class_distance(table, label, sums, 0, size) + row_cost * size
    min_cost, best_size, n_logged = cost, size, 0
    current, trial = 0, 1
    for step in range(len(temperatures)):
        # Each move uses four draws. 1/8 of the moves remove a row, 1/8 add one, and the rest swap.
        counter = 4 * (seed * len(temperatures) + step)
        move_type = _draw_index(counter, 8) if can_resize else 2
        adds_row, removes_row = move_type != 0, move_type != 1
        new_size = size + adds_row - removes_row
        if new_size == 0 or (adds_row and size == len(rows)):
            continue
        removed_index = _draw_index(counter + 1, size)
        added_index = size + _draw_index(counter + 2, len(rows) - size)
        update_kernel_sum(
            table,
            label,
            rows[added_index if adds_row else removed_index],
            adds_row,
            sums,
            current,
            trial,
        )
        if adds_row and removes_row:
            update_kernel_sum(table, label, rows[removed_index], False, sums, trial, trial)
        new_cost = compute_class_distance(table, label, sums, trial, new_size) + row_cost * new_size
        # The Metropolis criterion, with a 20-bit uniform variate.
        if new_cost > cost - temperatures[step] * math.log(
            (_draw_index(counter + 3, 1 << 20) + 1) / (1 << 20)
        ):
            continue
        first, second = (
            removed_index if removes_row else size,
            added_index if adds_row else size - 1,
        )
        rows[first], rows[second] = rows[second], rows[first]
        undo_log[n_logged, 0], undo_log[n_logged, 1] = first, second
        n_logged += 1
        cost, size, current, trial = new_cost, new_size, trial, current
        if cost < min_cost:
            min_cost, best_size, n_logged = cost, size, 0
    for entry in range(n_logged - 1, -1, -1):
        first, second = undo_log[entry, 0], undo_log[entry, 1]
        rows[first], rows[second] = rows[second], rows[first]
    return best_size, min_cost - row_cost * best_size
