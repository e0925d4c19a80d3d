"""The first pass over a partitioned table, which validates it and collects its statistics."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from densel.preprocessing.containers import get_dimensions, get_row_labels, is_sparse
from densel.preprocessing.encoding import convert_numeric_table
from densel.preprocessing.inference import ColumnProfile, merge_profiles, profile_columns
from densel.preprocessing.target import Target, TargetSummary, split_targets
from densel.sources.fingerprints import compute_fingerprint
from densel.sources.partitions import Partition, PartitionMapper


@dataclass(frozen=True)
class PartitionSummary:
    """What is retained of one partition after the first pass."""

    n_rows: int
    columns: list[Any]
    fingerprint: int
    target_summary: TargetSummary | None
    """None if the partition is empty or has no target."""
    extra_targets: list[pd.Series]
    """The columns of `y` after the first."""


@dataclass(frozen=True)
class FirstPassResult:
    """The statistics of all partitions."""

    partitions: list[PartitionSummary]
    column_profiles: list[ColumnProfile]
    """Merged over the partitions. It is empty if the features are sparse or were not read."""
    allow_one_hot: bool
    """The argument of `split_targets` under which all partitions have the same target columns."""


def run_first_pass(mapper: PartitionMapper, task: str, read_features: bool) -> FirstPassResult:
    """Summarize each partition, and raise ValueError if their columns or targets differ."""
    try:
        return _summarize_partitions(mapper, _Summarizer(task, read_features, allow_one_hot=True))
    except _TargetCountError:  # Some partitions of a multilabel target happen to be one-hot.
        return _summarize_partitions(mapper, _Summarizer(task, read_features, allow_one_hot=False))


class _TargetCountError(ValueError):
    """Two partitions differ in their number of targets."""


@dataclass(frozen=True)
class _Summarizer:
    """A picklable function from a partition to its summary and its column profiles."""

    task: str
    read_features: bool
    allow_one_hot: bool

    def __call__(self, partition: Partition) -> tuple[PartitionSummary, list[ColumnProfile]]:
        X, y, start = partition.X, partition.y, partition.start
        n_rows, columns = get_dimensions(X)
        if isinstance(X, list | tuple) and not self.read_features:
            columns = [0]  # Rows that are never read, such as token lists, may differ in length.
        first_target, *other_targets = split_targets(y, self.allow_one_hot)
        target_summary = None
        if n_rows > 0 and y is not None:
            target_summary = Target(first_target, n_rows, start).summarize(self.task)
        extra_targets = [
            pd.Series(column, get_row_labels(column, n_rows, start)) for column in other_targets
        ]
        summary = PartitionSummary(
            n_rows, columns, compute_fingerprint(X, y), target_summary, extra_targets
        )
        if n_rows == 0 or not self.read_features:
            return summary, []
        if is_sparse(X):
            convert_numeric_table(X, start)  # Raises ValueError for a non-finite value.
            return summary, []
        profiles = profile_columns(partition.convert_features(), start)
        return summary, [profile.to_sketch() for profile in profiles]


def _summarize_partitions(mapper: PartitionMapper, summarizer: _Summarizer) -> FirstPassResult:
    summaries = []
    merged_profiles: list[ColumnProfile] = []
    first_summary = None
    for index, (summary, profiles) in enumerate(mapper.map(summarizer)):
        summaries.append(summary)
        if summary.n_rows == 0:
            continue
        if first_summary is None:
            first_summary = summary
        _check_same_schema(summary, first_summary, index)
        merged_profiles = merge_profiles(merged_profiles, profiles)
    if first_summary is None:
        raise ValueError("The table has no rows.")
    return FirstPassResult(summaries, merged_profiles, summarizer.allow_one_hot)


def _check_same_schema(summary: PartitionSummary, first: PartitionSummary, index: int) -> None:
    """Raise ValueError unless partition `index` has the columns and targets of the `first`."""
    if summary.columns != first.columns:
        raise ValueError(
            f"Part {index} has the columns {summary.columns}, but the first has {first.columns}."
        )
    if (summary.target_summary is None) != (first.target_summary is None):
        raise ValueError(f"y is None in only one of part {index} and the first part.")
    if len(summary.extra_targets) != len(first.extra_targets):
        raise _TargetCountError(
            f"Part {index} has {len(summary.extra_targets) + 1} target columns, but the first has "
            f"{len(first.extra_targets) + 1}."
        )
