"""Find the rows of an earlier output in the input, by comparing their values."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.text.column_format import cast_or_none
from densel.preprocessing.text.missing import MISSING_MARKERS, NUMBER_PATTERN
from densel.tables.conversion import encode_text
from densel.tables.file_discovery import open_files
from densel.tables.parsing import iter_file_chunks
from densel.tables.reading import InputTable

type ColumnHashes = np.ndarray
"""Shape (2, n_rows): the hashes of a column's exact text, and of its normalized values."""
_EXACT = 0
_NORMALIZED = 1


def find_rows(table: InputTable, path: Path) -> np.ndarray:
    """Return the ascending indices in `table` of the rows in the file at `path`.

    The file may have any format and extra columns. Values match by their exact text where both
    sides have that text, and otherwise after normalization, so that 1.5 matches 1.50.
    """
    input_reader = table.readers[0]
    options = table.options
    if path.suffix.lower() != input_reader.source.path.suffix.lower():
        options = replace(options, encoding=None, quoting=None, sheet=None)
    readers = open_files([path], options)
    name_pairs = zip(input_reader.column_names, input_reader.schema.names, strict=True)
    names = [name for name, header_name in name_pairs if header_name]
    missing_names = [name for name in names if name not in readers[0].column_names]
    if missing_names:
        raise ValueError(
            f"{path} lacks the column {missing_names[0]!r}, so its rows cannot be matched."
        )

    row_numbers = []
    tables = []
    for file_index, chunk in iter_file_chunks(readers):
        row_numbers.append(chunk.row_numbers)
        tables.append(readers[file_index].read_chunk(chunk))
    if not tables:
        return np.empty(0, dtype=np.int64)
    required = {name: np.hstack([_hash_values(part[name]) for part in tables]) for name in names}
    candidate_indices, candidates = _find_candidates(table, required)
    matches = _match_rows(list(required.values()), [candidates[name] for name in required])
    n_unmatched = np.sum(matches < 0)
    if n_unmatched:
        row_number = np.concatenate(row_numbers)[matches.argmin()]
        raise ValueError(
            f"Row {row_number} of {path} is not in the input, nor are {n_unmatched - 1:,} more. "
            "--keep requires rows of the input with their values unchanged."
        )
    return np.sort(candidate_indices[matches])


def _find_candidates(
    table: InputTable, required: dict[str, ColumnHashes]
) -> tuple[np.ndarray, dict[str, ColumnHashes]]:
    """Return the indices and hashes of the rows of `table` whose values all occur in `required`."""
    distinct_hashes = {
        name: pd.Index(hashes[_NORMALIZED]).unique() for name, hashes in required.items()
    }
    # The columns with the most distinct values come first, leaving few rows to hash in the others.
    names = sorted(distinct_hashes, key=lambda name: -len(distinct_hashes[name]))
    indices_by_chunk = []
    hashes_by_chunk = []
    start = 0
    for reader, chunk in table.iter_raw_chunks(np.arange(table.n_rows)):
        columns = reader.read_chunk(chunk)
        indices = np.arange(len(chunk.row_numbers))
        chunk_hashes = {}
        for name in names:
            chunk_hashes[name] = _hash_values(columns[name].take(indices))
            is_candidate = distinct_hashes[name].get_indexer(chunk_hashes[name][_NORMALIZED]) >= 0
            if not is_candidate.all():
                indices = indices[is_candidate]
                chunk_hashes = {key: value[:, is_candidate] for key, value in chunk_hashes.items()}
        indices_by_chunk.append(start + indices)
        hashes_by_chunk.append(chunk_hashes)
        start += len(chunk.row_numbers)
    candidates = {name: np.hstack([hashes[name] for hashes in hashes_by_chunk]) for name in names}
    return np.concatenate(indices_by_chunk), candidates


