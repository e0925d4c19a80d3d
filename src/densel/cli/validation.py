"""Checks of option combinations and of paths, which run before any input is read."""

import os
from collections.abc import Sequence
from pathlib import Path

from densel.cli.options import (
    CommandOptions,
    CompareOptions,
    ReduceOptions,
    SamplingOptions,
    SplitOptions,
    is_standard_stream,
)
from densel.registry import SIZED_METHODS

SCORE_SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
_FRACTION_SUM_TOLERANCE = 0.0011
"""Allows for rounded percentages, such as three times 33.3%."""


class UsageError(ValueError):
    """The options contradict each other, or name a path that cannot be used."""


def validate_options(options: CommandOptions) -> None:
    """Raise UsageError if `options` is inconsistent, or if an output cannot be written safely."""
    match options:
        case ReduceOptions():
            _validate_reduce_options(options)
        case CompareOptions():
            _validate_compare_options(options)
        case SplitOptions():
            _validate_split_options(options)
    if options.time_format is not None and not options.time_column:
        raise UsageError("--time-format requires --time")
    _validate_paths(options)


def _validate_reduce_options(options: ReduceOptions) -> None:
    """Raise UsageError if the options of `densel reduce` conflict."""
    if not options.is_evaluated:
        evaluation_options = {
            "--models": options.models,
            "--measures": options.metrics,
            "--time": options.time_column,
        }
        for name, value in evaluation_options.items():
            if value:
                raise UsageError(f"{name} configures evaluation, and requires --within or --report")
    if options.report_path and options.report_path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report must end in .html; got {options.report_path}")
    if options.tolerance is not None:
        if options.size is not None:
            raise UsageError("--within cannot be combined with --size")
        _check_has_sized_method([options.method], "--within")
    if options.size is not None:
        _check_has_sized_method([options.method], "--size")
    _check_method_supports_options(options)
    if options.is_evaluated and (options.keep_path or len(options.targets) > 1):
        name = "--keep" if options.keep_path else "a second --target"
        raise UsageError(
            f"{name} cannot be combined with --within or --report, which select a new subset in "
            "each fold and score one target"
        )
    if options.group_columns and options.is_weighted:
        raise UsageError("--weights cannot be combined with --group, which selects whole groups")
    _check_balance_and_size(options)
    weight_column = options.output_weight_column
    if weight_column is not None and not weight_column.strip():
        raise UsageError(f"--weights requires a name for the new column; got {weight_column!r}")
    if options.keep_path and not os.path.exists(options.keep_path):
        raise UsageError(f"the --keep file {options.keep_path} does not exist")


def _validate_compare_options(options: CompareOptions) -> None:
    """Raise UsageError if the options of `densel compare` conflict."""
    if options.sizes and options.size is not None:
        raise UsageError("--size cannot be combined with --sizes")
    if options.output_path and options.output_path.suffix.lower() not in SCORE_SUFFIXES:
        raise UsageError(
            f"--output must end in one of {', '.join(SCORE_SUFFIXES)}; got {options.output_path}"
        )
    if options.methods and options.size is not None:
        _check_has_sized_method(options.methods, "--size")
    if options.methods and options.sizes:
        _check_has_sized_method(options.methods, "--sizes")
    if len(options.targets) > 1:
        raise UsageError(
            "a second --target cannot be combined with densel compare, which scores one target"
        )
    _check_balance_and_size(options)


def _validate_split_options(options: SplitOptions) -> None:
    """Raise UsageError if the options of `densel split` conflict."""
    sizes = options.sizes
    if len(sizes) != len(options.output_paths) or len(sizes) < 2:
        raise UsageError(
            "densel split requires two or more --sizes and as many outputs; "
            f"got {len(sizes)} and {len(options.output_paths)}"
        )
    if len(set(map(type, sizes))) > 1:
        raise UsageError(f"--sizes must be all fractions or all row counts; got {list(sizes)}")
    if isinstance(sizes[0], float) and abs(sum(sizes) - 1) > _FRACTION_SUM_TOLERANCE:
        raise UsageError(f"--sizes add up to {sum(sizes):.1%}, not to 100%")
    if any(map(is_standard_stream, options.output_paths)):
        raise UsageError("--output must name files; densel split cannot write to standard output")
    if options.time_column and (options.group_columns or options.strata_columns):
        raise UsageError(
            "--time determines the part of every row, so it cannot be combined with --group or "
            "--strata"
        )


def _check_has_sized_method(methods: Sequence[str], option_name: str) -> None:
    """Raise UsageError if none of `methods` has a size parameter for `option_name` to set."""
    if set(methods).isdisjoint(SIZED_METHODS):
        raise UsageError(
            f"{option_name} is not supported by {', '.join(methods)}. Omit it, or use one of "
            f"{', '.join(SIZED_METHODS)}"
        )


def _check_method_supports_options(options: ReduceOptions) -> None:
    """Raise UsageError if another method is given an option that only two methods support."""
    if options.method in ("representative", "random"):
        return
    usage_by_option = {
        "--task regression": options.task == "regression",
        "--balance": options.balance,
        "--weights": options.is_weighted,
        "--strata": bool(options.strata_columns),
        "--min-per-stratum": options.min_per_stratum is not None,
        "--max-per-stratum": options.max_per_stratum is not None,
        "--weighted-by": bool(options.input_weight_column),
        "--group": bool(options.group_columns),
        "--keep": options.keep_path is not None,
        "a second --target": len(options.targets) > 1,
    }
    for name, is_used in usage_by_option.items():
        if is_used:
            raise UsageError(
                f"{name} requires --method representative or random; got {options.method}"
            )


def _check_balance_and_size(options: SamplingOptions) -> None:
    if options.balance and isinstance(options.size, dict):
        raise UsageError("--balance cannot be combined with a per-class --size")


def _validate_paths(options: CommandOptions) -> None:
    """Raise UsageError if a path repeats, or if an output is unwritable or modifies an input."""
    input_paths = [os.path.realpath(path) for path in options.input_paths]
    if len(set(input_paths)) < len(input_paths):
        raise UsageError("an input is named twice")
    output_paths = [path for path in options.list_outputs() if not is_standard_stream(path)]
    if len(set(map(os.path.realpath, output_paths))) < len(output_paths):
        raise UsageError("an output is named twice")
    for path in output_paths:
        for input_path in filter(os.path.exists, input_paths):
            if os.path.exists(path) and path.samefile(input_path):
                raise UsageError(f"{path} is the input, which densel never overwrites")
            if Path(os.path.realpath(path)).is_relative_to(input_path):
                raise UsageError(
                    f"{path} is inside the input directory, which densel never overwrites or "
                    "adds to"
                )
        if os.path.isdir(path):
            raise UsageError(f"{path} is a directory, but an output must be a file")
        if not os.path.isdir(path.parent):
            raise UsageError(f"the directory {path.parent} does not exist")
        if not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
            raise UsageError(f"{path} cannot be written: permission denied")
