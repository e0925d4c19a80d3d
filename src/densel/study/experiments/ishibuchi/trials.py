"""Run the experiments' trials, and store the inputs of the tables and figures."""

import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from densel.ishibuchi.ga import InstanceFeatureGA
from densel.study.experiments.ishibuchi.design import (
    MAIN_SETTINGS,
    SETTINGS,
    ExperimentSetting,
    get_validation_scheme,
    iter_folds,
)
from densel.study.folds import Fold, derive_seed
from densel.study.steps.provenance import build_provenance
from densel.study.steps.records import (
    Record,
    read_records,
    write_json,
    write_parquet,
    write_records,
)

# The number of generations between the stored points of a convergence curve.
_CURVE_STEP = 5


def compile_kernels(marker_path: str) -> None:
    """Compile the GA's kernels before parallel jobs start, and write `marker_path`."""
    model = _make_model(SETTINGS["gA"], n_generations=1, seed=0)
    model.fit([[0], [1], [2]], [0, 0, 1]).predict([[0]])
    write_records([], marker_path)


def run_trials(
    dataset: str, n_trials: int, n_generations: int, data_directory: Path, records_path: str
) -> None:
    """Run `n_trials` on `dataset`, writing a row per trial, setting and split to `records_path`."""
    records = []
    with warnings.catch_warnings():
        # Dropping a whole class is a valid result here, and the network's max_iter is fixed.
        warnings.filterwarnings("ignore", "InstanceFeatureGA kept no row")
        warnings.simplefilter("ignore", ConvergenceWarning)
        for trial in range(n_trials):
            records += _run_trial(dataset, trial, n_generations, data_directory)
    write_records(records, records_path)


def _run_trial(dataset: str, trial: int, n_generations: int, data_directory: Path) -> list[Record]:
    """Return one record per setting and split."""
    folds_by_scheme: dict[str, list[Fold]] = {}
    tenfold_scheme = get_validation_scheme(dataset, "tenfold")
    records = []
    for name, setting in SETTINGS.items():
        # Splits with the same validation scheme share one run.
        metrics_by_scheme: dict[str, Record] = {}
        for split in setting.splits:
            start_time = time.process_time()
            scheme = get_validation_scheme(dataset, split)
            if scheme not in folds_by_scheme:
                folds_by_scheme[scheme] = list(iter_folds(dataset, scheme, trial, data_directory))
            if scheme not in metrics_by_scheme:
                metrics_by_scheme[scheme] = _evaluate_setting(
                    setting,
                    folds_by_scheme[scheme],
                    n_generations,
                    train_network=setting.train_network and scheme == tenfold_scheme,
                    seed_name=f"ishibuchi/{dataset}/{trial}/{name}/{scheme}",
                )
            record: Record = {"dataset": dataset, "trial": trial, "setting": name, "split": split}
            record |= metrics_by_scheme[scheme]
            record["seconds"] = time.process_time() - start_time
            if split != "training":
                record["curve"] = None
            records.append(record)
    return records


def _evaluate_setting(
    setting: ExperimentSetting,
    folds: list[Fold],
    n_generations: int,
    *,
    train_network: bool,
    seed_name: str,
) -> Record:
    """Run the GA on each of `folds`, and return its metrics.

    Subset sizes and training metrics are means over the folds. Test accuracies are pooled over all
    test rows, and the convergence curve is the last fold's.
    """
    fold_metrics = []
    nearest_neighbour_correct = []
    network_correct = []
    for fold_index, fold in enumerate(folds):
        seed = derive_seed(seed_name, fold_index)
        model = _make_model(setting, n_generations, seed)
        X_selected, y_selected = model.fit_reduce(fold.train_scaled, fold.train_labels)
        training_accuracy = model.n_correct_ / len(fold.train_labels)
        fold_metrics.append((*X_selected.shape, model.fitness_, training_accuracy))
        if len(fold.test_labels):
            nearest_neighbour_correct.extend(model.predict(fold.test_scaled) == fold.test_labels)
        if train_network:
            network = MLPClassifier((10,), activation="tanh", solver="lbfgs", random_state=seed)
            network.fit(X_selected, y_selected)
            y_pred = network.predict(fold.test_scaled[:, model.support_])
            network_correct.extend(y_pred == fold.test_labels)
    mean_rows, mean_features, mean_fitness, mean_accuracy = np.mean(fold_metrics, axis=0)
    return {
        "rows": mean_rows,
        "features": mean_features,
        "fitness": mean_fitness,
        "g": mean_accuracy,
        "test": np.mean(nearest_neighbour_correct) if nearest_neighbour_correct else np.nan,
        "network": np.mean(network_correct) if network_correct else np.nan,
        "curve": model.history_["rows"][::_CURVE_STEP],
    }


def _make_model(setting: ExperimentSetting, n_generations: int, seed: int) -> InstanceFeatureGA:
    model = InstanceFeatureGA(n_generations=n_generations, scale=False, random_state=seed)
    return model.set_params(**setting.parameters)


def collect_trials(
    records_paths: Sequence[str], n_generations: int, output_directory: Path
) -> None:
    """Merge `run_trials`' files into trials.parquet, and write settings.json and example.json."""
    output_directory = Path(output_directory)
    output_directory.mkdir(parents=True, exist_ok=True)
    trials, jobs = read_records(records_paths)
    write_parquet(trials, output_directory / "trials.parquet")
    settings = {
        "trials": trials["trial"].nunique(),
        "generations": n_generations,
        "curve_step": _CURVE_STEP,
        **build_provenance({"trials": jobs}),
    }
    write_json(settings, output_directory / "settings.json", indent=None)
    write_json(_run_example(n_generations), output_directory / "example.json", indent=None)


def _run_example(n_generations: int) -> dict[str, Any]:
    """Return a two-moons dataset, and the rows and features that each main setting selects."""
    seed = derive_seed("ishibuchi", "example")
    points, labels = make_moons(60, noise=0.25, random_state=seed)
    points = points.round(3)
    selections = {}
    for name in MAIN_SETTINGS:
        model = _make_model(SETTINGS[name], n_generations, seed).fit(points, labels)
        selections[name] = {
            "rows": model.sample_indices_.tolist(),
            "features": model.get_support(indices=True).tolist(),
            "g": model.n_correct_,
        }
    return {"points": points.tolist(), "labels": labels.tolist(), "chosen": selections}
