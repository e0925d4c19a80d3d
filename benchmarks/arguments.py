"""Strata, groups, several targets, required rows and splits. Name the parts to run, or none."""

import sys
import warnings
from functools import partial

import numpy as np
import pandas as pd
from cost import load_ratings
from large_tables import DEVELOPMENT, HELD_OUT
from lightgbm import LGBMClassifier
from scoring import BOOSTER, measure_methods, print_table, select_with_densel, summarize_gains
from sklearn.model_selection import StratifiedGroupKFold, cross_val_score
from timing import measure_cpu_seconds

from densel import RepresentativeSampler, RepresentativeSplit, StratifiedSampler


def load_user_ratings():
    table = load_ratings().dropna(subset="year")
    flags = {name: table.genres.str.contains(name) for name in ("Action", "Comedy", "Drama")}
    return table[["year", "timestamp"]].assign(**flags).astype(float), table.rating, table.userId


def measure_groups():
    """Print the error of column means in a tenth of MovieLens's ratings, as whole users."""
    X, y, user = load_user_ratings()
    columns, names = X.assign(rating=y), user.unique()

    def compute_rms_error(masks):
        means = pd.DataFrame([columns[mask].mean() for mask in masks])
        return np.sqrt(np.square(means - columns.mean()).mean())

    draws = (
        np.random.default_rng(seed).permutation(names)[: len(names) // 10] for seed in range(200)
    )
    fits = [RepresentativeSampler(random_state=seed).fit(X, y, groups=user) for seed in range(20)]
    sampler_errors = compute_rms_error(user.isin(user.iloc[fit.sample_indices_]) for fit in fits)
    print("Rows kept:", {len(fit.sample_indices_) for fit in fits}, "of", len(y))
    print_table(
        "Error of each mean, as a share of random users'",
        sampler_errors / compute_rms_error(map(user.isin, draws)),
    )


def measure_labels():
    """Print the count error of CelebA's 40 attributes in a subset of 1,000 of 20,000 rows."""
    from iterstrat.ml_stratifiers import MultilabelStratifiedShuffleSplit

    X, y = HELD_OUT["celeba"]()
    Y, records = (X.assign(y=y)[:20_000] > 0).to_numpy(), {}
    X = np.random.default_rng(0).normal(size=(len(Y), 4))
    for seed in range(3):
        peer_splitter = MultilabelStratifiedShuffleSplit(1, test_size=0.05, random_state=seed)
        subsets = {"iterative-stratification": next(peer_splitter.split(X, Y))[1]}
        for method in (StratifiedSampler, RepresentativeSampler):
            subsets[method.__name__] = (
                method(size=1000, random_state=seed).fit(X, Y).sample_indices_
            )
        for name, rows in subsets.items():
            errors = np.abs(Y[rows].sum(axis=0) - len(rows) * Y.mean(axis=0))
            records[name, seed] = {
                "rows": len(rows),
                "mean": errors.mean(),
                "largest": errors.max(),
            }
    print_table("Error in a label's rows", pd.DataFrame(records).T.groupby(level=0).mean())


def measure_growth():
    def select_grown(X, Z, y, size, seed):
        sampler = RepresentativeSampler(size=size, task="classification", random_state=seed + 2)
        return sampler.fit(X, y, keep=select_with_densel(X, Z, y, size // 2, seed)).sample_indices_

    scores = measure_methods(DEVELOPMENT, {"500, then 1,000": select_grown}, multiples=(2, 4))
    print_table("Development: gains over 1,000 random rows", summarize_gains(scores)[0])


def measure_splits():
    """Print the accuracy for a rating of 4 or more, over 40 splits by user."""
    X, y, user = load_user_ratings()
    is_small_user = user.map(user.value_counts()) <= 300
    X, y, user, scores = X[is_small_user], y[is_small_user] >= 4, user[is_small_user], {}
    folds = (StratifiedGroupKFold(shuffle=True, random_state=seed) for seed in range(8))
    splits = {
        "StratifiedGroupKFold": [pair for splitter in folds for pair in splitter.split(X, y, user)],
        "RepresentativeSplit": list(RepresentativeSplit(40, random_state=0).split(X, y, user)),
    }
    for name, cv in splits.items():
        scores[name] = 100 * cross_val_score(
            LGBMClassifier(**BOOSTER | {"n_estimators": 30}), X, y, cv=cv
        )
    print_table(
        "Test accuracy with whole users", pd.DataFrame(scores).agg(["mean", "sem", "std"]).T
    )


def measure_speed():
    """Print each argument's time over that of the plain call, for a tenth of the rows."""
    records = {}
    for n_rows in (3000, 100_000, 1_000_000):  # The first compiles.
        rng = np.random.default_rng(0)
        X = rng.normal(size=(n_rows, 10))
        y, max_key_count = X[:, 0] * X[:, 1] > rng.normal(size=n_rows), min(n_rows // 10, 100_000)
        few_keys, many_keys = (
            rng.integers(10, size=n_rows),
            rng.integers(max_key_count, size=n_rows),
        )
        fit = partial(RepresentativeSampler(random_state=0).fit, X)
        calls = {
            "10 strata": partial(fit, y, strata=few_keys),
            "a stratum for 10 rows": partial(fit, y, strata=many_keys),
            "10 groups": partial(fit, y, groups=few_keys),
            "a group for 10 rows": partial(fit, y, groups=many_keys),
            "weights": partial(fit, y, sample_weight=rng.lognormal(size=n_rows)),
            "five targets": partial(fit, np.column_stack([y, X[:, 2:6] > 1])),
            "keep": partial(fit, y, keep=np.arange(n_rows // 20)),
        }
        plain = measure_cpu_seconds(fit, y)
        records[n_rows] = {"plain, seconds": plain} | {
            n: measure_cpu_seconds(c) / plain for n, c in calls.items()
        }
        unlabelled = measure_cpu_seconds(partial(fit, strata=few_keys)) / measure_cpu_seconds(fit)
        records[n_rows]["10 strata, no target"] = unlabelled
    print_table("Time against the plain call, by rows", pd.DataFrame(records).iloc[:, 1:])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "groups": measure_groups,
        "labels": measure_labels,
        "growing": measure_growth,
        "split": measure_splits,
        "speed": measure_speed,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
