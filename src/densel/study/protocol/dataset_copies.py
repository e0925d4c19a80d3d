"""Parse a copy of a catalog dataset, from any source, into its canonical form."""

from collections.abc import Sequence

import numpy as np

from densel.study.datasets import Dataset
from densel.study.protocol.catalog import CatalogEntry
from densel.tables.formats.arff import split_row

# Layout name -> (slice of the feature columns, index of the label column).
_LAYOUTS = {
    "label-last": (slice(0, -1), -1),
    "label-first": (slice(1, None), 0),
    "id-first": (slice(1, -1), -1),
}


def read_copy(content: bytes, entry: CatalogEntry, layout: str = "label-last") -> Dataset:
    """Parse `content`. Raise ValueError unless its row count and fingerprint match `entry`."""
    dataset = parse_copy(content, entry, layout)
    if len(dataset.labels) != entry.n:
        raise ValueError(f"expected {entry.n:,} complete rows, got {len(dataset.labels):,}")
    if dataset.compute_fingerprint() != entry.fingerprint:
        raise ValueError("the values do not match the catalog's fingerprint")
    return dataset


def parse_copy(content: bytes, entry: CatalogEntry, layout: str) -> Dataset:
    """Parse `content`: drop the header and incomplete rows, encode categories and sort the rows."""
    feature_slice, label_index = _LAYOUTS[layout]
    lines = (line.strip() for line in content.decode("utf-8-sig").splitlines())
    all_rows = [split_row(line) for line in lines if line and line[0] not in "@%"]
    rows: list[list] = [row for row in all_rows if None not in row]
    if {len(row[feature_slice]) for row in rows} != {entry.d}:
        raise ValueError(f"the content is not a table of {entry.d} features and a label")
    text_columns = zip(*(row[feature_slice] for row in rows), strict=True)
    columns = []
    for name, values in zip(entry.feature_names, text_columns, strict=True):
        if name in entry.codes:
            columns.append(_encode_categories(values, entry.codes[name]))
        else:
            columns.append(np.array(values, float))
    raw_labels = (row[label_index].removesuffix(".0") for row in rows)
    labels = [entry.aliases.get(label, label) for label in raw_labels]
    dataset = Dataset(
        features=np.column_stack(columns).astype(np.float64),
        labels=_encode_categories(labels, entry.classes),
        feature_names=tuple(entry.feature_names),
        classes=tuple(entry.classes),
    )
    return dataset.sort_rows()


def _encode_categories(values: Sequence[str], categories: list[str]) -> np.ndarray:
    """Return the index of each of `values` in `categories`."""
    if unknown := set(values).difference(categories):
        raise ValueError(f"expected one of {categories}, got {min(unknown)!r}")
    return np.array([categories.index(value) for value in values], dtype=np.int64)
