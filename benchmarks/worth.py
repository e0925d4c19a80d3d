"""Scores of subsets of large real tables, against random samples and the peers.

Name the parts to run, or none for all. RepresentativeSampler was tuned on the development
tables at these sizes. docs/choosing.md says how the held-out ones were used.
"""

import ast
import sys
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from large_tables import CONTINUOUS, DEVELOPMENT, HELD_OUT
from lightgbm import LGBMClassifier
from scipy.stats import spearmanr
from scoring import (
    BOOSTER,
    PEERS,
    measure_methods,
    prepare_table,
    print_table,
    select_random,
    select_with_densel,
    summarize_gains,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    StratifiedKFold,
    StratifiedShuffleSplit,
    cross_val_score,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier

from densel import RepresentativeSampler, RepresentativeSplit, StratifiedSampler

METHODS = {**PEERS, "densel": select_with_densel}
# The tables with few classes, on which many boosters can be trained quickly.
FEW_CLASS_TABLES = {
    name: load_table
    for name, load_table in (DEVELOPMENT | HELD_OUT).items()
    if name not in ("letter", "kr-vs-k", "fars")
}


def select_streamed(X, Z, y, size, seed):
    """Select from ten partitions of a table that is sorted by class."""
    order = np.argsort(y, kind="stable")
    parts = [(X.iloc[rows], y[rows]) for rows in np.array_split(order, 10)]
    sampler = RepresentativeSampler(size=size, task="classification", random_state=seed + 2)
    return order[sampler.fit_parts(parts).sample_indices_]


def select_with_irrelevant_features(X, Z, y, size, seed):
    """Select with 30 more columns of random numbers, and 10 of 80 random categories."""
    rng = np.random.default_rng(seed)
    numbers = pd.DataFrame(rng.normal(size=(len(y), 30)), X.index).add_prefix("number")
    categories = pd.DataFrame(rng.integers(80, size=(len(y), 10)), X.index, dtype="category")
    return select_with_densel(
        pd.concat([X, numbers, categories.add_prefix("word")], axis=1), Z, y, size, seed
    )


def measure_1000_rows():
    methods = METHODS | {
        "densel, streamed": select_streamed,
        "densel, irrelevant features": select_with_irrelevant_features,
    }
    for table_set, tables in (("Development", DEVELOPMENT), ("Held out", HELD_OUT)):
        summary, gains = summarize_gains(measure_methods(tables, methods))
        print_table(f"{table_set}: gains over 1,000 random rows", summary)
        for column in ("mean", "log-loss"):
            print_table(f"{table_set}: {column} by table", gains[column].unstack(sort=False))


def measure_4000_rows():
    scores = measure_methods(HELD_OUT, METHODS, 4000, multiples=(2,))
    print_table("Held out: gains over 4,000 random rows", summarize_gains(scores)[0])


def measure_regression():
    scores = measure_methods(CONTINUOUS, METHODS, multiples=(2,), classes=False).drop(
        columns="seconds"
    )
    changes = 100 * (scores.div(scores.loc["random"], level=1) - 1)
    summary = changes.groupby(level=0, sort=False).mean()
    print_table("RMSE against 1,000 random rows, %", summary.assign(mean=summary.mean(axis=1)))


def measure_tuning():
    """Compare cross-validation on a subset of 1,000 rows with test scores, for six boosters."""
    grid = [{"num_leaves": n, "learning_rate": r} for n, r in product((3, 8, 31), (0.04, 0.2))]
    folds, records = StratifiedKFold(4, shuffle=True, random_state=0), {}
    for table, load_table in FEW_CLASS_TABLES.items():
        X, Z, y, *test = prepare_table(*load_table())
        for (name, select_rows), seed in product(
            {"random": select_random, "densel": select_with_densel}.items(), (0, 1)
        ):
            rows = select_rows(X, Z, y, 1000, seed)
            models = [LGBMClassifier(**BOOSTER | settings) for settings in grid]
            cv_scores = np.array(
                [cross_val_score(m, Z[rows], y[rows], cv=folds).mean() for m in models]
            )
            test_scores = np.array([m.fit(Z[rows], y[rows]).score(*test) for m in models])
            records[name, table, seed] = {
                "optimism": 100 * (cv_scores - test_scores).mean(),
                "rank correlation": spearmanr(cv_scores, test_scores)[0],
                "cost of the choice": 100 * (test_scores.max() - test_scores[cv_scores.argmax()]),
            }
    means = pd.DataFrame(records).T.groupby(level=[0, 1], sort=False).mean()
    print_table(
        "Cross-validation inside the subset, points", means.groupby(level=0, sort=False).mean()
    )
    print_table("Optimism by table", means["optimism"].unstack(sort=False))


def measure_splits():
    """Print the mean and spread of test accuracy over 30 splits of 3,000 rows."""
    models = {
        "booster": LGBMClassifier(**BOOSTER | {"n_estimators": 30}),
        "linear": LogisticRegression(),
        "kNN": KNeighborsClassifier(9, algorithm="brute"),
    }
    records = {}
    for table, load_table in FEW_CLASS_TABLES.items():
        X, Z, y = (array[:3000] for array in prepare_table(*load_table())[:3])
        representative_cv = list(RepresentativeSplit(30, random_state=0).split(X, y))
        baseline_cv = StratifiedShuffleSplit(30, test_size=0.2, random_state=0)
        for name, model in models.items():
            scores, baseline_scores = (
                100 * cross_val_score(model, Z, y, cv=cv) for cv in (representative_cv, baseline_cv)
            )
            records[name, table] = {
                "spread / random's": scores.std() / baseline_scores.std(),
                "optimism, points": scores.mean() - baseline_scores.mean(),
            }
    summary = pd.DataFrame(records).T.groupby(level=0, sort=False).agg(["mean", "sem"])
    print_table("RepresentativeSplit against stratified random splits", summary)


def load_docstring_table():
    """Return a split of the TF-IDF of docstrings' first 40 words, labelled by their library."""
    documented_node = ast.FunctionDef | ast.ClassDef
    texts = {
        " ".join(docstring.split()[:40]): library
        for library in ("dask", "matplotlib", "numba", "pandas", "scipy", "sklearn")
        for path in sorted(Path(find_spec(library).origin).parent.rglob("*.py"))
        if "tests" not in path.parts
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, documented_node) and (docstring := ast.get_docstring(node))
    }
    X = TfidfVectorizer(min_df=2, sublinear_tf=True).fit_transform(list(texts))
    return train_test_split(X, np.array(list(texts.values())), random_state=0)


def compute_text_accuracies(sampler, X, X_test, y, y_test):
    """Yield the accuracy of logistic regression at two values of C, for three seeds."""
    for seed in range(3):
        subset = sampler.set_params(random_state=seed).fit_resample(X, y)
        models = {f"C={C}": LogisticRegression(C=C).fit(*subset) for C in (1, 20)}
        yield {C: 100 * model.score(X_test, y_test) for C, model in models.items()}


def measure_text():
    table = load_docstring_table()
    samplers = {
        "random": StratifiedSampler(size=0.1),
        "random x2": StratifiedSampler(size=0.2),
        "densel": RepresentativeSampler(size=0.1),
    }
    means = {
        name: pd.DataFrame(compute_text_accuracies(s, *table)).mean()
        for name, s in samplers.items()
    }
    print_table(f"Accuracy from a tenth of {table[0].shape}", pd.DataFrame(means).T)


if __name__ == "__main__":
    parts = {
        "thousand": measure_1000_rows,
        "four_thousand": measure_4000_rows,
        "regression": measure_regression,
        "tuning": measure_tuning,
        "split": measure_splits,
        "text": measure_text,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
