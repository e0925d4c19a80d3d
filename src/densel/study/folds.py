"""Seeds and cross-validation folds, derived deterministically from names."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from densel.preprocessing.scaling import scale_features
from densel.sampling.stratification import assign_folds
from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.protocol.catalog import count_folds


def derive_seed(*names: object) -> int:
    """Return a 32-bit seed from the SHA-256 of `names`, joined by slashes."""
    return int.from_bytes(hashlib.sha256("/".join(map(str, names)).encode()).digest()[:4])


@dataclass(frozen=True)
class Fold:
    """One train-test split of a dataset.

    Attributes
    ----------
    train_rows, test_rows : ndarray of shape (n_train,) and (n_test,)
        Row indices into the dataset. A selection consists of indices into `train_rows`.
    train, test : ndarray of shape (n_train, n_features) and (n_test, n_features)
        The unscaled features.
    train_scaled, test_scaled : ndarray of shape (n_train, n_features) and (n_test, n_features)
        The features, scaled so that the training rows span [-1, 1].
    train_labels, test_labels : ndarray of shape (n_train,) and (n_test,)
        The class codes.
    """

    train_rows: np.ndarray
    test_rows: np.ndarray
    train: np.ndarray
    test: np.ndarray
    train_scaled: np.ndarray
    test_scaled: np.ndarray
    train_labels: np.ndarray
    test_labels: np.ndarray

    @classmethod
    def from_indices(
        cls, features: np.ndarray, labels: np.ndarray, train_rows: np.ndarray, test_rows: np.ndarray
    ) -> Self:
        """Split `features` and `labels` by the row indices `train_rows` and `test_rows`."""
        train = features[train_rows]
        test = features[test_rows]
        return cls(
            train_rows=train_rows,
            test_rows=test_rows,
            train=train,
            test=test,
            train_scaled=scale_features(train),
            test_scaled=scale_features(test, train),
            train_labels=labels[train_rows],
            test_labels=labels[test_rows],
        )


def make_fold(
    features: np.ndarray, labels: np.ndarray, dataset: str, repeat: int, fold: int, n_folds: int
) -> Fold:
    """Return one split of a shuffled, stratified k-fold cross-validation.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The unscaled features.
    labels : ndarray of shape (n_samples,)
        The class codes.
    dataset : str
        The dataset name. Together with `repeat`, it determines the shuffle's seed.
    repeat : int
        The zero-based index of the repetition.
    fold : int
        The zero-based index of the test fold.
    n_folds : int
        The number of folds.

    Returns
    -------
    Fold
        The row indices, features, scaled features and labels of the training and test sets.

    See Also
    --------
    densel.study.published_fold : Load a fold of the published study by dataset name.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel.study.folds import make_fold
    >>> X, y = load_iris(return_X_y=True)
    >>> make_fold(X, y, "iris", repeat=0, fold=0, n_folds=5).train.shape
    (120, 4)
    """
    random_state = np.random.RandomState(derive_seed(dataset, repeat))
    # Shuffled, since sorted rows would bias crossover and CNN, which depend on the row order.
    order = random_state.permutation(len(labels))
    test_mask = assign_folds(labels[order], n_folds) == fold
    return Fold.from_indices(features, labels, order[~test_mask], order[test_mask])


class FoldKey(NamedTuple):
    """The identifier of one of the study's folds."""

    dataset: str
    repeat: int
    fold: int

    def load_fold(self, data_directory: Path = PROCESSED_DIRECTORY) -> Fold:
        """Read the dataset from `data_directory` and return this fold of it."""
        data = load(self.dataset, data_directory)
        n_folds = count_folds(self.dataset)
        return make_fold(data.features, data.labels, self.dataset, self.repeat, self.fold, n_folds)
