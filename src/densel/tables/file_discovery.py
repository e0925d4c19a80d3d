"""Expand input paths to files, detect their format, and check that their columns agree."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from densel.messages import select_wording
from densel.tables.conversion import unify_schemas
from densel.tables.directories import check_no_transaction_log, list_data_files, parse_partitions
from densel.tables.formats import arff, delimited, excel, libsvm, parquet
from densel.tables.formats.base import Reader, ReadOptions
from densel.tables.source import FileSource

SUFFIXES = (
    *delimited.SUFFIXES,
    *parquet.SUFFIXES,
    *excel.SUFFIXES,
    *arff.SUFFIXES,
    *libsvm.SUFFIXES,
)


def open_files(paths: Sequence[Path], options: ReadOptions) -> list[Reader]:
    """Return a reader for each file. A directory expands to its Parquet files; - is stdin."""
    sources = []
    reader_classes = []
    for path in paths:
        is_directory = str(path) != "-" and path.is_dir()
        file_paths = list_data_files(path) if is_directory else [path]
        for file_path in file_paths:
            source = FileSource(file_path, options.temp_directory)
            sources.append(source)
            reader_classes.append(_detect_reader_class(source, is_directory))

    readers: list[Reader] = []
    partitions = parse_partitions([source.path for source in sources], paths)
    for source, reader_class, partition in zip(sources, reader_classes, partitions, strict=True):
        if reader_class is parquet.ParquetReader:
            check_no_transaction_log(source.path.parent)
            readers.append(
                parquet.ParquetReader(source, options, partition, is_only_file=len(sources) == 1)
            )
        else:
            readers.append(reader_class(source, options))
    _check_compatible(readers)
    return readers


def _check_compatible(readers: Sequence[Reader]) -> None:
    """Raise ValueError unless all files have one format, one set of columns and unifiable types."""
    first_reader = readers[0]
    schema = _get_renamed_schema(first_reader)
    for reader in readers[1:]:
        prefix = f"{reader.source} is incompatible with {first_reader.source}"
        if type(reader) is not type(first_reader):
            raise ValueError(f"{prefix}: it has another format.")
        unshared_names = sorted(set(reader.column_names) ^ set(first_reader.column_names))
        if unshared_names:
            raise ValueError(f"{prefix}: only one of them has the columns {unshared_names}.")
        try:
            schema = unify_schemas([schema, _get_renamed_schema(reader)])
        except pa.ArrowException as error:
            reason = str(error).removeprefix("Unable to merge: ")
            raise ValueError(f"{prefix}: {reason}.") from None


def _get_renamed_schema(reader: Reader) -> pa.Schema:
    """Return the schema of `reader` under its unique column names."""
    return pa.schema(zip(reader.column_names, reader.schema.types, strict=True))


def _detect_reader_class(source: FileSource, is_in_directory: bool) -> type[Reader]:
    """Return the reader class for the extension or, if that is ambiguous, for the first bytes."""
    suffix = source.suffix
    first_bytes = b""
    with source.open() as stream:
        if suffix not in (".csv", ".tsv", ".tab"):
            first_bytes = stream.read(5 if is_in_directory else 2**20)
    if suffix in parquet.SUFFIXES or first_bytes.startswith(b"PAR1\x15"):
        return parquet.ParquetReader
    if is_in_directory:
        advice = select_wording("read each file separately", "list the files individually")
        raise ValueError(f"{source} is not Parquet. Move it out of the directory, or {advice}.")
    if suffix in excel.SUFFIXES or (not suffix and first_bytes.startswith(b"PK\x03\x04")):
        return excel.WorkbookReader
    if suffix == ".arff" or arff.FILE_START.match(first_bytes.replace(b"\0", b"")):
        return arff.ArffReader
    if suffix in libsvm.SUFFIXES or libsvm.FILE_START.match(first_bytes):
        return libsvm.LibsvmReader
    if suffix in (*delimited.SUFFIXES, ".dat", ""):
        return delimited.DelimitedReader
    raise ValueError(f"Cannot read {source}: the extension must be one of {', '.join(SUFFIXES)}.")
