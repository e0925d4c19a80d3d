"""The command-line parser. It imports no numerical library, so that --help is fast."""

import argparse
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from densel import __version__
from densel.cli.argument_types import (
    StoreOnceAction,
    StoreSizeAction,
    parse_job_count,
    parse_method_names,
    parse_metric_names,
    parse_model_names,
    parse_row_count,
    parse_seed,
    parse_sizes,
    parse_tolerance,
)
from densel.cli.options import CommandOptions, CompareOptions, ReduceOptions, SplitOptions
from densel.cli.terminal import print_line
from densel.cli.validation import SCORE_SUFFIXES, UsageError, validate_options
from densel.evaluation.names import PAPER_MODELS
from densel.registry import REGISTRY

_OPTION_CLASSES: dict[str, type[CommandOptions]] = {
    "reduce": ReduceOptions,
    "compare": CompareOptions,
    "split": SplitOptions,
}


class _OneLineErrorParser(ArgumentParser):
    """An argument parser that reports an error in one line, without the usage text."""

    def error(self, message: str) -> NoReturn:
        print_line(f"densel: error: {message} (see {self.prog} --help)", sys.stderr)
        raise SystemExit(2)


def parse_arguments(argv: Sequence[str] | None) -> CommandOptions:
    """Return the options of the subcommand in `argv`. Exit with status 2 if they are invalid."""
    parser = _OneLineErrorParser(
        prog="densel",
        description="Shrink a table, so that a model trains on it almost as well.",
        epilog="example: densel reduce flowers.csv --target species --size 0.1 -o small.csv",
    )
    parser.add_argument("--version", action="version", version=f"densel {__version__}")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary, add_options in (
        ("reduce", "write a subset of a table's rows", _add_reduce_options),
        ("compare", "cross-validate several methods on a table", _add_compare_options),
        ("split", "write training, validation and test rows", _add_split_options),
    ):
        subparser = subparsers.add_parser(
            name,
            help=summary,
            description=f"{summary.capitalize()}.",
            formatter_class=argparse.RawDescriptionHelpFormatter,
        )
        _add_common_options(subparser)
        add_options(subparser)
        _add_input_options(subparser)

    values: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in vars(parser.parse_args(argv)).items()
    }
    command = values.pop("command")
    options = _OPTION_CLASSES[command](**values)
    try:
        validate_options(options)
    except UsageError as error:
        subparsers.choices[command].error(str(error))
    return options


def _add_reduce_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        dest="output_path",
        type=Path,
        required=True,
        metavar="OUT",
        help="written by its extension; - is standard output",
    )
    parser.add_argument(
        "--method", choices=REGISTRY, default="representative", metavar="M", help="see below"
    )
    parser.add_argument(
        "--weights",
        dest="output_weight_column",
        action=StoreOnceAction,
        metavar="COLUMN",
        help="keep more of the hard and rare rows, and add a column of weights that undoes it",
    )
    parser.add_argument(
        "--keep",
        dest="keep_path",
        type=Path,
        metavar="FILE",
        help="an earlier output, whose rows stay in this one",
    )
    _add_sampling_options(parser)
    group = parser.add_argument_group("measuring the cost")
    group.add_argument(
        "--within",
        dest="tolerance",
        type=parse_tolerance,
        metavar="LOSS",
        help="in place of --size: the fewest rows expected to score within LOSS (0.01) of all",
    )
    group.add_argument(
        "--report",
        dest="report_path",
        type=Path,
        metavar="FILE.html",
        help="also write a page on what it cost",
    )
    _add_evaluation_options(group)


def _add_compare_options(parser: ArgumentParser) -> None:
    _add_sampling_options(parser)
    group = parser.add_argument_group("measuring the cost")
    group.add_argument(
        "--methods",
        "--method",
        type=parse_method_names,
        action="extend",
        metavar="M,M",
        help="default: those that suit the table, but no genetic algorithm",
    )
    group.add_argument(
        "--sizes",
        type=parse_sizes,
        action="extend",
        metavar="S,S",
        help="several sizes, such as 1%%,3%%,10%%",
    )
    group.add_argument(
        "-o",
        "--output",
        dest="output_path",
        type=Path,
        metavar="OUT",
        help=f"also write each fold's scores, as {', '.join(SCORE_SUFFIXES)}",
    )
    _add_evaluation_options(group)


def _add_split_options(parser: ArgumentParser) -> None:
    parser.epilog = (
        "example: densel split all.csv --sizes 70%,15%,15% -o train.csv val.csv test.csv"
    )
    parser.add_argument(
        "--sizes",
        type=parse_sizes,
        required=True,
        metavar="S,S",
        help="shares that add up to 100%%, or numbers of rows that add up to the table's",
    )
    parser.add_argument(
        "-o",
        "--output",
        dest="output_paths",
        type=Path,
        nargs="+",
        action="extend",
        required=True,
        metavar="OUT",
        help="a file for each size, written by its extension",
    )
    _add_column_list(
        parser,
        "--group",
        dest="group_columns",
        help_text="each group is in one part; repeat it for a composite group",
    )
    _add_time_options(parser, help_text="the first part gets the earliest rows")


