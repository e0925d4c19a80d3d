"""A pool of partial fitness results, which related individuals share instead of copying.

A fitness has components, such as the density of each class, and each component has its own entries.
Entry 0 belongs to the empty genome and is never allocated. Two arrays track the pool:

entry_indices : uint32 array of shape (n_slots, n_components)
    The entry that each individual uses for each component.
free_entries : uint64 array of shape (n_components, n_words)
    A bit set of each component's free entries.
"""

import numpy as np

from densel.jit.bits import ONE, flip_bit
from densel.jit.decorators import inlined
from densel.jit.simd import count_trailing_zeros


def make_pool(n_slots: int, n_components: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the zeroed `entry_indices` and `free_entries` of a new pool."""
    entry_indices = np.zeros((n_slots, n_components), dtype=np.uint32)
    return entry_indices, np.zeros((n_components, n_slots // 64 + 1), dtype=np.uint64)


@inlined
def release_unused_entries(
    entry_indices: np.ndarray, free_entries: np.ndarray, parent_slots: np.ndarray
) -> None:
    """Set in `free_entries` exactly the entries that no individual in `parent_slots` uses."""
    for component in range(len(free_entries)):
        for word in range(free_entries.shape[1]):
            free_entries[component, word] = ~np.uint64(word == 0)
    for slot in parent_slots:
        for component in range(len(free_entries)):
            entry = entry_indices[slot, component]
            free_entries[component, entry >> 6] &= ~(ONE << np.uint64(entry & 63))


@inlined
def allocate_entry(free_entries: np.ndarray, component: int) -> int:
    """Mark the lowest free entry of `component` as used, and return its index.

    Reusing the lowest entries keeps the pool in the CPU cache.
    """
    word = 0
    while not free_entries[component, word]:
        word += 1
    entry = 64 * word + count_trailing_zeros(free_entries[component, word])
    flip_bit(free_entries, component, entry)
    return entry
