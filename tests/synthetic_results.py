"""Write a results directory of synthetic scores, in the format that the workflow writes."""

import json
from itertools import product

import numpy as np
import pandas as pd

from densel.evaluation.classifiers import CLASSIFIERS
from densel.study import datasets
from densel.study.protocol.catalog import CATALOG
from densel.study.steps.records import pack_indices

MEAN_SCORES = {  # ACC, RR, HDC
    "Full": (0.78, 0, 1),
    **{
        f"F{50 + 5 * step}": (0.68 + 0.008 * step, 0.9 - 0.006 * step**2, 0.9 + 0.01 * step)
        for step in range(10)
    },
    "WkNN": (0.67, 0.84, 0.82),
    "WSVM": (0.65, 0.87, 0.79),
    "CNN": (0.71, 0.59, 0.89),
    "ENN": (0.76, 0.24, 0.90),
    "DROP3": (0.71, 0.83, 0.76),
    "ICF": (0.70, 0.72, 0.81),
    **{"LSSm": (0.77, 0.14, 0.94), "LSBo": (0.72, 0.78, 0.84), "LDIS": (0.69, 0.87, 0.8)},
    **{"FCNN": (0.7, 0.63, 0.87), "RMHC": (0.72, 0.846, 0.84), "CHC": (0.62, 0.97, 0.65)},
    "Random": (0.68, 0.846, 0.87),
    "Matched": (0.67, 0.846, 0.88),
    "Greedy": (0.71, 0.846, 0.94),
    "Representative": (0.73, 0.846, 0.91),
}


def write_results(
    directory, names, *, methods=MEAN_SCORES, repeats=1, folds=1, missing=(), noise=0.01
):
    """Write scores for the datasets `names` to `directory`, and return `directory`.

    A synthetic Banana dataset is saved there too, so it also serves as the data directory.
    """
    rng = np.random.default_rng(0)
    directory.mkdir(parents=True, exist_ok=True)
    features = rng.normal(size=(100, 2))
    banana = datasets.Dataset(features, np.arange(100) % 2, ("a", "b"), ("no", "yes"))
    datasets.save_dataset(banana, "banana", directory)
    metadata = {name: _get_metadata(name) for name in names}
    scores, selections = [], []
    for name, repeat, fold, method in product(names, range(repeats), range(folds), methods):
        if metadata[name]["large"] and (repeat or method not in ("Full", "F50")):
            continue
        perturbation = rng.normal(0, noise, 3)
        if method == "Full":
            perturbation[:] = 0
        acc, rr, hdc = MEAN_SCORES[method] + perturbation
        balanced_acc = acc - 0.05 if method == "Random" else acc
        key = {"dataset": name, "repeat": repeat, "fold": fold, "method": method, "n_train": 80}
        indices = rng.permutation(80)[: round(80 * (1 - rr))]
        selections.append(key | {"kept": pack_indices(indices, 80), "seconds": 0.1})
        for classifier in CLASSIFIERS:
            scores.append(
                key
                | {"classifier": classifier, "acc": acc + rng.normal(0, noise)}
                | {"balanced_acc": balanced_acc + rng.normal(0, noise)}
                | {"control_acc": 0.78 - 0.1 * rr, "control_balanced_acc": 0.78 - 0.2 * rr}
                | {"rr": rr, "hdc": hdc, "n_selected": len(indices), "n_test": 20}
                | {"only_full_right": rng.poisson(4 * rr), "only_subset_right": 1}
            )
    pd.DataFrame(scores).to_parquet(directory / "scores.parquet")
    pd.DataFrame(selections).to_parquet(directory / "selections.parquet")
    grid_points = [
        (name, c, gamma, 0.9 - abs(c - 3) / 100 - abs(gamma + 5) / 1000, (c, gamma) == (3, -5))
        for name, c, gamma in product(names, range(-5, 16, 2), range(-15, 4, 2))
        if "WSVM" in methods and not metadata[name]["large"]
    ]
    columns = ["dataset", "log2_c", "log2_gamma", "accuracy", "chosen"]
    pd.DataFrame(grid_points, columns=columns).to_parquet(directory / "tuning.parquet")
    advice = dict.fromkeys(missing, "Put it in DENSEL_DATA.")
    run = {"protocol": "made-up", "datasets": metadata, "missing": advice}
    (directory / "run.json").write_text(json.dumps(run), encoding="utf-8")
    return directory


def _get_metadata(name):
    """Return the entry of the dataset `name` in run.json."""
    if name not in CATALOG:
        return {"id": "", "n": 100, "d": 2, "c": 2, "large": False}
    return {field: getattr(CATALOG[name], field) for field in ("id", "n", "d", "c", "large")}
