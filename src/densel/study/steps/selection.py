"""The workflow step that runs samplers on training folds."""

import time
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from densel.study.folds import Fold, FoldKey, derive_seed
from densel.study.protocol.catalog import is_large
from densel.study.protocol.estimator_specs import (
    LARGE_REFERENCE_METHOD,
    REFERENCE_METHOD,
    EstimatorSpec,
)
from densel.study.steps.records import (
    Record,
    pack_indices,
    read_records,
    unpack_indices,
    write_records,
)


class ContextProvider:
    """The source of each fold's context: the values that `EstimatorSpec.context_keys` refer to.

    They come from the config's `settings`, the SVM grid searches in `tuning`, and the reference
    method's rows in `selections`.
    """

    def __init__(
        self, settings: Mapping[str, int], tuning: pd.DataFrame, selections: pd.DataFrame
    ) -> None:
        self._settings = settings
        self._svm_parameters = {
            point.dataset: {"C": 2.0**point.log2_c, "gamma": 2.0**point.log2_gamma}
            for point in tuning.itertuples()
            if point.chosen
        }
        self._reference_bitmasks = {
            (row.dataset, row.repeat, row.fold): row.kept
            for row in selections.itertuples()
            if row.method == (LARGE_REFERENCE_METHOD if is_large(row.dataset) else REFERENCE_METHOD)
        }

    def get_context(self, fold_key: FoldKey, split: Fold) -> dict[str, Any]:
        """Return the settings and, where available, "C", "gamma", "n_rows" and "class_counts"."""
        svm_parameters = self._svm_parameters.get(fold_key.dataset, {})
        context: dict[str, Any] = {**self._settings, **svm_parameters}
        if fold_key in self._reference_bitmasks:
            labels = split.train_labels[unpack_indices(self._reference_bitmasks[fold_key])]
            context["n_rows"] = len(labels)
            context["class_counts"] = pd.Series(labels).value_counts().to_dict()
        return context


def run_selection(
    datasets: Sequence[str],
    specs: Mapping[str, EstimatorSpec],
    repeat: str,
    fold: str,
    settings: dict[str, int],
    tuning_paths: Sequence[str],
    reference_paths: Sequence[str],
    selections_path: str,
) -> None:
    """Run each method in `specs` on one fold of each dataset, and write `selections_path`."""
    tuning, _ = read_records(tuning_paths)
    reference_selections, _ = read_records(reference_paths)
    provider = ContextProvider(settings, tuning, reference_selections)
    records = []
    for dataset in datasets:
        fold_key = FoldKey(dataset, int(repeat), int(fold))
        split = fold_key.load_fold()
        for method, spec in specs.items():
            context = provider.get_context(fold_key, split)
            record = run_method(fold_key, split, method, spec, context)
            records.append(record)
            print(f"{dataset} {method}: {record['seconds']:.1f} s", flush=True)
    write_records(records, selections_path)


def run_method(
    fold_key: FoldKey, split: Fold, method: str, spec: EstimatorSpec, context: Mapping[str, Any]
) -> Record:
    """Run `method` on the training rows of `split`, and return its row of `Results.selections`."""
    n_train = len(split.train)
    if spec.source is None:
        return make_selection_record(fold_key, method, np.arange(n_train), n_train, seconds=0.0)
    sampler = spec.make_estimator(derive_seed(*fold_key, method), context)
    # The inputs are copied, since a third-party sampler may modify them in place.
    features = (split.train_scaled if spec.scaled else split.train).copy()
    start_time = time.process_time()
    try:
        # Samplers warn when they drop a whole class, which is a valid result here.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            sampler.fit_resample(features, split.train_labels.copy())
        seconds = time.process_time() - start_time
        indices = _validate_sample_indices(sampler, n_train)
        for parameter, key in spec.context_keys.items():
            if key == "n_rows":
                _check_size(f"{method}'s {parameter}", context["n_rows"], len(indices), split)
    except Exception as error:
        error.add_note(f"While running {method} on {fold_key}.")
        raise
    return make_selection_record(fold_key, method, indices, n_train, seconds)


def make_selection_record(
    fold_key: FoldKey, method: str, selected_indices: np.ndarray, n_train: int, seconds: float
) -> Record:
    """Return a row of `Results.selections`."""
    return {
        **fold_key._asdict(),
        "method": method,
        "n_train": n_train,
        "kept": pack_indices(selected_indices, n_train),
        "seconds": seconds,
    }


def _validate_sample_indices(sampler: Any, n_train: int) -> np.ndarray:
    """Return `sampler.sample_indices_`, checking that it has distinct indices below `n_train`."""
    attribute = f"{type(sampler).__name__}.sample_indices_"
    if not hasattr(sampler, "sample_indices_"):
        raise TypeError(
            f"fit_resample must set {attribute}, since only subsets of training rows are scored."
        )
    indices = np.asarray(sampler.sample_indices_)
    if indices.ndim != 1 or (len(indices) and indices.dtype.kind not in "iu"):
        raise TypeError(
            f"{attribute} must be a 1-D array of row indices; got {indices.dtype} of shape "
            f"{indices.shape}."
        )
    if len(np.intersect1d(indices, np.arange(n_train))) < len(indices):
        raise ValueError(f"{attribute} must contain distinct indices from 0 to {n_train - 1}.")
    return indices.astype(np.intp)


def _check_size(parameter: str, n_requested: int, n_selected: int, split: Fold) -> None:
    """Raise ValueError if `n_selected` exceeds `n_requested`, and warn if it is smaller.

    Extra rows would inflate the accuracy. The tolerance is one row per class, for rounding.
    """
    tolerance = len(np.unique(split.train_labels))
    if n_selected > n_requested + tolerance:
        raise ValueError(
            f"{parameter} was set to {n_requested} rows, but the sampler selected {n_selected}. "
            "size_parameter must name the total number of rows to select; omit it for any size."
        )
    if n_selected < n_requested - tolerance:
        # Without the counts, so that the warning is shown once and not once per fold.
        message = f"The sampler selected fewer rows than {parameter} requests; see its RR."
        warnings.warn(message, stacklevel=1)


def compile_kernels(specs: Mapping[str, EstimatorSpec], marker_path: str) -> None:
    """Compile the kernels of `specs` before parallel jobs start, and write `marker_path`."""
    features = np.random.RandomState(0).rand(60, 2)
    labels = np.arange(60) % 2
    context = {
        "population_size": 10,
        "n_generations": 1,
        "C": 1.0,
        "gamma": 1.0,
        "n_rows": 6,
        "class_counts": 6,
    }
    for spec in specs.values():
        if spec.source is not None:
            spec.make_estimator(0, context).fit(features, labels)
    write_records([], marker_path)
