"""A helper that records the fitness evaluations of a GA run."""

import numpy as np

from densel.algorithms.genetic.tournament import evolve
from densel.jit.bits import unpack_bits


def record_evaluations(evaluate, n_bits, population_size, n_generations, step=1):
    """Run the GA, and return the boolean genome and the fitness of every `step`-th child."""
    evaluations = []

    def evaluate_and_record(population):
        evaluate(population)
        genomes = unpack_bits(population.genomes[population.children], n_bits)
        evaluations.extend(zip(genomes, population.fitness[population.children], strict=True))

    evolve(evaluate_and_record, n_bits, population_size, n_generations, np.random.RandomState(0))
    return evaluations[::step]
