"""Tests of the operators of the paper's GA, and of the pool of shared results."""

from itertools import pairwise

import numpy as np
import pytest
from statistical import (
    Measured,
    assert_between,
    assert_close,
    assert_mean_close,
    get_seed,
    get_seeds,
)

from densel.algorithms.genetic.pool import allocate_entry, make_pool, release_unused_entries
from densel.algorithms.genetic.tournament import evolve
from densel.jit.bits import pack_bits, unpack_bits
from densel.jit.decorators import kernel

N_BITS, POPULATION_SIZE = 200, 50


def record_generations(seed, generation_count):
    """Return a copy of each generation of a GA run, whose random fitness preserves diversity."""
    random_state = np.random.RandomState(seed)
    snapshots = []

    def evaluate(population):
        population.fitness[population.children] = random_state.rand(POPULATION_SIZE)
        copies = [array.copy() for array in population]
        snapshots.append(type(population)(unpack_bits(copies[0], N_BITS), *copies[1:]))

    evolve(evaluate, N_BITS, POPULATION_SIZE, generation_count, random_state)
    return snapshots


@pytest.fixture(scope="module")
def generations():
    return record_generations(get_seed(), 200)


def test_unpack_bits_inverts_pack_bits():
    masks = np.random.RandomState(0).rand(3, 130) < 0.5
    np.testing.assert_array_equal(unpack_bits(pack_bits(masks), 130), masks)


def test_initial_bits_are_set_with_probability_one_half(generations):
    first = generations[0]
    assert_close(first.genomes[first.children].mean(), 0.5, 0.5 / np.sqrt(POPULATION_SIZE * N_BITS))


def test_default_mutation_flips_one_bit_per_child_on_average(generations):
    flips = n_shared_bits = 0
    for population in generations[1:]:
        first_parent, second_parent = population.genomes[population.parent_pairs.T]
        n_shared_bits += (first_parent == second_parent).sum()
        flips += (
            (first_parent == second_parent)
            & (population.genomes[population.children] != first_parent)
        ).sum()
    rate = 1 / N_BITS
    assert_close(flips / n_shared_bits, rate, np.sqrt(rate * (1 - rate) / n_shared_bits))


@pytest.mark.interpreted
@pytest.mark.parametrize("rate", [0, 0.1, 1])
def test_fraction_of_flipped_bits_matches_mutation_rate(rate):
    flipped = []

    def evaluate(population):
        population.fitness[population.children] = 0
        genomes = unpack_bits(population.genomes, N_BITS)
        first_parent, second_parent = genomes[population.parent_pairs.T]
        flipped.append(
            (genomes[population.children] != first_parent)[first_parent == second_parent]
        )

    evolve(
        evaluate, N_BITS, POPULATION_SIZE, 10, np.random.RandomState(get_seed()), mutation_rate=rate
    )
    flips = np.concatenate(flipped[1:])
    assert_close(flips.mean(), rate, np.sqrt(rate * (1 - rate) / len(flips)))


def count_parent_switches(seed):
    """For each child of dissimilar parents, count the changes of source parent along its bits."""
    switches = []
    for population in record_generations(seed, 11)[1:]:
        for child, (near_parent, far_parent) in zip(
            population.children, population.parent_pairs, strict=True
        ):
            differing = population.genomes[near_parent] != population.genomes[far_parent]
            from_far_parent = (population.genomes[child] != population.genomes[near_parent])[
                differing
            ]
            if differing.sum() > 60:
                switches.append(np.count_nonzero(np.diff(from_far_parent)))
                assert from_far_parent.sum() <= differing.sum() / 2 + 4
    return np.array(switches)


def test_two_point_crossover_applies_to_90_percent_of_pairs():
    runs = [count_parent_switches(seed) for seed in get_seeds(10)]
    # Mutation adds one or two switches to some children.
    assert np.median(np.concatenate(runs)) == 2
    uncrossed_fractions = [np.mean(switches == 0) for switches in runs]
    assert_between(uncrossed_fractions, Measured(0.067, 0.016), low=0.03, high=0.15)


def test_parent_ranks_match_binary_tournament_selection(generations):
    for population in generations[1:]:
        assert set(population.parent_pairs.ravel()) <= set(population.parent_slots)
        assert set(population.children).isdisjoint(population.parent_slots)
    ranks = [
        (
            population.fitness[population.parent_slots]
            < population.fitness[population.parent_pairs[:, :1]]
        ).mean()
        for population in generations[1:]
    ]
    # The expected fraction of the parents that are fitter than the better of two independent draws.
    assert_mean_close(
        ranks, (POPULATION_SIZE - 1) * (2 * POPULATION_SIZE - 1) / (6 * POPULATION_SIZE**2)
    )


def test_elitism_retains_best_parent_and_best_child(generations):
    for before, after in pairwise(generations[1:]):
        for slots in (before.parent_slots, before.children):
            assert slots[before.fitness[slots].argmin()] in after.parent_slots
        assert len(set(after.parent_slots) & set(before.children)) == POPULATION_SIZE - 1


@kernel
def allocate_entries(entry_indices, free_entries, parent_slots, allocated):
    """Release the unused entries, then fill `allocated` with new entries of component 1."""
    release_unused_entries(entry_indices, free_entries, parent_slots)
    for index in range(len(allocated)):
        allocated[index] = allocate_entry(free_entries, 1)


@pytest.mark.interpreted
def test_pool_allocates_lowest_entries_unused_by_parents():
    entry_indices, free_entries = make_pool(100, 2)
    entry_indices[:3] = [[1, 5], [2, 64], [3, 7]]
    allocated = np.zeros(80, dtype=np.int64)
    allocate_entries(entry_indices, free_entries, np.array([0, 1]), allocated)
    assert allocated.tolist() == [entry for entry in range(1, 83) if entry not in (5, 64)]