def _match_rows(required: list[ColumnHashes], candidates: list[ColumnHashes]) -> np.ndarray:
    """Return the index of a distinct candidate row for each required row, or -1."""
    required_keys = []
    candidate_keys = []
    for required_hashes, candidate_hashes in zip(required, candidates, strict=True):
        required_keys.append(_select_hashes(required_hashes, candidate_hashes))
        candidate_keys.append(_select_hashes(candidate_hashes, required_hashes))
    matches = _build_row_index(candidate_keys).get_indexer(_build_row_index(required_keys))
    is_unmatched = matches < 0
    if is_unmatched.any():  # Match the remaining rows by their normalized values alone.
        unused_indices = np.delete(np.arange(len(candidate_keys[0])), matches[~is_unmatched])
        unused_rows = _build_row_index(
            [hashes[_NORMALIZED, unused_indices] for hashes in candidates]
        )
        unmatched_rows = _build_row_index(
            [hashes[_NORMALIZED, is_unmatched] for hashes in required]
        )
        # `get_indexer` returns -1 for no match, which selects the appended -1.
        fallback_matches = unused_rows.get_indexer(unmatched_rows)
        matches[is_unmatched] = np.append(unused_indices, -1)[fallback_matches]
    return matches


def _select_hashes(hashes: ColumnHashes, other_hashes: ColumnHashes) -> np.ndarray:
    """Return each value's exact hash if `other_hashes` has it too, or else its normalized hash."""
    is_shared = pd.Index(hashes[_EXACT]).isin(other_hashes[_EXACT])
    # The inversion keeps the normalized hash of NA from matching the exact hash of empty text.
    return np.where(is_shared, hashes[_EXACT], ~hashes[_NORMALIZED])


def _build_row_index(columns: list[np.ndarray]) -> pd.MultiIndex:
    """Return a unique index of (row hash, number of equal preceding rows)."""
    hashes = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False)
    return pd.MultiIndex.from_arrays([hashes, hashes.groupby(hashes.to_numpy()).cumcount()])


def _hash_values(column: pa.ChunkedArray) -> ColumnHashes:
    """Return the exact and normalized hashes of `column`. Null hashes like empty text."""
    encoded = encode_text(column)
    exact_hashes = _hash_text(encoded.dictionary)
    text, numbers = _normalize_text(encoded.dictionary)
    is_text = np.isnan(numbers)
    # Adding 0.0 turns -0.0 into 0.0.
    normalized_hashes = np.where(is_text, exact_hashes, pd.util.hash_array(numbers + 0.0))
    is_changed = pc.not_equal(text, encoded.dictionary).to_numpy(zero_copy_only=False) & is_text
    normalized_hashes[is_changed] = _hash_text(text.filter(is_changed))
    null_hash = _hash_text(pa.array([""]))
    hashes = np.hstack([[exact_hashes, normalized_hashes], [null_hash, null_hash]])
    return hashes.take(encoded.indices.fill_null(-1).to_numpy(), axis=1)


def _hash_text(text: pa.Array) -> np.ndarray:
    return pd.util.hash_array(text.to_numpy(zero_copy_only=False), categorize=False)


def _normalize_text(text: pa.Array) -> tuple[pa.Array, np.ndarray]:
    """Return `text` without format-specific notation, and each string's number or NaN."""
    numbers = cast_or_none(text, pa.float64())
    if numbers is not None and (np.abs(numbers) < 1e15).all():
        return text, numbers.to_numpy()
    text = pc.utf8_trim_whitespace(text)
    text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS)), "", text)
    text = pc.replace_substring_regex(text, " 00:00:00$", "")
    number_text = pc.replace_substring(text, ",", ".")
    is_number = pc.match_substring_regex(number_text, f"^(?:{NUMBER_PATTERN})$")
    is_long_id = pc.match_substring_regex(text, r"^-?\d{16,}$")  # Floats would merge these.
    number_text = pc.if_else(pc.and_not(is_number, is_long_id), number_text, "nan")
    return text, number_text.cast(pa.float64()).to_numpy()
