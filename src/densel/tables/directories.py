"""Directories of Parquet files, and their Hive-style partition columns."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

_TRANSACTION_LOG_PATTERNS = {
    "Delta Lake": "_delta_log",
    "Iceberg": "metadata/*.metadata.json*",
    "Hudi": ".hoodie",
}
_NON_DATA_FILE = re.compile(r"(?i)(readme|licen[cs]e).*|.*\.(md|crc)|.*\$folder\$")
_NULL_PARTITION_VALUES = ("", "__HIVE_DEFAULT_PARTITION__")


def list_data_files(directory: Path) -> list[Path]:
    """Return the data files below `directory`, recursively, in natural sort order."""
    paths = []
    for parent, subdirectories, names in os.walk(directory, onerror=_raise_error, followlinks=True):
        check_no_transaction_log(Path(parent))
        # Spark and others keep their metadata in _SUCCESS, _temporary and hidden files.
        subdirectories[:] = [name for name in subdirectories if name[0] not in "._" or "=" in name]
        for name in names:
            if name[0] not in "._" and not _NON_DATA_FILE.fullmatch(name):
                paths.append(Path(parent, name))
    if not paths:
        raise ValueError(f"The directory {directory} contains no Parquet file.")
    return sorted(paths, key=_make_natural_sort_key)


def check_no_transaction_log(directory: Path) -> None:
    """Raise ValueError if `directory` belongs to a Delta Lake, Iceberg or Hudi table.

    Only the transaction log of such a table records which files and rows are current.
    """
    directory = Path(os.path.abspath(directory))
    for format_name, pattern in _TRANSACTION_LOG_PATTERNS.items():
        if any(directory.glob(pattern)):
            raise ValueError(
                f"{directory} is a table in {format_name} format, whose files also contain deleted "
                "and replaced rows. Export its current rows to Parquet, and read that file."
            )
    if "=" in directory.name or directory.name == "data":
        check_no_transaction_log(directory.parent)


def parse_partitions(
    file_paths: Sequence[Path], input_paths: Sequence[Path]
) -> list[dict[str, pa.Scalar]]:
    """Return each file's partition values, parsed from the name=value directories in its path.

    `input_paths` are the paths that the user passed. Their common ancestor is the dataset's root,
    unless it is a partition directory itself. Directories above the root are ignored.
    """
    root = Path(os.path.commonpath([os.path.abspath(path) for path in input_paths]))
    while "=" in root.name and root.is_dir():
        root = root.parent
    partitions = []
    for path in file_paths:
        relative_path = Path(os.path.relpath(path, root)).as_posix()
        pairs = re.findall(r"([^/=]+)=([^/]*)/", relative_path)
        partitions.append({unquote(name): unquote(value) for name, value in pairs})
    columns = {}
    for name in dict.fromkeys(name for partition in partitions for name in partition):
        values = [partition.get(name) for partition in partitions]
        values = [None if value in _NULL_PARTITION_VALUES else value for value in values]
        is_integer = all(re.fullmatch(r"0|-?[1-9]\d{0,17}", value or "0") for value in values)
        columns[name] = pa.array(values, pa.string()).cast("int64" if is_integer else "string")
    return [{name: columns[name][index] for name in columns} for index in range(len(file_paths))]


def _make_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path))


def _raise_error(error: OSError) -> None:
    raise error
