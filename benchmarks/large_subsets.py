"""The equivalent random sample size of a long table's subset, for LightGBM.

worth       how many times more random rows give LightGBM the same test loss; it stops at all rows
fits        the selection time, in fits of that booster on all rows
linear      the test loss of a linear model, in percent of that with as many random rows
255 leaves  the same for a booster of 255 leaves
"""

import argparse
import time
import warnings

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
from large_tables import LONG
from scoring import print_table
from sklearn.linear_model import LogisticRegression, Ridge
from timing import measure_cpu_seconds


class WorthEvaluator:
    """One table's learning curve for random rows, from a subset's size to all rows."""

    def __init__(self, name, share):
        self.X, self.y, *self.test = prepare_frame(*LONG[name](), name == "delay", 500_000, 50_000)
        self.size = size = int(share * len(self.y))
        multiples = [k for k in (1, 2, 4, 8, 16, 32) if 1.3 * k * size < len(self.y)]
        curve = [
            np.mean([self.compute_loss(*rows) for rows in self.draw_baselines(k)])
            for k in multiples
        ]
        self._curve = np.minimum.accumulate(
            [*curve, compute_losses(self.fit_full_table(), *self.test).mean()]
        )
        self._multiples = np.log2([*multiples, len(self.y) / size])

    def fit_full_table(self):
        return make_booster(self.y).fit(self.X, self.y)

    def select_timed(self, method, seed):
        """Return a subset, and its time over that of a fit, timed next since speeds drift."""
        start = time.process_time()
        subset = method(self.X, self.y, self.size, seed)
        seconds = time.process_time() - start
        return subset, seconds / measure_cpu_seconds(self.fit_full_table)

    def draw_baselines(self, multiple):
        seeds = range(3 if multiple <= 2 else 1)
        return [select_random(self.X, self.y, multiple * self.size, seed) for seed in seeds]

    def compute_loss(self, rows, weights, **settings):
        model = make_booster(self.y, **settings)
        model.fit(self.X.iloc[rows], self.y[rows], sample_weight=weights)
        return compute_losses(model, *self.test).mean()

    def compute_worth(self, subsets):
        mean_loss = np.mean([self.compute_loss(*subset) for subset in subsets])
        return 2 ** np.interp(-mean_loss, -self._curve, self._multiples)

    def score_other_models(self, subsets):
        features = pd.get_dummies(pd.concat([self.X, self.test[0]]), dtype="f4")
        features = (
            ((features - features.mean()) / features.std()).fillna(0).clip(-6, 6).to_numpy("f4")
        )
        train, test = np.split(features, [len(self.y)])

        def score_subset(rows, weights):
            linear = Ridge() if is_continuous(self.y) else LogisticRegression()
            linear.fit(train[rows], self.y[rows], sample_weight=weights)
            deep_loss = self.compute_loss(rows, weights, num_leaves=255)
            return {
                "linear": compute_losses(linear, test, self.test[1]).mean(),
                "255 leaves": deep_loss,
            }

        return pd.DataFrame([score_subset(*subset) for subset in subsets]).mean()


def measure_methods(methods, share, seeds):
    records = {}
    for table in LONG:
        evaluator = WorthEvaluator(table, share)
        baseline_scores = evaluator.score_other_models(evaluator.draw_baselines(1)[:2])
        for name in methods:
            METHODS[name](evaluator.X[:6000], evaluator.y[:6000], 600, 0)  # Compiles.
            subsets, times = zip(
                *(evaluator.select_timed(METHODS[name], s) for s in range(seeds)), strict=True
            )
            fits = np.median(times)
            relative_scores = 100 * evaluator.score_other_models(subsets[:1]) / baseline_scores
            records[name, table] = {
                "worth": evaluator.compute_worth(subsets),
                "fits": fits,
                **relative_scores,
            }
    return pd.DataFrame(records).T


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--shares", nargs="+", type=float, default=[0.1, 0.01, 0.3])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for share in options.shares:
        for measured, column in measure_methods(options.methods, share, options.seeds).items():
            table = column.unstack(sort=False)
            table["geometric mean"] = np.exp(np.log(table).mean(axis=1))
            print_table(f"Keeping {share:.0%}: {measured}", table)
