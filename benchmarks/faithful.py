"""Compare a subset's statistics with the table's. Weights are used where a method gives them.

As a multiple of a random sample's error, so 1 or less:
  columns       the largest gap in a column's cumulative shares, averaged over columns
  correlations  the mean error of the correlations of numeric columns
  target        the largest gap in a continuous target's cumulative shares
  subgroups     the error of the target's mean in each decile or category of each column
In percent of the table's, so 100:
  mean, sd      a continuous target's
  difficulty    a held-out booster's log-loss or absolute error
Against a random sample:
  interval      how much more often a quantile booster's 80% interval holds, in points
  loss          a booster's test loss, in percent
  blind         the same without the table's most useful column
"""

import argparse
import warnings

import large_tables
import numpy as np
import pandas as pd
from frames import (
    METHODS,
    compute_losses,
    is_continuous,
    make_booster,
    prepare_frame,
    select_random,
)
from scoring import print_table

CLASSES = {name: large_tables.DEVELOPMENT[name] for name in ("flights", "adult", "diamonds")}
CLASSES["leaky"] = large_tables.load_leaky_flights
CONTINUOUS = {
    "price": large_tables.CONTINUOUS["diamonds"],
    "rmsd": large_tables.proteins,
    "delay": large_tables.LONG["delay"],
    "claims": large_tables.simulate_claims,
}
SMALL = {"n_estimators": 60, "num_leaves": 15, "max_bin": 63}
ERRORS = ["columns", "correlations", "target", "subgroups"]
SHARES = {"mean": 3, "sd": 10, "difficulty": 10}


def compute_bin_codes(values, bin_count):
    values = pd.Series(values)
    if values.dtype == "category":
        return values.cat.codes.to_numpy(int) + 1
    ranks = values.rank(method="min", na_option="bottom").to_numpy()
    return (ranks * bin_count / (len(values) + 1)).astype(int)


class FidelityEvaluator:
    def __init__(self, X, y, *test):
        self.X, self.y, self.test, continuous = X, y, test, is_continuous(y)
        self.targets = [(y - y.mean()) / y.std()] if continuous else np.eye(y.max() + 1)[y].T
        self.percentile_codes = [compute_bin_codes(column, 100) for _, column in X.items()]
        self.decile_codes = [compute_bin_codes(column, 10) for _, column in X.items()]
        numbers = X.select_dtypes("number")
        self.numbers = numbers.fillna(numbers.median()).loc[:, numbers.nunique() > 10].to_numpy().T
        reference_model = make_booster(y, importance_type="gain", **SMALL).fit(*self.test)
        self.losses = compute_losses(reference_model, X, y) ** (0.5 if continuous else 1)
        self.top_feature = X.columns[reference_model.feature_importances_.argmax()]

    def compute_statistics(self, rows, weights):
        """Return the statistics that need no model of the subset."""
        row_shares, y = np.zeros(len(self.y)), self.y
        row_shares[rows] = 1 / len(rows) if weights is None else weights / weights.sum()

        def compute_max_cdf_error(codes):
            return np.abs(np.bincount(codes, row_shares - 1 / len(y)).cumsum()).max()

        def compute_subgroup_error(codes):
            sizes, selected_shares = np.bincount(codes) + 1e-12, np.bincount(codes, row_shares)
            errors = [
                np.bincount(codes, row_shares * t) / (selected_shares + 1e-12)
                - np.bincount(codes, t) / sizes
                for t in self.targets
            ]
            return np.average(np.square(errors).sum(axis=0), weights=sizes * (selected_shares > 0))

        covariance = np.cov(self.numbers[:, rows], aweights=row_shares[rows])
        correlations = covariance / np.sqrt(np.outer(*[covariance.diagonal()] * 2))
        result = {
            "columns": np.mean([compute_max_cdf_error(codes) for codes in self.percentile_codes]),
            "correlations": np.abs(correlations - np.corrcoef(self.numbers)).mean(),
            "subgroups": np.sqrt(
                np.mean([compute_subgroup_error(codes) for codes in self.decile_codes])
            ),
            "difficulty": 100 * row_shares @ self.losses / self.losses.mean(),
        }
        if is_continuous(y):
            result["target"], result["mean"] = (
                compute_max_cdf_error(compute_bin_codes(y, 1000)),
                100 * row_shares @ y / y.mean(),
            )
            result["sd"] = 100 * np.sqrt(row_shares @ np.square(y - row_shares @ y)) / y.std()
        return result

    def compute_model_scores(self, rows, weights):
        X, y, (X_test, y_test) = self.X.iloc[rows], self.y[rows], self.test

        def fit_booster(X, **settings):
            return make_booster(y, **SMALL, **settings).fit(X, y, sample_weight=weights)

        model_without_top_feature = fit_booster(X.drop(columns=self.top_feature))
        result = {
            "loss": compute_losses(fit_booster(X), X_test, y_test).mean(),
            "blind": compute_losses(
                model_without_top_feature, X_test.drop(columns=self.top_feature), y_test
            ).mean(),
        }
        if is_continuous(y) and np.mean(self.y == 0) < 0.5:
            low, high = (
                fit_booster(X, objective="quantile", alpha=a).predict(X_test) for a in (0.1, 0.9)
            )
            result["interval"] = 100 * np.mean((low <= y_test) & (y_test <= high))
        return result

    def compute_mean_scores(self, subsets):
        steps = (self.compute_statistics, subsets), (self.compute_model_scores, subsets[:3])
        return pd.concat(
            pd.DataFrame([step(*s) for s in step_subsets]).mean() for step, step_subsets in steps
        )

    def compute_baseline(self, size):
        return self.compute_mean_scores(
            [select_random(self.X, self.y, size, seed) for seed in range(12)]
        )

    def compare_with_baseline(self, select_rows, size, seeds, baseline):
        scores = self.compute_mean_scores(
            [select_rows(self.X, self.y, size, seed) for seed in range(seeds)]
        )
        for keys, scale in ((ERRORS, 1), (["loss", "blind"], 100)):
            keys = scores.index.intersection(keys)
            scores[keys] *= scale / baseline[keys]
        if "interval" in scores:
            scores["interval"] -= baseline["interval"]
        return scores.reindex([*ERRORS, *SHARES, "interval", "loss", "blind"])


def count_violations(table):
    """Count the entries outside their limits, which allow for the noise of two seeds."""
    shares = (table[list(SHARES)] - 100).abs() > list(SHARES.values())
    violations = (
        table[ERRORS] > 1.1,
        shares,
        table[["interval"]] < -3,
        table[["loss", "blind"]] > 101,
    )
    return sum(int(mask.sum().sum()) for mask in violations)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=["default", "weighted"])
    parser.add_argument("--rows", nargs="+", type=int, default=[300, 1000, 5000, 20_000])
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    evaluators = {
        name: FidelityEvaluator(*prepare_frame(*load_table(), name in CONTINUOUS, 50_000, 10_000))
        for name, load_table in (CLASSES | CONTINUOUS).items()
    }
    for size in options.rows:
        baseline = {
            name: evaluator.compute_baseline(size) for name, evaluator in evaluators.items()
        }
        for method in options.methods:
            scores = pd.DataFrame(
                {
                    name: evaluator.compare_with_baseline(
                        METHODS[method], size, options.seeds, baseline[name]
                    )
                    for name, evaluator in evaluators.items()
                }
            ).T
            print_table(
                f"{size:,} rows, {method}: {count_violations(scores)} violations",
                scores,
            )
