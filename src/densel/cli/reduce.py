"""`densel reduce`: write a subset of a table's rows."""

import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TextIO

import numpy as np

from densel.base.fit_params import FitParams
from densel.base.selection_options import SelectionOptions
from densel.base.source_builder import encode_for_selection, make_stream_source
from densel.base.summary import SelectionSummary
from densel.cli.evaluation_setup import (
    build_evaluated_samplers,
    build_evaluation_params,
    load_models,
)
from densel.cli.loading import (
    build_fit_params,
    load_evaluation_data,
    parse_size_class_labels,
    read_input_table,
)
from densel.cli.options import ReduceOptions, is_standard_stream
from densel.cli.reduce_summary import (
    MAX_LISTED_CLASSES,
    print_class_counts,
    print_column_kinds,
    print_row_counts,
    print_weighting_advice,
)
from densel.cli.terminal import print_line
from densel.preprocessing.encoding import EncodedTable, encode_table
from densel.preprocessing.target import Task, resolve_task
from densel.registry import REGISTRY, make_sampler
from densel.sources.data_source import DataSource
from densel.sources.in_memory import InMemorySource
from densel.stratified.selection import select_stratified
from densel.tables.reading import InputTable
from densel.tables.writing import check_output_format, check_table_writable, write_rows
lazy from densel.cli.report import write_report
lazy from densel.density.hellinger import compute_hellinger_matrix
lazy from densel.evaluation.paper_metrics import compute_hellinger_complement
lazy from densel.evaluation.size_search import smallest_size

MAX_HDC_VALUES = 2_000_000
"""HDC is computed up to this many values (rows x features), where its cost is negligible."""
_HDC_ROWS_PER_CLASS = 300
"""Each class adds as much to the cost of HDC as this many rows."""
_MAX_DENSIFIED_VALUES = 10_000_000
"""Up to this size, a sparse table is converted for a method that requires dense input."""


class _ReduceOutcome(NamedTuple):
    """The selected rows, and the by-products of the selection that the summary prints."""

    summary: SelectionSummary
    encoded_table: EncodedTable | None
    """None if the table was streamed, or if its features were not read."""
    weighted_class_counts: np.ndarray | None = None
    """The class counts that --weights would give, if the sampler estimates them."""


def run_reduce(options: ReduceOptions) -> None:
    """Read the table, select and write the rows, and print a summary."""
    check_output_format(options.output_path)
    models = load_models(options.models)
    # An estimator would import scikit-learn, which doubles the run time of --method random.
    sampler = None if options.method == "random" else _build_sampler(options)
    table = _read_table_for_sampler(options, sampler)
    size = parse_size_class_labels(options.size, table)
    check_table_writable(table, options.output_path, options.output_weight_column)
    is_general_purpose = REGISTRY[options.method].is_general_purpose
    if table.target is None and not is_general_purpose:
        raise ValueError(f"--method {options.method} requires a classification --target.")
    fit_params = build_fit_params(table, options.keep_path)
    if options.is_weighted and table.target is None and not fit_params:
        raise ValueError(
            "--weights would all be 1. It requires --target, --weighted-by, --strata or --keep."
        )
    task = options.task
    if options.is_evaluated and is_general_purpose:
        # The selection must use the evaluation's task, which is independent of the subset size.
        task = resolve_task(table.y, task) or "auto"
    if options.tolerance is not None:
        with redirect_stdout(_get_message_stream(options)):
            size = _find_size_within_tolerance(table, models, options.tolerance, options)

    # A missing class of the first target becomes an error below. Other targets still warn.
    warnings.filterwarnings("ignore", ".* kept no row of class(?!.* of the target)")
    if sampler is None:
        outcome = _select_random_rows(table, fit_params, size, task, options)
    else:
        outcome = _fit_sampler(sampler, table, fit_params, size, task, is_general_purpose)
    summary = outcome.summary
    _check_no_class_is_empty(summary, options)
    write_rows(
        table,
        summary.indices,
        options.output_path,
        weight_column=options.output_weight_column,
        weights=summary.weights,
        is_classification=summary.task == "classification",
    )

    with redirect_stdout(_get_message_stream(options)):
        if sampler is None:
            table, outcome = _encode_features_for_summary(table, summary)
        _print_summary(table, outcome, fit_params, options)
        if options.report_path:
            write_report(
                options.report_path,
                table,
                summary,
                options,
                size=size,
                models=models,
                sample_weight=fit_params.sample_weight,
            )
            print_line(f"Wrote {options.report_path}")


