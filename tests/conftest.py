"""Fixtures, and the order and options of the test run."""

import gc
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statistical

from densel.cli import main
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import WheelSource, fetch_from_sources, find_local_copies
from densel.study.protocol.catalog import CATALOG

ROOT = Path(__file__).parents[1]
# Long files run first, so that the workers finish together. While one worker compiles the
# representative sampler's kernels, the other compiles the rest.
FIRST_FILES = [
    "tests/representative/test_distribution_fidelity.py",
    "tests/algorithms/test_svm.py",
    "tests/wrappers/test_wrappers.py",
    "tests/neighbours/test_classical.py",
    "tests/density/test_density.py",
    "tests/study/test_ishibuchi.py",
    "tests/study/test_outputs.py",
    "tests/base/test_inputs.py",
    "tests/representative/test_sampler.py",
    "tests/evaluation/test_evaluate.py",
    "tests/evaluation/test_smallest_size.py",
    "tests/cli/test_command.py",
    "tests/cli/test_cost_command.py",
    # These two copy the kernel cache, which the files above have filled.
    "tests/study/test_workflow.py",
    "tests/test_install.py",
    "tests/test_without_jit.py",
    "tests/sources/test_partitions.py",
]


def pytest_addoption(parser):
    parser.addoption(
        "--seed-offset", type=int, default=0, help="run the statistical tests with other seeds"
    )


def pytest_configure(config):
    statistical.seed_offset = config.getoption("--seed-offset")


def pytest_collection_modifyitems(items):
    ranks = {ROOT / name: rank for rank, name in enumerate(FIRST_FILES)}
    items.sort(key=lambda item: ranks.get(item.path, len(ranks)))


def pytest_collection_finish():
    # Otherwise each full garbage collection traverses the objects of every imported library.
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def shared_directory():
    """The directory of third-party references and samples, which the repository cannot include."""
    directory = ROOT.parent / "shared"
    if not directory.is_dir():
        pytest.skip("needs the third-party files in ../shared")
    return directory


@pytest.fixture(scope="session")
def load_dataset():
    """`load_dataset("pima")` loads that dataset. Tests never contact KEEL or UCI."""
    sources = [find_local_copies, WheelSource()]

    def fetch_and_load(name):
        errors = fetch_from_sources(sources, [name], ROOT / PROCESSED_DIRECTORY)
        if errors:
            stop_test = pytest.fail if CATALOG[name].wheel else pytest.skip
            stop_test(f"needs {name}. {errors[name]}")
        return load(name, ROOT / PROCESSED_DIRECTORY)

    return fetch_and_load


@pytest.fixture
def measure_peak_memory():
    """`measure_peak_memory(function, *arguments)` returns the call's peak allocation, in bytes."""

    def measure_call(function, *arguments):
        tracemalloc.start()
        try:
            function(*arguments)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    return measure_call


@pytest.fixture
def save_table(tmp_path, monkeypatch):
    """`save_table(n_rows, decimals)` writes in.csv in a new working directory, and returns it."""
    monkeypatch.chdir(tmp_path)

    def write_table(n_rows, decimals):
        rng = np.random.default_rng(0)
        codes = np.repeat([0, 1], [n_rows * 2 // 3, n_rows // 3])
        frame = pd.DataFrame(
            {
                "a": (rng.normal(size=n_rows) + 4 * codes).round(decimals),
                "b": rng.normal(size=n_rows).round(decimals),
                "colour": rng.choice(["red", "green", "blue"], n_rows),
                "kind": np.array(["x", "y"])[codes],
            }
        )
        frame.to_csv("in.csv", index=False)
        return frame

    return write_table


@pytest.fixture
def run_command(capsys):
    """`run_command("reduce ...")` returns the exit status, stdout and stderr."""

    def call_main(command_line):
        try:
            status = main(command_line.split())
        except SystemExit as error:
            status = error.code
        return status, *capsys.readouterr()

    return call_main


@pytest.fixture
def write_file(tmp_path):
    """`write_file(content, name)` writes text or bytes under `tmp_path`, and returns the path."""

    def write_content(content, name="in.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content
