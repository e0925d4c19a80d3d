"""Shares, counts and systematic samples."""

import numpy as np
import pytest
from scipy.optimize import brentq
from statistical import assert_close, get_seed

from densel.sampling.allocation import (
    allocate_counts,
    compute_inclusion_probabilities,
    compute_shares,
    round_shares,
)
from densel.sampling.systematic import draw_systematic_sample


@pytest.mark.parametrize("seed", range(20))
def test_shares_are_proportional_to_weights_and_clipped_to_bounds(seed):
    rng = np.random.default_rng(seed)
    weights, min_shares = rng.lognormal(0, 2, 12), rng.integers(4, size=12)
    max_shares = min_shares + rng.integers(20, size=12)
    total = rng.uniform(min_shares.sum(), max_shares.sum())
    rate = brentq(lambda r: np.clip(r * weights, min_shares, max_shares).sum() - total, 0, 1e9)
    expected = np.clip(rate * weights, min_shares, max_shares)
    np.testing.assert_allclose(compute_shares(weights, total, min_shares, max_shares), expected)


@pytest.mark.parametrize(
    ("weights", "total", "max_counts", "expected"),
    [
        ([1, 1, 1], 4, np.inf, [2, 1, 1]),
        ([1, 1, 1], 12, np.array([2, 9, 9]), [2, 5, 5]),
        ([98, 1, 1], 3, np.inf, [1, 1, 1]),
    ],
)
def test_counts_meet_their_total_and_bounds(weights, total, max_counts, expected):
    assert allocate_counts(np.array(weights), total, max_counts).tolist() == expected


def test_rounding_carries_remainders_and_is_unbiased():
    shares = np.array([0.4, 0.4, 2.4, 0.4, 7.4])
    counts = np.array([round_shares(shares, offset) for offset in (np.arange(100) + 0.5) / 100])
    assert (counts.sum(axis=1) == 11).all()
    assert (np.abs(counts - shares) < 1).all()
    np.testing.assert_allclose(counts.mean(axis=0), shares)


def test_systematic_sample_matches_inclusion_probabilities_and_stratum_totals():
    random_state = np.random.RandomState(get_seed())
    codes = np.arange(30) // 10
    weights = random_state.lognormal(size=30).clip(0.3)
    probabilities = compute_inclusion_probabilities(weights, codes, np.array([0, 4, 6]))
    samples = [draw_systematic_sample(probabilities, codes, random_state) for _ in range(3000)]
    assert (np.reshape(samples, (-1, 3, 10)).sum(axis=2) == [0, 4, 6]).all()
    # The arcsine transform gives every proportion the same variance, even near 0 and 1.
    actual, expected = np.arcsin(np.sqrt([np.mean(samples, axis=0), probabilities]))
    assert_close(actual, expected, 0.5 / np.sqrt(3000))
