"""Recompute published selections and scores in place, one repeat at a time."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from densel.study.datasets import PROCESSED_DIRECTORY
from densel.study.folds import FoldKey
from densel.study.protocol.catalog import is_large
from densel.study.protocol.estimator_specs import REFERENCE_METHOD
from densel.study.protocol.methods import LARGE_DATASET_METHODS, STUDY_METHODS
from densel.study.protocol.plan import resolve_choices
from densel.study.publishing.published_results import (
    evaluate_on_folds,
    require_datasets,
    select_on_folds,
)
from densel.study.results import PUBLISHED_DIRECTORY, Results
from densel.study.steps.provenance import (
    build_provenance,
    check_clean_commits,
    get_job_metadata,
    get_source_commit,
    start_job_timer,
)
from densel.study.steps.records import FOLD_KEYS, read_json, write_json, write_parquet
from densel.study.steps.scoring import compute_scores, extract_full_correct_masks, sort_records
from densel.study.steps.selection import ContextProvider


def recompute_results(
    methods: Sequence[str],
    *,
    rescore: bool,
    published_directory: Path = PUBLISHED_DIRECTORY,
    data_directory: Path = PROCESSED_DIRECTORY,
    n_jobs: int = 1,
) -> None:
    """Rerun and score `methods` on every published fold. With `rescore`, score all methods.

    Rerunning the reference method also reruns the methods that depend on its size. A repeat that
    the current commit has already recomputed is skipped, so an interrupted run can be resumed.
    """
    if REFERENCE_METHOD in methods:
        dependents = [name for name, spec in STUDY_METHODS.items() if spec.needs_reference]
        methods = [*methods, *dependents]
    options = [name for name in STUDY_METHODS if name != "Full"]
    methods = resolve_choices("methods", methods, options)
    commit = get_source_commit()
    check_clean_commits([commit])
    require_datasets(Results(published_directory).run["datasets"], data_directory)
    Parallel(n_jobs)(
        delayed(_recompute_repeat)(repeat_directory, methods, rescore, data_directory, commit)
        for repeat_directory in sorted(published_directory.glob("repeat-*"))
    )


@threadpool_limits.wrap(1)
def _recompute_repeat(
    repeat_directory: Path, methods: list[str], rescore: bool, data_directory: Path, commit: str
) -> None:
    """Recompute the files in `repeat_directory`, unless `commit` has already done so."""
    provenance = read_json(repeat_directory / "provenance.json")
    recomputed = provenance.setdefault("recomputed", {})
    targets = [*methods, "scores"] if rescore else methods
    if all(recomputed.get(target, {}).get("commits") == [commit] for target in targets):
        print(f"{repeat_directory}: already recomputed at {commit}", flush=True)
        return
    previous = Results(repeat_directory)
    published = Results(repeat_directory.parent)
    settings = published.run["settings"]
    tune_rows = settings["tune_rows"]
    frames = {"selections": previous.selections}
    key_rows = previous.selections[FOLD_KEYS].drop_duplicates().to_numpy().tolist()
    all_fold_keys = [FoldKey(*row) for row in key_rows]
    small_fold_keys = [fold_key for fold_key in all_fold_keys if not is_large(fold_key.dataset)]
    for method in methods:
        start_job_timer()
        provider = ContextProvider(settings, published.tuning, frames["selections"])
        fold_keys = all_fold_keys if method in LARGE_DATASET_METHODS else small_fold_keys
        spec = STUDY_METHODS[method]
        selections = select_on_folds(fold_keys, method, spec, provider, data_directory)
        frames["selections"] = _replace_method_records(frames["selections"], selections)
        if not rescore:
            predictions = evaluate_on_folds(selections, tune_rows, data_directory)
            scores = compute_scores(predictions, previous.answers)
            old_scores = frames.get("scores", previous.scores)
            frames["scores"] = _replace_method_records(old_scores, scores)
        recomputed[method] = build_provenance({"all": [get_job_metadata()]})
    if rescore:
        start_job_timer()
        predictions = evaluate_on_folds(frames["selections"], tune_rows, data_directory)
        frames["answers"] = extract_full_correct_masks(predictions)
        frames["scores"] = compute_scores(predictions, frames["answers"])
        recomputed["scores"] = build_provenance({"all": [get_job_metadata()]})
    if any(recomputed[target]["commits"] != [commit] for target in targets):
        raise ValueError(
            f"The source changed while {repeat_directory} was recomputed; nothing was written."
        )
    for stem, frame in frames.items():
        write_parquet(frame, repeat_directory / f"{stem}.parquet")
    # Written last, so that an interrupted repeat is recomputed on the next run.
    write_json(provenance, repeat_directory / "provenance.json")
    print(f"{repeat_directory}: recomputed {', '.join(targets)}", flush=True)


def _replace_method_records(old_records: pd.DataFrame, new_records: pd.DataFrame) -> pd.DataFrame:
    """Return `old_records`, sorted, with the rows of the methods in `new_records` replaced."""
    other_records = old_records[~old_records["method"].isin(new_records["method"])]
    return sort_records(pd.concat([other_records, new_records]))
