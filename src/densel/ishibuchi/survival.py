"""Ishibuchi's operators: random pairing, uniform crossover, biased mutation, elitist survival."""

from typing import NamedTuple

import numpy as np

from densel.jit.bits import ONE, draw_integer, draw_mutation_gap, draw_uniform, draw_word
from densel.jit.decorators import inlined, kernel


class GenomeSection(NamedTuple):
    """A word-aligned range of a genome's bits, and its mutation rates."""

    first_word: int
    n_bits: int
    drop_rate: float
    """The probability that a 1 becomes 0."""
    add_rate: float
    """The probability that a 0 becomes 1."""


class RankedPopulation(NamedTuple):
    """Parents and children. An individual's slot, its row in `genomes`, never changes."""

    genomes: np.ndarray
    """Packed bits, of shape (2 * population_size, n_words)."""
    fitness: np.ndarray
    """The fitness of each slot, which is maximized. NaN marks an unevaluated genome."""
    parent_slots: np.ndarray
    """In order of descending fitness."""
    child_slots: np.ndarray


def make_population(initial_genomes: np.ndarray) -> RankedPopulation:
    """Return a population with `initial_genomes` as children, and parents of fitness -inf."""
    size = len(initial_genomes)
    return RankedPopulation(
        genomes=np.pad(initial_genomes, [(0, size), (0, 0)]),
        fitness=np.repeat([np.nan, -np.inf], size),
        parent_slots=np.arange(size, 2 * size),
        child_slots=np.arange(size),
    )


@kernel
def breed_children(
    population: RankedPopulation,
    sections: tuple[GenomeSection, ...],
    crossover_rate: float,
    rng_state: np.ndarray,
) -> None:
    """Fill the child slots by crossover and mutation of random pairs of distinct parents.

    A child that equals a parent gets its fitness, and any other gets NaN.
    """
    genomes, fitness, parent_slots, child_slots = population
    size = len(parent_slots)
    for first_child in range(0, size, 2):
        rank_a = draw_integer(rng_state, size)
        rank_b = draw_integer(rng_state, size - 1)
        parent_a, parent_b = parent_slots[rank_a], parent_slots[rank_b + (rank_b >= rank_a)]
        last_child = min(first_child + 1, size - 1)
        is_crossed = draw_uniform(rng_state) < crossover_rate
        for word in range(genomes.shape[1]):
            bits_a, bits_b = genomes[parent_a, word], genomes[parent_b, word]
            swapped = (bits_a ^ bits_b) & draw_word(rng_state) if is_crossed else np.uint64(0)
            genomes[child_slots[first_child], word] = bits_a ^ swapped
            genomes[child_slots[last_child], word] = bits_b ^ swapped
        for child_index in range(first_child, last_child + 1):
            child = child_slots[child_index]
            for section in sections:
                _mutate_section(genomes, child, section, rng_state)
            fitness[child] = np.nan
            for parent in (parent_a, parent_b):
                if _is_same_genome(genomes, child, parent):
                    fitness[child] = fitness[parent]


@inlined
def insert_child(population: RankedPopulation, child_index: int) -> None:
    """Replace the least fit parent with child `child_index`, unless the child is less fit."""
    _, fitness, parent_slots, child_slots = population
    child = child_slots[child_index]
    child_fitness = fitness[child]
    rank = len(parent_slots) - 1
    if child_fitness < fitness[parent_slots[rank]]:
        return
    child_slots[child_index] = parent_slots[rank]
    # The child wins ties, so that the search can cross the plateaus of a discrete fitness.
    while rank and child_fitness >= fitness[parent_slots[rank - 1]]:
        parent_slots[rank] = parent_slots[rank - 1]
        rank -= 1
    parent_slots[rank] = child


@inlined
def _mutate_section(
    genomes: np.ndarray, slot: int, section: GenomeSection, rng_state: np.ndarray
) -> None:
    """Mutate `section` of `genomes[slot]` in place.

    Each 1 takes a random draw. The 0s to set are found by skipping geometrically distributed gaps.
    """
    log_no_add = np.log1p(-section.add_rate)
    next_bit = draw_mutation_gap(rng_state, log_no_add) - 1
    for start in range(0, section.n_bits, 64):
        word = section.first_word + (start >> 6)
        original = mutated = remaining_ones = genomes[slot, word]
        while remaining_ones:
            lowest_one = remaining_ones & ~(remaining_ones - ONE)
            # Multiplying avoids a branch that the processor cannot predict.
            mutated ^= lowest_one * np.uint64(draw_uniform(rng_state) < section.drop_rate)
            remaining_ones ^= lowest_one
        while next_bit < min(start + 64, section.n_bits):
            mutated |= (ONE << np.uint64(next_bit - start)) & ~original
            next_bit += draw_mutation_gap(rng_state, log_no_add)
        genomes[slot, word] = mutated


@inlined
def _is_same_genome(genomes: np.ndarray, slot: int, other_slot: int) -> bool:
    """Return whether `genomes[slot]` equals `genomes[other_slot]`."""
    differing_bits = np.uint64(0)
    for word in range(genomes.shape[1]):
        differing_bits |= genomes[slot, word] ^ genomes[other_slot, word]
    return not differing_bits
