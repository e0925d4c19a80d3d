"""The recommended sampler."""

from numbers import Integral
from typing import Any

import numpy as np
from tqdm import tqdm

from densel.base.fit_params import FitParams
from densel.base.sized_sampler import SizedSampler
from densel.base.sized_selection import SelectionProblem, select_sized_subset
from densel.base.sizes import Size
from densel.preprocessing.encoding import EncodedTable
from densel.preprocessing.target import Task
from densel.representative.constrained import select_constrained
from densel.representative.selection import (
    SelectionConfig,
    has_informative_target,
    select_with_target,
    select_without_target,
)
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource, make_result


class RepresentativeSampler(SizedSampler):
    """Select an exact number of rows that represent the table better than a random sample.

    With a target, this is balanced sampling: the subset has the table's proportion of each class
    and of difficult rows, and the table's sums in each column's bins and in the leaves of boosters.
    Models therefore learn as much from it as from several times as many random rows. Without a
    target, the subset matches the table's distribution. The input can be an array, a DataFrame, a
    sparse matrix, a Dask DataFrame, or a sequence of parts passed to `fit_parts`.

    Parameters
    ----------
    size : float, int or dict, default=0.1
        A fraction or a number of rows, which is allocated in proportion to the class sizes, or a
        dict with one of those for each class. At least one row of each class is selected.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds class labels or is continuous.
    balance : bool, default=False
        Whether to allocate `size` equally to the classes, as far as they have enough rows.
    min_per_stratum : int or None, default=None
        The minimum number of rows of each stratum, or of each class if `fit` gets no `strata`. A
        smaller stratum is selected entirely, and 0 gives proportional allocation. None means 1, but
        raises an error if that would bias an unweighted subset.
    max_per_stratum : int or None, default=None
        The maximum number of rows of each stratum. A fractional `size` is reduced if necessary.
    weighted : bool, default=False
        Whether to select difficult rows, and rows of rare classes, with a higher probability, for
        which `sample_weight_` compensates. Models that are trained with those weights are more
        accurate; see `SubsetEstimator`. The class counts then follow the probabilities, unless
        `size` or `balance` fixes them.
    scale : bool, default=True
        Whether to standardize the features, in a way that is robust to outliers. If False,
        distances are measured in the features' original units.
    n_jobs : int or None, default=None
        The number of threads. None means 1, and -1 means all processors. The result does not depend
        on it.
    random_state : int, RandomState or None, default=None
        Controls the randomness of the selection. Pass an int to get the same rows in each call on
        one machine.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_selected,)
        The indices of the selected rows, in ascending order.
    sample_weight_ : ndarray of shape (n_selected,)
        The weights under which the selected rows represent the table. Their mean is 1.
    task_ : str or None
        The task that was specified or inferred from `y`, or None without a target.
    classes_ : ndarray of shape (n_classes,)
        The class labels. A continuous or absent target counts as one class.
    class_sizes_ : ndarray of shape (n_classes,)
        The number of rows of each class in the table.
    class_counts_ : ndarray of shape (n_classes,)
        The number of selected rows of each class.
    weighted_counts_ : ndarray of shape (n_classes,)
        The approximate `class_counts_` that `weighted=True` would give.
    column_kinds_ : dict
        The inferred kind of each column.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. Defined only if they are all strings.

    See Also
    --------
    StratifiedSampler : Stratified random sampling, which is faster.
    RepresentativeSplit : A train-test split whose test set matches the table.
    SubsetEstimator : Fit an estimator on a sampler's subset, with its weights.

    References
    ----------
    J.-C. Deville and Y. Tillé, "Efficient balanced sampling: the cube method", Biometrika 91, 2004.

    R. Dwivedi and L. Mackey, "Kernel thinning", Journal of Machine Learning Research 25, 2024.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import RepresentativeSampler
    >>> X, y = load_iris(return_X_y=True)
    >>> RepresentativeSampler(size=6, random_state=0).fit_resample(X, y)[1]
    array([0, 0, 1, 1, 2, 2])
    """

    def __init__(
        self,
        *,
        size: Size = 0.1,
        task: Task = "auto",
        balance: bool = False,
        min_per_stratum: int | None = None,
        max_per_stratum: int | None = None,
        weighted: bool = False,
        scale: bool = True,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.size = size
        self.task = task
        self.balance = balance
        self.min_per_stratum = min_per_stratum
        self.max_per_stratum = max_per_stratum
        self.weighted = weighted
        self.scale = scale
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _select(self, source: DataSource, fit_params: FitParams) -> SelectionResult:
        return select_sized_subset(source, fit_params, self._get_options(), self._solve)

    def _solve(self, source: DataSource, problem: SelectionProblem) -> SelectionResult:
        """Return the rows that solve `problem`, and set `weighted_counts_`."""
        _check_n_jobs(self.n_jobs)
        class_counts, frame, random_state = (
            problem.class_counts,
            problem.frame,
            problem.random_state,
        )
        n_samples = int(class_counts.sum())
        if (class_counts == source.class_sizes).all():
            self.weighted_counts_ = class_counts
            if frame is not None:
                return SelectionResult(np.arange(n_samples), frame.labels, frame.sample_weight)
            return source.select_rows(_select_all_rows, class_counts, random_state)

        with tqdm(
            desc="Selecting", total=n_samples, unit="row", disable=not self.verbose
        ) as progress_bar:
            config = SelectionConfig(
                class_counts=class_counts,
                has_per_class_size=problem.has_per_class_size,
                weighted=self.weighted,
                scale=self.scale,
                n_jobs=self.n_jobs,
                report_progress=progress_bar.update,
            )
            if frame is not None:
                selection = select_constrained(source, frame, config, random_state)
            elif has_informative_target(source):
                selection = select_with_target(source, config, random_state)
            else:
                selection = select_without_target(source, config, random_state)
            progress_bar.update(n_samples - progress_bar.n)
        self.weighted_counts_ = selection.weighted_counts
        return selection.result


def _check_n_jobs(n_jobs: Any) -> None:
    """Raise ValueError unless `n_jobs` is None or a nonzero integer."""
    if n_jobs is not None and not (isinstance(n_jobs, Integral) and n_jobs != 0):
        raise ValueError(f"n_jobs must be None or a nonzero integer; got n_jobs={n_jobs!r}.")


def _select_all_rows(
    table: EncodedTable, class_counts: np.ndarray, random_state: np.random.RandomState
) -> SelectionResult:
    """Select every row of `table`. This is a `SelectFunction`."""
    return make_result(table, np.arange(len(table.labels)))
