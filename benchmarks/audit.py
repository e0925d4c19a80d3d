"""Distribution fidelity on difficult simulated tables, by statistics that faithful.py omits.

Each figure is the subset's root mean square error in a family of means, as a multiple of a simple
random sample's, which is known in closed form. So it should be 1 or less.

  quantiles, tails   each column's cumulative shares, and its outer 1%
  second, third      products of two and of three columns
  kernel             random Fourier features, as in the maximum mean discrepancy
  slopes, subgroups  the target times each column, and the target in each column's deciles
  target             a continuous target's cumulative shares
  loss               a held-out booster's mean loss; as one number, it is the noisiest
  losses, where      that loss's cumulative shares, and its rank times each column
  spreads            its rank times the Fourier features
  medians            whether a continuous target is above a held-out median model, times those
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from frames import METHODS, compute_losses, is_continuous, make_booster
from scipy.stats import rankdata
from scoring import print_table

N_ROWS, N_REFERENCE_ROWS = 20_000, 10_000


def simulate_table(name):
    rng, n = np.random.default_rng(list(name.encode())), N_ROWS + N_REFERENCE_ROWS
    X = rng.normal(size=(n, 40 if name == "wide" else 6))
    signal = X[:, 0] + X[:, 1] * X[:, 2] / 2
    noise, logistic = rng.normal(size=n), rng.logistic(size=n)
    scores = 2 * X @ rng.normal(size=(X.shape[1], 20)) + rng.gumbel(size=(n, 20))
    return {
        "rare class": (X, 1 * (signal - 4.5 > logistic)),
        "clean classes": (X, 1 * (signal > 0)),
        "coin flips": (X, 1 * (noise > 0)),
        "20 classes": (X, scores.argmax(axis=1)),
        "skewed columns": (np.exp(X), 1 * (signal > logistic)),
        "wide": (X, 1 * (signal > logistic)),
        "uneven noise": (X, X[:, 0] + np.exp(X[:, 1]) * noise),
        "no noise": (X, signal + np.sin(3 * X[:, 3])),
        "99% zeros": (X, (X[:, 0] - 5 > logistic) * np.exp(noise)),
        "counts": (1.0 * (X > 0.8), 1.0 * rng.poisson(np.exp(X[:, 0] - 2))),
        "outliers": (X, signal + noise * np.where(logistic > 4.6, 30, 0.3)),
    }[name]


TABLES = ["rare class", "clean classes", "coin flips", "20 classes", "skewed columns", "wide"]
TABLES += ["uneven noise", "no noise", "99% zeros", "counts", "outliers"]


def compute_quantile_indicators(values, shares):
    """Return whether each row is at or below each quantile in `shares` of each column."""
    ranks = rankdata(values, "min", axis=0).reshape(len(values), -1) / len(values)
    return np.hstack([ranks <= share for share in shares])


def compute_statistic_families(X, y, loss, medians=None):
    """Return, for each family, the per-row values whose means the subset should match."""
    rng, standard = np.random.default_rng(1), (X - X.mean(axis=0)) / X.std(axis=0)
    targets = y[:, None] if is_continuous(y) else np.eye(y.max() + 1)[y][:, -3:]
    targets, triples = targets - targets.mean(axis=0), rng.integers(X.shape[1], size=(3, 60))
    frequencies = rng.normal(0, 1.5 / np.sqrt(X.shape[1]), (X.shape[1], 100))
    deciles = compute_quantile_indicators(X, np.arange(1, 11) / 10) & ~compute_quantile_indicators(
        X, np.arange(10) / 10
    )
    kernel = np.cos(standard @ frequencies + rng.uniform(0, 2 * np.pi, 100))
    ranks = (rankdata(loss) / len(loss) - 0.5)[:, None]
    families = {
        "quantiles": compute_quantile_indicators(X, np.arange(1, 20) / 20),
        "tails": compute_quantile_indicators(X, [0.01, 0.99]),
        "second": standard[:, triples[:2]].prod(axis=1),
        "third": standard[:, triples].prod(axis=1),
        "kernel": kernel,
        "slopes": np.hstack([standard * target_column[:, None] for target_column in targets.T]),
        "subgroups": np.hstack([deciles * target_column[:, None] for target_column in targets.T]),
        "loss": loss[:, None],
        "losses": compute_quantile_indicators(loss, np.arange(1, 10) / 10),
        "where": standard * ranks,
        "spreads": kernel * ranks,
    }
    if medians is not None:
        families["target"] = compute_quantile_indicators(y, np.arange(1, 40) / 40)
        families["medians"] = kernel * ((y > medians) - 0.5)[:, None]
    return families


def select_simple_random(X, y, size, seed):
    """Draw a simple random sample, whose ratios show the noise around 1."""
    return np.random.default_rng(seed).choice(len(y), size, replace=False), None


def audit_table(name, select_rows, sizes, seeds):
    X, y = simulate_table(name)
    reference_model = make_booster(y, n_estimators=40, num_leaves=15).fit(X[N_ROWS:], y[N_ROWS:])
    medians = None
    if is_continuous(y):
        medians = make_booster(y, objective="l1").fit(X[N_ROWS:], y[N_ROWS:]).predict(X[:N_ROWS])
    X, y = X[:N_ROWS], y[:N_ROWS]
    families = compute_statistic_families(
        X, y, compute_losses(reference_model, X, y) ** (0.5 if is_continuous(y) else 1), medians
    )
    for size in sizes:
        subsets, ratios = [select_rows(pd.DataFrame(X), y, size, seed) for seed in range(seeds)], {}
        for family, values in families.items():
            means = [np.average(values[rows], 0, weights) for rows, weights in subsets]
            variance = values.var(axis=0).sum() * (1 / size - 1 / N_ROWS)
            ratios[family] = np.sqrt(
                np.square(means - values.mean(axis=0)).sum() / seeds / variance
            )
        yield (name, size), ratios


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    methods, default_methods = (
        METHODS | {"random": select_simple_random},
        ["default", "weighted", "random"],
    )
    parser.add_argument("--methods", nargs="+", choices=methods, default=default_methods)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--rows", nargs="+", type=int, default=[400, 2000, 6000])
    parser.add_argument("--seeds", type=int, default=6)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for method in options.methods:
        runs = (
            audit_table(name, methods[method], options.rows, options.seeds)
            for name in options.tables
        )
        ratios = pd.DataFrame(dict(record for run in runs for record in run)).T
        print_table(f"{method}: by table and rows kept", ratios)
        print_table(f"{method}: over all", ratios.agg(["median", "max"]))
