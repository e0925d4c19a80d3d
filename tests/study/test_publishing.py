"""Publishing and recomputation results, and the sensitivity experiments."""

import re
import shutil
import subprocess
from itertools import product

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

from densel.study import published_fold, published_results
from densel.study.experiments.sensitivity import EXPERIMENTS, report, runs
from densel.study.folds import FoldKey
from densel.study.outputs.digest import NEWER_METHODS
from densel.study.outputs.replication import write_replication
from densel.study.protocol.controls import sample_control_indices
from densel.study.protocol.methods import STUDY_METHODS
from densel.study.publishing import commands, recomputation
from densel.study.results import PUBLISHED_DIRECTORY, Results
from densel.study.steps import provenance
from densel.study.steps.records import SELECTION_KEYS, read_json, write_json
from densel.study.steps.run_summary import describe_agreement

DATA_DIRECTORY = ROOT / "data/processed"
DATASET_NAMES = ["iris", "haberman"]


@pytest.fixture(scope="module")
def published(load_dataset):
    for name in DATASET_NAMES:
        load_dataset(name)
    return published_results()


@pytest.fixture
def run_directory(tmp_path):
    """Return a run's results directory, built from the published repeat 0."""
    directory = shutil.copytree(ROOT / PUBLISHED_DIRECTORY / "repeat-0", tmp_path / "run")
    shutil.copy(ROOT / PUBLISHED_DIRECTORY / "tuning.parquet", directory)
    metadata = read_json(ROOT / PUBLISHED_DIRECTORY / "run.json") | {"commits": ["0123456789ab"]}
    write_json(metadata, directory / "run.json")
    return directory


@pytest.fixture
def commits(monkeypatch):
    """Patch get_source_commit to return the last element of the returned list."""
    history = ["ba9876543210"]
    for module in (provenance, recomputation):
        monkeypatch.setattr(module, "get_source_commit", lambda: history[-1])
    return history


@pytest.fixture
def published_subset(published, run_directory, tmp_path):
    """Return a published directory that has one fold of two datasets."""
    directory = tmp_path / "published"
    commands.publish_repeat(run_directory, directory)
    for path in directory.glob("repeat-0/*.parquet"):
        pd.read_parquet(path).query(f"dataset in {DATASET_NAMES} and fold == 0").to_parquet(path)
    write_json(published.run | {"datasets": dict.fromkeys(DATASET_NAMES)}, directory / "run.json")
    return directory


def test_every_published_selection_has_scores_for_all_classifiers(published):
    assert len(published.selections) == 40 * 50 * len(STUDY_METHODS) + 2 * 10 * 2
    assert len(published.scores.merge(published.selections, on=SELECTION_KEYS)) == len(
        published.scores
    )
    assert len(published.scores.dropna()) == 7 * len(published.selections)


def test_every_repeat_records_clean_commit_and_processor():
    records = [
        read_json(path) for path in (ROOT / PUBLISHED_DIRECTORY).glob("repeat-*/provenance.json")
    ]
    assert len(records) == 10
    for record, target in product(records, ("scores", "Representative", *NEWER_METHODS)):
        (commit,) = record["recomputed"][target]["commits"]
        assert re.fullmatch("[0-9a-f]{12}", commit)
        assert record["recomputed"][target]["processors"]


def test_replication_page_is_up_to_date(tmp_path):
    write_replication(ROOT / PUBLISHED_DIRECTORY, tmp_path / "page.md", ROOT / "data")
    page = (ROOT / "docs/replication.md").read_text(encoding="utf-8")
    assert page == (tmp_path / "page.md").read_text(encoding="utf-8")
    assert "- F65 ranks" in page


def test_matched_method_has_same_class_counts_as_f65(published):
    labels = published_fold("haberman", 3, 2).train_labels
    f65_counts, matched_counts, random_counts = (
        np.bincount(labels[published.kept("haberman", 3, 2, method)]).tolist()
        for method in ("F65", "Matched", "Random")
    )
    assert f65_counts == matched_counts != random_counts
    assert sum(f65_counts) == sum(random_counts)


