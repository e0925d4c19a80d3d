"""Reference implementations of LSSm, LSBo, LDIS, FCNN, RMHC and CHC, on a full distance matrix.

Each `run_*` function returns the selected row indices as an ascending list.
"""

from math import sqrt

import numpy as np

from naive.classical import compute_distance_matrix


def compute_local_sets(distances, y, rows):
    """Return a dict of the local set of each of `rows`, and a list of their nearest enemies."""
    sets, enemies = {}, []
    for row in rows:
        row_distances = distances[row]
        enemy = min(
            (r for r in rows if y[r] != y[row]), key=row_distances.__getitem__, default=None
        )
        radius = np.inf if enemy is None else row_distances[enemy]
        sets[row] = {other for other in rows if other != row and row_distances[other] < radius}
        enemies.append(enemy)
    return sets, enemies


def select_lssm_rows(distances, y):
    sets, enemies = compute_local_sets(distances, y, range(len(y)))
    return [
        row
        for row in sets
        if sum(row in local_set for local_set in sets.values()) >= enemies.count(row)
    ]


def run_lssm(X, y):
    return select_lssm_rows(compute_distance_matrix(X).tolist(), y.tolist())


def run_lsbo(X, y):
    distances = compute_distance_matrix(X).tolist()
    y = y.tolist()
    selected = set()
    sets, _ = compute_local_sets(distances, y, select_lssm_rows(distances, y))
    for row in sorted(sets, key=lambda row: len(sets[row])):
        if not sets[row] & selected:
            selected.add(row)
    return sorted(selected)


def run_ldis(X, y, k=3):
    selected = []
    for label in set(y):
        rows = np.flatnonzero(y == label).tolist()
        distances = compute_distance_matrix(X[rows]).tolist()
        means = [sum(map(sqrt, row_distances)) / len(rows) for row_distances in distances]
        for index, row_distances in enumerate(distances):
            others = sorted(
                set(range(len(rows))) - {index}, key=lambda other: (row_distances[other], other)
            )
            if not any(means[other] < (1 - 1e-9) * means[index] for other in others[:k]):
                selected.append(rows[index])
    return sorted(selected)


def run_fcnn(X, y):
    distances = compute_distance_matrix(X).tolist()
    selected = []
    new_rows = []
    for label in set(y):
        rows = np.flatnonzero(y == label)
        distances_to_mean = np.square(X[rows] - X[rows].mean(axis=0)).sum(axis=1)
        new_rows.append(
            int(rows[np.isclose(distances_to_mean, distances_to_mean.min(), 1e-11, 1e-20).argmax()])
        )
    while new_rows:
        selected = sorted(selected + new_rows)
        enemies = {}
        for row in sorted(set(range(len(y))) - set(selected)):
            prototype = min(selected, key=distances[row].__getitem__)
            if y[prototype] != y[row]:
                enemies.setdefault(prototype, []).append(row)
        new_rows = [
            min(voronoi_enemies, key=distances[prototype].__getitem__)
            for prototype, voronoi_enemies in enemies.items()
        ]
    return selected


def make_error_counter(X, y, leave_one_out):
    """Return a function that counts the errors of 1-NN on a subset of row indices."""
    distances = compute_distance_matrix(X)
    if leave_one_out:
        np.fill_diagonal(distances, np.inf)

    def count_errors(rows):
        if not len(rows):
            return len(y)
        rows = np.sort(rows)
        subset_distances = distances[:, rows]
        return int(
            (
                (y[rows[subset_distances.argmin(axis=1)]] != y)
                | np.isinf(subset_distances.min(axis=1))
            ).sum()
        )

    return count_errors


def run_rmhc(count_errors, y, class_counts, n_evaluations, seed, min_per_class=1):
    """Start from `class_counts` random rows, and keep at least `min_per_class` per class."""
    random_state = np.random.RandomState(seed)
    members = []
    for label, count in enumerate(class_counts):
        members += random_state.permutation(np.flatnonzero(y == label))[:count].tolist()
    non_members = sorted(set(range(len(y))) - set(members))
    min_errors = count_errors(members)
    for _ in range(n_evaluations):
        removed_index, added_index = random_state.randint([len(members), len(non_members)])
        candidate = members.copy()
        candidate[removed_index] = non_members[added_index]
        if (np.bincount(y[candidate], minlength=len(class_counts)) < min_per_class).any():
            continue
        n_errors = count_errors(candidate)
        if n_errors < min_errors:
            non_members[added_index] = members[removed_index]
            members = candidate
            min_errors = n_errors
    return sorted(members)


def run_chc(count_errors, n_rows, population_size, n_evaluations, seed, weight=0.5):
    """Evolve a population of (fitness, genome) pairs, with the same random draws as `CHC`."""

    def score_genome(genome):
        return (
            weight * count_errors(np.flatnonzero(genome)) + (1 - weight) * genome.sum()
        ) / n_rows, genome

    random_state = np.random.RandomState(seed)
    population = list(
        map(score_genome, random_state.randint(2, size=(population_size, n_rows), dtype=bool))
    )
    n_evaluated = population_size
    threshold = n_rows // 4
    while n_evaluated < n_evaluations:
        children = []
        if threshold < 0:
            population = population[:1]
            threshold = int(0.35 * 0.65 * n_rows)
            for _ in range(population_size - 1):
                uniforms = random_state.random_sample(n_rows)
                children.append(np.where(uniforms < 0.35, uniforms < 0.35 * 0.05, population[0][1]))
        else:
            threshold = min(threshold, max(genome.sum() for _, genome in population))
            order = random_state.permutation(population_size)
            for first_parent, second_parent in zip(order[::2], order[1::2], strict=False):
                children += apply_half_uniform_crossover(
                    population[first_parent][1],
                    population[second_parent][1],
                    threshold,
                    random_state,
                )
        n_evaluated += len(children)
        children = list(map(score_genome, children))
        worst_fitness = max(fitness for fitness, _ in population)
        if len(population) == population_size and not any(
            fitness < worst_fitness for fitness, _ in children
        ):
            threshold -= 1
        population = sorted(population + children, key=lambda individual: individual[0])[
            :population_size
        ]
    return np.flatnonzero(min(population, key=lambda individual: individual[0])[1]).tolist()


def apply_half_uniform_crossover(first_parent, second_parent, threshold, random_state):
    """Return two children, or none if half the Hamming distance is at most `threshold`."""
    bits = np.flatnonzero(first_parent != second_parent)
    if len(bits) // 2 <= threshold:
        return []
    draws = sorted(zip(random_state.random_sample((len(bits), 2)).tolist(), bits, strict=True))
    first_child, second_child = first_parent.copy(), second_parent.copy()
    for (_, uniform), bit in draws[: len(bits) // 2]:
        first_child[bit], second_child[bit] = (
            second_parent[bit] and uniform < 0.25,
            first_parent[bit] and uniform < 0.25,
        )
    return [first_child, second_child]
