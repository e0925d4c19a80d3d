"""Balanced sampling by local search: swap units until the sample totals match their targets."""

import numpy as np
from scipy import sparse

from densel.jit.bits import draw_integer
from densel.jit.decorators import inlined, kernel

# A sweep tries each unselected unit at least once, and at least this many swaps in total.
_MIN_ATTEMPTS_PER_SWEEP = 30_000
_MAX_SWEEPS = 24


def balance_sample(
    values: sparse.csr_array,
    imbalance: np.ndarray,
    selected_mask: np.ndarray,
    bands: np.ndarray,
    random_state: np.random.RandomState,
) -> None:
    """Swap selected and unselected units of equal `bands` to reduce the norm of `imbalance`.

    `values` has shape (n_units, n_columns), and `imbalance` is its column sums over the selected
    units minus their targets. `bands` holds a code for each unit and must be sorted.
    `selected_mask` and `imbalance` are updated in place.
    """
    selected = np.flatnonzero(selected_mask)
    unselected = np.flatnonzero(~selected_mask)
    band_starts = bands[selected].searchsorted(bands[unselected], "left")
    band_stops = bands[selected].searchsorted(bands[unselected], "right")
    candidates = np.flatnonzero(band_starts < band_stops)
    if not len(candidates):
        return
    candidates = np.tile(candidates, -(-_MIN_ATTEMPTS_PER_SWEEP // len(candidates)))
    indptr = values.indptr.astype(np.int64)
    indices = values.indices.astype(np.int64)
    rng_state = random_state.randint(2**63, size=1, dtype=np.uint64)
    for _ in range(_MAX_SWEEPS):
        n_swaps = run_swap_sweep(
            indptr,
            indices,
            values.data,
            imbalance,
            selected,
            unselected,
            band_starts,
            band_stops,
            random_state.permutation(candidates),
            rng_state,
        )
        if not n_swaps:
            break
    selected_mask[selected] = True
    selected_mask[unselected] = False


@inlined
def _add_unit(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    imbalance: np.ndarray,
    unit: int,
    sign: int,
) -> float:
    """Add `sign` times the CSR row `unit` to `imbalance`. Return the change in its squared norm."""
    change = 0.0
    for entry in range(indptr[unit], indptr[unit + 1]):
        value = sign * data[entry]
        change += value * (2 * imbalance[indices[entry]] + value)
        imbalance[indices[entry]] += value
    return change


@kernel
def run_swap_sweep(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    imbalance: np.ndarray,
    selected: np.ndarray,
    unselected: np.ndarray,
    band_starts: np.ndarray,
    band_stops: np.ndarray,
    candidates: np.ndarray,
    rng_state: np.ndarray,
) -> int:
    """Try to swap each candidate for a random selected unit, and return the number of swaps.

    `indptr`, `indices` and `data` are the CSR matrix of the units' values. `candidates` indexes
    `unselected`. The partner of `unselected[i]` is drawn from
    `selected[band_starts[i] : band_stops[i]]`.
    """
    n_swaps = 0
    for candidate in candidates:
        band_size = band_stops[candidate] - band_starts[candidate]
        partner = band_starts[candidate] + draw_integer(rng_state, band_size)
        incoming, outgoing = unselected[candidate], selected[partner]
        change = _add_unit(indptr, indices, data, imbalance, incoming, 1)
        change += _add_unit(indptr, indices, data, imbalance, outgoing, -1)
        if change < -1e-9:
            unselected[candidate], selected[partner] = outgoing, incoming
            n_swaps += 1
        else:
            _add_unit(indptr, indices, data, imbalance, outgoing, 1)
            _add_unit(indptr, indices, data, imbalance, incoming, -1)
    return n_swaps
