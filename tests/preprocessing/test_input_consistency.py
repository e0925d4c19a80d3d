"""`fit`, `fit_parts`, Dask and the command infer the same types and raise the same errors."""

import re
from itertools import pairwise

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from densel.base.sized_sampler import SizedSampler
from densel.base.sized_selection import select_sized_subset
from densel.cli import reduce
from densel.preprocessing import id_columns
from densel.sources.data_source import make_result
from densel.sources.in_memory import draw_stratified_indices
from densel.tables import scanning
from densel.tables.formats import base

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

N_ROWS = 600
ROW_INDICES = np.arange(N_ROWS)


def replace_late_row(values, replacement):
    """Return `values` with `replacement` in row 557, so that only a late partition has it."""
    return np.where(ROW_INDICES == N_ROWS - 43, replacement, values)


# Each feature's values and expected kind.
FEATURES = {
    "row": (ROW_INDICES + 7, "left out"),
    "user_id": (ROW_INDICES * 7919 % 10007, "left out"),
    "store_id": (ROW_INDICES % 400, "numbers"),
    "seconds": (ROW_INDICES * 1.0, "numbers"),
    "name": (np.char.add("n", ROW_INDICES.astype(str)), "left out"),
    "user": (np.char.add("u", (ROW_INDICES % 200).astype(str)), "categories"),
    "rooms": (replace_late_row((ROW_INDICES % 3).astype(str), "more"), "categories"),
    "rare": (replace_late_row(np.full(N_ROWS, None), "seen"), "categories"),
    "height": (replace_late_row(np.sin(ROW_INDICES), np.nan), "numbers"),
}
# Each target's values, and its expected task or a phrase of the expected error.
TARGETS = {
    "text": (np.array(["oak", "elm"])[ROW_INDICES * 2 // N_ROWS], "classification"),
    "codes": (replace_late_row(ROW_INDICES % 3, 9), "classification"),
    "ratings": (replace_late_row(ROW_INDICES % 5 * 1.0, 0.5), "regression"),
    "amounts": (ROW_INDICES // 2 * 3, "regression"),
    "ambiguous": (ROW_INDICES // 20, "may be classes or a continuous"),
    "names": (np.char.add("n", ROW_INDICES.astype(str)), "a class per row"),
    "missing": (
        replace_late_row(np.array(["oak", "elm"])[ROW_INDICES % 2], None),
        "missing or infinite in row",
    ),
    "infinite": (replace_late_row(np.cos(ROW_INDICES), np.inf), "infinite"),
    "misspelt": (
        replace_late_row(np.array(["oak", "elm"])[ROW_INDICES % 2], "Oak"),
        "'Oak' looks like 'oak'",
    ),
}


class SubsampleSampler(SizedSampler):
    """Encodes a sample of a tenth of the rows, on which alone the inference would differ."""

    def __init__(self, size=60, task="auto", balance=False, random_state=0):
        self.size = size
        self.task = task
        self.balance = balance
        self.random_state = random_state

    def _select(self, source, fit_params):
        return select_sized_subset(source, fit_params, self._get_options(), self._solve)

    def _solve(self, source, problem):
        def select_random_rows(table, class_counts, random_state):
            indices = draw_stratified_indices(table.labels, class_counts, random_state)
            return make_result(table, indices)

        source.draw_sample(problem.class_counts, problem.random_state)
        return source.select_rows(select_random_rows, problem.class_counts, problem.random_state)


def get_fit_outcome(fit, *arguments):
    """Return the task, classes and column kinds that `fit` infers, or its error message."""
    try:
        sampler = fit(*arguments)
    except ValueError as error:
        return str(error)
    return sampler.task_, sampler.classes_.tolist(), sampler.column_kinds_


def fit_all_library_inputs(X, y, boundaries):
    """Return the outcomes for in-memory input, partitions split at `boundaries`, and Dask."""
    parts = [(X[start:stop], y[start:stop]) for start, stop in pairwise([0, *boundaries, N_ROWS])]
    with dask.config.set(scheduler="synchronous"):
        table = dd.from_pandas(X.assign(label=y), npartitions=len(parts))
        dask_outcome = get_fit_outcome(
            SubsampleSampler().fit, table.drop(columns="label"), table.label
        )
    return (
        get_fit_outcome(SubsampleSampler().fit, X, y),
        get_fit_outcome(SubsampleSampler().fit_parts, parts),
        dask_outcome,
    )


@pytest.mark.parametrize("seed", range(2 * len(TARGETS)))
def test_all_input_paths_infer_same_task_classes_and_kinds(
    seed, run_command, tmp_path, monkeypatch
):
    rng = np.random.default_rng(seed)
    names = [*rng.choice(list(FEATURES), 6, replace=False)]
    X = pd.DataFrame(
        {"x": rng.normal(size=N_ROWS)} | {str(name): FEATURES[name][0] for name in names}
    )
    values, expected = list(TARGETS.values())[seed // 2]
    y = pd.Series(values, name="label")
    in_memory, *partitioned = fit_all_library_inputs(X, y, np.sort(rng.integers(N_ROWS, size=4)))
    assert partitioned == [in_memory, in_memory]
    if isinstance(in_memory, str):
        assert expected in in_memory
    else:
        assert in_memory[::2] == (
            expected,
            {"x": "numbers"} | {name: FEATURES[name][1] for name in names},
        )

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(base, "CHUNK_BYTES", 4096)
    monkeypatch.setattr(scanning, "MAX_IN_MEMORY_BYTES", 4096 if seed % 2 else 2**28)
    X.assign(label=y).to_csv("in.csv", index=False)
    X.assign(label=y).to_parquet("in.parquet")
    sampler = SubsampleSampler()
    monkeypatch.setattr(reduce, "_build_sampler", lambda _: sampler)
    for name in ("in.csv", "in.parquet"):
        status, _, stderr = run_command(f"reduce {name} --target label -o out.csv")
        if isinstance(in_memory, str):
            assert status == 1 and expected in stderr
        else:
            assert (sampler.task_, sampler.classes_.tolist(), sampler.column_kinds_) == in_memory


@pytest.mark.parametrize(
    "values",
    [
        replace_late_row(np.sin(ROW_INDICES), np.inf),
        replace_late_row((ROW_INDICES / 8).astype(str), "12 kg"),
    ],
)
def test_invalid_value_outside_sample_raises_same_error(values):
    outcomes = fit_all_library_inputs(
        pd.DataFrame({"x": values}), pd.Series(ROW_INDICES % 2), [100, 550]
    )
    assert len(set(outcomes)) == 1 and re.match("In row 557, column 'x'", outcomes[0])


@pytest.mark.parametrize("name", ["row", "user_id", "store_id", "name", "user"])
def test_frequency_sketch_infers_same_column_kind(name, monkeypatch):
    monkeypatch.setattr(id_columns, "_SKETCH_SIZE", 64)
    X = pd.DataFrame({"x": np.cos(ROW_INDICES), name: FEATURES[name][0]})
    for _, _, kinds in fit_all_library_inputs(X, pd.Series(ROW_INDICES % 2), [150, 300, 450]):
        assert kinds[name] == FEATURES[name][1]
