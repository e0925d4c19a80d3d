"""The fitness of `DensityGA` (Eq. 11), updated only where a child differs from its parents."""

from functools import partial
from typing import NamedTuple

import numpy as np

from densel.algorithms.genetic.pool import allocate_entry, make_pool, release_unused_entries
from densel.algorithms.genetic.tournament import Evaluate, Population
from densel.density.kernel_table import KernelTable, compute_class_distance, update_kernel_sum
from densel.jit.bits import (
    ONE,
    append_set_bits,
    copy_row,
    flip_bit,
    has_bit,
    list_differing_bits,
    mix_bits,
)
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import aligned_zeros, count_ones, round_up
from densel.sampling.stratification import split_indices_by_class

# A converged population evaluates the same subsets repeatedly. This many entries take 256 kB, which
# fits in the CPU cache.
_CACHE_SIZE = 1 << 14


class _DensityFitnessState(NamedTuple):
    """The intermediate results that children inherit from their parents, and workspace.

    A grouped genome is a genome whose bits are sorted by class, with each class padded to whole
    64-bit words. It has `n_words` words.
    """

    labels: np.ndarray
    """Shape (n_samples,): class codes."""
    bit_of_row: np.ndarray
    """Shape (n_samples,): each row's bit in a grouped genome."""
    row_of_bit: np.ndarray
    """Shape (64 * n_words,): the inverse of `bit_of_row`."""
    class_words: np.ndarray
    """Shape (n_classes + 1,): class c has the words class_words[c]:class_words[c + 1]."""
    grouped_genomes: np.ndarray
    """Shape (n_slots, n_words): the grouped genome of each individual."""
    hashes: np.ndarray
    """Shape (n_slots, n_classes): the XOR of the 64-bit hashes of the selected rows."""
    counts: np.ndarray
    """Shape (n_slots, n_classes): the number of selected rows."""
    distances: np.ndarray
    """Shape (n_slots, n_classes): their Hellinger distance, summed over features."""
    entry_indices: np.ndarray
    """Shape (n_slots, n_classes): the row of `sums` in use; see `algorithms.genetic.pool`."""
    free_entries: np.ndarray
    """Shape (n_classes, n_slots // 64 + 1): a bit set of the unused rows of `sums`."""
    sums: np.ndarray
    """Shape (n_slots, n_bins): the pool of kernel sums; see `KernelTable`."""
    summed_genomes: np.ndarray
    """Shape (n_slots, n_words): the rows that each kernel sum includes, as a grouped genome."""
    cached_hashes: np.ndarray
    """Shape (_CACHE_SIZE,): recent hashes, in a direct-mapped cache indexed by their low bits."""
    cached_distances: np.ndarray
    """Shape (_CACHE_SIZE,): the distance for each cached hash."""
    changes: np.ndarray
    """Shape (n_samples,): workspace for the rows or bits in which two genomes differ."""


