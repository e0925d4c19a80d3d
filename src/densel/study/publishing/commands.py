"""Maintain the repeats of the paper protocol in results/published, and the outputs made from them.

python -m densel.study.publishing [--cores N] COMMAND

pending                print the repeats that are not yet published
add DIRECTORY          publish the single repeat in a run's results directory
replace METHOD ...     recompute these methods' selections and scores
rescore [METHOD ...]   recompute these methods' selections, then all scores
sensitivity DIRECTORY  publish the sensitivity experiments in a run's results directory
redraw                 regenerate the tables, figures and replication page
"""

import argparse
import shutil
import sys
from itertools import product
from pathlib import Path

from densel.study.datasets import PROCESSED_DIRECTORY
from densel.study.experiments.ishibuchi import report as ishibuchi_report
from densel.study.experiments.sensitivity import EXPERIMENTS
from densel.study.experiments.sensitivity import report as sensitivity_report
from densel.study.outputs.figures import write_figures
from densel.study.outputs.replication import write_replication
from densel.study.outputs.tables import write_tables
from densel.study.protocol.catalog import CATALOG, N_REPEATS, count_folds, count_repeats, is_large
from densel.study.protocol.methods import LARGE_DATASET_METHODS, STUDY_METHODS
from densel.study.publishing.published_results import require_datasets
from densel.study.publishing.recomputation import recompute_results
from densel.study.results import PUBLISHED_DIRECTORY, Results
from densel.study.steps.provenance import check_clean_commits
from densel.study.steps.records import SELECTION_KEYS, Record, read_json, write_json
from densel.tables.atomic import atomic_write

FIGURES_DIRECTORY = Path("figures/published")


def list_pending_repeats(published_directory: Path = PUBLISHED_DIRECTORY) -> list[int]:
    """Return the repeats that `published_directory` does not contain yet."""
    return [
        repeat
        for repeat in range(N_REPEATS)
        if not _get_repeat_directory(published_directory, repeat).exists()
    ]


def publish_repeat(run_directory: Path, published_directory: Path = PUBLISHED_DIRECTORY) -> None:
    """Publish the first pending repeat from `run_directory` atomically, overwriting no repeat."""
    results = Results(run_directory)
    pending_repeats = list_pending_repeats(published_directory)
    if not pending_repeats:
        raise ValueError(f"All {N_REPEATS} repeats are already published.")
    repeat = pending_repeats[0]
    actual_keys = set(results.scores[SELECTION_KEYS].itertuples(index=False, name=None))
    if actual_keys != _list_selection_keys(repeat):
        raise ValueError(f"{run_directory} must contain all of repeat {repeat}, and nothing else.")
    check_clean_commits(results.run["commits"])
    if repeat == 0:
        published_directory.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run_directory / "tuning.parquet", published_directory / "tuning.parquet")
        shared_keys = ("protocol", "settings", "missing", "datasets")
        write_json({key: results.run[key] for key in shared_keys}, published_directory / "run.json")
    else:
        _check_settings(results.run["settings"], run_directory, published_directory)
    provenance = {key: results.run[key] for key in results.run.keys() - {"datasets", "missing"}}
    provenance["other_svm_cells"] = _find_differing_grid_points(
        results, Results(published_directory)
    )
    with atomic_write(_get_repeat_directory(published_directory, repeat)) as temp_path:
        temp_path.mkdir()
        for file_name in ("scores.parquet", "selections.parquet", "answers.parquet"):
            shutil.copyfile(run_directory / file_name, temp_path / file_name)
        write_json(dict(sorted(provenance.items())), temp_path / "provenance.json")


def publish_sensitivity(
    run_directory: Path, published_directory: Path = PUBLISHED_DIRECTORY
) -> None:
    """Publish the sensitivity experiments in `run_directory`, overwriting earlier versions."""
    metadata_paths = [
        path for name in EXPERIMENTS for path in run_directory.glob(f"sensitivity/{name}.json")
    ]
    if not metadata_paths:
        raise FileNotFoundError(f"{run_directory} contains no sensitivity experiment.")
    for path in metadata_paths:
        metadata = read_json(path)
        _check_settings(metadata["settings"], run_directory, published_directory)
        check_clean_commits(metadata["commits"])
    output_directory = published_directory / "sensitivity"
    output_directory.mkdir(exist_ok=True)
    for path, suffix in product(metadata_paths, (".parquet", ".json")):
        shutil.copy(path.with_suffix(suffix), output_directory)


def write_published_outputs() -> None:
    """Regenerate all published tables, figures and pages from stored results. No sampler runs."""
    require_datasets(["banana"], PROCESSED_DIRECTORY)
    write_tables(PUBLISHED_DIRECTORY)
    write_figures(PUBLISHED_DIRECTORY, FIGURES_DIRECTORY, PROCESSED_DIRECTORY)
    sensitivity_directory = PUBLISHED_DIRECTORY / "sensitivity"
    for experiment in sensitivity_report.list_stored_experiments(sensitivity_directory):
        sensitivity_report.write_report(
            experiment, sensitivity_directory, FIGURES_DIRECTORY / "sensitivity"
        )
    write_replication(PUBLISHED_DIRECTORY, Path("docs/replication.md"))
    ishibuchi_report.write_report(
        PUBLISHED_DIRECTORY / "ishibuchi", FIGURES_DIRECTORY / "ishibuchi"
    )


def _get_repeat_directory(published_directory: Path, repeat: int) -> Path:
    return published_directory / f"repeat-{repeat}"


def _list_selection_keys(repeat: int) -> set[tuple[str, int, int, str]]:
    """Return every (dataset, repeat, fold, method) of the paper protocol in `repeat`."""
    return {
        (dataset, repeat, fold, method)
        for dataset in CATALOG
        if repeat < count_repeats(dataset)
        for fold in range(count_folds(dataset))
        for method in (LARGE_DATASET_METHODS if is_large(dataset) else STUDY_METHODS)
    }


def _check_settings(
    settings: dict[str, int], run_directory: Path, published_directory: Path
) -> None:
    """Raise ValueError if the run's `settings` differ from the published ones."""
    published_settings = Results(published_directory).run["settings"]
    if settings != published_settings:
        raise ValueError(
            f"{run_directory} was run with the settings {settings}, but the published repeats "
            f"have {published_settings}."
        )


def _find_differing_grid_points(results: Results, published: Results) -> list[Record]:
    """Return the SVM grid points chosen in `results` but not in `published`.

    Another processor may break a tie in the grid search differently.
    """
    chosen_points = results.tuning.query("chosen").drop(columns="accuracy")
    merged = chosen_points.merge(published.tuning.query("chosen"), how="left")
    return chosen_points[merged["accuracy"].isna().to_numpy()].to_dict("records")


def main() -> None:
    """Run the command in `sys.argv`."""
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--cores", type=int, default=1, help="repeats to recompute in parallel")
    parser.add_argument("command", nargs="+", metavar="COMMAND")
    options = parser.parse_args()
    match options.command:
        case ["pending"]:
            print(*list_pending_repeats())
        case ["add", run_directory]:
            publish_repeat(Path(run_directory))
        case ["replace", *methods] if methods:
            recompute_results(methods, rescore=False, n_jobs=options.cores)
        case ["rescore", *methods]:
            recompute_results(methods, rescore=True, n_jobs=options.cores)
        case ["sensitivity", run_directory]:
            publish_sensitivity(Path(run_directory))
        case ["redraw"]:
            write_published_outputs()
        case _:
            sys.exit(__doc__)
