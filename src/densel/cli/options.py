"""The parsed options of each subcommand. Each field is the `dest` of an option in arguments.py."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

SizeOption = float | dict[str, float]
"""A fraction (float) or a row count (int), or a dict of those keyed by the text of a class."""


@dataclass(frozen=True, kw_only=True)
class CommandOptions(ABC):
    """The options that all subcommands have."""

    input_paths: tuple[Path, ...]
    targets: tuple[str, ...]
    task: Literal["auto", "classification", "regression"]
    strata_columns: tuple[str, ...]
    group_columns: tuple[str, ...]
    time_column: str | None
    time_format: str | None
    ignored_columns: tuple[str, ...]
    categorical_columns: tuple[str, ...]
    has_header: bool | None
    drop_unlabelled: bool
    quoting: str | None
    sheet: str | None
    encoding: str | None
    decimal_mark: str | None
    n_jobs: int
    seed: int

    @abstractmethod
    def list_outputs(self) -> list[Path]:
        """Return every path that the subcommand writes, starting with the main output."""


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(CommandOptions):
    """The options that `densel reduce` and `densel compare` share."""

    size: SizeOption | None
    balance: bool
    min_per_stratum: int | None
    max_per_stratum: int | None
    input_weight_column: str | None
    """--weighted-by."""
    models: tuple[str, ...] | None
    metrics: tuple[str, ...] | None
    """--measures."""

    @property
    def is_weighted(self) -> bool:
        """Whether the selected rows get weights."""
        return False

    @property
    def effective_min_per_stratum(self) -> int | None:
        """The `min_per_stratum` parameter of the samplers."""
        if self.min_per_stratum is None and self.strata_columns and self.is_weighted:
            return 1  # The written weights correct the oversampling, for either method.
        return self.min_per_stratum


@dataclass(frozen=True, kw_only=True)
class ReduceOptions(SamplingOptions):
    """The options of `densel reduce`."""

    output_path: Path
    method: str
    output_weight_column: str | None
    """--weights."""
    keep_path: Path | None
    tolerance: float | None
    """--within."""
    report_path: Path | None

    @property
    def is_weighted(self) -> bool:
        return self.output_weight_column is not None

    @property
    def is_evaluated(self) -> bool:
        """Whether models are trained, for --within or --report."""
        return self.tolerance is not None or self.report_path is not None

    def list_outputs(self) -> list[Path]:
        return [self.output_path, self.report_path] if self.report_path else [self.output_path]


@dataclass(frozen=True, kw_only=True)
class CompareOptions(SamplingOptions):
    """The options of `densel compare`."""

    output_path: Path | None
    methods: tuple[str, ...] | None
    sizes: tuple[float, ...] | None

    def list_outputs(self) -> list[Path]:
        return [self.output_path] if self.output_path else []


@dataclass(frozen=True, kw_only=True)
class SplitOptions(CommandOptions):
    """The options of `densel split`."""

    output_paths: tuple[Path, ...]
    sizes: tuple[float, ...]

    def list_outputs(self) -> list[Path]:
        return list(self.output_paths)


def is_standard_stream(path: Path) -> bool:
    """Return whether `path` is "-", which denotes standard input or output."""
    return str(path) == "-"
