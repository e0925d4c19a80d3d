"""The share of random sampling's accuracy loss that each sampler recovers, at equal class sizes.

Runs on the held-out datasets, which were not used to tune RepresentativeSampler: every second
one of each list. `--all` adds the others.
"""

import argparse
import io
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist, pdist
from scoring import select_per_class, select_with_goodpoints, select_with_twinning
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from tqdm import tqdm

from densel import DensityGreedy, RepresentativeSampler
from densel.evaluation.classifiers import CLASSIFIERS, predict
from densel.sampling.allocation import allocate_counts
from densel.sampling.stratification import draw_stratified_sample, split_indices_by_class
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import WheelSource, fetch_all
from densel.study.folds import derive_seed, make_fold
from densel.study.protocol.catalog import CATALOG

SMALL = [name for name, entry in CATALOG.items() if not entry.large]
LARGE = ["magic", "letter", "penbased", "satimage", "optdigits", "phoneme"]
LARGE += ["texture", "spambase", "ring", "twonorm", "segment"]
# The datasets, the share of rows kept, and the number of repeats of 5-fold cross-validation.
GROUPS = {"small": (SMALL, 0.15, 2), "large": (LARGE, 0.05, 1)}
CLASSIFIER_NAMES = list(CLASSIFIERS)
RANDOM_DRAWS = 3


def iterate_subsets(X, y, counts, seed):
    """Yield each method's name and selected indices."""
    random_state = np.random.RandomState(seed)
    for _ in range(RANDOM_DRAWS):
        yield "random", draw_stratified_sample(y, counts, random_state)
    for name, peer in (("twinning", select_with_twinning), ("goodpoints", select_with_goodpoints)):
        yield name, select_per_class(peer, X, y, counts, random_state)
    size = {label: int(count) for label, count in enumerate(counts) if count}
    for sampler in (DensityGreedy(size=size), RepresentativeSampler(size=size, random_state=seed)):
        yield type(sampler).__name__, sampler.fit(X, y).sample_indices_


def compute_accuracies(fold, rows, seed):
    X, y, test = fold.train_scaled[rows], fold.train_labels[rows], fold.test_scaled
    predictions = {
        name: predict(name, X, y, test, seed=seed, tune_rows=None) for name in CLASSIFIER_NAMES
    }
    predictions["Forest"] = RandomForestClassifier(50, random_state=seed).fit(X, y).predict(test)
    predictions["Logistic"] = LogisticRegression(max_iter=300).fit(X, y).predict(test)
    return {name: 100 * np.mean(y_pred == fold.test_labels) for name, y_pred in predictions.items()}


def compute_energy_distance(X, y, rows):
    """Return the mean distance from each class to its subset, weighted by class size."""
    result = 0.0
    for label, members in enumerate(split_indices_by_class(y)):
        class_points, part = X[members], X[rows[y[rows] == label]]
        within = 2 * pdist(class_points).sum() / len(class_points) ** 2
        distance = 2 * cdist(class_points, part).mean() - cdist(part, part).mean() - within
        result += distance * len(members) / len(y)
    return result


def load_table(name, wheels):
    if name in CATALOG:
        dataset = load(name)
        return dataset.features, dataset.labels
    magic = CATALOG["magic"]
    (copy,) = wheels(replace(magic, member=magic.member.replace("magic", name)))
    values = np.loadtxt(io.BytesIO(copy.read()), delimiter=",")
    return values[:, :-1], np.unique(values[:, -1], return_inverse=True)[1]


def measure_dataset(name, X, y, share, repeats):
    """Yield a record for each fold and subset."""
    for repeat, fold_index in np.ndindex(repeats, 5):
        fold, seed = (
            make_fold(X, y, name, repeat, fold_index, 5),
            derive_seed(name, repeat, fold_index),
        )
        train, labels = fold.train_scaled, fold.train_labels
        counts = allocate_counts(np.bincount(labels), max(round(share * len(labels)), y.max() + 1))
        selections = [
            ("all rows", np.arange(len(labels))),
            *iterate_subsets(train, labels, counts, seed),
        ]
        for method, rows in selections:
            record = {
                "dataset": name,
                "method": method,
                **compute_accuracies(fold, np.sort(rows), seed),
            }
            if method != "all rows":
                assert np.array_equal(np.bincount(labels[np.unique(rows)]), counts), method
                if repeat == fold_index == 0:
                    record["energy"] = compute_energy_distance(train, labels, rows)
            yield record


def format_recovered_share(gains, losses):
    """Format a ratio of means over datasets, with its standard error by the delta method."""
    ratio = gains.mean() / losses.mean()
    return f"{100 * ratio:.0f} ± {100 * (gains - ratio * losses).sem() / losses.mean():.0f}"


def print_results(title, scores):
    """Print the summary tables. `scores` has a row for each method and dataset."""
    baseline = scores.loc["random"]
    mean_accuracy = scores[CLASSIFIER_NAMES].mean(axis=1)
    losses = mean_accuracy["all rows"] - mean_accuracy["random"]
    summary, changes = {}, {}
    for method in scores.index.unique("method"):
        gains = (scores.loc[method] - baseline).drop(columns="energy")
        changes[method] = {name: f"{g.mean():+.1f} ± {g.sem():.1f}" for name, g in gains.items()}
        summary[method] = {"accuracy": f"{mean_accuracy[method].mean():.1f}"}
        if method not in ("all rows", "random"):
            summary[method] |= {
                "won back, %": format_recovered_share(
                    mean_accuracy[method] - mean_accuracy["random"], losses
                ),
                "ours ahead by": format_recovered_share(
                    mean_accuracy["RepresentativeSampler"] - mean_accuracy[method], losses
                ),
                "sets below random": (mean_accuracy[method] < mean_accuracy["random"]).sum(),
                "energy / random's": f"{(scores.loc[method].energy / baseline.energy).mean():.2f}",
            }
    del changes["random"]
    print(f"\n{title}: {len(baseline)} datasets, mean of the seven classifiers\n")
    print(pd.DataFrame(summary).T.fillna("").to_markdown(disable_numparse=True))
    print("\nAccuracy points above random sampling\n")
    print(pd.DataFrame(changes).to_markdown())
    negative_gains = (mean_accuracy["RepresentativeSampler"] - mean_accuracy["random"]).loc[
        lambda gain: gain < 0
    ]
    print(
        "\nRepresentativeSampler is below random on:", negative_gains.round(1).to_dict(), flush=True
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--all", action="store_true", help="add the development datasets")
    includes_development = parser.parse_args().all
    warnings.filterwarnings("ignore", module="sklearn")
    missing, wheels = fetch_all(CATALOG, PROCESSED_DIRECTORY), WheelSource()
    for group, (names, share, repeats) in GROUPS.items():
        held_out = names[1::2]
        records = [
            record
            for name in tqdm(names if includes_development else held_out, group, disable=None)
            if name not in missing
            for record in measure_dataset(name, *load_table(name, wheels), share, repeats)
        ]
        scores = pd.DataFrame(records).groupby(["method", "dataset"], sort=False).mean()
        title = f"{group} sets, keeping {share:.0%}"
        print_results(f"Held-out {title}", scores[scores.index.isin(held_out, "dataset")])
        if includes_development:
            print_results(f"All {title}", scores)


if __name__ == "__main__":
    main()
