"""The roles and inferred formats of the input's columns, and the conversion of parsed chunks."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.id_columns import warn_column_excluded
from densel.preprocessing.text.column_format import CATEGORY_FORMAT, ColumnFormat
from densel.tables.conversion import encode_text, normalize_type
from densel.tables.formats.base import Dialect, Reader, ReadOptions
from densel.tables.formats.layout import find_column

type ValueSamples = dict[str, Counter[str]]
"""For each column name, the counts of a sample of its strings."""


@dataclass(frozen=True)
class ColumnRoles:
    """The names of the columns in each role."""

    target: str | None
    extra_targets: tuple[str, ...]
    weight: str | None
    time: str | None
    groups: tuple[str, ...]
    strata: tuple[str, ...]
    """Strata columns are also features."""
    categorical: tuple[str, ...]
    features: tuple[str, ...]
    """Empty if `ReadOptions.read_features` is False."""
    excluded: tuple[str, ...]
    """The columns that are neither features nor targets."""

    @property
    def targets(self) -> list[str]:
        return [] if self.target is None else [self.target, *self.extra_targets]

    @property
    def value_columns(self) -> list[str]:
        """The columns that are read as values: features, targets and weights."""
        names = [*self.features, *self.targets]
        if self.weight:
            names.append(self.weight)
        return names

    @property
    def key_columns(self) -> list[str]:
        """The columns that are read as keys. A feature among them is also read as values."""
        names = dict.fromkeys([*self.groups, *self.strata, self.time])
        return [name for name in names if name and name not in (*self.targets, self.weight)]


@dataclass(frozen=True)
class TableSchema:
    """The properties of the input that one pass over its files determines."""

    roles: ColumnRoles
    n_rows: int
    """The number of rows, excluding the unlabelled ones."""
    unlabelled_indices: np.ndarray
    """The ascending indices of the unlabelled rows among all rows."""
    column_formats: Mapping[str, ColumnFormat]
    """The format of each text column. A column without an entry holds categories."""
    missing_labels: tuple[str, ...]
    """The strings that mark a missing value in the target column."""
    samples: Mapping[str, Counter[str]]
    """A sample of the strings of each column whose type the file does not declare."""
    float_columns: frozenset[str]
    """The columns declared as floats or written with decimals, even if their values are whole."""
    decimal_mark: str
    """The decimal mark for output, or "" if it is uncertain: 1,2 in one column may be a list."""
    sparse_indices: range | None
    """The range of the feature indices of a sparse table, as numbered in the file."""
    dialect: Dialect
    """The dialect of the first file."""
    has_uniform_dialect: bool
    """Whether all files share `dialect`, so that their records can be copied under one header."""
    is_encoding_guessed: bool

    def convert_values(self, name: str, column: pa.Array, row_numbers: np.ndarray) -> pa.Array:
        """Return a parsed value column in its final type, which is the same for every chunk."""
        if isinstance(column, pa.DictionaryArray):
            column_format = self.column_formats.get(name, CATEGORY_FORMAT)
            column = column_format.parse_column(column, name, row_numbers)
            is_target = name == self.roles.target
            if is_target and self.missing_labels and pa.types.is_dictionary(column.type):
                return pc.if_else(pc.is_in(column, pa.array(self.missing_labels)), None, column)
            return column
        # Integer labels stay integers, since floats would merge large ones.
        is_integer_feature = pa.types.is_integer(column.type) and name not in self.roles.targets
        if pa.types.is_decimal(column.type) or is_integer_feature:
            return column.cast(pa.float64(), safe=False)
        if pa.types.is_date(column.type):
            return column.cast(pa.timestamp("s"))
        return column

    def convert_keys(self, name: str, column: pa.Array, row_numbers: np.ndarray) -> pa.Array:
        """Return a parsed key column with its text trimmed, and with null where missing."""
        column_format = self.column_formats.get(name, CATEGORY_FORMAT)
        # Only the rest of the file shows whether the time 1.234 has a thousands separator.
        is_localized = column_format.kind == "numbers" and (
            column_format.decimal_mark == "," or column_format.ambiguous_value
        )
        if name == self.roles.time and is_localized and normalize_type(column.type) == pa.string():
            text = encode_text(pa.chunked_array(column))
            return column_format.parse_column(text, name, row_numbers)
        if isinstance(column, pa.DictionaryArray):
            return CATEGORY_FORMAT.parse_column(column, name, row_numbers)
        return column


def assign_roles(reader: Reader, options: ReadOptions) -> ColumnRoles:
    """Resolve the column names in `options` against `reader`. Other columns are features."""
    has_column_options = (
        options.time_column
        or options.weight_column
        or options.ignored_columns
        or options.categorical_columns
        or options.extra_targets
        or options.strata_columns
        or options.group_columns
    )
    if reader.is_sparse and has_column_options:
        raise ValueError("A libsvm file has no named columns for an option to refer to.")
    target = _find_optional_column(reader, reader.target)
    time = _find_optional_column(reader, options.time_column)
    weight = _find_optional_column(reader, options.weight_column)
    ignored = _find_columns(reader, options.ignored_columns)
    categorical = _find_columns(reader, options.categorical_columns)
    extra_targets = _find_columns(reader, options.extra_targets)
    strata = _find_columns(reader, options.strata_columns)
    groups = _find_columns(reader, options.group_columns)

    exclusive_names = [name for name in (target, weight, *extra_targets) if name is not None]
    for name in exclusive_names:
        if exclusive_names.count(name) > 1:
            raise ValueError(f"Column {name!r} is named twice among the targets and the weights.")

    non_features = {target, time, weight, *groups, *ignored, *extra_targets}
    if reader.is_sparse:
        candidates = ["indices", "values"]
    elif options.read_features:
        candidates = [name for name in reader.column_names if name not in non_features]
    else:
        candidates = []
    for name in candidates:
        if name in reader.non_feature_columns:
            warn_column_excluded(name, "is not a feature in its file")
            non_features.add(name)
    features = tuple(name for name in candidates if name not in non_features)
    if options.read_features and options.require_features and not features:
        raise ValueError(f"{reader.source} has no feature column besides the target.")
    excluded = non_features - {target, *extra_targets}
    return ColumnRoles(
        target=target,
        extra_targets=extra_targets,
        weight=weight,
        time=time,
        groups=groups,
        strata=strata,
        categorical=categorical,
        features=features,
        excluded=tuple(name for name in reader.column_names if name in excluded),
    )


def _find_optional_column(reader: Reader, name: str | None) -> str | None:
    return None if name is None else find_column(reader, name)


def _find_columns(reader: Reader, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(find_column(reader, name) for name in names)
