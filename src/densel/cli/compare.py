"""`densel compare`: cross-validate several methods on a table."""

import warnings
from pathlib import Path

import pandas as pd
from scipy.sparse import issparse

from densel.cli.evaluation_setup import (
    build_evaluated_samplers,
    build_evaluation_params,
    load_models,
)
from densel.cli.loading import (
    EvaluationData,
    load_evaluation_data,
    parse_size_class_labels,
    read_input_table,
)
from densel.cli.options import CompareOptions
from densel.cli.terminal import print_line
from densel.evaluation.comparison import evaluate
from densel.tables.atomic import atomic_write
from densel.tables.formats.excel import write_sheet

_CLASSICAL_METHODS = ("cnn", "enn", "drop3", "icf")
_MAX_CLASSICAL_ROWS = 10_000
"""On larger tables these methods are not run by default: their large subsets are slow to score."""


def run_compare(options: CompareOptions) -> None:
    """Print the evaluation of each method, and write the fold scores if there is an output path."""
    models = load_models(options.models)
    table = read_input_table(options)
    size = parse_size_class_labels(options.size, table)
    data = load_evaluation_data(options, table)
    del table  # Releases the unparsed rows before the models are trained.
    params = build_evaluation_params(data, options)
    methods = options.methods or _select_default_methods(data, params["task"], options)
    result = evaluate(
        **params,
        estimators=models,
        samplers=build_evaluated_samplers(methods, options),
        sizes=options.sizes or [size or 0.1],
    )
    for line in f"{result}\n{data.sampling_note}".strip().splitlines():
        print_line(line)
    if options.output_path:
        _write_scores(result.scores, options.output_path)
        print_line(f"Wrote {options.output_path}")


def _select_default_methods(data: EvaluationData, task: str, options: CompareOptions) -> list[str]:
    """Return the fast methods that support this `task`, `data` and `options`."""
    has_custom_allocation = (
        options.balance
        or options.strata_columns
        or options.min_per_stratum
        or options.max_per_stratum
    )
    if task != "classification" or issparse(data.X) or has_custom_allocation:
        return ["representative"]
    if data.X.shape[0] <= _MAX_CLASSICAL_ROWS:
        return ["representative", "greedy", *_CLASSICAL_METHODS]
    warnings.warn(
        f"Above {_MAX_CLASSICAL_ROWS:,} rows, {', '.join(_CLASSICAL_METHODS)} run only if "
        "--methods lists them.",
        stacklevel=1,
    )
    return ["representative", "greedy"]


def _write_scores(scores: pd.DataFrame, path: Path) -> None:
    """Write `scores` atomically, in the format that the extension of `path` indicates."""
    suffix = path.suffix.lower()
    with atomic_write(path) as temp_path:
        if suffix == ".parquet":
            scores.to_parquet(temp_path, index=False)
        elif suffix == ".xlsx":
            rows = scores.astype(object).where(scores.notna(), None).to_numpy().tolist()
            with temp_path.open("wb") as file:
                write_sheet([list(scores), *rows], file)
        else:
            scores.to_csv(temp_path, sep="\t" if suffix == ".tsv" else ",", index=False)
