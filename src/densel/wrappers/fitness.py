"""The fitness that WkNN and WSVM minimise."""

import numpy as np

from densel.jit.bits import pack_bits
from densel.jit.decorators import inlined
from densel.jit.simd import count_ones


def make_class_masks(labels: np.ndarray) -> np.ndarray:
    """Return each class's rows as a bit set, in a uint64 array of shape (n_classes, n_words)."""
    return pack_bits(labels == np.arange(labels.max() + 1)[:, None])


@inlined
def compute_wrapper_fitness(
    genomes: np.ndarray,
    misclassified: np.ndarray,
    slot: int,
    class_masks: np.ndarray,
    n_rows: int,
    weight: float,
) -> float:
    """Return `weight * error on unselected rows + (1 - weight) * fraction of rows selected`.

    The result is 1 if all rows are selected, or if a class has no selected row.

    Parameters
    ----------
    genomes, misclassified : uint64 array of shape (n_slots, n_words)
        Bit sets of each individual's selected rows and misclassified rows. `slot` indexes both.
    class_masks : uint64 array of shape (n_classes, n_words)
        The result of `make_class_masks`.
    """
    n_selected = n_errors = 0
    for word in range(genomes.shape[1]):
        n_selected += count_ones(genomes[slot, word])
        n_errors += count_ones(misclassified[slot, word] & ~genomes[slot, word])
    for label in range(len(class_masks)):
        word = 0
        while word < genomes.shape[1] and not genomes[slot, word] & class_masks[label, word]:
            word += 1
        if word == genomes.shape[1]:
            return 1.0
    if n_selected == n_rows:
        return 1.0
    return weight * n_errors / (n_rows - n_selected) + (1 - weight) * n_selected / n_rows
