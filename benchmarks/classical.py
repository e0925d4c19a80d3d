"""The classical and newer samplers on MGT, against imbalanced-learn and reference code.

One thread. The references are those of tests/naive: Python loops over a NumPy distance matrix,
and for RMHC and CHC a fit of scikit-learn's 1-NN for each subset. `newer` runs only that part.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from imblearn.under_sampling import CondensedNearestNeighbour, EditedNearestNeighbours
from sklearn.neighbors import KNeighborsClassifier
from tabulate import tabulate
from threadpoolctl import threadpool_limits
from timing import measure_cpu_seconds

from densel import CHC, CNN, DROP3, ENN, FCNN, ICF, LDIS, RMHC, LSBo, LSSm
from densel.preprocessing.scaling import scale_features
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import fetch_all

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from naive import newer_methods as reference

# imbalanced-learn's CNN takes minutes on all of MGT, and so do the references.
CNN_ROWS = 2_000
RULE_ROWS = 4_000
SEARCH_ROWS = 1_000


def compare_with_imbalanced_learn(data, order):
    y = data.labels[order]
    peer_enn = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode")
    peer_cnn = CondensedNearestNeighbour(random_state=0)
    cases = [
        ("CNN", CNN, CNN_ROWS, peer_cnn, 1),
        ("CNN", CNN, len(y), None, 0),
        ("ENN", ENN, len(y), peer_enn, 3),
        ("DROP3", DROP3, len(y), None, 0),
        ("ICF", ICF, len(y), None, 0),
        ("ICF, tovias", partial(ICF, variant="tovias"), len(y), None, 0),
    ]
    lines = []
    for scaling, X in {"unscaled": data.features, "scaled": scale_features(data.features)}.items():
        for name, sampler, n_rows, peer, peer_repeats in cases:
            table = X[order[:n_rows]], y[:n_rows]
            densel_seconds = measure_cpu_seconds(sampler(scale=False).fit, *table, repeats=3)
            peer_seconds = (
                measure_cpu_seconds(peer.fit_resample, *table, repeats=peer_repeats)
                if peer
                else None
            )
            lines.append(
                (
                    name,
                    scaling,
                    n_rows,
                    densel_seconds,
                    peer_seconds,
                    peer_seconds and peer_seconds / densel_seconds,
                )
            )
    headings = ("Sampler", "MGT", "Rows", "densel (s)", "imbalanced-learn (s)", "Ratio")
    print(tabulate(lines, headings, "pipe", floatfmt=("", "", "", ".3f", ".3f", ".1f")))


def make_error_counter(X, y, leave_one_out):
    def count_errors(rows):
        if len(rows) < 2:
            return len(y)
        model = KNeighborsClassifier(1).fit(X[rows], y[rows])
        y_pred = model.predict(X)
        if leave_one_out:
            y_pred[rows] = model.predict(None)
        return int((y_pred != y).sum())

    return count_errors


def run_reference_rmhc(X, y):
    counts = np.round(0.1 * np.bincount(y)).astype(int)
    return reference.run_rmhc(
        make_error_counter(X, y, False), y, counts, RMHC().n_evaluations, seed=0
    )


def run_reference_chc(X, y):
    sizes = len(y), CHC().population_size, CHC().n_evaluations
    return reference.run_chc(make_error_counter(X, y, True), *sizes, seed=0)


def compare_with_references(data, order):
    X, y = scale_features(data.features)[order], data.labels[order]
    cases = [
        (LSSm(), reference.run_lssm, RULE_ROWS),
        (LSBo(), reference.run_lsbo, RULE_ROWS),
        (LDIS(), reference.run_ldis, RULE_ROWS),
        (FCNN(), reference.run_fcnn, RULE_ROWS),
        (RMHC(random_state=0), run_reference_rmhc, SEARCH_ROWS),
        (CHC(random_state=0), run_reference_chc, SEARCH_ROWS),
    ]
    lines = []
    for sampler, reference_function, n_rows in cases:
        table = X[:n_rows], y[:n_rows]
        densel_seconds = measure_cpu_seconds(sampler.set_params(scale=False).fit, *table, repeats=3)
        peer_seconds, full_table_seconds = (
            measure_cpu_seconds(reference_function, *table),
            measure_cpu_seconds(sampler.fit, X, y),
        )
        lines.append(
            (
                type(sampler).__name__,
                n_rows,
                densel_seconds,
                peer_seconds,
                peer_seconds / densel_seconds,
                full_table_seconds,
            )
        )
    headings = ("Sampler", "Rows", "densel (s)", "Plain (s)", "Ratio", "densel, all of MGT (s)")
    print(tabulate(lines, headings, "pipe", floatfmt=("", "", ".3f", ".1f", ".0f", ".2f")))


if __name__ == "__main__":
    fetch_all(["magic"], PROCESSED_DIRECTORY)
    magic = load("magic")
    shuffled = np.random.default_rng(0).permutation(len(magic.labels))
    with threadpool_limits(1):
        if "newer" not in sys.argv:
            compare_with_imbalanced_learn(magic, shuffled)
        compare_with_references(magic, shuffled)