def make_density_fitness(
    table: KernelTable, labels: np.ndarray, weight: float, n_slots: int
) -> Evaluate:
    """Return the fitness function of Eq. 11, for a population with `n_slots` slots.

    The fitness is `weight * mean Hellinger distance + (1 - weight) * fraction of rows selected`, or
    1 if a class has no selected row. `labels` has shape (n_samples,).
    """
    class_rows = split_indices_by_class(labels)
    class_bits = np.r_[0, round_up(np.bincount(labels), 64).cumsum()]
    bit_of_row = np.empty(len(labels), dtype=np.int64)
    for start, rows in zip(class_bits, class_rows, strict=False):
        bit_of_row[rows] = start + np.arange(len(rows))
    row_of_bit = np.zeros(class_bits[-1], dtype=np.int64)
    row_of_bit[bit_of_row] = np.arange(len(labels))
    class_shape = (n_slots, len(class_rows))
    genome_shape = (n_slots, class_bits[-1] // 64)
    entry_indices, free_entries = make_pool(n_slots, len(class_rows))
    state = _DensityFitnessState(
        labels=labels.copy(),
        bit_of_row=bit_of_row,
        row_of_bit=row_of_bit,
        class_words=class_bits // 64,
        grouped_genomes=np.zeros(genome_shape, dtype=np.uint64),
        hashes=np.zeros(class_shape, dtype=np.uint64),
        counts=np.zeros(class_shape, dtype=np.int64),
        distances=np.zeros(class_shape),
        entry_indices=entry_indices,
        free_entries=free_entries,
        sums=aligned_zeros((n_slots, len(table.root_means)), np.int32),
        summed_genomes=np.zeros(genome_shape, dtype=np.uint64),
        cached_hashes=np.zeros(_CACHE_SIZE, dtype=np.uint64),
        cached_distances=np.zeros(_CACHE_SIZE),
        changes=np.zeros(len(labels), dtype=np.int64),
    )
    return partial(_evaluate_children, table, state, float(weight))


@kernel
def _evaluate_children(
    table: KernelTable, state: _DensityFitnessState, weight: float, population: Population
) -> None:
    """Write the fitness (Eq. 11) of each child to `population.fitness`.

    A child's state is copied from its more similar parent, and updated for the rows in which they
    differ. A class whose hash equals a parent's inherits that parent's distance. Otherwise the
    distance comes from the cache, or from a kernel sum that `_update_sum` updates row by row.
    """
    genomes, fitness, parent_slots, children, parent_pairs = population
    hashes, counts, distances, entry_indices = (
        state.hashes,
        state.counts,
        state.distances,
        state.entry_indices,
    )
    release_unused_entries(entry_indices, state.free_entries, parent_slots)
    for index in range(len(children)):
        child, near_parent, far_parent = (
            children[index],
            parent_pairs[index, 0],
            parent_pairs[index, 1],
        )
        copy_row(state.grouped_genomes, near_parent, child)
        for label in range(hashes.shape[1]):
            hashes[child, label] = hashes[near_parent, label]
            counts[child, label] = counts[near_parent, label]
        for change in range(list_differing_bits(genomes, child, near_parent, state.changes)):
            row = state.changes[change]
            hashes[child, state.labels[row]] ^= mix_bits(np.uint64(row) + ONE)
            counts[child, state.labels[row]] += 1 if has_bit(genomes, child, row) else -1
            flip_bit(state.grouped_genomes, child, state.bit_of_row[row])

        distance, n_selected, has_all_classes = 0.0, 0, True
        for label in range(hashes.shape[1]):
            class_hash, count = hashes[child, label], counts[child, label]
            source = far_parent if class_hash == hashes[far_parent, label] else near_parent
            entry_indices[child, label] = entry_indices[source, label]
            distances[child, label] = distances[source, label]
            if count and class_hash != hashes[source, label]:
                # After a cache hit the inherited sum is stale; `summed_genomes` records its rows.
                cache_index = class_hash & np.uint64(_CACHE_SIZE - 1)
                if state.cached_hashes[cache_index] != class_hash:
                    entry = _update_sum(table, state, child, far_parent, label)
                    state.cached_hashes[cache_index] = class_hash
                    state.cached_distances[cache_index] = compute_class_distance(
                        table, label, state.sums, entry, count
                    )
                distances[child, label] = state.cached_distances[cache_index]
            distance += distances[child, label]
            n_selected += count
            has_all_classes &= count > 0
        value = weight * distance / table.half_steps.size + (1 - weight) * n_selected / len(
            state.labels
        )
        fitness[child] = value if has_all_classes else 1.0


@inlined
def _update_sum(
    table: KernelTable, state: _DensityFitnessState, child: int, far_parent: int, label: int
) -> int:
    """Compute the kernel sum of class `label` for `child`, and return its row in `state.sums`.

    It starts from the inherited sum or that of `far_parent`, whichever differs in fewer rows.
    """
    grouped_genomes, summed_genomes = state.grouped_genomes, state.summed_genomes
    start_word, stop_word = state.class_words[label], state.class_words[label + 1]
    inherited_entry, far_entry = (
        state.entry_indices[child, label],
        state.entry_indices[far_parent, label],
    )
    similarity_margin = 0
    for word in range(start_word, stop_word):
        similarity_margin += count_ones(
            grouped_genomes[child, word] ^ summed_genomes[far_entry, word]
        )
        similarity_margin -= count_ones(
            grouped_genomes[child, word] ^ summed_genomes[inherited_entry, word]
        )
    entry = np.int64(inherited_entry if similarity_margin >= 0 else far_entry)
    n_changes = 0
    for word in range(start_word, stop_word):
        n_changes = append_set_bits(
            grouped_genomes[child, word] ^ summed_genomes[entry, word],
            64 * word,
            state.changes,
            n_changes,
        )
    if n_changes:
        source_entry, entry = entry, allocate_entry(state.free_entries, label)
        for change in range(n_changes):
            bit = state.changes[change]
            should_add = has_bit(grouped_genomes, child, bit)
            update_kernel_sum(
                table, label, state.row_of_bit[bit], should_add, state.sums, source_entry, entry
            )
            source_entry = entry
        for word in range(start_word, stop_word):
            summed_genomes[entry, word] = grouped_genomes[child, word]
    state.entry_indices[child, label] = entry
    return int(entry)
