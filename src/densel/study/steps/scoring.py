"""The workflow step that merges all jobs' records into a protocol's results directory."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from densel.evaluation.paper_metrics import compute_reduction_rate
from densel.study.datasets import load
from densel.study.protocol.catalog import CATALOG, is_large
from densel.study.protocol.methods import get_method_sort_key
from densel.study.steps.provenance import build_provenance
from densel.study.steps.records import (
    FOLD_KEYS,
    SELECTION_KEYS,
    read_json,
    read_records,
    write_json,
    write_parquet,
)

_PAIRING_KEYS = [*FOLD_KEYS, "classifier"]
_SCORE_COLUMNS = [
    *SELECTION_KEYS,
    "classifier",
    "acc",
    "rr",
    "hdc",
    "n_train",
    "n_selected",
    "n_test",
    "only_full_right",
    "only_subset_right",
    "balanced_acc",
    "control_acc",
    "control_balanced_acc",
]
_TUNING_COLUMNS = ["dataset", "log2_c", "log2_gamma", "accuracy", "chosen"]


def write_results_directory(
    selection_paths: Sequence[str],
    prediction_paths: Sequence[str],
    tuning_paths: Sequence[str],
    inventory_path: str,
    protocol: str,
    settings: dict[str, int],
    metadata_path: str,
) -> None:
    """Write the files that `Results` reads: run.json to `metadata_path`, and the rest beside it.

    The rows are sorted, so that the files do not depend on how the jobs were batched.
    """
    selections, selection_jobs = read_records(selection_paths)
    predictions, prediction_jobs = read_records(prediction_paths)
    tuning, tuning_jobs = read_records(tuning_paths)
    missing = read_json(inventory_path)["missing"]
    if selections.empty:
        raise FileNotFoundError(" ".join(missing.values()))
    selections = sort_records(selections)
    predictions = sort_records(predictions)
    full_correct_masks = extract_full_correct_masks(predictions)
    frames = {
        "selections": selections,
        "scores": compute_scores(predictions, full_correct_masks),
        "answers": full_correct_masks,
        "tuning": tuning.reindex(columns=_TUNING_COLUMNS),
    }
    for stem, frame in frames.items():
        write_parquet(frame, Path(metadata_path).with_name(f"{stem}.parquet"))
    jobs = {"tuning": tuning_jobs, "selecting": selection_jobs, "predicting": prediction_jobs}
    metadata = {
        "protocol": protocol,
        "settings": settings,
        **build_provenance(jobs),
        "missing": missing,
        "datasets": {name: _summarize_dataset(name) for name in selections["dataset"].unique()},
    }
    write_json(metadata, metadata_path)


def extract_full_correct_masks(predictions: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `predictions` for the method Full, in the format of `Results.answers`."""
    return predictions.loc[predictions["method"] == "Full", [*_PAIRING_KEYS, "right"]]


def compute_scores(predictions: pd.DataFrame, full_correct_masks: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `Results.scores`, with McNemar's counts against `full_correct_masks`."""
    scores = predictions.merge(
        full_correct_masks, on=_PAIRING_KEYS, how="left", suffixes=("", "_full")
    )
    subset_bitmasks = map(int.from_bytes, scores["right"])
    full_bitmasks = map(int.from_bytes, scores["right_full"])
    pairs = list(zip(subset_bitmasks, full_bitmasks, strict=True))
    scores["only_full_right"] = [(full & ~subset).bit_count() for subset, full in pairs]
    scores["only_subset_right"] = [(subset & ~full).bit_count() for subset, full in pairs]
    return add_accuracy_and_reduction(scores)[_SCORE_COLUMNS]


def add_accuracy_and_reduction(records: pd.DataFrame) -> pd.DataFrame:
    """Return `records` with the column rr, and with acc in place of any bitmask column `right`."""
    records = records.assign(rr=compute_reduction_rate(records["n_selected"], records["n_train"]))
    if "right" in records:
        n_correct = [int.from_bytes(bitmask).bit_count() for bitmask in records.pop("right")]
        records["acc"] = n_correct / records["n_test"]
    return records


def sort_records(records: pd.DataFrame) -> pd.DataFrame:
    """Sort by `SELECTION_KEYS`, with datasets in catalog order and methods in study order."""
    sort_keys = {"dataset": _get_dataset_sort_key, "method": get_method_sort_key}

    def rank_values(column: pd.Series) -> pd.Series:
        values = sorted(column.unique(), key=sort_keys.get(column.name, int))
        return column.map({value: rank for rank, value in enumerate(values)})

    return records.sort_values(SELECTION_KEYS, key=rank_values, ignore_index=True)


def _get_dataset_sort_key(name: str) -> tuple[int, str]:
    """Return a key that sorts datasets in catalog order, then custom datasets by name."""
    rank = list(CATALOG).index(name) if name in CATALOG else len(CATALOG)
    return rank, name


def _summarize_dataset(name: str) -> dict[str, Any]:
    """Return the dataset's entry in run.json."""
    dataset = load(name)
    n_rows, n_features = dataset.features.shape
    return {
        "id": CATALOG[name].id if name in CATALOG else "own",
        "n": n_rows,
        "d": n_features,
        "c": len(dataset.classes),
        "large": is_large(name),
    }
