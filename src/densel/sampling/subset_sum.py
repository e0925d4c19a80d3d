"""Add and drop whole groups, so that the number of selected rows is closest to a total."""

import numpy as np

# The exact search considers this many selected groups, and as many others.
_POOL_SIZE = 24


def approach_total(
    sizes: np.ndarray,
    selected: np.ndarray,
    total: int,
    movable: np.ndarray,
    random_state: np.random.RandomState,
) -> None:
    """Add or drop random `movable` groups of the mask `selected`, without overshooting `total`."""
    while True:
        deficit = total - int(sizes[selected].sum())
        if not deficit:
            return
        candidates = np.flatnonzero(movable & (selected == (deficit < 0)) & (sizes <= abs(deficit)))
        if not len(candidates):
            return
        candidates = random_state.permutation(candidates)
        selected[candidates[sizes[candidates].cumsum() <= abs(deficit)]] = deficit > 0


def adjust_total(
    sizes: np.ndarray,
    selected: np.ndarray,
    total: int,
    movable: np.ndarray,
    random_state: np.random.RandomState,
) -> None:
    """Toggle `movable` groups of the mask `selected`, in place, to get closest to `total` rows.

    `sizes` has each group's number of rows. The selection does not become empty.
    """
    approach_total(sizes, selected, total, movable, random_state)
    if sizes[selected].sum() == total:
        return
    pool = np.append(
        _select_pool(sizes, movable & selected), _select_pool(sizes, movable & ~selected)
    )
    pool = pool[np.argsort(sizes[pool], kind="stable")]
    other_rows = int(sizes[selected].sum() - sizes[pool] @ selected[pool])
    selected[pool] = _solve_subset_sum(
        sizes[pool].tolist(),
        selected[pool].tolist(),
        target=total - other_rows,
        min_sum=0 if other_rows else 1,
    )


def _select_pool(sizes: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return the smallest groups in `mask`, with distinct sizes before repeated ones."""
    groups = np.flatnonzero(mask)
    groups = groups[np.argsort(sizes[groups], kind="stable")]
    repeat_counts = np.arange(len(groups)) - sizes[groups].searchsorted(sizes[groups])
    return groups[np.argsort(repeat_counts, kind="stable")[:_POOL_SIZE]]


def _solve_subset_sum(
    sizes: list[int], selected: list[bool], target: int, min_sum: int
) -> list[bool]:
    """Return the mask of the subset of `sizes` whose sum is closest to `target`.

    The sum is at least `min_sum` if possible. Later entries of `selected` change only if necessary.
    """
    # The set bits of reachable[n] are the sums of the subsets of the first n sizes.
    reachable = [1]
    for size in sizes:
        reachable.append(reachable[-1] | reachable[-1] << size)
    packed = reachable[-1].to_bytes(reachable[-1].bit_length() // 8 + 1, "little")
    sums = np.flatnonzero(np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little"))
    sums = sums[sums >= min(min_sum, sums[-1])]
    current_sum = np.dot(sizes, selected)
    remaining = int(sums[np.argmin(2 * np.abs(sums - target) + (sums != current_sum))])
    solution = list(selected)
    for index in reversed(range(len(sizes))):
        remaining_if_unchanged = remaining - sizes[index] * selected[index]
        if remaining_if_unchanged < 0 or not reachable[index] >> remaining_if_unchanged & 1:
            solution[index] = not selected[index]
        remaining -= sizes[index] * solution[index]
    return solution
