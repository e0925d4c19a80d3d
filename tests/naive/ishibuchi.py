"""Reference implementation of Ishibuchi's fitness and genetic algorithm, following the slides."""

import numpy as np

from naive.classical import compute_distance_matrix


def count_correct(X, y, column_mask, row_mask, measure):
    """Return g, the number of rows that 1-NN on the masked rows and columns gets correct."""
    distances = compute_distance_matrix(X[:, column_mask])
    distances[:, ~row_mask] = np.inf
    if measure == "B":
        np.fill_diagonal(distances, np.inf)
    return np.sum((y[distances.argmin(axis=1)] == y) & np.isfinite(distances.min(axis=1)))


def compute_fitness(X, y, feature_mask, row_mask, measure, weights=(5, 1, 1), feature_widths=1):
    """Return the weighted g minus the cost of the selection, or -inf if a mask is empty."""
    if not (feature_mask.any() and row_mask.any()):
        return -np.inf
    g = count_correct(X, y, np.repeat(feature_mask, feature_widths), row_mask, measure)
    return weights[0] * g - (weights[1] * feature_mask.sum() + weights[2] * row_mask.sum())


def run_ga(X, y, measure, population_size, n_generations, rng):
    """Return the best fitness of each generation, of shape (n_generations + 1,)."""
    n_features = X.shape[1]

    def select_survivors(genomes):
        scores = np.array(
            [compute_fitness(X, y, *np.split(genome, [n_features]), measure) for genome in genomes]
        )
        order = np.argsort(-scores, kind="stable")[:population_size]
        return genomes[order], scores[order[0]]

    initial_genomes = rng.random((population_size, n_features + len(y))) < 0.5
    population, best_fitness = select_survivors(initial_genomes)
    history = [best_fitness]
    for _ in range(n_generations):
        children = []
        for _ in range(population_size // 2):
            parent_a, parent_b = population[rng.choice(population_size, 2, replace=False)]
            swap = rng.random(len(parent_a)) < 0.5
            for child in (np.where(swap, parent_b, parent_a), np.where(swap, parent_a, parent_b)):
                rates = np.where(child, 0.1, 0.01)
                rates[:n_features] = 0.01
                children.append(child ^ (rng.random(len(child)) < rates))
        population, best_fitness = select_survivors(np.vstack([children, population]))
        history.append(best_fitness)
    return np.array(history)