def _get_message_stream(options: ReduceOptions) -> TextIO:
    """Return standard output, or standard error if the rows are written to standard output."""
    return sys.stderr if is_standard_stream(options.output_path) else sys.stdout


def _build_sampler(options: ReduceOptions) -> Any:
    """Return the estimator for `options.method`. Its size is set once the table has been read."""
    return make_sampler(
        options.method,
        task=options.task,
        balance=options.balance,
        min_per_stratum=options.effective_min_per_stratum,
        max_per_stratum=options.max_per_stratum,
        weighted=options.is_weighted,
        n_jobs=options.n_jobs,
        random_state=options.seed,
        verbose=sys.stderr.isatty(),
    )


def _read_table_for_sampler(options: ReduceOptions, sampler: Any) -> InputTable:
    """Read as much of the input as `sampler` needs. None denotes --method random."""
    if sampler is None:
        # The weights of required rows depend on how typical their features are.
        weights_required_rows = options.keep_path is not None and options.is_weighted
        read_features = options.is_evaluated or weights_required_rows
        return read_input_table(options, read_features=read_features)
    if REGISTRY[options.method].is_general_purpose:
        return read_input_table(options)
    return read_input_table(options, check_size=partial(_check_table_size, options.method, sampler))


def _check_table_size(method: str, sampler: Any, n_rows: int, n_columns: int) -> None:
    """Raise ValueError as soon as the `n_rows` read so far exceed a size limit of `sampler`."""
    if n_rows > sampler.max_rows:
        limit = f"{sampler.max_rows:,} rows"
    # The factor 2 allows for columns that will be excluded from the features.
    elif n_rows * (n_columns - 1) > 2 * sampler.max_values:
        limit = f"{sampler.max_values:,} values (rows x features)"
    else:
        return
    raise ValueError(
        f"{method} takes at most {limit}, and this table has more. "
        "--method representative has no size limit."
    )


def _find_size_within_tolerance(
    table: InputTable, models: dict[str, Any] | None, tolerance: float, options: ReduceOptions
) -> int:
    """Return the size that --within selects for the first of `models`, and print its summary."""
    data = load_evaluation_data(options, table)
    first_model = dict(list(models.items())[:1]) if models else None
    size = smallest_size(
        **build_evaluation_params(data, options),
        within=tolerance,
        estimator=first_model,
        sampler=build_evaluated_samplers([options.method], options)[options.method],
        n_rows=data.n_rows,
    )
    for line in size.description.splitlines():
        print_line(line)
    return size


def _select_random_rows(
    table: InputTable, fit_params: FitParams, size: Any, task: Task, options: ReduceOptions
) -> _ReduceOutcome:
    """Draw the same rows as `StratifiedSampler`, without importing scikit-learn."""
    selection_options = SelectionOptions(
        task=task,
        balance=options.balance,
        min_per_stratum=options.effective_min_per_stratum,
        max_per_stratum=options.max_per_stratum,
        random_state=options.seed,
        use_weights=options.is_weighted,
    )
    if size is not None:
        selection_options = replace(selection_options, size=size)
    source: DataSource
    if table.is_streamed:
        source = make_stream_source(table, fit_params, selection_options)
    else:
        source = InMemorySource(encode_for_selection(table.X, table.y, selection_options))
    result = select_stratified(source, fit_params, selection_options)
    return _ReduceOutcome(SelectionSummary.from_result(source, result), encoded_table=None)


def _fit_sampler(
    sampler: Any,
    table: InputTable,
    fit_params: FitParams,
    size: Any,
    task: Task,
    is_general_purpose: bool,
) -> _ReduceOutcome:
    """Fit `sampler` on `table`. If `size` is None, the sampler keeps its default size."""
    if size is not None:
        sampler.set_params(size=size)
    if is_general_purpose:
        sampler.set_params(task=task)
    encoded_table = None
    if table.is_streamed:
        sampler.fit_stream(table, fit_params)
    else:
        X = table.X
        if table.is_sparse and not is_general_purpose:
            if np.prod(X.shape) > _MAX_DENSIFIED_VALUES:
                raise ValueError(
                    f"A sparse table of shape {X.shape} requires --method representative or random."
                )
            X = X.toarray()
        encoded_table = sampler.encode(X, table.y)
        sampler.fit_encoded(encoded_table, fit_params)
    return _ReduceOutcome(
        summary=SelectionSummary.from_sampler(sampler),
        encoded_table=encoded_table,
        weighted_class_counts=getattr(sampler, "weighted_counts_", None),
    )


