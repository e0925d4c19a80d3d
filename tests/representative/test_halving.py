"""The halving kernel against its reference implementation."""

import numpy as np
import pytest
from naive import representative as reference

from densel.representative import halving
from densel.representative.algebra import compute_gram_matrix


@pytest.mark.interpreted
def test_split_blocks_matches_reference():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(24, 3)).astype(np.float32)
    features = rng.normal(0, 0.3, (24, 4)).astype(np.float32)
    block_bounds = np.array([0, 12, 24])
    signs = np.empty(24, np.float32)
    imbalance = np.zeros(4, np.float32)
    halving.split_blocks(
        block_bounds=block_bounds,
        point_grams=compute_gram_matrix(points.reshape(2, 12, -1)),
        feature_grams=compute_gram_matrix(features.reshape(2, 12, -1)),
        features=features,
        signs=signs,
        gradients=np.empty(12, np.float32),
        imbalance=imbalance,
    )
    expected = reference.split_blocks(points, features, block_bounds, halving._N_SWEEPS)
    assert signs.tolist() == expected.tolist()
    np.testing.assert_allclose(imbalance, signs @ features, atol=1e-5)
