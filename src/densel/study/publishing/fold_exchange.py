"""Export the published folds as CSV files, and import the rows that another program selected."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from densel.study.folds import FoldKey
from densel.study.protocol.catalog import CATALOG
from densel.study.publishing.published_results import (
    IndexChoice,
    find_data_directory,
    make_published_context_provider,
    resolve_fold_keys,
)
from densel.study.steps.records import FOLD_KEYS
from densel.study.steps.selection import make_selection_record

SELECTION_TABLE_TYPES = (pd.DataFrame, str, Path)
"""The types of a selection table: a DataFrame or CSV path with one line per selected row."""
_REQUIRED_COLUMNS = [*FOLD_KEYS, "row"]


def export_folds(
    folder: str | Path,
    *,
    datasets: Iterable[str] | str = "all",
    repeats: IndexChoice = 0,
    folds: IndexChoice = "all",
    scaled: bool = False,
) -> pd.DataFrame:
    """Write published folds as CSV files, for a sampler in another language.

    Each file has the column ``row``, the row's index in its dataset, then the features, then
    ``class``, a zero-based class code.

    Parameters
    ----------
    folder : str or Path
        The directory in which to write ``folds.csv`` and one subdirectory per dataset.
    datasets : "all", str or list of str, default="all"
        The dataset names. "all" means the 40 small datasets, except any that is unavailable.
    repeats : "all", int or list of int, default=0
        The repeats to export, from 0 to 9. The two large datasets have only repeat 0.
    folds : "all", int or list of int, default="all"
        The folds to export, from 0 to 4, or from 0 to 9 for the two large datasets.
    scaled : bool, default=False
        Whether to scale the features so that the training rows span [-1, 1].

    Returns
    -------
    DataFrame
        The content of ``folds.csv``: each fold's ``dataset``, ``repeat`` and ``fold``, the
        ``size`` that `benchmark` would pass to a sampler, and its ``train`` and ``test`` paths.

    See Also
    --------
    benchmark : Score the rows that the other program selects.

    Examples
    --------
    >>> from densel.study import export_folds
    >>> export_folds("folds", datasets="iris")["train"][0]  # doctest: +SKIP
    'iris/r0f0-train.csv'
    """
    fold_keys, _ = resolve_fold_keys(datasets, repeats, folds)
    provider = make_published_context_provider()
    records = []
    for fold_key in fold_keys:
        split = fold_key.load_fold(find_data_directory())
        record = fold_key._asdict() | {"size": provider.get_context(fold_key, split)["n_rows"]}
        Path(folder, fold_key.dataset).mkdir(parents=True, exist_ok=True)
        for subset in ("train", "test"):
            features = getattr(split, f"{subset}_scaled" if scaled else subset)
            table = pd.DataFrame(features, columns=CATALOG[fold_key.dataset].feature_names)
            table.insert(0, "row", getattr(split, f"{subset}_rows"))
            table["class"] = getattr(split, f"{subset}_labels")
            record[subset] = f"{fold_key.dataset}/r{fold_key.repeat}f{fold_key.fold}-{subset}.csv"
            table.to_csv(Path(folder, record[subset]), index=False)
        records.append(record)
    manifest = pd.DataFrame(records)
    manifest.to_csv(Path(folder, "folds.csv"), index=False)
    return manifest


def read_selection_table(
    source: pd.DataFrame | str | Path, method: str, fold_keys: Sequence[FoldKey]
) -> pd.DataFrame:
    """Convert the selection table `source` to rows of `Results.selections` for `method`.

    Folds that are not in `fold_keys` are ignored.
    """
    table = source if isinstance(source, pd.DataFrame) else pd.read_csv(source)
    for column in _REQUIRED_COLUMNS:
        if column not in table:
            raise ValueError(
                f"{method} has no column {column!r}. It requires {', '.join(_REQUIRED_COLUMNS)}."
            )
    table = table.reindex(columns=[*_REQUIRED_COLUMNS, "seconds"])
    for column in table.columns[1:]:
        if len(table) and table[column].dtype.kind not in "iuf":
            raise ValueError(
                f"{method}: the column {column!r} must be numeric; got {table[column].dtype}."
            )
    tables_by_fold = dict(iter(table.groupby(FOLD_KEYS)))
    records = []
    for fold_key in fold_keys:
        if fold_key not in tables_by_fold:
            raise ValueError(
                f"{method} has no row for {fold_key}. Set datasets, repeats and folds to those "
                "that it covers."
            )
        fold_table = tables_by_fold[fold_key]
        train_rows = fold_key.load_fold(find_data_directory()).train_rows
        _check_selected_rows(fold_table["row"], train_rows, method, fold_key)
        indices = np.flatnonzero(np.isin(train_rows, fold_table["row"]))
        seconds = fold_table["seconds"].max()
        records.append(make_selection_record(fold_key, method, indices, len(train_rows), seconds))
    return pd.DataFrame(records)


def _check_selected_rows(
    selected_rows: pd.Series, train_rows: np.ndarray, method: str, fold_key: FoldKey
) -> None:
    """Raise ValueError unless `selected_rows` are distinct elements of `train_rows`."""
    invalid_rows = selected_rows[~selected_rows.isin(train_rows)]
    if len(invalid_rows):
        raise ValueError(
            f"{method}: row {invalid_rows.iloc[0]} is not a training row of {fold_key}. Use the "
            "values of the exported column 'row', not line numbers of the file."
        )
    duplicate_rows = selected_rows[selected_rows.duplicated()]
    if len(duplicate_rows):
        raise ValueError(f"{method} lists row {duplicate_rows.iloc[0]} of {fold_key} twice.")
