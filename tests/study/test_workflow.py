"""End-to-end Snakemake runs on a copy of the project. `make smoke` covers the other rules."""

import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from sklearn.datasets import load_wine

from densel.study.datasets import load

CONFIG = """
protocol: default
origins_only: false
datasets: [iris, wall-following]
methods: [F65, ENN]
n_generations: 20
own:
  my-wine: {path: wine.csv, target: target}
"""
CUSTOM_METHODS_CONFIG = """
name: custom
samplers:
  First: {path: "custom_sampler:First", size_parameter: count}
classifiers:
  Stump: {path: "sklearn.tree:DecisionTreeClassifier", parameters: {max_depth: 1}}
"""
CUSTOM_SAMPLER_SOURCE = """
class First:
    def __init__(self, count):
        self.sample_indices_ = range(count)

    def fit_resample(self, X, y):
        return X[self.sample_indices_], y[self.sample_indices_]
"""
TARGETS = ["results/default/summary.csv", "results/default/closing.txt"]


@pytest.fixture(scope="module")
def project(tmp_path_factory, load_dataset):
    """Return a copy of the project, with Iris and a custom table that has one missing value."""
    load_dataset("iris")
    directory = tmp_path_factory.mktemp("project")
    for name in ("src", "workflow", "config", "profiles"):
        shutil.copytree(ROOT / name, directory / name)
    (directory / "data/processed").mkdir(parents=True)
    for name in ("Snakefile", "environment.yml", "data/processed/iris.npz"):
        shutil.copy2(ROOT / name, directory / name)
    (directory / "config/config.yaml").write_text(CONFIG)
    wine = load_wine(as_frame=True).frame
    wine.iloc[0, 0] = None
    wine.to_csv(directory / "wine.csv", index=False)
    return directory


@pytest.fixture(scope="module")
def run_snakemake(project):
    """Yield a function that runs Snakemake in `project` and returns its output."""
    # A loopback proxy that rejects all requests, so that Wall Following's origin is not contacted.
    proxy = HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler)
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    environment = os.environ | {
        "PYTHONPATH": str(project / "src"),
        "DENSEL_DATA": "",
        "https_proxy": f"http://127.0.0.1:{proxy.server_port}",
        "no_proxy": "",
    }

    def run_command(*arguments, **variables):
        command = [sys.executable, "-m", "snakemake", *arguments]
        process = subprocess.run(
            command, cwd=project, env=environment | variables, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stdout + process.stderr
        return process.stdout + process.stderr

    yield run_command
    proxy.shutdown()


@pytest.fixture(scope="module")
def initial_run_output(run_snakemake):
    return run_snakemake(*TARGETS, "--cores", "2")


def test_run_reports_missing_dataset_and_includes_custom_dataset(project, initial_run_output):
    assert "2 of 3 datasets. Missing: wall-following" in initial_run_output
    assert "Missing: wall-following" in (project / "results/default/table2.md").read_text()
    summary = pd.read_csv(project / "results/default/summary.csv")
    assert summary["method"].tolist() == ["Full", "F65", "ENN"]
    assert (summary["datasets"] == 2).all()
    assert (summary["acc"] > 0.7).all()
    scores = pd.read_parquet(project / "results/default/scores.parquet")
    assert set(scores.query("dataset == 'my-wine'").eval("n_train + n_test")) == {177}


def test_results_are_independent_of_core_count_and_other_methods(
    project, run_snakemake, initial_run_output
):
    settings = ["name=other", "datasets=[iris]", "methods=[F50,F65]"]
    run_snakemake("results/other/run.json", "--cores", "1", "--config", *settings)
    first, other = (
        pd.read_parquet(project / f"results/{name}/scores.parquet")
        .query("dataset == 'iris' and method == 'F65'")
        .reset_index(drop=True)
        for name in ("default", "other")
    )
    assert len(first) == 7
    pd.testing.assert_frame_equal(first, other, check_exact=True)


def test_adding_custom_sampler_and_classifier_reruns_no_other_method(
    project, run_snakemake, initial_run_output
):
    (project / "custom_sampler.py").write_text(CUSTOM_SAMPLER_SOURCE)
    (project / "custom.yaml").write_text(CUSTOM_METHODS_CONFIG)
    command = ["results/custom/summary.csv", "--configfile", "custom.yaml", "--cores", "1"]
    output = run_snakemake(*command)
    assert set(re.findall(r"Selecting: (\w+-\w+)", output)) == {"own-First"}
    before, after = (
        pd.read_csv(project / f"results/{name}/summary.csv", index_col="method")
        for name in ("default", "custom")
    )
    pd.testing.assert_frame_equal(after.drop(index="First", columns="acc_Stump"), before)
    assert after.loc["First", "rr"] == after.loc["F65", "rr"]
    assert 0.5 < after.loc["Full", "acc_Stump"] < 0.75
    (project / "custom_sampler.py").write_text(f"{CUSTOM_SAMPLER_SOURCE}# An edit.\n")
    assert set(re.findall(r"ing: (\w+-\w+)", run_snakemake(*command, "--dry-run"))) == {"own-First"}


def test_corrupt_dataset_is_fetched_again(project, run_snakemake, load_dataset, tmp_path):
    iris = load_dataset("iris")
    path = project / "data/processed/iris.npz"
    frame = pd.DataFrame(iris.features).assign(label=np.array(iris.classes)[iris.labels])
    frame.to_csv(tmp_path / "iris.dat", header=False, index=False)
    settings = ["name=repaired", "datasets=[iris]", "methods=[ENN]", "folds=[1]"]

    def build_target(target):
        return run_snakemake(
            target, "--cores", "1", "--config", *settings, DENSEL_DATA=str(tmp_path)
        )

    build_target("download")
    for target in ("download", "results/repaired/run.json"):
        content = bytearray(path.read_bytes())
        content[1000] ^= 1
        path.write_bytes(content)
        build_target(target)
        assert load("iris", path.parent).compute_fingerprint() == iris.compute_fingerprint()
    assert "Nothing to be done" in build_target("results/repaired/run.json")
    (path.parent / "corrupt.log").unlink()  # It would rerun the download in other tests.


def test_source_edit_reruns_only_dependent_jobs(project, run_snakemake, initial_run_output):
    def list_jobs_after_edit(module):
        """Append a comment to `module`, and return the planned (stage, family) pairs."""
        with (project / "src/densel" / module).open("a") as file:
            file.write("# An edit.\n")
        return set(
            re.findall(r"(Selecting|Classifying): (\w+)", run_snakemake(*TARGETS, "--dry-run"))
        )

    assert "Nothing to be done" in run_snakemake(*TARGETS, "--dry-run")
    assert list_jobs_after_edit("study/outputs/overview.py") == set()
    enn_jobs = {("Selecting", "classical"), ("Classifying", "classical")}
    assert list_jobs_after_edit("neighbours/enn.py") == enn_jobs
    classifier_jobs = {("Classifying", "full"), ("Classifying", "density")}
    assert list_jobs_after_edit("evaluation/classifiers.py") == enn_jobs | classifier_jobs