def test_control_of_f65_size_equals_random_method_selection(published):
    for fold_key in (FoldKey("haberman", 3, 2), FoldKey("iris", 9, 0)):
        size = len(published.kept(*fold_key, "F65"))
        labels = published_fold(*fold_key).train_labels
        control_indices = sample_control_indices(fold_key, labels, size)
        assert control_indices.tolist() == published.kept(*fold_key, "Random").tolist()


def test_unknown_fold_or_method_raises(published):
    with pytest.raises(ValueError, match="folds 0-4"):
        published_fold("iris", 0, 5)
    with pytest.raises(KeyError, match="F66"):
        published.kept("iris", 0, 0, "F66")


def test_publish_accepts_only_the_complete_next_repeat(run_directory, tmp_path):
    directory = tmp_path / "published"
    commands.publish_repeat(run_directory, directory)
    assert commands.list_pending_repeats(directory) == list(range(1, 10))
    with pytest.raises(ValueError, match="all of repeat 1"):
        commands.publish_repeat(run_directory, directory)
    Results(run_directory).scores.query("fold < 4").to_parquet(run_directory / "scores.parquet")
    with pytest.raises(ValueError, match="all of repeat 0"):
        commands.publish_repeat(run_directory, tmp_path / "another")
    assert not (tmp_path / "another").exists()


def test_agreement_summary_counts_differing_selections(published, run_directory):
    selections = Results(run_directory).selections
    expected = f"{len(selections):,} of {len(selections):,} selections"
    assert expected in describe_agreement(Results(run_directory), published)
    selections.loc[selections["method"].eq("WSVM").idxmax(), "kept"] = b"\1"
    selections.to_parquet(run_directory / "selections.parquet")
    assert "differ: WSVM 1." in describe_agreement(Results(run_directory), published)


def recompute_methods(directory, *methods, rescore=False):
    """Recompute `methods` in `directory`, and return the "recomputed" entry of the provenance."""
    recomputation.recompute_results(
        methods, rescore=rescore, published_directory=directory, data_directory=DATA_DIRECTORY
    )
    return read_json(directory / "repeat-0/provenance.json")["recomputed"]


def test_recomputing_a_method_replaces_only_its_scores(published_subset, commits):
    recompute_methods(published_subset, rescore=True)
    original = Results(published_subset).scores
    corrupted = original.assign(
        acc=original["acc"].mask(original["method"].isin(["CNN", "Matched"]), -1)
    )
    corrupted.query("method != 'DROP3'").to_parquet(published_subset / "repeat-0/scores.parquet")
    assert recompute_methods(published_subset, "Matched", "DROP3").keys() == {
        "scores",
        "Matched",
        "DROP3",
    }
    expected = original.assign(acc=original["acc"].mask(original["method"] == "CNN", -1))
    pd.testing.assert_frame_equal(Results(published_subset).scores, expected)
    with pytest.raises(ValueError, match="invalid value 'Full'"):
        recompute_methods(published_subset, "Full")


def test_rescore_rebuilds_scores_from_selections(published_subset, commits):
    original = Results(published_subset).scores
    for name in ("scores", "answers"):
        (published_subset / f"repeat-0/{name}.parquet").unlink()
    Results(published_subset).selections.query("method != 'ICF'").to_parquet(
        published_subset / "repeat-0/selections.parquet"
    )
    recompute_methods(published_subset, "ICF", rescore=True)
    numeric_scores = original.select_dtypes("number")
    # Another processor may round a few of the classifiers' decisions differently.
    assert (
        np.isclose(Results(published_subset).scores[numeric_scores.columns], numeric_scores).mean()
        > 0.99
    )


