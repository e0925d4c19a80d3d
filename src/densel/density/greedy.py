"""Deterministic minimisation of the paper's fitness, by greedy search and simulated annealing."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import isotonic_regression
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm
lazy from matplotlib import pyplot

from densel.base.fit_params import FitParams
from densel.base.sampler import InMemorySampler
from densel.base.sizes import Size, compute_class_counts
from densel.base.validation import check_number
from densel.density.estimate import ClassDensities
from densel.density.kernel_table import MAX_VALUES, KernelTable, build_kernel_table
from densel.density.outliers import scale_to_grid
from densel.density.search import anneal_subset, build_greedy_order
from densel.jit.simd import aligned_zeros
from densel.sampling.result import SelectionResult
from densel.sampling.stratification import split_indices_by_class
from densel.sources.in_memory import InMemorySource

# The densities and sums of a class need as much memory as the kernels of this many rows.
_ROW_EQUIVALENTS_PER_CLASS = 10
# Rows tried at each greedy step. The greedy order only initialises annealing, so few are enough.
_CANDIDATES_PER_STEP = 8
# The initial sizes of the pilot runs, relative to the greedy optimum. Annealing improves small
# subsets most, so the best size can be well below that optimum.
_PILOT_SIZE_FACTORS = (1, 0.75, 0.5)
# The final annealing run of a class has this many moves, times class_size**0.25 / sqrt(n_classes).
_BASE_MOVE_COUNT = 3600
# The moves of each pilot run, relative to the final run.
_PILOT_MOVE_FRACTION = 0.4
# Moves are cheap on a table with fewer values than this, so a search for the size gets more moves.
_SMALL_TABLE_VALUES = 3000
_SMALL_TABLE_MOVE_FACTOR = 4
# Temperatures are in units of row_cost / sqrt(n_features).
_PILOT_START_TEMPERATURE = 4.7
_FINAL_START_TEMPERATURE = 3.2
_END_TEMPERATURE = 0.38


class _ClassSubset(NamedTuple):
    """The subset `order[:size]` of one class, and its Hellinger distance summed over features."""

    order: np.ndarray
    size: int
    distance: float


class DensityGreedy(InMemorySampler):
    """Select a subset that preserves each class's marginal densities, by deterministic search.

    Minimises the fitness of `DensityGA`, ``weight * mean Hellinger distance + (1 - weight) *
    fraction of rows selected``. The fitness is a sum over classes, so each class's subset is grown
    greedily to its best size and then refined by simulated annealing. Every run gives the same
    result. The input is limited to 4,000,000 values (rows x features, where each class counts as 10
    extra rows).

    Parameters
    ----------
    weight : float, default=0.65
        The weight of the distance, in [0, 1]. A higher weight selects more rows and preserves the
        densities better.
    size : float, int, dict or None, default=None
        An exact subset size: a fraction or a number of rows, allocated in proportion to the class
        sizes, or a dict with one of those per class. If None, `weight` determines the size.
    bandwidth : {"dpi", "silverman"}, default="dpi"
        The bandwidth rule: the two-stage direct plug-in, or Silverman's rule of thumb.
    density : {"normalized", "paper"}, default="normalized"
        The convention of the density estimates. "normalized" keeps every distance in [0, 1] and
        compresses extreme outliers. "paper" is the authors' convention, under which a kernel
        narrower than the grid step has the wrong mass, and one outlier can mask a feature.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_selected,)
        The indices of the selected rows, in ascending order.
    classes_ : ndarray of shape (n_classes,)
        The class labels.
    class_sizes_ : ndarray of shape (n_classes,)
        The number of input rows in each class.
    class_counts_ : ndarray of shape (n_classes,)
        The number of selected rows in each class.
    n_features_in_ : int
        The number of columns seen during `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen during `fit`. Only defined if `X` has string column names.
    fitness_ : float
        The fitness of the selected subset. Lower is better.
    distance_ : float
        The mean Hellinger distance of the selected subset.
    front_ : DataFrame of shape (n_points, 2)
        The Pareto front of the columns "size" and "distance", from one row per class to all rows:
        each subset of the search whose distance is below that of every smaller one. Only the
        selected subset is refined, so a fit at another size is usually slightly below the front.

    See Also
    --------
    DensityGA : Minimises the same fitness by the paper's genetic algorithm.
    hellinger_matrix : The Hellinger distances of any subset.

    References
    ----------
    S. O. Tovias-Alanis, W. Gómez-Flores and G. Toscano-Pulido, "Evolutionary instance selection
    based on preservation of the data probability density function", Computación y Sistemas 26(2),
    2022, Eq. 11.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import DensityGreedy
    >>> greedy = DensityGreedy(size=15).fit(*load_iris(return_X_y=True))
    >>> len(greedy.sample_indices_), int(greedy.front_["size"].min())
    (15, 3)
    """

    max_rows = max_values = MAX_VALUES
    distance_: float
    front_: pd.DataFrame

    def __init__(
        self,
        *,
        weight: float = 0.65,
        size: Size | None = None,
        bandwidth: str = "dpi",
        density: str = "normalized",
        verbose: bool = False,
    ) -> None:
        self.weight = weight
        self.size = size
        self.bandwidth = bandwidth
        self.density = density
        self.verbose = verbose

    def plot_front(self, ax: Any = None) -> Any:
        """Plot the Pareto front `front_`, and mark the selected subset.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, default=None
            The axes to draw on. If None, a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
            The axes with the plot.
        """
        check_is_fitted(self)
        if ax is None:
            _, ax = pyplot.subplots()
        ax.plot(self.front_["size"], self.front_["distance"], label="Front")
        ax.plot(len(self.sample_indices_), self.distance_, "o", label="Subset kept")
        ax.set(xlabel="Rows kept", ylabel="Mean Hellinger distance", xscale="log")
        ax.legend()
        return ax

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        check_number("weight", self.weight, 1)
        class_counts = None if self.size is None else compute_class_counts(self.size, table)
        n_rows = len(table.labels)
        n_values = (n_rows + _ROW_EQUIVALENTS_PER_CLASS * len(table.classes)) * table.n_features
        unit = f"values ((rows + {_ROW_EQUIVALENTS_PER_CLASS} x classes) x features)"
        self._check_size_limit(self.max_values, n_values, unit)
        features = scale_to_grid(table.features, self.density)
        kernels = build_kernel_table(
            ClassDensities(features, table.labels, self.bandwidth, self.density)
        )
        n_densities = kernels.half_steps.size
        # The fitness cost of one more row, in units of a class's distance summed over features.
        row_cost = (1 - self.weight) / max(self.weight, 1e-6) * n_densities / n_rows

        sums = aligned_zeros((2, len(kernels.root_means)), np.int32)
        class_rows = split_indices_by_class(table.labels)
        paths = []
        class_subsets = []
        distance = 0.0
        for label, rows in enumerate(tqdm(class_rows, unit="class", disable=not self.verbose)):
            path = np.empty(len(rows))
            build_greedy_order(kernels, label, rows, _CANDIDATES_PER_STEP, sums, path)
            size = None if class_counts is None else int(class_counts[label])
            subset = _refine_subset(kernels, label, rows, path, size, row_cost, sums)
            paths.append(path / n_densities)
            class_subsets.append(subset.order[: subset.size])
            distance += subset.distance / n_densities

        indices = np.concatenate(class_subsets)
        self.distance_ = distance
        self.fitness_ = self.weight * distance + (1 - self.weight) * len(indices) / n_rows
        self.front_ = _build_front(paths, len(indices), distance)
        return source.make_result(indices)


def _refine_subset(
    kernels: KernelTable,
    label: int,
    rows: np.ndarray,
    path: np.ndarray,
    size: int | None,
    row_cost: float,
    sums: np.ndarray,
) -> _ClassSubset:
    """Anneal several prefixes of a class's greedy order in pilot runs, then the best in a long run.

    `rows` is the greedy order and `path` the distance of each prefix, both of shape (class_size,).
    If `size` is None, the size is optimised too. `sums` is workspace of shape (2, n_bins).
    """
    can_resize = size is None
    if size is None:
        size = int(np.argmin(path + row_cost * np.arange(len(path)))) + 1
    else:
        # The row cost at which `size` is optimal if the distance is proportional to 1 / sqrt(size).
        row_cost = path[size - 1] / size / 2
    n_classes, n_features = kernels.half_steps.shape
    move_budget = _BASE_MOVE_COUNT * len(rows) ** 0.25 / np.sqrt(n_classes)
    if can_resize and len(kernels.row_offsets) * n_features < _SMALL_TABLE_VALUES:
        move_budget *= _SMALL_TABLE_MOVE_FACTOR

    def run_annealing(
        start_order: np.ndarray, start_size: int, start_temperature: float, n_moves: int, seed: int
    ) -> _ClassSubset:
        log_cooling_rate = np.log(_END_TEMPERATURE / start_temperature) / n_moves
        temperatures = start_temperature * np.exp(np.arange(n_moves) * log_cooling_rate)
        temperatures *= row_cost / np.sqrt(n_features)
        order = start_order.copy()
        undo_log = np.empty((n_moves, 2), dtype=np.int64)
        best_size, distance = anneal_subset(
            kernels,
            label,
            order,
            start_size,
            row_cost,
            can_resize,
            temperatures,
            seed,
            sums,
            undo_log,
        )
        return _ClassSubset(order, best_size, distance)

    n_pilot_moves = int(move_budget * _PILOT_MOVE_FRACTION) + 1
    pilots = []
    for seed, factor in enumerate(_PILOT_SIZE_FACTORS):
        pilot_size = max(round(size * factor), 1) if can_resize else size
        pilots.append(
            run_annealing(rows, pilot_size, _PILOT_START_TEMPERATURE, n_pilot_moves, seed)
        )
    best = min(pilots, key=lambda pilot: pilot.distance + row_cost * pilot.size)
    return run_annealing(
        best.order, best.size, _FINAL_START_TEMPERATURE, int(move_budget) + 1, seed=len(pilots)
    )


def _build_front(paths: list[np.ndarray], size: int, distance: float) -> pd.DataFrame:
    """Return the Pareto front of size and distance, including the refined (`size`, `distance`).

    `paths` holds each class's greedy distances by subset size. Their steps are merged in order of
    steepest descent.
    """
    steps = [np.diff(path) for path in paths]
    # The slopes of a path's convex hull are nondecreasing, so sorting by them keeps its step order.
    slopes = [isotonic_regression(step).x if len(step) else step for step in steps]
    merged_steps = np.concatenate(steps)[np.argsort(np.concatenate(slopes), kind="stable")]
    distances = np.maximum(np.r_[sum(path[0] for path in paths), merged_steps].cumsum(), 0)
    distances[size - len(paths)] = min(distance, distances[size - len(paths)])
    indices = np.flatnonzero(distances < np.minimum.accumulate(np.r_[np.inf, distances[:-1]]))
    return pd.DataFrame({"size": indices + len(paths), "distance": distances[indices]})
