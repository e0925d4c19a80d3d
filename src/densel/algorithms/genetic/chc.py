"""Eshelman's CHC algorithm, with KEEL's bias toward sparse genomes for instance selection."""

from collections.abc import Callable

import numpy as np
from tqdm import tqdm

# The next three values are KEEL's defaults.
_TRANSFER_PROBABILITY = 0.25
"""The probability that a set bit which crossover clears in one child is set in the other."""
_RESTART_FRACTION = 0.35
"""The fraction of the best genome's bits that a restart resamples."""
_RESTART_SET_PROBABILITY = 0.05
"""The probability that a resampled bit is set."""


def evolve_chc(
    evaluate: Callable[[np.ndarray], np.ndarray],
    n_bits: int,
    population_size: int,
    n_evaluations: int,
    random_state: np.random.RandomState,
    verbose: bool = False,
) -> tuple[np.ndarray, float]:
    """Minimise `evaluate`, and return the best genome, of shape (n_bits,), and its fitness.

    `evaluate` maps boolean genomes of shape (n_genomes, n_bits) to fitness values of shape
    (n_genomes,). The search ends after the generation that reaches `n_evaluations`.
    """
    genomes = random_state.randint(2, size=(population_size, n_bits), dtype=bool)
    fitness = evaluate(genomes)
    n_evaluated = population_size
    threshold = n_bits // 4
    with tqdm(total=n_evaluations, disable=not verbose, unit="evaluation") as progress_bar:
        while n_evaluated < n_evaluations:
            if threshold < 0:
                children = _draw_restart_genomes(genomes[0], population_size - 1, random_state)
                genomes = genomes[:1]
                fitness = fitness[:1]
                threshold = int(_RESTART_FRACTION * (1 - _RESTART_FRACTION) * n_bits)
            else:
                # No pair can mate at a higher threshold, so skip those childless generations.
                threshold = min(threshold, int(_count_set_bits(genomes).max()))
                children = _apply_crossover(genomes, threshold, random_state)
            n_parents = len(fitness)
            fitness = np.concatenate([fitness, evaluate(children)])
            survivors = np.argsort(fitness, kind="stable")[:population_size]
            genomes = np.concatenate([genomes, children])[survivors]
            fitness = fitness[survivors]
            if survivors.max() < n_parents:  # No child survived.
                threshold -= 1
            n_evaluated += len(children)
            progress_bar.update(min(n_evaluated, n_evaluations) - progress_bar.n)
    return genomes[fitness.argmin()], float(fitness.min())


def _apply_crossover(
    genomes: np.ndarray, threshold: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Pair `genomes` at random, and return the children of half-uniform crossover.

    A pair has two children if half of its Hamming distance exceeds `threshold`, and otherwise
    none. The result has shape (n_children, n_bits).
    """
    n_genomes, n_bits = genomes.shape
    pairs = genomes[random_state.permutation(n_genomes)[: n_genomes // 2 * 2].reshape(-1, 2)]
    differing_mask = pairs[:, 0] != pairs[:, 1]
    distances = _count_set_bits(differing_mask)
    is_mating = distances // 2 > threshold
    children = pairs[is_mating]
    distances = distances[is_mating]
    pair_indices, bits = np.divmod(np.flatnonzero(differing_mask[is_mating]), n_bits)
    uniforms = random_state.random_sample((len(bits), 2))
    # Each pair exchanges the half of its differing bits that have the lowest first variate.
    ranks = np.arange(len(bits)) - (distances.cumsum() - distances)[pair_indices]
    exchanged = np.argsort(pair_indices + uniforms[:, 0])[ranks < distances[pair_indices] // 2]
    pair_indices, bits = pair_indices[exchanged], bits[exchanged]
    is_transferred = uniforms[exchanged, 1:] < _TRANSFER_PROBABILITY
    children[pair_indices, :, bits] = ~children[pair_indices, :, bits] & is_transferred
    return children.reshape(-1, n_bits)


def _draw_restart_genomes(
    best_genome: np.ndarray, n_genomes: int, random_state: np.random.RandomState
) -> np.ndarray:
    """Return `n_genomes` copies of `best_genome`, each with a random part of its bits resampled."""
    uniforms = random_state.random_sample((n_genomes, len(best_genome)))
    resampled_bits = uniforms < _RESTART_FRACTION * _RESTART_SET_PROBABILITY
    return np.where(uniforms < _RESTART_FRACTION, resampled_bits, best_genome)


def _count_set_bits(genomes: np.ndarray) -> np.ndarray:
    """Return the number of True values in each row of `genomes`."""
    # Packing first is several times faster than summing the booleans.
    return np.bitwise_count(np.packbits(genomes, axis=1)).sum(axis=1, dtype=np.int64)
