"""The paper's genetic algorithm: binary tournaments, two-point crossover and elitism.

The fitness function receives each child's parents, so it can evaluate the child incrementally.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from tqdm import trange

from densel.jit.bits import (
    draw_integer,
    draw_mutation_gap,
    draw_uniform,
    flip_bit,
    make_low_mask,
    make_rng_state,
    pack_bits,
    unpack_bits,
)
from densel.jit.decorators import inlined, kernel
from densel.jit.simd import count_ones

CROSSOVER_PROBABILITY = 0.9
"""The paper's setting."""


class Population(NamedTuple):
    """The state of the GA, with `n_slots = 2 * population_size + 1` slots for individuals.

    An individual never changes its slot, so a fitness function can index its own state by slot.
    The last slot holds the empty genome, which is the parent of the first generation.
    """

    genomes: np.ndarray
    """Shape (n_slots, n_words): packed genomes, with one bit per row of the table."""
    fitness: np.ndarray
    """Shape (n_slots,): the fitness of each individual."""
    parent_slots: np.ndarray
    """Shape (population_size,): the slots of the previous generation."""
    children: np.ndarray
    """Shape (population_size,): the slots of the individuals to evaluate."""
    parent_pairs: np.ndarray
    """Shape (population_size, 2): the slots of each child's parents, the more similar one first."""


Evaluate = Callable[[Population], None]
"""A function that writes `population.fitness[population.children]`. Lower values are better."""


def count_slots(population_size: int) -> int:
    """Return the number of slots for the parents, the children and the empty genome."""
    return 2 * population_size + 1


def evolve(
    evaluate: Evaluate,
    n_bits: int,
    population_size: int,
    n_generations: int,
    random_state: np.random.RandomState,
    verbose: bool = False,
    mutation_rate: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Minimise `evaluate`, and return the best genome and the fitness history.

    The genome is a boolean array of shape (n_bits,). The history has shape (n_generations + 1,) and
    holds the best fitness of each generation, including the initial one. `mutation_rate` is the
    probability that a bit flips, by default 1 / `n_bits`.
    """
    size = population_size
    initial_genomes = pack_bits(random_state.randint(2, size=(size, n_bits), dtype=bool))
    population = Population(
        genomes=np.pad(initial_genomes, [(0, size + 1), (0, 0)]),
        fitness=np.full(count_slots(size), np.inf),
        parent_slots=np.arange(size, 2 * size),
        children=np.arange(size),
        parent_pairs=np.full((size, 2), 2 * size),
    )
    rng_state = make_rng_state(random_state)
    tournament_order = np.tile(np.arange(size), (2, 1))
    rate = 1 / n_bits if mutation_rate is None else float(mutation_rate)
    log_complement = np.float64(math.log1p(-rate) if rate < 1 else -np.inf)
    history = np.empty(n_generations + 1)
    for generation in trange(n_generations + 1, disable=not verbose, unit="generation"):
        evaluate(population)
        best_slot = _advance_generation(
            *population, n_bits, log_complement, rng_state, tournament_order
        )
        history[generation] = population.fitness[best_slot]
    return unpack_bits(population.genomes[best_slot], n_bits), history


@kernel
def _advance_generation(
    genomes: np.ndarray,
    fitness: np.ndarray,
    parent_slots: np.ndarray,
    children: np.ndarray,
    parent_pairs: np.ndarray,
    n_bits: int,
    log_complement: float,
    rng_state: np.ndarray,
    tournament_order: np.ndarray,
) -> int:
    """Make the evaluated children the parents, create their children, and return the best slot.

    The first five arrays are the fields of a `Population`, and are updated in place.

    Parameters
    ----------
    log_complement : float
        log(1 - mutation rate).
    rng_state : uint64 array of shape (1,)
        The state of the random generator.
    tournament_order : int array of shape (2, population_size)
        Two permutations of the indices into `parent_slots`, which are reshuffled here. Each column
        is one tournament.
    """
    size = len(parent_slots)
    # Elitism: the best parent replaces a random child other than the best child.
    elite_index = _find_fittest(fitness, parent_slots)
    if fitness[parent_slots[elite_index]] < np.inf:
        replaced_index = draw_integer(rng_state, size - 1)
        replaced_index += replaced_index >= _find_fittest(fitness, children)
        parent_slots[elite_index], children[replaced_index] = (
            children[replaced_index],
            parent_slots[elite_index],
        )
    for index in range(size):
        parent_slots[index], children[index] = children[index], parent_slots[index]

    for permutation in range(2):
        for index in range(size - 1, 0, -1):
            other = draw_integer(rng_state, index + 1)
            swapped_index = tournament_order[permutation, other]
            tournament_order[permutation, other] = tournament_order[permutation, index]
            tournament_order[permutation, index] = swapped_index
    for index in range(size):
        contender, other = (
            parent_slots[tournament_order[0, index]],
            parent_slots[tournament_order[1, index]],
        )
        parent_pairs[index, 0] = contender if fitness[contender] <= fitness[other] else other

    # Mutation treats all children as one bit string and draws the gaps between flips, so it needs
    # one draw per flip and none per child.
    next_mutation = draw_mutation_gap(rng_state, log_complement) - 1
    for pair in range(0, size, 2):
        first_parent, second_parent = (
            parent_pairs[pair, 0],
            parent_pairs[min(pair + 1, size - 1), 0],
        )
        start = stop = 0
        if draw_uniform(rng_state) < CROSSOVER_PROBABILITY:
            cut, other_cut = draw_integer(rng_state, n_bits), draw_integer(rng_state, n_bits)
            start, stop = min(cut, other_cut), max(cut, other_cut) + 1
        for index in range(pair, min(pair + 2, size)):
            similarity_margin = _cross_genomes(
                genomes, children[index], first_parent, second_parent, start, stop
            )
            parent_pairs[index, 0] = first_parent if similarity_margin >= 0 else second_parent
            parent_pairs[index, 1] = second_parent if similarity_margin >= 0 else first_parent
            while next_mutation < n_bits:
                flip_bit(genomes, children[index], next_mutation)
                next_mutation += draw_mutation_gap(rng_state, log_complement)
            next_mutation -= n_bits
            first_parent, second_parent = second_parent, first_parent
    return parent_slots[_find_fittest(fitness, parent_slots)]


@inlined
def _find_fittest(fitness: np.ndarray, slots: np.ndarray) -> int:
    """Return the first index into `slots`, of shape (population_size,), with the lowest fitness."""
    best_index, min_fitness = 0, np.inf
    for index in range(len(slots)):
        if fitness[slots[index]] < min_fitness:
            best_index, min_fitness = index, fitness[slots[index]]
    return best_index


@inlined
def _cross_genomes(
    genomes: np.ndarray, child: int, outer_parent: int, inner_parent: int, start: int, stop: int
) -> int:
    """Write bits [start, stop) of `inner_parent` and the rest of `outer_parent` to `child`.

    All three are slots of `genomes`, of shape (n_slots, n_words). Returns the child's Hamming
    distance to `inner_parent` minus its distance to `outer_parent`.
    """
    similarity_margin = 0
    for word in range(genomes.shape[1]):
        outer_bits = genomes[outer_parent, word]
        differing_bits = outer_bits ^ genomes[inner_parent, word]
        exchanged_bits = (
            differing_bits & make_low_mask(stop - 64 * word) & ~make_low_mask(start - 64 * word)
        )
        genomes[child, word] = outer_bits ^ exchanged_bits
        similarity_margin += count_ones(differing_bits) - 2 * count_ones(exchanged_bits)
    return similarity_margin
