"""The workflow step that imports a user's table as a dataset of the study."""

from densel.preprocessing.encoding import encode_table
from densel.study.datasets import Dataset, save_dataset
from densel.tables.reading import read_xy

_MIN_COMPLETE_ROWS = 10


def import_table(path: str, target: str, name: str) -> None:
    """Encode the table at `path` and store it as the dataset `name`, labelled by `target`.

    Rows with a missing value are dropped, as in the catalog's datasets.
    """
    X, y = read_xy(path, target)
    # Imputing from the whole table would leak test rows into training.
    complete_mask = X.notna().all(axis=1)
    n_complete = complete_mask.sum()
    print(f"{name}: {n_complete} of {len(X)} rows have no missing value", flush=True)
    if n_complete < _MIN_COMPLETE_ROWS:
        raise ValueError(
            f"{path} has {n_complete} complete rows; at least {_MIN_COMPLETE_ROWS} are required."
        )
    table = encode_table(X[complete_mask], y[complete_mask])
    feature_names = tuple(str(X.columns[index]) for index in table.source_columns)
    dataset = Dataset(table.features, table.labels, feature_names, tuple(map(str, table.classes)))
    save_dataset(dataset.sort_rows(), name)
