"""The experimental design: GA settings, datasets and validation schemes."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from densel.study.datasets import load
from densel.study.experiments.ishibuchi import GAUSSIAN_DATASETS, REAL_DATASETS
from densel.study.folds import Fold, derive_seed, make_fold
from densel.study.protocol.catalog import CATALOG

DATASET_TITLES = {
    "gaussian-small": "Small overlap",
    "gaussian-large": "Large overlap",
    **{name: CATALOG[name].title for name in REAL_DATASETS},
}
LEAVE_ONE_OUT_DATASETS = ("iris", "appendicitis")
GAUSSIAN_MEANS = np.array([[0.0, 1.0], [1.0, 0.0]])
N_GAUSSIAN_TRAIN = 100
N_GAUSSIAN_TEST = 1000


@dataclass(frozen=True)
class ExperimentSetting:
    """Parameters of InstanceFeatureGA, and the splits on which to evaluate them.

    The split "training" is the whole dataset, "test" is the slides' protocol, and "tenfold" is
    10-fold cross-validation. A Gaussian dataset has one training sample and one test sample,
    regardless of the split.
    """

    parameters: dict[str, Any]
    splits: tuple[str, ...]
    train_network: bool = False
    """Whether the "tenfold" split also trains a neural network on the selected subset."""


_ALL_SPLITS = ("training", "test", "tenfold")
_MEASURE_A = {"measure": "A"}
_MEASURE_B = {"measure": "B"}
_NO_SELECTION = {
    "select_features": False,
    "select_instances": False,
    "population_size": 2,
    "n_generations": 0,
}
SETTINGS = {
    "1-NN": ExperimentSetting(_MEASURE_B | _NO_SELECTION, _ALL_SPLITS, train_network=True),
    "gA": ExperimentSetting(_MEASURE_A, _ALL_SPLITS, train_network=True),
    "gB": ExperimentSetting(_MEASURE_B, _ALL_SPLITS, train_network=True),
    "gA, instances only": ExperimentSetting(_MEASURE_A | {"select_features": False}, ("test",)),
    "gB, instances only": ExperimentSetting(
        _MEASURE_B | {"select_features": False}, ("test", "tenfold")
    ),
    "gB, features only": ExperimentSetting(_MEASURE_B | {"select_instances": False}, ("tenfold",)),
    "gB, Wg = 0.5": ExperimentSetting(_MEASURE_B | {"accuracy_weight": 0.5}, ("tenfold",)),
    "gB, Wg = 50": ExperimentSetting(_MEASURE_B | {"accuracy_weight": 50}, ("tenfold",)),
    "gB, WF = 10": ExperimentSetting(_MEASURE_B | {"feature_weight": 10}, ("tenfold",)),
    "gA, unbiased 0.01": ExperimentSetting(_MEASURE_A | {"drop_mutation": 0.01}, ("training",)),
    "gA, unbiased 0.1": ExperimentSetting(_MEASURE_A | {"add_mutation": 0.1}, ("training",)),
    "gB, unbiased 0.01": ExperimentSetting(_MEASURE_B | {"drop_mutation": 0.01}, ("training",)),
    "gB, unbiased 0.1": ExperimentSetting(_MEASURE_B | {"add_mutation": 0.1}, ("training",)),
}
MAIN_SETTINGS = ("1-NN", "gA", "gB")


def get_validation_scheme(dataset: str, split: str) -> str:
    """Return the name of the validation scheme that `split` denotes for `dataset`."""
    if dataset in GAUSSIAN_DATASETS:
        return "fresh sample"
    if split == "training":
        return "all rows"
    if split == "test" and dataset in LEAVE_ONE_OUT_DATASETS:
        return "leave-one-out"
    return "10 folds"


def sample_gaussians(dataset: str, trial: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the points, of shape (n_samples, 2), and the alternating labels for `trial`.

    The first `N_GAUSSIAN_TRAIN` rows are the training set, and the rest are the test set.
    """
    random_state = np.random.RandomState(derive_seed("ishibuchi", dataset, trial))
    labels = np.arange(N_GAUSSIAN_TRAIN + N_GAUSSIAN_TEST) % 2
    return random_state.normal(GAUSSIAN_MEANS[labels], GAUSSIAN_DATASETS[dataset]), labels


def iter_folds(dataset: str, scheme: str, trial: int, data_directory: Path) -> Iterator[Fold]:
    """Yield the folds of `dataset` under `scheme` in `trial`. All settings share them."""
    if dataset in GAUSSIAN_DATASETS:
        points, labels = sample_gaussians(dataset, trial)
        train_rows, test_rows = np.split(np.arange(len(labels)), [N_GAUSSIAN_TRAIN])
        yield Fold.from_indices(points, labels, train_rows, test_rows)
        return
    data = load(dataset, data_directory)
    n_rows = len(data.labels)
    seed_name = f"ishibuchi/{dataset}"
    if scheme == "all rows":
        order = np.random.RandomState(derive_seed(seed_name, trial)).permutation(n_rows)
        yield Fold.from_indices(data.features, data.labels, train_rows=order, test_rows=order[:0])
        return
    n_folds = n_rows if scheme == "leave-one-out" else 10
    for fold in range(n_folds):
        yield make_fold(data.features, data.labels, seed_name, trial, fold, n_folds)
