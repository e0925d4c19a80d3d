"""Serialization of job outputs: Parquet records, JSON files and row bitmasks."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from densel.study.steps.provenance import get_job_metadata
from densel.tables.atomic import atomic_write

FOLD_KEYS = ["dataset", "repeat", "fold"]
"""The columns that identify a fold."""
SELECTION_KEYS = [*FOLD_KEYS, "method"]
"""The columns that identify a selection."""

Record = dict[str, Any]
"""One row of a results table, by column name."""


def write_records(records: list[Record], path: str) -> None:
    """Write `records` to the Parquet file `path`, with the current job's metadata."""
    frame = pd.DataFrame(records)
    frame.attrs = get_job_metadata()
    frame.to_parquet(path)


def read_records(paths: Iterable[str]) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    """Return the concatenated records of `paths`, and each file's job metadata."""
    frames = [pd.read_parquet(path) for path in paths]
    records = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    records.attrs = {}
    return records, [frame.attrs for frame in frames]


def read_json(path: str | Path) -> dict[str, Any]:
    """Parse the UTF-8 JSON file `path`."""
    return json.loads(Path(path).read_text(encoding="utf-8"))


def write_json(content: dict[str, Any], path: str | Path, indent: int | None = 1) -> None:
    """Write `content` to `path` atomically."""
    with atomic_write(path) as temp_path:
        temp_path.write_text(json.dumps(content, indent=indent) + "\n", encoding="utf-8")


def write_parquet(frame: pd.DataFrame, path: str | Path) -> None:
    """Write `frame` to `path` atomically, without its index."""
    with atomic_write(path) as temp_path:
        frame.to_parquet(temp_path, compression="zstd", index=False)


def pack_indices(indices: np.ndarray, n_rows: int) -> bytes:
    """Return a bitmask of `n_rows` bits, in which the bits at `indices` are set."""
    return np.packbits(np.bincount(indices, minlength=n_rows)).tobytes()


def unpack_indices(bitmask: bytes) -> np.ndarray:
    """Return the ascending indices of the set bits in `bitmask`."""
    return np.flatnonzero(np.unpackbits(np.frombuffer(bitmask, dtype=np.uint8)))
