"""Instance selection by the CHC genetic algorithm (Cano, Herrera and Lozano, 2003)."""

from typing import Any

import numpy as np

from densel.algorithms.genetic.chc import evolve_chc
from densel.base.fit_params import FitParams
from densel.base.sampler import InMemorySampler
from densel.base.validation import check_count, check_number, make_random_state
from densel.jit.decorators import kernel
from densel.jit.simd import aligned_zeros, compare_less, count_ones, load, splat, where_less
from densel.preprocessing.scaling import scale_for_distances
from densel.sampling.result import SelectionResult
from densel.sources.in_memory import InMemorySource
from densel.wrappers.ranks import NO_RANK, RANK_LANES, rank_neighbours


class CHC(InMemorySampler):
    """Select a very small subset for 1-NN, by Eshelman's CHC genetic algorithm.

    Minimises ``weight * leave-one-out 1-NN error + (1 - weight) * fraction of rows selected``. Only
    dissimilar parents are crossed, the best of the parents and children survive, and a converged
    population restarts from its best individual. A small class may lose all its rows.

    Parameters
    ----------
    weight : float, default=0.5
        The weight of the error, in [0, 1]. A higher weight selects more rows.
    population_size : int, default=50
        The number of individuals in each generation, at least 2.
    n_evaluations : int, default=10000
        The number of subsets to evaluate. The generation that reaches it is completed.
    scale : bool, default=True
        Whether to scale each feature to [-1, 1] before computing distances.
    random_state : int, RandomState instance or None, default=None
        Controls the random search. Pass an int for reproducible results.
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

    See Also
    --------
    RMHC : Hill climbing on the 1-NN error at a fixed subset size.
    WrapperGA : A genetic algorithm on the error of k-NN or an SVM.

    References
    ----------
    J. R. Cano, F. Herrera and M. Lozano, "Using evolutionary algorithms as instance selection for
    data reduction in KDD: an experimental study", IEEE Transactions on Evolutionary Computation
    7(6), 2003.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import CHC
    >>> X, y = CHC(random_state=0).fit_resample(*load_iris(return_X_y=True))
    >>> len(X) < 10, set(y.tolist())
    (True, {0, 1, 2})
    """

    max_rows = 20_000
    """The maximum of n_samples. The neighbour ranks need 4 bytes per pair of rows."""
    max_values = 50_000_000

    def __init__(
        self,
        *,
        weight: float = 0.5,
        population_size: int = 50,
        n_evaluations: int = 10_000,
        scale: bool = True,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.weight = weight
        self.population_size = population_size
        self.n_evaluations = n_evaluations
        self.scale = scale
        self.random_state = random_state
        self.verbose = verbose

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        check_number("weight", self.weight, 1)
        check_count("population_size", self.population_size, 2)
        check_count("n_evaluations", self.n_evaluations, 0)
        n_rows = len(table.labels)
        self._check_size_limit(self.max_rows, n_rows)
        self._check_size_limit(
            self.max_values, n_rows * table.n_features, "values (rows x features)"
        )
        # One expression, so that the two n_rows x n_rows temporaries are freed early.
        rank_blocks = _split_into_blocks(
            rank_neighbours(scale_for_distances(table.features, self.scale))[1]
        )
        labels = np.full(len(rank_blocks) * RANK_LANES, NO_RANK, dtype=np.uint16)
        labels[:n_rows] = table.labels

        def evaluate(genomes: np.ndarray) -> np.ndarray:
            subset_indices, members = np.divmod(np.flatnonzero(genomes), n_rows)
            sizes = np.bincount(subset_indices, minlength=len(genomes))
            error_counts = np.zeros_like(sizes)
            _count_errors(rank_blocks, labels, members, sizes, error_counts)
            return (self.weight * error_counts + (1 - self.weight) * sizes) / n_rows

        random_state = make_random_state(self.random_state)
        best_genome, self.fitness_ = evolve_chc(
            evaluate, n_rows, self.population_size, self.n_evaluations, random_state, self.verbose
        )
        return source.make_result(np.flatnonzero(best_genome))


def _split_into_blocks(ranks: np.ndarray) -> np.ndarray:
    """Split the columns of `ranks` into blocks, with shape (n_blocks, n_rows, RANK_LANES).

    A block stays in the CPU cache while a whole generation is evaluated on it.
    """
    blocks = aligned_zeros((ranks.shape[1] // RANK_LANES, len(ranks), RANK_LANES), np.uint16)
    blocks[:] = ranks.reshape(len(ranks), -1, RANK_LANES).swapaxes(0, 1)
    return blocks


@kernel
def _count_errors(
    rank_blocks: np.ndarray,
    labels: np.ndarray,
    members: np.ndarray,
    sizes: np.ndarray,
    error_counts: np.ndarray,
) -> None:
    """Count the rows that leave-one-out 1-NN misclassifies with each subset.

    Parameters
    ----------
    rank_blocks : uint16 array of shape (n_blocks, n_rows, RANK_LANES)
        Entry [b, j, i] is the rank of row j among the neighbours of row b * RANK_LANES + i.
    labels : uint16 array of shape (n_blocks * RANK_LANES,)
        Class codes, padded with NO_RANK so that the padding is never misclassified.
    members : ndarray of shape (sizes.sum(),)
        The row indices of all subsets, concatenated.
    sizes, error_counts : ndarray of shape (n_subsets,)
        The size of each subset, and the counts to increment.
    """
    for block in range(len(rank_blocks)):
        y_true, start = load(labels, block * RANK_LANES), 0
        for subset in range(len(sizes)):
            min_rank = y_pred = splat(np.uint16(NO_RANK))
            for index in range(start, start + sizes[subset]):
                member = np.uint64(members[np.uint64(index)])
                rank = load(rank_blocks, (block, member, 0))
                y_pred = where_less(rank, min_rank, splat(labels[member]), y_pred)
                min_rank = where_less(rank, min_rank, rank, min_rank)
            error_counts[subset] += count_ones(
                compare_less(y_pred, y_true) | compare_less(y_true, y_pred)
            )
            start += sizes[subset]
