"""Selection and inclusion probabilities of a sample that must contain some required units."""

import numpy as np

from densel.sampling.allocation import compute_inclusion_probabilities
from densel.sampling.strata import MIN_RELATIVE_RATE


def condition_on_required(
    design_probabilities: np.ndarray,
    *,
    sizes: np.ndarray,
    required: np.ndarray,
    regions: np.ndarray,
    strata: np.ndarray,
    substrata: np.ndarray,
    stratum_totals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each unit's probability of being drawn, and its inclusion probability.

    A unit is a row or a group of `sizes` rows. `design_probabilities` would apply without required
    units, and give each stratum its entry of `stratum_totals`. Required units are never drawn, and
    the others fill the remaining count of each of `substrata`, which refine strata and regions.

    In a region above 0 the required units are a random sample, so they share one inclusion
    probability with the drawn units. In region 0 theirs is 1. See `typicality.find_regions`.
    """
    design_rows = design_probabilities * sizes
    required_rows = np.where(required, sizes, 0)
    optional_rows = np.where(required, 0, design_rows + 1e-12)
    min_rates = np.where(regions == 0, MIN_RELATIVE_RATE, 1e-6)
    deficits = np.maximum(
        np.bincount(substrata, design_rows - required_rows),
        np.bincount(substrata, optional_rows * min_rates),
    )
    factors = deficits / (np.bincount(substrata, optional_rows) + 1e-18)
    optional_totals = np.maximum(stratum_totals - np.bincount(strata, required_rows), 0)
    drawn_rows = compute_inclusion_probabilities(
        optional_rows * factors[substrata], strata, optional_totals, sizes
    )

    blocks = strata * (regions.max() + 1) + regions
    included_rows = drawn_rows + required_rows
    block_rates = np.bincount(blocks, included_rows) / (np.bincount(blocks, design_rows) + 1e-18)
    is_pooled = (regions > 0) & (np.bincount(blocks, required) > 0)[blocks]
    included_rows = np.where(is_pooled, design_rows * block_rates[blocks], included_rows)
    return drawn_rows / sizes, included_rows / sizes
