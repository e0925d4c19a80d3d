"""What each objective of RepresentativeSampler gains: the change in each score without it.

Accuracies are in points, so a loss is negative. Errors are as in faithful.py, in percent of those
with every objective, so a loss is above 100. Name the parts to run, or none for all.
"""

import sys
import time
import warnings
from dataclasses import replace
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
from audit import audit_table
from faithful import FidelityEvaluator
from frames import select_default
from large_subsets import WorthEvaluator
from large_tables import DEVELOPMENT, LONG
from lightgbm import LGBMClassifier
from peers_accuracy import SMALL
from scoring import compute_accuracies, prepare_table, print_table, select_with_densel
from timing import load_first_folds
from worth import compute_text_accuracies, load_docstring_table

from densel import RepresentativeSampler
from densel.algorithms.trees.binning import Binner
from densel.algorithms.trees.ensembles import BinnedData, BoosterParameters, fit_booster
from densel.evaluation.classifiers import predict
from densel.representative.balancing import settings

ERRORS = ["columns", "correlations", "subgroups", "difficulty"]


def measure_ablations(names, compute_records):
    """Return the mean of `compute_records()` with every objective, and without each of `names`."""
    records = {}
    for name in ["none", *names]:
        weights = replace(settings.OBJECTIVES, **dict.fromkeys(set(name.split(", ")) - {"none"}, 0))
        with patch.object(settings, "OBJECTIVES", weights):
            records[name] = pd.DataFrame(compute_records()).mean()
    return pd.DataFrame(records).T.rename_axis("without")


def measure_1000_rows():
    tables = [prepare_table(*load_table()) for load_table in DEVELOPMENT.values()]
    evaluators = [
        FidelityEvaluator(pd.DataFrame(Z), y, pd.DataFrame(Z_test), y_test)
        for _, Z, y, Z_test, y_test in tables
    ]

    def compute_records():
        for ((X, Z, y, *test), evaluator), seed in product(
            zip(tables, evaluators, strict=True), range(3)
        ):
            rows = select_with_densel(X, Z, y, 1000, seed)
            errors = evaluator.compute_statistics(rows, None)
            errors["difficulty"] = abs(errors["difficulty"] - 100)
            yield {**compute_accuracies(Z[rows], y[rows], *test), **errors}

    names = [name for name in vars(settings.OBJECTIVES) if name not in ("shape", "words")]
    scores = measure_ablations(
        [*names, "linear, kernel"], compute_records
    )  # Each substitutes for the other.
    changes = scores - scores.loc["none"]
    changes[ERRORS] = 100 * scores[ERRORS] / scores.loc["none", ERRORS]
    print_table("1,000 rows of the development tables", changes[1:])


def measure_regions():
    def compute_records():
        for name in ("clean classes", "skewed columns", "uneven noise"):
            yield dict(audit_table(name, select_default, [2000], 3))[name, 2000]

    errors = measure_ablations(["ranks"], compute_records)[["tails", "where", "spreads"]]
    print_table("2,000 rows of three of audit.py's tables", (100 * errors / errors.loc["none"])[1:])


def measure_tenth():
    evaluators = {name: WorthEvaluator(name, 0.1) for name in LONG}

    def compute_records():
        return [
            {
                n: j.compute_worth([select_default(j.X, j.y, j.size, 0)])
                for n, j in evaluators.items()
            }
        ]

    worth = measure_ablations(["leaves"], compute_records)
    print_table("The worth of a tenth", worth.assign(geometric=np.exp(np.log(worth).mean(axis=1))))


def measure_tiny_subsets():
    folds = load_first_folds(SMALL[::2]).values()

    def compute_records():
        for fold in folds:
            X, y = fold.train_scaled, fold.train_labels
            for seed in range(4):
                sampler = RepresentativeSampler(size=0.15, task="classification", random_state=seed)
                subset = sampler.fit_resample(X, y)
                yield {
                    name: 100
                    * np.mean(predict(name, *subset, fold.test_scaled, seed=0) == fold.test_labels)
                    for name in ("LDA", "QDA", "NB", "kNN")
                }

    scores = measure_ablations(["shape"], compute_records)
    print_table("15% of the study's development datasets", (scores - scores.loc["none"])[1:])


def measure_text():
    table = load_docstring_table()
    scores = measure_ablations(
        ["words"], lambda: compute_text_accuracies(RepresentativeSampler(), *table)
    )
    print_table("A tenth of a table of text", (scores - scores.loc["none"])[1:])


def measure_booster():
    """Compare one fit of the teacher's booster with LightGBM, on 26 classes and on two."""
    records = {}
    for name in ("letter", "casp"):
        _, Z, y, Z_test, y_test = prepare_table(*DEVELOPMENT[name]())
        targets = np.eye(y.max() + 1, dtype=np.float32)[y]

        def predict_with_densel(Z=Z, targets=targets, Z_test=Z_test):
            binner, parameters = (
                Binner(Z, np.zeros(Z.shape[1], int), targets),
                BoosterParameters(96, 80, 20, 0.2, 2),
            )
            bins, weights = (
                BinnedData(binner.transform(Z), binner.n_bins, np.arange(Z.shape[1])),
                targets.sum(axis=1),
            )
            model = fit_booster(bins, targets, weights, parameters, np.random.default_rng(0))
            return model.predict(binner.transform(Z_test)).argmax(axis=1)

        def predict_with_lightgbm(Z=Z, y=y, Z_test=Z_test):
            shared = {"n_estimators": 96, "num_leaves": 80, "learning_rate": 0.2, "reg_lambda": 2}
            return (
                LGBMClassifier(**shared, max_bin=63, verbose=-1, n_jobs=1).fit(Z, y).predict(Z_test)
            )

        predict_with_densel()  # Compiles.
        for title, predict_labels in (
            ("densel", predict_with_densel),
            ("LightGBM", predict_with_lightgbm),
        ):
            start, accuracy = time.process_time(), 100 * np.mean(predict_labels() == y_test)
            records[f"{name}, {title}"] = {
                "accuracy": accuracy,
                "seconds": time.process_time() - start,
            }
    print_table("Training and predicting at equal settings", pd.DataFrame(records).T)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = {
        "thousand": measure_1000_rows,
        "regions": measure_regions,
        "tenth": measure_tenth,
        "tiny": measure_tiny_subsets,
        "text": measure_text,
        "booster": measure_booster,
    }
    for name in sys.argv[1:] or parts:
        parts[name]()
