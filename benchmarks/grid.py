"""The SVM grid search against GridSearchCV on the same folds, and what its row limit changes."""

import time

import numpy as np
from scipy.stats import gmean
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.svm import SVC
from tabulate import tabulate
from timing import load_first_folds, measure_cpu_seconds

from densel.algorithms.svm.grid import LOG2_C, LOG2_GAMMA, N_FOLDS, grid_search, score_grid
from densel.sampling.stratification import assign_folds

NAMES = ["iris", "glass", "heart", "sonar", "movement_libras", "pima", "vehicle", "tic-tac-toe"]
ABOVE_THE_LIMIT = ["banana", "wall-following"]
GRID = {"C": 2.0**LOG2_C, "gamma": 2.0**LOG2_GAMMA}


def compare_with_scikit_learn(X, y):
    folds = assign_folds(y, N_FOLDS)
    densel_seconds = measure_cpu_seconds(score_grid, X, y, folds, *GRID.values(), repeats=2)
    best_index = score_grid(X, y, folds, *GRID.values()).argmax()
    peer = GridSearchCV(SVC(), GRID, cv=PredefinedSplit(folds), refit=False)
    peer_seconds = measure_cpu_seconds(peer.fit, X, y)
    return [
        densel_seconds,
        peer_seconds,
        peer_seconds / densel_seconds,
        peer.cv_results_["mean_test_score"][best_index],
        peer.best_score_,
    ]


def search_with_row_limit(fold, max_rows):
    start = time.process_time()
    best_point = grid_search(fold.train_scaled, fold.train_labels, seed=0, max_rows=max_rows)
    seconds = time.process_time() - start
    model = SVC(C=best_point.C, gamma=best_point.gamma).fit(fold.train_scaled, fold.train_labels)
    return [seconds, model.score(fold.test_scaled, fold.test_labels)]


def main():
    lines = [
        [name, *compare_with_scikit_learn(fold.train_scaled, fold.train_labels)]
        for name, fold in load_first_folds(NAMES).items()
    ]
    headers = ["dataset", "densel s", "GridSearchCV s", "ratio", "our cell, by sklearn", "its best"]
    print(tabulate(lines, headers, floatfmt=("", ".3f", ".1f", ".0f", ".4f", ".4f")))
    print(f"Geometric mean: {gmean([line[3] for line in lines]):.0f}x\n")
    lines = [
        [name, *search_with_row_limit(fold, 2000), *search_with_row_limit(fold, np.inf)]
        for name, fold in load_first_folds(ABOVE_THE_LIMIT).items()
    ]
    headers = ["dataset", "2,000 rows: s", "test accuracy", "all rows: s", "test accuracy"]
    print(tabulate(lines, headers, floatfmt=("", ".1f", ".4f", ".1f", ".4f")))


if __name__ == "__main__":
    main()
