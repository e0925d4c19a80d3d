"""InstanceFeatureGA against one scikit-learn 1-NN fit and prediction an evaluation. One thread.

Both evaluate the same genomes: the best of early, middle and late generations. Ours is called
from Python here, and may not stop early. "Whole fit" is a default fit's time over its evaluations.
"""

import numpy as np
from sklearn.neighbors import KNeighborsClassifier
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds

from densel import InstanceFeatureGA
from densel.ishibuchi.fitness import compute_fitness, make_fitness_state
from densel.jit.bits import pack_bits
from densel.preprocessing.scaling import scale_features
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import fetch_all
from densel.study.experiments.ishibuchi import REAL_DATASETS

STAGES = range(0, 501, 25)


def measure_microseconds(function, repeats):
    return (
        1e6 * measure_cpu_seconds(lambda: [function() for _ in range(repeats)], repeats=2) / repeats
    )


def compare_on_dataset(name):
    data = load(name)
    X, y = scale_features(data.features), data.labels
    models = [InstanceFeatureGA(n_generations=stage, random_state=0).fit(X, y) for stage in STAGES]
    features = np.array([model.support_ for model in models])
    rows = np.array([np.isin(np.arange(len(y)), model.sample_indices_) for model in models])
    genomes = np.hstack([pack_bits(features), pack_bits(rows)])
    state = make_fitness_state(X, y, np.ones(X.shape[1], dtype=int), True, (5.0, 1.0, 1.0))

    def evaluate_with_numba():
        return [compute_fitness(state, genomes, slot, -np.inf) for slot in range(len(genomes))]

    def evaluate_with_scikit_learn():
        for columns, selected_mask in zip(features, rows, strict=True):
            view = X[:, columns]
            np.sum(
                KNeighborsClassifier(1).fit(view[selected_mask], y[selected_mask]).predict(view)
                == y
            )

    peer_time = measure_microseconds(evaluate_with_scikit_learn, 5) / len(genomes)
    densel_time = measure_microseconds(evaluate_with_numba, 200) / len(genomes)
    fit_time = measure_microseconds(lambda: models[-1].fit(X, y), 5) / (50 * 501)
    return name, peer_time, densel_time, peer_time / densel_time, fit_time, peer_time / fit_time


if __name__ == "__main__":
    fetch_all(REAL_DATASETS, PROCESSED_DIRECTORY)
    with threadpool_limits(1):
        lines = [compare_on_dataset(name) for name in REAL_DATASETS]
    headings = ("Dataset", "scikit-learn (us)", "Fitness (us)", "Ratio", "Whole fit (us)", "Ratio")
    print(tabulate(lines, headings, "pipe", floatfmt=("", ".0f", ".2f", ".0f", ".2f", ".0f")))
