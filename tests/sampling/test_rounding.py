"""The swap search of balanced sampling."""

import numpy as np
import pytest
from scipy import sparse

from densel.sampling.rounding import balance_sample


@pytest.mark.parametrize("seed", range(3))
def test_balance_sample_reaches_local_optimum_and_preserves_band_counts(seed):
    random_state = np.random.RandomState(seed)
    values = random_state.normal(size=(40, 5)) * (random_state.rand(40, 5) < 0.6)
    bands = np.arange(40) // 14
    selected_mask = np.arange(40) % 4 == 0
    expected_totals = values.sum(axis=0) / 4
    band_counts = np.bincount(bands, selected_mask)
    imbalance = selected_mask @ values - expected_totals
    balance_sample(sparse.csr_array(values), imbalance, selected_mask, bands, random_state)
    np.testing.assert_allclose(imbalance, selected_mask @ values - expected_totals, atol=1e-9)
    np.testing.assert_array_equal(np.bincount(bands, selected_mask), band_counts)
    for outgoing in np.flatnonzero(selected_mask):
        for incoming in np.flatnonzero(~selected_mask & (bands == bands[outgoing])):
            new_imbalance = imbalance + values[incoming] - values[outgoing]
            assert np.square(new_imbalance).sum() > imbalance @ imbalance - 1e-8
