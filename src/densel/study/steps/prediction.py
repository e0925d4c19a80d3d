"""The workflow step that trains classifiers on each selection and predicts the test fold."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

import numpy as np
import pandas as pd

from densel.density.estimate import ClassDensities
from densel.evaluation import classifiers
from densel.evaluation.paper_metrics import compute_hellinger_complement
from densel.study.folds import Fold, FoldKey, derive_seed
from densel.study.protocol.controls import sample_control_indices
from densel.study.protocol.estimator_specs import EstimatorSpec
from densel.study.steps.records import (
    FOLD_KEYS,
    Record,
    pack_indices,
    unpack_indices,
    write_records,
)

ClassifierSpecs = Mapping[str, EstimatorSpec | None]
"""Classifier name -> its spec, or None for a classifier of `evaluation.classifiers`."""
PAPER_CLASSIFIERS: ClassifierSpecs = dict.fromkeys(classifiers.CLASSIFIERS)


def evaluate_selection_file(
    selections_path: str,
    custom_classifiers: Mapping[str, EstimatorSpec],
    tune_rows: int,
    predictions_path: str,
) -> None:
    """Evaluate the selections in `selections_path` and write the records to `predictions_path`.

    If `custom_classifiers` is empty, the paper's seven classifiers are used.
    """
    classifier_specs = custom_classifiers or PAPER_CLASSIFIERS
    records = []
    for key, selections in pd.read_parquet(selections_path).groupby(FOLD_KEYS, sort=False):
        fold_key = FoldKey(*key)
        records += evaluate_selections(
            fold_key.load_fold(), selections.to_dict("records"), tune_rows, classifier_specs
        )
        print(f"{fold_key.dataset}: {len(selections)} selections evaluated", flush=True)
    write_records(records, predictions_path)


def evaluate_selections(
    split: Fold,
    selections: Iterable[Record],
    tune_rows: int,
    classifier_specs: ClassifierSpecs = PAPER_CLASSIFIERS,
    *,
    include_controls: bool = True,
) -> list[Record]:
    """Return one prediction record per selection of the fold `split` and per classifier.

    A record's "right" is the bitmask of the correctly classified test rows. With
    `include_controls`, it also has the accuracies of a random sample of the same size. A
    classifier's seed does not depend on the method, so identical selections get identical scores.
    """
    n_train = len(split.train)
    class_sizes = np.bincount(split.test_labels)
    present_mask = class_sizes > 0

    @cache
    def evaluate_subset(
        fold_key: FoldKey, bitmask: bytes, classifier: str
    ) -> tuple[np.ndarray, float]:
        """Return the mask of correct test predictions, and the balanced accuracy."""
        y_pred = _fit_and_predict(
            classifier,
            classifier_specs[classifier],
            split,
            unpack_indices(bitmask),
            seed=derive_seed(*fold_key, classifier),
            tune_rows=tune_rows,
        )
        correct_mask = y_pred == split.test_labels
        correct_counts = np.bincount(split.test_labels, correct_mask)
        return correct_mask, (correct_counts[present_mask] / class_sizes[present_mask]).mean()

    records = []
    for summary, selected_indices in summarize_selections(split, selections):
        fold_key = FoldKey(summary["dataset"], summary["repeat"], summary["fold"])
        selection_bitmask = pack_indices(selected_indices, n_train)
        control_indices = sample_control_indices(
            fold_key, split.train_labels, len(selected_indices)
        )
        control_bitmask = pack_indices(control_indices, n_train)
        for classifier in classifier_specs:
            correct_mask, balanced_acc = evaluate_subset(fold_key, selection_bitmask, classifier)
            record = summary | {
                "classifier": classifier,
                "right": pack_indices(np.flatnonzero(correct_mask), len(correct_mask)),
                "balanced_acc": balanced_acc,
            }
            if include_controls:
                correct_mask, balanced_acc = evaluate_subset(fold_key, control_bitmask, classifier)
                record["control_acc"] = correct_mask.mean()
                record["control_balanced_acc"] = balanced_acc
            records.append(record)
    return records


def summarize_selections(
    split: Fold, selections: Iterable[Record]
) -> Iterator[tuple[Record, np.ndarray]]:
    """Yield, for each selection, a record of its keys, HDC and sizes, and its row indices."""
    # Re-encoded, since a custom dataset's single-row class may occur only in the test fold.
    class_codes = np.unique(split.train_labels, return_inverse=True)[1]
    densities = ClassDensities(split.train_scaled, class_codes, density="paper")
    for selection in selections:
        selected_indices = unpack_indices(selection["kept"])
        summary = {key: value for key, value in selection.items() if key not in ("kept", "seconds")}
        summary["hdc"] = compute_hellinger_complement(densities.hellinger(selected_indices))
        summary["n_selected"] = len(selected_indices)
        summary["n_test"] = len(split.test)
        yield summary, selected_indices


def _fit_and_predict(
    classifier: str,
    spec: EstimatorSpec | None,
    split: Fold,
    selected_indices: np.ndarray,
    *,
    seed: int,
    tune_rows: int,
) -> np.ndarray:
    """Train on the selected rows of `split`, and return predicted labels of shape (n_test,)."""
    labels = split.train_labels[selected_indices]
    if spec is None:
        return classifiers.predict(
            classifier,
            split.train_scaled[selected_indices],
            labels,
            split.test_scaled,
            seed=seed,
            tune_rows=tune_rows,
        )
    # Some libraries require consecutive class codes, and most require at least two classes.
    classes, class_codes = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        return np.full(len(split.test), classes[0] if len(classes) else -1)
    X_train = split.train_scaled if spec.scaled else split.train
    X_test = split.test_scaled if spec.scaled else split.test
    model = spec.make_estimator(seed, context={})
    model.fit(X_train[selected_indices], class_codes)
    return classes[np.ravel(model.predict(X_test.copy())).astype(np.intp)]


def compile_kernels(marker_path: str) -> None:
    """Compile the evaluation's kernels before parallel jobs start, and write `marker_path`."""
    features = np.random.RandomState(0).rand(60, 2)
    labels = np.arange(60) % 2
    ClassDensities(features, labels)
    classifiers.fit("SVM", features, labels, seed=0)
    write_records([], marker_path)
