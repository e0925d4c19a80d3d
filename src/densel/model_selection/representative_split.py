"""A train-test splitter whose test rows are representative of the table."""

import math
from collections.abc import Iterator
from fractions import Fraction
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import check_random_state

from densel.base.fit_params import FitParams
from densel.base.frame_builder import build_sampling_frame
from densel.base.validation import check_count
from densel.model_selection.partitioner import RepresentativePartitioner
from densel.preprocessing.containers import get_dimensions
from densel.preprocessing.encoding import encode_table
from densel.preprocessing.target import Task, split_targets
from densel.sources.in_memory import InMemorySource


class RepresentativeSplit(BaseCrossValidator):
    """Train-test splitter that balances both sets, to reduce the variance of test scores.

    The training and test sets have the same class proportions, the same fraction of rows that are
    difficult to predict, and the same means of smooth functions of the features. Every row has the
    same probability of being a test row. With a target, near neighbours are not deliberately
    assigned to opposite sets, since that would bias test scores upward. With `groups`, each group
    is in one set, and the test size is as close to `test_size` as whole groups allow.

    Parameters
    ----------
    n_splits : int, default=1
        The number of splits, which are drawn independently.
    test_size : float or int, default=0.2
        The fraction of the rows, rounded up, or the number of rows in the test set.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds classes or continuous values. "auto" infers it from `y`.
    random_state : int, RandomState instance or None, default=None
        Controls the randomness of the splits. Pass an int for reproducible results.

    See Also
    --------
    RepresentativeSampler : Select one representative subset.
    sklearn.model_selection.StratifiedShuffleSplit : Random splits that balance only the classes.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import RepresentativeSplit
    >>> X, y = load_iris(return_X_y=True)
    >>> train, test = next(RepresentativeSplit(test_size=6, random_state=0).split(X, y))
    >>> len(train), y[test]
    (144, array([0, 0, 1, 1, 2, 2]))
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012

    def __init__(
        self,
        n_splits: int = 1,
        test_size: float = 0.2,
        *,
        task: Task = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_splits = n_splits
        self.test_size = test_size
        self.task = task
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits.

        Parameters
        ----------
        X : object, default=None
            Ignored, and present for compatibility with scikit-learn.
        y : object, default=None
            Ignored, and present for compatibility with scikit-learn.
        groups : object, default=None
            Ignored, and present for compatibility with scikit-learn.

        Returns
        -------
        int
            The value of `n_splits`.
        """
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Generate the training and test indices of each split.

        Parameters
        ----------
        X : {array-like, sparse matrix, dataframe} of shape (n_samples, n_features)
            The features.
        y : array-like of shape (n_samples,) or (n_samples, n_targets), default=None
            The targets. If None, only the features are balanced.
        groups : array-like of shape (n_samples,), default=None
            The group of each row. All rows of a group are in the same set.

        Yields
        ------
        train : ndarray of shape (n_train_samples,)
            The indices of the training rows, in ascending order.
        test : ndarray of shape (n_test_samples,)
            The indices of the test rows, in ascending order.
        """
        check_count("n_splits", self.n_splits, 1)
        n_rows = get_dimensions(X)[0]
        first_target, *extra_targets = split_targets(y)
        n_test_rows = self._count_test_rows(n_rows)
        random_state = check_random_state(self.random_state)
        table = encode_table(X, first_target, self.task, n_test_rows)
        fit_params = FitParams(groups=groups, extra_targets=extra_targets)
        frame = build_sampling_frame(InMemorySource(table), fit_params, self.task, n_test_rows)
        partitioner = RepresentativePartitioner(frame, table, random_state)
        counts = np.array([n_rows - n_test_rows, n_test_rows])
        for _ in range(self.n_splits):
            parts = partitioner.assign_parts(counts, ["The training set", "The test set"])
            yield np.flatnonzero(parts == 0), np.flatnonzero(parts == 1)

    def _count_test_rows(self, n_rows: int) -> int:
        """Return `test_size` as a number of rows. Raise ValueError if a set would be empty."""
        size = self.test_size
        count = 0
        if isinstance(size, Integral):
            count = int(size)
        elif isinstance(size, Real) and 0 < size < 1:
            count = math.ceil(Fraction(str(size)) * n_rows)  # As a float, 0.07 * 100 is above 7.
        if not 0 < count < n_rows:
            raise ValueError(
                "test_size must be a fraction or a number of rows that leaves both sets non-empty; "
                f"got test_size={size!r} for {n_rows:,} rows."
            )
        return count
