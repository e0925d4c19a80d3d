"""The workflow step for Table 4: an SVM grid search on each whole, unscaled dataset."""

from collections.abc import Sequence

import numpy as np

from densel.algorithms.svm.grid import LOG2_C, LOG2_GAMMA, grid_search
from densel.study.datasets import load
from densel.study.folds import derive_seed
from densel.study.steps.records import write_records


def tune_svm(datasets: Sequence[str], tune_rows: int, tuning_path: str) -> None:
    """Write each grid point's accuracy to `tuning_path`, marking the point that WSVM uses."""
    records = []
    for name in datasets:
        dataset = load(name)
        seed = derive_seed(name, "tuning")
        search = grid_search(dataset.features, dataset.labels, seed=seed, max_rows=tune_rows)
        records += [
            {
                "dataset": name,
                "log2_c": log2_c,
                "log2_gamma": log2_gamma,
                "accuracy": accuracy,
                "chosen": (search.C, search.gamma) == (2.0**log2_c, 2.0**log2_gamma),
            }
            for log2_c, accuracies in zip(LOG2_C, search.accuracy, strict=True)
            for log2_gamma, accuracy in zip(LOG2_GAMMA, accuracies, strict=True)
        ]
    write_records(records, tuning_path)


def compile_kernels(marker_path: str) -> None:
    """Compile the SVM solver before parallel jobs start, and write `marker_path`."""
    grid_search(np.eye(10), np.arange(10) % 2, seed=0)
    write_records([], marker_path)
