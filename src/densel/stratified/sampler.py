"""Stratified random sampling, the baseline for every other sampler."""

from typing import Any

from densel.base.fit_params import FitParams
from densel.base.sized_sampler import SizedSampler
from densel.base.sizes import Size
from densel.preprocessing.target import Task
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource
from densel.stratified.selection import select_stratified


class StratifiedSampler(SizedSampler):
    """Select random rows of each class, at least one, from a table of any size.

    For a continuous target, the rows are evenly spaced over its sorted values. `X` may hold
    anything, such as a list of texts: features are read only to weight the rows of `keep`.

    Parameters
    ----------
    size : float, int or dict, default=0.1
        A fraction or a number of rows, or a dict that maps a class label to either.
    task : {"auto", "classification", "regression"}, default="auto"
        Whether `y` holds class labels or is continuous.
    balance : bool, default=False
        Whether to allocate `size` equally to the classes, up to the size of each.
    min_per_stratum : int or None, default=None
        The minimum number of rows of each stratum, or of each class if `fit` gets no `strata`. A
        smaller stratum is selected whole, and 0 gives proportional allocation. None means 1, but
        raises an error if that would bias an unweighted subset.
    max_per_stratum : int or None, default=None
        The maximum number of rows of each stratum. If necessary, it lowers a fractional `size`.
    random_state : int, RandomState or None, default=None
        The seed or generator for the draw. Pass an int for a reproducible subset.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_selected,)
        The sorted indices of the selected rows.
    sample_weight_ : ndarray of shape (n_selected,)
        Their weights, which restore the table's class proportions. The mean is 1.
    task_ : {"classification", "regression"} or None
        The inferred task, or None without a target.
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels, or `[None]` unless the task is classification.
    class_sizes_ : ndarray of shape (n_classes,)
        The number of rows of each class in the table.
    class_counts_ : ndarray of shape (n_classes,)
        The number of selected rows of each class.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names of `X`. It is defined only if all are strings.

    See Also
    --------
    RepresentativeSampler : Select rows that match the table more closely than a random sample.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import StratifiedSampler
    >>> StratifiedSampler(size=6).fit_resample(*load_iris(return_X_y=True))[1]
    array([0, 0, 1, 1, 2, 2])
    """

    reads_features = False

    def __init__(
        self,
        *,
        size: Size = 0.1,
        task: Task = "auto",
        balance: bool = False,
        min_per_stratum: int | None = None,
        max_per_stratum: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.size = size
        self.task = task
        self.balance = balance
        self.min_per_stratum = min_per_stratum
        self.max_per_stratum = max_per_stratum
        self.random_state = random_state

    def _select(self, source: DataSource, fit_params: FitParams) -> SelectionResult:
        return select_stratified(source, fit_params, self._get_options())
