"""Reference implementations of CNN, ENN, DROP3 and ICF, on a full distance matrix.

Each `run_*` function returns the selected row indices as an ascending list.
"""

import numpy as np


def compute_distance_matrix(X):
    """Return the pairwise squared distances of the rows of `X`, rounded to 30 significant bits."""
    fraction, exponent = np.frexp(sum((column[:, None] - column) ** 2 for column in X.T))
    return np.ldexp(np.round(fraction * 2**30), exponent - 30)


def find_nearest(distances, row, candidates, k):
    """Return the `k` `candidates` nearest to `row`, excluding it. Ties go to the lower index."""
    others = np.array(sorted(set(candidates) - {row}), dtype=int)
    return others[np.argsort(distances[row, others], kind="stable")[:k]].tolist()


def is_classified_correctly(y, row, neighbours):
    """Return 1 if the majority label of `neighbours` is the label of `row`, else 0."""
    return int(len(neighbours) > 0 and np.bincount(y[neighbours]).argmax() == y[row])


def compute_enemy_distance(distances, y, row, candidates):
    """Return the squared distance from `row` to the nearest candidate of another class."""
    return min(
        (distances[row, other] for other in candidates if y[other] != y[row]), default=np.inf
    )


def run_cnn(X, y):
    distances = compute_distance_matrix(X)
    selected = [0]
    previous_size = 0
    while len(selected) > previous_size:
        previous_size = len(selected)
        for row in range(len(y)):
            if row not in selected and not is_classified_correctly(
                y, row, find_nearest(distances, row, selected, 1)
            ):
                selected.append(row)
    return sorted(selected)


def run_enn(X, y, k=3):
    distances = compute_distance_matrix(X)
    rows = range(len(y))
    return [
        row
        for row in rows
        if is_classified_correctly(y, row, find_nearest(distances, row, rows, k))
    ]


def run_drop3(X, y, k=3):
    distances = compute_distance_matrix(X)
    selected = run_enn(X, y, k)
    visit_order = sorted(
        selected, key=lambda row: (compute_enemy_distance(distances, y, row, selected), row)
    )[::-1]
    neighbour_order = np.argsort(distances, axis=1, kind="stable")

    def count_correct(subset):
        is_usable = np.isin(neighbour_order, subset) & (
            neighbour_order != np.arange(len(y))[:, None]
        )
        return sum(
            is_classified_correctly(y, row, neighbour_order[row][is_usable[row]][:k])
            for row in range(len(y))
        )

    n_correct = count_correct(selected)
    for row in visit_order:
        reduced_subset = [other for other in selected if other != row]
        n_correct_without = count_correct(reduced_subset)
        if n_correct_without >= n_correct:
            selected, n_correct = reduced_subset, n_correct_without
    return selected


def run_drop3_tovias(X, y, k=3):
    distances = compute_distance_matrix(X)
    rows = range(len(y))
    selected = run_enn(X, y, k)
    neighbour_lists = [find_nearest(distances, row, rows, len(y)) for row in rows]
    associates = [
        [other for other in rows if row in neighbour_lists[other][: k + 1]] for row in rows
    ]
    for row in sorted(selected, key=lambda row: compute_enemy_distance(distances, y, row, rows)):
        gain = 0
        for other in associates[row]:
            gain += is_classified_correctly(
                y,
                other,
                [neighbour for neighbour in neighbour_lists[other][: k + 1] if neighbour != row],
            )
            gain -= is_classified_correctly(y, other, neighbour_lists[other][:k])
        if gain >= 0:
            selected.remove(row)
            for other in associates[row]:
                neighbour_lists[other] = [
                    neighbour for neighbour in neighbour_lists[other] if neighbour != row
                ]
                if len(neighbour_lists[other]) >= k:
                    associates[neighbour_lists[other][k - 1]].append(other)
    return selected


def run_icf(X, y, k=3, variant="brighton"):
    distances = compute_distance_matrix(X)
    selected = run_enn(X, y, k)
    while True:
        enemies = selected if variant == "brighton" else range(len(y))
        radii = np.array([compute_enemy_distance(distances, y, row, enemies) for row in selected])
        local_sets = (distances[np.ix_(selected, selected)] < radii[:, None]) | np.eye(
            len(selected), dtype=bool
        )
        sizes, coverage = local_sets.sum(axis=1), local_sets.sum(axis=0)
        removed_mask = sizes > coverage if variant == "brighton" else coverage > sizes
        if not removed_mask.any():
            return selected
        selected = [
            row for row, is_removed in zip(selected, removed_mask, strict=True) if not is_removed
        ]
