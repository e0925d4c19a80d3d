"""`densel split`: partition a table into training, validation and test files."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from densel.base.frame_builder import build_sampling_frame
from densel.cli.loading import build_fit_params, read_input_table
from densel.cli.options import SplitOptions
from densel.cli.terminal import print_line, print_table
from densel.model_selection.partitioner import RepresentativePartitioner
from densel.model_selection.time_split import split_by_time
from densel.preprocessing.encoding import encode_table
from densel.preprocessing.inference import NoFeaturesError
from densel.sampling.allocation import allocate_counts
from densel.sources.chunked import ChunkedSource
from densel.sources.data_source import DataSource
from densel.sources.in_memory import InMemorySource
from densel.sources.partitions import StreamMapper
from densel.tables.atomic import atomic_write_all
from densel.tables.reading import InputTable
from densel.tables.writing import check_output_format, check_table_writable, write_rows


def run_split(options: SplitOptions) -> None:
    """Assign every row to one part, and write either all output files or none."""
    output_paths = options.list_outputs()
    for path in output_paths:
        check_output_format(path)
    table = read_input_table(options, read_features=not options.time_column)
    for path in output_paths:
        check_table_writable(table, path)
    part_sizes = _allocate_part_sizes(options.sizes, table.n_rows)
    if time_column := table.roles.time:
        times = table.read_columns([time_column], all_rows=True)[time_column]
        part_ids = split_by_time(times, part_sizes.tolist(), options.time_format)
        has_float_target = table.y is not None and table.y.dtype.kind == "f"
        is_classification = options.task != "regression" and not has_float_target
    else:
        part_ids, is_classification = _assign_representative_parts(table, part_sizes, options)
    with atomic_write_all(output_paths) as temp_paths:
        for part_id, temp_path in enumerate(temp_paths):
            indices = np.flatnonzero(part_ids == part_id)
            write_rows(table, indices, temp_path, is_classification=is_classification)
    rows = [
        (str(path), f"{row_count:,}", f"{row_count / table.n_rows:.1%}")
        for path, row_count in zip(output_paths, np.bincount(part_ids), strict=True)
    ]
    print_table([("file", "rows", "share"), *rows])
    print_line(f"Each of the {table.n_rows:,} rows is in one of them.")


def _allocate_part_sizes(sizes: Sequence[float], n_rows: int) -> np.ndarray:
    """Return the row count of each part. `sizes` holds either fractions or row counts."""
    if isinstance(sizes[0], int) and sum(sizes) != n_rows:
        raise ValueError(f"--sizes add up to {sum(sizes):,} rows, but the table has {n_rows:,}.")
    if n_rows < len(sizes):
        raise ValueError(f"{n_rows:,} rows are too few for {len(sizes)} parts.")
    return allocate_counts(np.array(sizes, dtype=np.float64), n_rows)


def _assign_representative_parts(
    table: InputTable, part_sizes: np.ndarray, options: SplitOptions
) -> tuple[np.ndarray, bool]:
    """Return the part index of each row, and whether the task is classification."""
    min_part_size = int(part_sizes.min())
    encoded_table = None
    if not table.is_streamed and table.roles.features:
        with suppress(NoFeaturesError):
            encoded_table = encode_table(table.X, table.y, options.task, min_part_size)
    source: DataSource
    if encoded_table is not None:
        source = InMemorySource(encoded_table)
    else:
        source = ChunkedSource(
            StreamMapper(table), options.task, lambda n_rows: min_part_size, read_features=False
        )
    frame = build_sampling_frame(source, build_fit_params(table), options.task, min_part_size)
    partitioner = RepresentativePartitioner(
        frame, encoded_table, np.random.RandomState(options.seed)
    )
    part_ids = partitioner.assign_parts(part_sizes, [str(path) for path in options.output_paths])
    return part_ids, source.task == "classification"