def test_recomputation_is_recorded_and_skipped_for_same_commit(published_subset, commits):
    record = recompute_methods(published_subset, "CNN")["CNN"]
    assert (record["commits"], record["processors"]) == (commits, [provenance.get_processor_name()])
    modification_time = (published_subset / "repeat-0/scores.parquet").stat().st_mtime_ns
    recompute_methods(published_subset, "CNN")
    assert (published_subset / "repeat-0/scores.parquet").stat().st_mtime_ns == modification_time
    commits.append("abcdefabcdef")
    assert recompute_methods(published_subset, "CNN")["CNN"]["commits"] == ["abcdefabcdef"]


def test_publishing_rejects_uncommitted_source_changes(
    published_subset, run_directory, commits, monkeypatch
):
    before = {path: path.read_bytes() for path in published_subset.glob("repeat-0/*")}
    monkeypatch.setattr(provenance, "get_source_commit", lambda: "ba9876543210-edited")
    with pytest.raises(ValueError, match="source changed while"):
        recompute_methods(published_subset, "CNN")
    commits.append("ba9876543210-edited")
    with pytest.raises(ValueError, match=r"clean commit.*ba9876543210-edited"):
        recompute_methods(published_subset, rescore=True)
    assert {path: path.read_bytes() for path in published_subset.glob("repeat-0/*")} == before
    write_json(Results(run_directory).run | {"commits": commits}, run_directory / "run.json")
    with pytest.raises(ValueError, match="clean commit"):
        commands.publish_repeat(run_directory, published_subset.with_name("another"))


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_source_commit_is_last_commit_that_changed_package(tmp_path):
    def run_git(*arguments):
        command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True)

    package = tmp_path / "package"
    package.mkdir()
    run_git("init")
    assert provenance.get_source_commit(package) == "unknown"
    for path in (package / "code.py", tmp_path / "notes.md"):
        path.write_text("first")
        run_git("add", ".")
        run_git("commit", "-m", path.name)
    assert provenance.get_source_commit(package) == run_git("rev-parse", "HEAD~")[:12]
    (package / "code.py").write_text("second")
    assert provenance.get_source_commit(package) == run_git("rev-parse", "HEAD~")[:12] + "-edited"


@pytest.mark.parametrize(
    ("experiment", "method", "study_variant_query"),
    [
        ("classical", "DROP3", "rule != 'published' and features == 'unscaled'"),
        ("wsvm", "WSVM", "method == 'WSVM' and cell == 'ours' and classifier != 'own SVM'"),
    ],
)
def test_experiment_variants_include_published_result(
    published, tmp_path, monkeypatch, experiment, method, study_variant_query
):
    monkeypatch.chdir(ROOT)
    records_path = tmp_path / "records.parquet"
    results_path = tmp_path / f"{experiment}.parquet"
    settings = published.run["settings"] | {"n_generations": 5}
    runs.run_experiment(
        experiment,
        method,
        STUDY_METHODS[method],
        datasets=["haberman"],
        fold="2",
        settings=settings,
        published_directory=PUBLISHED_DIRECTORY,
        paper_directory=ROOT / "data",
        records_path=records_path,
    )
    runs.collect_experiment([records_path], settings, results_path, tmp_path / "metadata.json")
    study_variant = pd.read_parquet(results_path).query(study_variant_query)
    paired = study_variant.merge(published.scores, on=[*SELECTION_KEYS, "classifier"])
    assert len(paired) == 7
    np.testing.assert_allclose(paired[["acc_x", "rr_x"]], paired[["acc_y", "rr_y"]])
    assert report.make_table(experiment, tmp_path).values["hdc"].nunique() >= 3


@pytest.mark.parametrize("experiment", EXPERIMENTS)
def test_published_experiment_table_is_up_to_date(experiment):
    directory = ROOT / PUBLISHED_DIRECTORY / "sensitivity"
    table = report.make_table(experiment, directory, ROOT / "data")
    assert table.to_markdown() == (directory / f"{experiment}.md").read_text(encoding="utf-8")
