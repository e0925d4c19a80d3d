"""Reading of the command's input, and of the per-row parameters that its options name."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from densel.base.fit_params import FitParams
from densel.cli.options import (
    CommandOptions,
    SamplingOptions,
    SizeOption,
    SplitOptions,
    is_standard_stream,
)
from densel.preprocessing.target import describe_target
from densel.tables.formats.base import ReadOptions
from densel.tables.reading import InputTable, read_table
lazy from densel.tables.row_matching import find_rows


class EvaluationData(NamedTuple):
    """The input as arguments of `evaluate`: all rows, or a uniform sample of a streamed table."""

    X: Any
    y: Any
    groups: Any
    times: Any
    sample_weight: Any
    strata: Any
    n_rows: int
    """The number of rows of the full input."""

    @property
    def sampling_note(self) -> str:
        """A note for the user if these rows are only a sample, and otherwise an empty string."""
        if self.X.shape[0] == self.n_rows:
            return ""
        return (
            f"Measured on a random {self.X.shape[0]:,} of the {self.n_rows:,} rows, which stand "
            'for "all rows". The whole input may score higher.'
        )


def read_input_table(
    options: CommandOptions,
    *,
    check_size: Callable[[int, int], None] | None = None,
    read_features: bool = True,
) -> InputTable:
    """Read `options.input_paths`. `check_size` and `read_features` are as in `ReadOptions`."""
    pa.set_cpu_count(options.n_jobs)
    weight_column = options.input_weight_column if isinstance(options, SamplingOptions) else None
    read_options = ReadOptions(
        target=options.targets[0] if options.targets else None,
        extra_targets=options.targets[1:],
        strata_columns=options.strata_columns,
        weight_column=weight_column,
        ignored_columns=options.ignored_columns,
        categorical_columns=options.categorical_columns,
        group_columns=options.group_columns,
        time_column=options.time_column,
        time_format=options.time_format,
        encoding=options.encoding,
        decimal_mark=options.decimal_mark,
        quoting=options.quoting,
        sheet=options.sheet,
        has_header=options.has_header,
        drop_unlabelled=options.drop_unlabelled,
        task=options.task,
        read_features=read_features,
        require_features=not isinstance(options, SplitOptions),
        n_jobs=options.n_jobs,
        show_progress=sys.stderr.isatty(),
        temp_directory=_get_temp_directory(options),
        check_size=check_size,
    )
    return read_table(list(options.input_paths), read_options)


def load_evaluation_data(
    options: CommandOptions, table: InputTable | None = None
) -> EvaluationData:
    """Return the rows to evaluate on. If `table` is None, it is read as `options` specifies."""
    if table is None:
        table = read_input_table(options)
    roles = table.roles
    return EvaluationData(
        X=table.drop_id_columns(table.X),
        y=table.y,
        groups=table.read_columns(roles.groups) if roles.groups else None,
        times=table.read_column(roles.time),
        sample_weight=table.read_column(roles.weight),
        strata=table.read_columns(roles.strata) if roles.strata else None,
        n_rows=table.n_rows,
    )


def build_fit_params(table: InputTable, keep_path: Path | None = None) -> FitParams:
    """Return the weights, strata, groups and extra targets of all rows of `table`.

    The rows that match those of the file `keep_path` become required rows.
    """
    roles = table.roles
    required_indices = find_rows(table, keep_path) if keep_path else None
    weight_names = [roles.weight] if roles.weight else []
    names = [*weight_names, *roles.groups, *roles.strata, *roles.extra_targets]
    if not names:
        return FitParams(keep=required_indices)
    columns = table.read_columns(names, all_rows=True)
    for name in roles.extra_targets:
        is_missing = columns[name].isna()
        if is_missing.any():
            row_label = columns.index[is_missing][0]
            raise ValueError(f"The label is missing in row {row_label} of {describe_target(name)}.")
    return FitParams(
        sample_weight=columns.get(roles.weight),
        strata=columns[list(roles.strata)] if roles.strata else None,
        groups=columns[list(roles.groups)] if roles.groups else None,
        keep=required_indices,
        extra_targets=[columns[name] for name in roles.extra_targets],
    )


def parse_size_class_labels(size: SizeOption | None, table: InputTable) -> Any:
    """Return `size`, with the keys of a per-class size parsed as labels of the table's target."""
    if isinstance(size, dict) and table.target:
        return {table.parse_label(text): class_size for text, class_size in size.items()}
    return size


def _get_temp_directory(options: CommandOptions) -> Path | None:
    """Return the directory of the main output file, or None for the system's default.

    The output's file system has room for the data, whereas the default may be memory-backed.
    """
    output_paths = options.list_outputs()
    if not output_paths or is_standard_stream(output_paths[0]):
        return None
    return output_paths[0].resolve().parent