def _add_common_options(parser: ArgumentParser) -> None:
    """Add the inputs, and the options that every subcommand lists first."""
    parser.add_argument(
        "input_paths",
        type=Path,
        nargs="+",
        metavar="IN",
        help="CSV, TSV, Parquet, Excel, ARFF, KEEL or libsvm files, a folder of Parquet files, "
        "or - for standard input",
    )
    _add_column_list(
        parser,
        "--target",
        dest="targets",
        help_text="the classes or the continuous target to predict, if any; may be repeated",
    )
    parser.add_argument(
        "--task",
        choices=("auto", "classification", "regression"),
        default="auto",
        help="what a target of numbers holds",
    )
    _add_column_list(
        parser,
        "--strata",
        dest="strata_columns",
        help_text="each of its values gets its share of the rows; may be repeated",
    )
    parser.add_argument(
        "--jobs",
        dest="n_jobs",
        type=parse_job_count,
        default="-1",
        metavar="N",
        help="default: all cores",
    )
    parser.add_argument("--seed", type=parse_seed, default=0, metavar="N", help="default: 0")


def _add_sampling_options(parser: ArgumentParser) -> None:
    """Add the options that determine the subset's size and allocation, and list the methods."""
    parser.epilog = "methods (* takes --size; the others choose their own):" + "".join(
        f"\n  {name:15}{'*' if entry.takes_size else ' '} {entry.summary}"
        for name, entry in REGISTRY.items()
    )
    parser.add_argument(
        "--size",
        action=StoreSizeAction,
        metavar="[CLASS=]S",
        help="a fraction (0.1 or 10%%) or a number of rows (500); default: 0.1, but greedy chooses "
        "its own. CLASS=S may be repeated, and the other classes stay whole",
    )
    parser.add_argument(
        "--balance", action="store_true", help="keep equally many rows of each class"
    )
    parser.add_argument(
        "--min-per-stratum",
        type=partial(parse_row_count, min_count=0),
        metavar="N",
        help="the minimum number of rows of each stratum, or else class; 0 is proportional "
        "allocation; default: 1",
    )
    parser.add_argument(
        "--max-per-stratum",
        type=partial(parse_row_count, min_count=1),
        metavar="N",
        help="the maximum number of rows of each; with --size 100%%, each gets up to N",
    )
    parser.add_argument(
        "--weighted-by",
        dest="input_weight_column",
        action=StoreOnceAction,
        metavar="COLUMN",
        help="the table's own weights, such as a survey's; they are no feature",
    )


def _add_evaluation_options(group: argparse._ActionsContainer) -> None:
    """Add the options that determine the models, the metrics and the train/test splits."""
    group.add_argument(
        "--models",
        "--model",
        type=parse_model_names,
        action="extend",
        metavar="M,M",
        help="default: booster,linear; your own estimator as module:name; or "
        f"{','.join(PAPER_MODELS)}, or paper for all seven",
    )
    group.add_argument(
        "--measures",
        "--measure",
        dest="metrics",
        type=parse_metric_names,
        action="extend",
        metavar="M,M",
        help="accuracy, balanced_accuracy, roc_auc, log_loss, r2, rmse, mmd, rr, hdc, e, or "
        "scikit-learn's scorers; the first is the headline",
    )
    _add_column_list(
        group,
        "--group",
        dest="group_columns",
        help_text="never train and test on rows of one group; reduce also keeps each group whole; "
        "repeat it for a composite group",
    )
    _add_time_options(group, help_text="test only on later rows")


def _add_time_options(group: argparse._ActionsContainer, help_text: str) -> None:
    """Add --time, described by `help_text`, and --time-format."""
    group.add_argument(
        "--time", dest="time_column", action=StoreOnceAction, metavar="COLUMN", help=help_text
    )
    group.add_argument(
        "--time-format",
        metavar="FORMAT",
        help="the strftime pattern of --time, such as %%d/%%m/%%y, or number for plain numbers",
    )


def _add_input_options(parser: ArgumentParser) -> None:
    """Add the options that control how the input files are parsed."""
    group = parser.add_argument_group("reading IN")
    _add_column_list(
        group,
        "--ignore",
        dest="ignored_columns",
        help_text="a column that is no feature, though it is still written; may be repeated",
    )
    _add_column_list(
        group,
        "--categorical",
        dest="categorical_columns",
        help_text="a column of codes, whatever they look like; may be repeated",
    )
    group.add_argument(
        "--header",
        dest="has_header",
        action=argparse.BooleanOptionalAction,
        help="without one, a COLUMN is a position from 1, or last",
    )
    group.add_argument(
        "--drop-unlabelled", action="store_true", help="leave out the rows that lack a label"
    )
    group.add_argument(
        "--quoting",
        choices=("double", "backslash", "none"),
        help='how a quoted cell holds a quote, "" or \\", or that quotes are plain text',
    )
    group.add_argument("--sheet", metavar="NAME", help="default: the one that has the target")
    group.add_argument("--encoding", metavar="NAME", help="if not UTF-8, UTF-16 or Windows-1252")
    group.add_argument(
        "--decimal",
        dest="decimal_mark",
        choices=(".", ","),
        metavar="MARK",
        help="settles whether 1,234 has decimals",
    )


def _add_column_list(
    group: argparse._ActionsContainer, flag: str, *, dest: str, help_text: str
) -> None:
    """Add a repeatable option that collects column names."""
    group.add_argument(
        flag, dest=dest, action="append", default=[], metavar="COLUMN", help=help_text
    )
