"""Genomes stored as rows of 64-bit words, and a SplitMix64 random generator for kernels."""

import math
from typing import Any

import numpy as np

from densel.jit.decorators import inlined
from densel.jit.simd import count_trailing_zeros

ONE = np.uint64(1)


def pack_bits(masks: np.ndarray) -> np.ndarray:
    """Pack boolean `masks` of shape (n_genomes, n_bits) into uint64 (n_genomes, n_words)."""
    padded_masks = np.pad(masks, [(0, 0), (0, -masks.shape[1] % 64)])
    return np.packbits(padded_masks, axis=1, bitorder="little").view(np.uint64)


def unpack_bits(genomes: np.ndarray, n_bits: int) -> np.ndarray:
    """Unpack uint64 `genomes` of shape (..., n_words) into booleans of shape (..., n_bits)."""
    return np.unpackbits(genomes.view(np.uint8), axis=-1, count=n_bits, bitorder="little") > 0


def make_rng_state(random_state: np.random.RandomState) -> np.ndarray:
    """Return the uint64 state of shape (1,) that the `draw_*` functions advance in place."""
    return random_state.randint(2**64, size=1, dtype=np.uint64)


@inlined
def mix_bits(word: Any) -> Any:
    """Apply SplitMix64's output function, a pseudorandom bijection of 64-bit words."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def draw_word(rng_state: np.ndarray) -> Any:
    """Return 64 random bits."""
    # SplitMix64's increment: 2^64 divided by the golden ratio.
    rng_state[0] += np.uint64(0x9E3779B97F4A7C15)
    return mix_bits(rng_state[0])


@inlined
def draw_uniform(rng_state: np.ndarray) -> float:
    """Return a uniform float in [0, 1), with the 53 random bits of a float64 significand."""
    return np.int64(draw_word(rng_state) >> np.uint64(11)) * 2.0**-53


@inlined
def draw_integer(rng_state: np.ndarray, stop: int) -> int:
    """Return a uniform integer in [0, `stop`)."""
    return int(draw_uniform(rng_state) * stop)


@inlined
def draw_mutation_gap(rng_state: np.ndarray, log_complement: float) -> int:
    """Return the distance to the next mutated bit. `log_complement` is log(1 - mutation rate)."""
    # A geometric variate by inversion, capped so that a rate of 0 also gives an integer.
    return 1 + int(min(math.log(1 - draw_uniform(rng_state)) / log_complement, 1e15))


@inlined
def has_bit(genomes: np.ndarray, slot: int, bit: int) -> bool:
    """Return whether `bit` of `genomes[slot]` is set. Bit b is bit b % 64 of word b // 64."""
    return genomes[slot, bit >> 6] & (ONE << np.uint64(bit & 63)) != 0


@inlined
def flip_bit(genomes: np.ndarray, slot: int, bit: int) -> None:
    """Invert `bit` of `genomes[slot]`."""
    genomes[slot, bit >> 6] ^= ONE << np.uint64(bit & 63)


@inlined
def append_set_bits(word: Any, offset: int, indices: np.ndarray, count: int) -> int:
    """Append `offset` + the index of each set bit to `indices[:count]`; return the new count."""
    while word:
        indices[count] = offset + count_trailing_zeros(word)
        count += 1
        word &= word - ONE
    return count


@inlined
def list_differing_bits(
    genomes: np.ndarray, slot: int, other_slot: int, indices: np.ndarray
) -> int:
    """Write the indices of the bits in which two genomes differ to `indices`; return the count."""
    count = 0
    for word_index in range(genomes.shape[1]):
        difference = genomes[slot, word_index] ^ genomes[other_slot, word_index]
        count = append_set_bits(difference, 64 * word_index, indices, count)
    return count


@inlined
def copy_row(array: np.ndarray, source: int, target: int) -> None:
    """Assign `array[target] = array[source]` without the cost of creating views."""
    for column in range(array.shape[1]):
        array[target, column] = array[source, column]


@inlined
def make_low_mask(n_bits: int) -> np.uint64:
    """Return a word whose lowest `n_bits` bits are set. `n_bits` is clipped to [0, 64]."""
    return ~np.uint64(0) if n_bits >= 64 else (ONE << np.uint64(max(n_bits, 0))) - ONE
