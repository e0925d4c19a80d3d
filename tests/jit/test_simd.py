"""Compare each SIMD operation with NumPy. With the JIT disabled, this tests the Python bodies."""

import numpy as np
import pytest
from numba import njit

from densel.jit import simd

pytestmark = pytest.mark.interpreted
RNG = np.random.default_rng(0)


def make_vectors(dtype, count):
    """Return `count` vectors of small integers, whose sum does not depend on the order."""
    return RNG.integers(1, 100, size=(count, 64 // np.dtype(dtype).itemsize)).astype(dtype)


@njit
def apply_arithmetic(inputs, out):
    a, b, c = simd.load(inputs, (0, 0)), simd.load(inputs, (1, 0)), simd.load(inputs, (2, 0))
    results = (a + b, a - b, a * b, a / b, simd.multiply_add(a, b, c), simd.sqrt(a))
    for row in range(len(results)):
        simd.store(out, (row, 0), results[row])
    return simd.reduce_sum(a), simd.reduce_max(a), simd.extract_lane(a, 5)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_arithmetic_and_reductions_match_numpy(dtype):
    a, b, c = inputs = make_vectors(dtype, 3)
    out = make_vectors(dtype, 6)
    assert apply_arithmetic(inputs, out) == (a.sum(), a.max(), a[5])
    np.testing.assert_array_equal(out, [a + b, a - b, a * b, a / b, a * b + c, np.sqrt(a)])


@njit
def clip_and_compare(values, limit):
    vector = simd.load(values, 0)
    limits = simd.splat(limit[0])
    simd.store(values, 0, simd.where_less(vector, limits, vector, limits))
    return simd.compare_less(vector, limits)


@pytest.mark.parametrize(("dtype", "extreme_value"), [(np.float64, np.nan), (np.uint16, 65535)])
def test_comparisons_are_strict_unsigned_and_false_for_nan(dtype, extreme_value):
    values = make_vectors(dtype, 1)[0]
    values[:3] = extreme_value, 50, 49
    expected_bits = sum(1 << int(index) for index in np.flatnonzero(values < 50))
    expected = np.fmin(values, 50)
    assert clip_and_compare(values, np.array([50], dtype)) == expected_bits
    np.testing.assert_array_equal(values, expected)


@njit
def convert_polynomial(integers, floats):
    vector = simd.load(integers, (0, 11))
    simd.store(floats, 3, simd.to_float32(vector * vector - simd.splat(np.int32(500)) + vector))


def test_unaligned_load_and_store_access_only_their_lanes():
    integers = make_vectors(np.int32, 2)
    floats = np.zeros(20, dtype=np.float32)
    convert_polynomial(integers, floats)
    vector = integers.ravel()[11:27]
    np.testing.assert_array_equal(floats, np.r_[0, 0, 0, vector * vector - 500 + vector, 0])


@njit
def count_bits(word):
    return simd.count_ones(word), simd.count_trailing_zeros(word)


@pytest.mark.parametrize(
    ("word", "expected"), [(1, (1, 0)), (0b101100, (3, 2)), (2**63, (1, 63)), (2**64 - 1, (64, 0))]
)
def test_count_ones_and_count_trailing_zeros(word, expected):
    assert count_bits(np.uint64(word)) == expected


def test_round_up_and_aligned_zeros():
    assert [simd.round_up(length, 8) for length in (0, 1, 8, 9)] == [0, 8, 8, 16]
    for length in range(1, 20):
        zeros = simd.aligned_zeros((length, 3), np.uint16)
        assert zeros.ctypes.data % 64 == 0 and zeros.shape == (length, 3) and not zeros.any()
