"""Read the input of a sized selection, in memory or in partitions, without scikit-learn."""

from collections.abc import Iterable, Sequence
from typing import Any

from densel.base.fit_params import FitParams
from densel.base.selection_options import SelectionOptions
from densel.preprocessing.containers import get_dimensions
from densel.preprocessing.encoding import EncodedTable, encode_table
lazy from densel.sources.chunked import ChunkedSource
lazy from densel.sources.partitions import PartitionMapper, StreamMapper


def encode_for_selection(
    X: Any, y: Any, options: SelectionOptions, excluded_columns: Sequence[Any] = ()
) -> EncodedTable:
    """Validate and encode an in-memory table. `excluded_columns` are not used as features."""
    n_rows = get_dimensions(X)[0]
    # For an empty table, `encode_table` raises a clearer error than the size check would.
    n_selected = options.compute_subset_size(n_rows) if n_rows > 0 else 0
    return encode_table(X, y, options.task, n_selected, options.read_features, excluded_columns)


def make_stream_source(
    parts: Iterable[tuple[Any, Any]], fit_params: FitParams, options: SelectionOptions
) -> ChunkedSource:
    """Return the data source for a re-iterable of `(X, y)` pairs, after one pass over them."""
    return make_chunked_source(StreamMapper(parts), fit_params, options)


def make_chunked_source(
    mapper: PartitionMapper,
    fit_params: FitParams,
    options: SelectionOptions,
    excluded_columns: Sequence[Any] = (),
) -> ChunkedSource:
    """Return the data source for the partitions of `mapper`, after one pass over them."""
    options.check_compatible(fit_params)  # Fail before the slow pass.
    return ChunkedSource(
        mapper,
        options.task,
        options.compute_subset_size,
        read_features=options.read_features,
        excluded_columns=excluded_columns,
    )
