"""Whole WkNN and WSVM runs, against a scikit-learn fit and prediction for each evaluation."""

import sys

import numpy as np
from scipy.stats import gmean
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from tabulate import tabulate
from timing import load_first_folds, measure_cpu_seconds

from densel import WrapperGA
from densel.algorithms.genetic.tournament import count_slots, evolve
from densel.algorithms.svm.grid import grid_search
from densel.jit.bits import unpack_bits
from densel.study.datasets import load
from densel.study.folds import derive_seed
from densel.study.protocol.catalog import CATALOG
from densel.wrappers.knn import make_knn_fitness
from densel.wrappers.svm import make_svm_fitness

POPULATION, GENERATIONS = 100, 2000
# scikit-learn gets one child of every 50th generation of the same run, and is scaled up.
SAMPLING_INTERVAL = 50


def compare_run_times(make_fitness, classifier, X, y):
    """Return the seconds of densel's whole run, scikit-learn's estimate, and their ratio."""
    genomes = []

    def run_search():
        evaluate = make_fitness()

        def evaluate_and_record(population):
            evaluate(population)
            genomes.append(population.genomes[population.children[0]].copy())

        evolve(evaluate_and_record, len(y), POPULATION, GENERATIONS, np.random.RandomState(0))

    def fit_and_predict(selected_mask):
        classifier.fit(X[selected_mask], y[selected_mask]).predict(X[~selected_mask])

    densel_seconds = measure_cpu_seconds(run_search)
    sample = [
        unpack_bits(genome, len(y))
        for genome in genomes[SAMPLING_INTERVAL // 2 :: SAMPLING_INTERVAL]
    ]
    times = [
        measure_cpu_seconds(fit_and_predict, selected_mask)
        for selected_mask in sample
        if selected_mask.sum() > 2 and np.ptp(y[selected_mask])
    ]
    peer_seconds = np.mean(times) * POPULATION * GENERATIONS
    return [densel_seconds, peer_seconds, peer_seconds / densel_seconds]


def compare_on_dataset(name, X, y):
    dataset, slots = load(name), count_slots(POPULATION)
    best_point = grid_search(dataset.features, dataset.labels, seed=derive_seed(name, "tuning"))
    C, gamma = best_point.C, best_point.gamma
    return [
        *compare_run_times(
            lambda: make_knn_fitness(X, y, 3, 0.5, slots), KNeighborsClassifier(3), X, y
        ),
        *compare_run_times(
            lambda: make_svm_fitness(X, y, C, gamma, 0.5, slots), SVC(C=C, gamma=gamma), X, y
        ),
    ]


def main(names):
    for classifier in ("knn", "svm"):
        WrapperGA(classifier=classifier, n_generations=1).fit(np.eye(20), np.arange(20) % 2)
    lines = [
        [name, len(fold.train), *compare_on_dataset(name, fold.train, fold.train_labels)]
        for name, fold in load_first_folds(names).items()
    ]
    headers = ["dataset", "rows", "WkNN s", "sklearn s", "ratio", "WSVM s", "sklearn s", "ratio"]
    print(tabulate(lines, headers, floatfmt=("", "", *(".2f", ".0f", ".0f") * 2)))
    knn, svm = gmean([line[4::3] for line in lines])
    print(f"Geometric mean: WkNN {knn:.0f}x, WSVM {svm:.0f}x")


if __name__ == "__main__":
    main(sys.argv[1:] or [name for name, entry in CATALOG.items() if not entry.large])