def _check_no_class_is_empty(summary: SelectionSummary, options: ReduceOptions) -> None:
    """Raise ValueError if no row of some class was selected, unless the options allow that."""
    if options.min_per_stratum == 0 and not options.strata_columns:
        return  # The classes are the strata, and a minimum of 0 allows empty ones.
    empty_classes = summary.classes[summary.class_counts == 0].tolist()
    if not empty_classes:
        return
    if len(summary.indices):
        problem = f"kept no row of class {', '.join(map(repr, empty_classes[:MAX_LISTED_CLASSES]))}"
    else:
        problem = "removed every row as noise"
    if options.group_columns or options.strata_columns:
        advice = "Increase --size."
    else:
        advice = "--method representative keeps rows of every class."
    raise ValueError(f"{options.method} {problem}, so nothing was written. {advice}")


def _encode_features_for_summary(
    table: InputTable, summary: SelectionSummary
) -> tuple[InputTable, _ReduceOutcome]:
    """Read and encode the features that --method random skipped, if that is cheap.

    They are needed only to print the column kinds and HDC. On failure, both are omitted.
    """
    encoded_table = None
    n_values = table.n_rows * len(table.readers[0].column_names)
    if not table.is_sparse and n_values <= MAX_HDC_VALUES:
        try:
            full_table = InputTable(table.readers, replace(table.options, read_features=True))
            if not full_table.is_streamed:
                encoded_table = encode_table(full_table.X, full_table.y, summary.task or "auto")
            table = full_table
        except ValueError as error:
            warnings.warn(f"Only --method random accepts these features. {error}", stacklevel=1)
    column_kinds = {}
    if encoded_table is not None:
        column_kinds = dict(zip(table.X, encoded_table.encoder.kinds, strict=True))
    return table, _ReduceOutcome(replace(summary, column_kinds=column_kinds), encoded_table)


def _print_summary(
    table: InputTable, outcome: _ReduceOutcome, fit_params: FitParams, options: ReduceOptions
) -> None:
    """Print how the columns were interpreted, which rows were selected, and the output path."""
    summary = outcome.summary
    print_column_kinds(table, summary.column_kinds)
    print_row_counts(summary.indices, table.n_rows, fit_params, options.keep_path)
    if summary.task == "classification":
        print_class_counts(summary)
        supports_weights = REGISTRY[options.method].is_general_purpose and not options.group_columns
        if supports_weights and not options.is_weighted:
            has_per_class_size = options.balance or isinstance(options.size, dict)
            print_weighting_advice(summary, has_per_class_size, outcome.weighted_class_counts)
        _print_hdc(None if table.is_sparse else outcome.encoded_table, summary.indices)
    elif table.target:
        print_line(f"The target {table.target!r} is taken for continuous.")
    else:
        print_line("With no --target, the subset stands for all the columns together.")
    if not is_standard_stream(options.output_path):
        print_line(f"Wrote {options.output_path}")


def _print_hdc(table: EncodedTable | None, selected_indices: np.ndarray) -> None:
    """Print the HDC of the selected rows, unless `table` is None or exceeds `MAX_HDC_VALUES`."""
    if table is None or _estimate_hdc_cost(table) > MAX_HDC_VALUES:
        print_line("HDC is not computed for a table that is sparse, this large or unread.")
        return
    # HDC's warning about its category limit does not apply to the selection.
    with warnings.catch_warnings(action="ignore"):
        hdc = compute_hellinger_complement(compute_hellinger_matrix(table, selected_indices))
    print_line(f"HDC {hdc:.3f} (1 means that every class keeps its density along every feature)")


def _estimate_hdc_cost(table: EncodedTable) -> int:
    return (len(table.labels) + _HDC_ROWS_PER_CLASS * len(table.classes)) * table.n_features
