"""StratifiedSampler and `densel reduce --method random` select rows without reading features."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from densel import StratifiedSampler

TEXTS = [f"review {i}" for i in range(20)]
Y = [0, 1] * 10


@pytest.mark.parametrize(
    "X",
    [
        TEXTS,
        np.array(TEXTS),
        pd.Series(TEXTS),
        pd.DataFrame({"text": TEXTS}),
        np.full((20, 2), np.inf),
        [[1] * length for length in range(20)],
    ],
)
def test_selection_does_not_depend_on_features(X):
    expected = StratifiedSampler(size=6, random_state=0).fit(np.eye(20), Y).sample_indices_
    sampler = StratifiedSampler(size=6, random_state=0)
    X_subset, _ = sampler.fit_resample(X, Y)
    assert type(X_subset) is type(X) and len(X_subset) == 6
    assert sampler.sample_indices_.tolist() == expected.tolist()
    assert len(sampler.fit_parts([(X[:9], Y[:9]), (X[9:], Y[9:])]).sample_indices_) == 6


def test_command_matches_estimator_with_infinite_features(save_table, run_command):
    table = save_table(90, decimals=2).assign(b=np.inf)
    table.to_csv("in.csv", index=False)
    assert run_command("reduce in.csv --target kind --method random -o out.csv")[0] == 0
    expected, _ = StratifiedSampler(random_state=0).fit_resample(table, table["kind"])
    assert pd.read_csv("out.csv").equals(expected.reset_index(drop=True))


def test_command_does_not_import_scikit_learn_for_a_large_table(save_table):
    save_table(90, decimals=2)
    program = (
        "import sys; from densel.cli import main, reduce; reduce.MAX_HDC_VALUES = 0;"
        "sys.exit(main() or 'sklearn' in sys.modules)"
    )
    command_line = "reduce in.csv --target kind --method random -o out.parquet"
    assert subprocess.run([sys.executable, "-c", program, *command_line.split()]).returncode == 0
