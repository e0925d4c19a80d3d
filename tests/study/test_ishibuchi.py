"""The trials, tables and figures of the Ishibuchi experiments."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsClassifier

from densel.study.datasets import save_dataset
from densel.study.experiments.ishibuchi import FIGURES, TABLES
from densel.study.experiments.ishibuchi.design import (
    SETTINGS,
    get_validation_scheme,
    iter_folds,
    sample_gaussians,
)
from densel.study.experiments.ishibuchi.report import write_report
from densel.study.experiments.ishibuchi.tables import TrialResults, make_tables
from densel.study.experiments.ishibuchi.trials import collect_trials, run_trials

N_GENERATIONS = 10


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory, load_dataset):
    directory = tmp_path_factory.mktemp("data")
    for name in ("iris", "wine"):
        save_dataset(load_dataset(name), name, directory)
    return directory


@pytest.fixture(scope="module")
def results_directory(tmp_path_factory, data_directory):
    directory = tmp_path_factory.mktemp("ishibuchi")
    paths = [directory / f"{name}.parquet" for name in ("wine", "gaussian-large")]
    for path in paths:
        run_trials(path.stem, 2, N_GENERATIONS, data_directory, path)
    collect_trials(paths, N_GENERATIONS, directory)
    return directory


@pytest.mark.parametrize(("name", "n_rows", "n_folds"), [("iris", 150, 150), ("wine", 178, 10)])
def test_folds_test_each_row_once_and_scale_by_training_rows(data_directory, name, n_rows, n_folds):
    folds = list(iter_folds(name, get_validation_scheme(name, "test"), 0, data_directory))
    assert len(folds) == n_folds
    assert sum(len(fold.test_labels) for fold in folds) == n_rows
    for fold in folds:
        assert len(fold.train_labels) + len(fold.test_labels) == n_rows
        np.testing.assert_allclose(np.ptp(fold.train_scaled, axis=0), 2)


def test_bayes_accuracy_in_table_matches_gaussian_samples(results_directory):
    expected = make_tables(TrialResults.from_directory(results_directory))["datasets"].values[
        "best_possible"
    ][0]
    samples = [sample_gaussians("gaussian-large", trial) for trial in range(20)]
    actual = np.mean([(points[:, 0] > points[:, 1]) == labels for points, labels in samples])
    assert actual == pytest.approx(expected, abs=0.01)


def test_1nn_baseline_matches_scikit_learn(results_directory, data_directory):
    correct_masks = [
        KNeighborsClassifier(1).fit(fold.train_scaled, fold.train_labels).predict(fold.test_scaled)
        == fold.test_labels
        for fold in iter_folds("wine", "10 folds", 1, data_directory)
    ]
    records = (
        TrialResults.from_directory(results_directory)
        .get_records("wine", "1-NN", "test")
        .set_index("trial")
    )
    assert records.loc[1, "test"] == np.concatenate(correct_masks).mean()


def test_first_trial_is_independent_of_trial_count(results_directory, data_directory, tmp_path):
    run_trials("gaussian-large", 1, N_GENERATIONS, data_directory, tmp_path / "one.parquet")
    one_trial = pd.read_parquet(tmp_path / "one.parquet").drop(columns="seconds")
    two_trials = pd.read_parquet(results_directory / "gaussian-large.parquet").drop(
        columns="seconds"
    )
    pd.testing.assert_frame_equal(one_trial, two_trials[two_trials["trial"] == 0])


def test_tables_cover_all_settings_without_missing_values(results_directory):
    trials = TrialResults.from_directory(results_directory)
    tables = make_tables(trials)
    assert tuple(tables) == TABLES
    metric_tables = [tables[name].values for name in TABLES if name != "datasets"]
    assert set(pd.concat(metric_tables)["setting"]) == set(SETTINGS)
    assert all(values.notna().all(axis=None) for values in metric_tables)
    actual = tables["test"].values.set_index(["dataset", "setting"]).loc[("Wine", "gB"), "test"]
    assert actual == trials.get_records("wine", "gB", "test")["test"].mean()
    assert "Trials: 2 of" in tables["test"].basis
    assert "Not run: Small overlap, Iris," in tables["test"].basis


def test_write_report_creates_declared_workflow_outputs(results_directory, tmp_path):
    write_report(results_directory, tmp_path)
    expected_files = {f"{name}.{extension}" for name in FIGURES for extension in ("png", "pdf")}
    assert {path.name for path in tmp_path.iterdir()} == expected_files
    assert {path.stem for path in results_directory.glob("*.tex")} == set(TABLES)


def test_modules_imported_by_snakefile_do_not_import_numpy():
    modules = "densel.study.experiments.ishibuchi, densel.study.protocol.catalog"
    code = f"import sys, {modules}; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
