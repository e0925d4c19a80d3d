"""Numeric datasets and their storage as .npz files."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from densel.tables.atomic import atomic_write

PROCESSED_DIRECTORY = Path("data/processed")


@dataclass(frozen=True)
class Dataset:
    """A classification dataset with numeric features and integer labels.

    Attributes
    ----------
    features : ndarray of shape (n_samples, n_features)
        Unscaled float64 values.
    labels : ndarray of shape (n_samples,)
        The int64 index of each row's class in `classes`.
    feature_names : tuple of str
        The column names of `features`.
    classes : tuple of str
        The class names.
    """

    features: np.ndarray
    labels: np.ndarray
    feature_names: tuple[str, ...]
    classes: tuple[str, ...]

    def sort_rows(self) -> Dataset:
        """Return a copy in canonical order: by label, then by the features from first to last."""
        order = np.lexsort((*self.features.T[::-1], self.labels))
        return Dataset(self.features[order], self.labels[order], self.feature_names, self.classes)

    def compute_fingerprint(self) -> str:
        """Return the SHA-256 hex digest of the features and labels in row-major order."""
        # Adding 0 turns -0.0 into 0.0, whose bytes differ.
        table = np.column_stack([self.features + 0.0, self.labels]).astype("<f8")
        return hashlib.sha256(table.tobytes()).hexdigest()


def load(name: str, directory: Path = PROCESSED_DIRECTORY) -> Dataset:
    """Read a stored dataset.

    Parameters
    ----------
    name : str
        The dataset name, such as "iris".
    directory : Path, default="data/processed"
        The directory that contains ``NAME.npz``.

    Returns
    -------
    Dataset
        The ``features``, ``labels``, ``feature_names`` and ``classes``.

    Raises
    ------
    ValueError
        If the file is corrupt.

    See Also
    --------
    densel.study.download.fetch_all : Download datasets into `directory`.

    Examples
    --------
    >>> from densel.study.datasets import load
    >>> load("iris").features.shape  # doctest: +SKIP
    (150, 4)
    """
    path = Path(directory) / f"{name}.npz"
    with path.open("rb") as file:
        try:
            with np.load(file) as arrays:
                return Dataset(
                    features=arrays["features"],
                    labels=arrays["labels"],
                    feature_names=tuple(arrays["feature_names"].tolist()),
                    classes=tuple(arrays["classes"].tolist()),
                )
        except Exception as error:  # The exception type depends on which bytes are corrupt.
            raise ValueError(f"{path} is corrupt. Delete it and run again.") from error


def is_stored(name: str, fingerprint: str, directory: Path = PROCESSED_DIRECTORY) -> bool:
    """Return whether `directory/NAME.npz` is readable and matches `fingerprint`."""
    try:
        return load(name, directory).compute_fingerprint() == fingerprint
    except OSError, ValueError:
        return False


def save_dataset(dataset: Dataset, name: str, directory: Path = PROCESSED_DIRECTORY) -> None:
    """Write `dataset` to `directory/NAME.npz` atomically, preserving the row order."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    with atomic_write(Path(directory) / f"{name}.npz") as temp_path:
        np.savez(
            temp_path,
            features=np.ascontiguousarray(dataset.features, dtype=np.float64),
            labels=np.asarray(dataset.labels, dtype=np.int64),
            feature_names=np.array(dataset.feature_names, dtype=str),
            classes=np.array(dataset.classes, dtype=str),
        )
