"""Explicit SIMD vectors for numba kernels.

The package's inner loops process 2 to 20 vectors, too few for LLVM's unrolled, auto-vectorized
loops. A vector is 64 bytes of one dtype, which LLVM splits into the processor's registers, and it
supports + - * and /. Reductions have a fixed order, so results do not depend on the register width.
`load` and `store` check no bounds: callers pad their arrays to a whole number of vectors. `load_as`
and `splat_as` return vectors of another width, a power of two that is fixed at compile time.

The Python bodies below run only with the JIT disabled, where a vector is a 1D array. Compiled
kernels use the function of the same name in `densel.jit.llvm`.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import extending

from densel.jit import llvm
from densel.jit.decorators import JIT_DISABLED
from densel.jit.llvm import TILE_SIZE, VECTOR_BYTES

FLOAT64_LANES = VECTOR_BYTES // 8
FLOAT32_LANES = VECTOR_BYTES // 4


def round_up(length: Any, width: int) -> Any:
    """Return the smallest multiple of `width` that is at least `length`."""
    return -(-length // width) * width


def aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Return zeros that are aligned to a cache line, so that no vector spans two lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + VECTOR_BYTES, dtype=np.uint8)
    start = -buffer.ctypes.data % VECTOR_BYTES
    return buffer[start : start + n_bytes].view(dtype).reshape(shape)


def pad_rows(values: np.ndarray, width: int) -> np.ndarray:
    """Return an aligned float32 copy of 2D `values`, zero-padded to shape (n_rows, width)."""
    padded_values = aligned_zeros((len(values), width), np.float32)
    padded_values[:, : values.shape[1]] = values
    return padded_values


def make_vector_shape(n_lanes: int) -> tuple[int, ...]:
    """Return the `shape` argument of `load_as` and `splat_as` for at least `n_lanes` lanes.

    The vector width is the tuple's length, which is part of its numba type and so a constant.
    """
    return (0,) * max(1 << (n_lanes - 1).bit_length(), 4)


def _replace_with_intrinsic(function: Callable[..., Any]) -> Any:
    """Replace `function` with the intrinsic of the same name in `llvm`, if the JIT is enabled."""
    return function if JIT_DISABLED else extending.intrinsic(getattr(llvm, function.__name__))


def _get_vector_view(array: np.ndarray, index: Any, width: int) -> np.ndarray:
    """Return a view of `width` values from `array[index]` on. It may span rows, but not the end."""
    start = np.ravel_multi_index(index if isinstance(index, tuple) else (index,), array.shape)
    return array.reshape(-1)[start : start + width].reshape(width)


@_replace_with_intrinsic
def load(array: np.ndarray, index: Any) -> Any:
    """Return the vector that starts at `array[index]`. `array` must be C-contiguous."""
    return _get_vector_view(array, index, VECTOR_BYTES // array.itemsize).copy()


@_replace_with_intrinsic
def load_as(array: np.ndarray, index: Any, shape: tuple[int, ...]) -> Any:
    """Return the vector of `len(shape)` lanes that starts at `array[index]`."""
    return _get_vector_view(array, index, len(shape)).copy()


@_replace_with_intrinsic
def store(array: np.ndarray, index: Any, vector: Any) -> None:
    """Write `vector` to `array`, starting at `index`."""
    _get_vector_view(array, index, len(vector))[:] = vector


@_replace_with_intrinsic
def transpose_tile(
    source: np.ndarray, source_index: Any, target: np.ndarray, target_index: Any
) -> None:
    """Copy the 8 x 8 bytes at `source[source_index]`, transposed, to `target[target_index]`."""
    tile = source[source_index[0] :, source_index[1] :][:TILE_SIZE, :TILE_SIZE]
    tile = tile.reshape(TILE_SIZE, TILE_SIZE)  # Raises if the tile is out of bounds.
    target[target_index[0] :, target_index[1] :][:TILE_SIZE, :TILE_SIZE] = tile.T


@_replace_with_intrinsic
def splat(value: Any) -> Any:
    """Return a vector with `value` in every lane."""
    return np.full(VECTOR_BYTES // np.asarray(value).itemsize, value)


@_replace_with_intrinsic
def splat_as(value: Any, shape: tuple[int, ...]) -> Any:
    """Return a vector with `value` in each of `len(shape)` lanes."""
    return np.full(len(shape), value)


@_replace_with_intrinsic
def extract_lane(vector: Any, index: int) -> Any:
    """Return the value of lane `index`."""
    return vector[index]


@_replace_with_intrinsic
def to_float32(vector: Any) -> Any:
    """Convert an int32 vector to float32."""
    return vector.astype(np.float32)


@_replace_with_intrinsic
def sqrt(vector: Any) -> Any:
    """Return the square root of each lane."""
    return np.sqrt(vector)


@_replace_with_intrinsic
def multiply_add(left: Any, right: Any, addend: Any) -> Any:
    """Return `left * right + addend`, which the processor may fuse into a single rounding."""
    return left * right + addend


@_replace_with_intrinsic
def where_less(left: Any, right: Any, if_true: Any, if_false: Any) -> Any:
    """Return `np.where(left < right, if_true, if_false)`. Integers must be unsigned."""
    return np.where(left < right, if_true, if_false)


@_replace_with_intrinsic
def compare_less(left: Any, right: Any) -> Any:
    """Return a uint64 whose bit i is `left[i] < right[i]`. Integers must be unsigned."""
    return np.uint64(int.from_bytes(np.packbits(left < right, bitorder="little"), "little"))


@_replace_with_intrinsic
def reduce_sum(vector: Any) -> Any:
    """Return the sum of a float vector, by repeatedly adding its upper half to its lower half."""
    while len(vector) > 1:
        half = len(vector) // 2
        vector = vector[:half] + vector[half:]
    return vector[0]


@_replace_with_intrinsic
def reduce_max(vector: Any) -> Any:
    """Return the maximum of a float vector."""
    return vector.max()


@_replace_with_intrinsic
def count_ones(word: Any) -> int:
    """Return the number of set bits in a 64-bit `word`."""
    return int(word).bit_count()


@_replace_with_intrinsic
def count_trailing_zeros(word: Any) -> int:
    """Return the index of the lowest set bit in a nonzero 64-bit `word`."""
    return (int(word) & -int(word)).bit_length() - 1
