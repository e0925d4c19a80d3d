"""Buffer many chunks in bounded memory."""

import os
import pickle
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import pyarrow as pa


class Spool[T]:
    """An append-only list that spills to an anonymous temporary file beyond `max_bytes`."""

    def __init__(self, max_bytes: int, temp_directory: Path | None) -> None:
        self._items: list[T] = []
        self._file: IO[bytes] | None = None
        self._free_bytes = max_bytes
        self._temp_directory = temp_directory

    def append(self, item: T, n_bytes: int) -> None:
        """Append `item`, of size `n_bytes`. Once the limit is exceeded, all items are on disk."""
        self._items.append(item)
        self._free_bytes -= n_bytes
        while self._free_bytes < 0 and self._items:
            if self._file is None:
                self._file = TemporaryFile(dir=self._temp_directory)  # noqa: SIM115
            pickle.dump(self._items.pop(0), self._file, protocol=5)

    def __iter__(self) -> Iterator[T]:
        offset = 0  # Each iterator tracks its own offset, since they share the file.
        while self._file and self._file.seek(0, os.SEEK_END) > offset:
            self._file.seek(offset)
            item = pickle.load(self._file)
            offset = self._file.tell()
            yield item
        yield from self._items


def coalesce_tables(tables: Iterable[pa.Table], min_bytes: float) -> Iterator[pa.Table]:
    """Concatenate consecutive tables until each result, except the last, has `min_bytes`."""
    pending_tables = []
    pending_bytes = 0
    for table in tables:
        pending_tables.append(table)
        pending_bytes += table.nbytes
        if pending_bytes >= min_bytes:
            yield pa.concat_tables(pending_tables, promote_options="permissive")
            pending_tables = []
            pending_bytes = 0
    if pending_tables:
        yield pa.concat_tables(pending_tables, promote_options="permissive")
