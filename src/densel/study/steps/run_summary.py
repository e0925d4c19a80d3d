"""The summary printed after a run: agreement with the published results, and missing datasets."""

from pathlib import Path

from densel.study.outputs.basis import describe_missing_datasets
from densel.study.results import Results
from densel.study.steps.records import SELECTION_KEYS


def write_run_summary(results_directory: str, published_directory: str, summary_path: str) -> None:
    """Write the summary of the run in `results_directory` to the text file `summary_path`."""
    results = Results(Path(results_directory))
    published = Results(Path(published_directory))
    lines = [describe_agreement(results, published), describe_missing_datasets(results.run)]
    Path(summary_path).write_text("".join(f"{line}\n" for line in lines if line), encoding="utf-8")


def describe_agreement(results: Results, published: Results) -> str:
    """Return a paragraph that compares the selections and accuracies on the common folds."""
    if not (published.folder / "run.json").exists():
        return "There are no published results to compare with."
    if results.run["settings"] != published.run["settings"]:
        return "This run's budget differs from the published one's, so they are not compared."
    selections = results.selections.merge(published.selections, on=SELECTION_KEYS)
    if selections.empty:
        return "The published results hold none of these folds."
    identical_mask = selections["kept_x"] == selections["kept_y"]
    scores = results.scores.merge(published.scores, on=[*SELECTION_KEYS, "classifier"])
    differences = scores["acc_x"] - scores["acc_y"]
    max_mean_difference = differences.groupby(scores["method"]).mean().abs().max()
    text = (
        f"Agreement with the published results: {identical_mask.sum():,} of {len(selections):,} "
        f"selections and {(differences == 0).sum():,} of {len(differences):,} accuracies are "
        f"identical. No method's mean accuracy differs by more than {max_mean_difference:.4f}."
    )
    mismatch_counts = selections.loc[~identical_mask, "method"].value_counts().to_dict()
    if mismatch_counts:
        mismatches = ", ".join(f"{method} {count}" for method, count in mismatch_counts.items())
        text += f" Selections that differ: {mismatches}."
    if not identical_mask.all() or differences.any():
        text += " Another processor can round differently: see docs/workflow.md."
    return text
