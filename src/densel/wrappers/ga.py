"""The paper's wrapper methods, WkNN and WSVM."""

from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from densel.algorithms.genetic.tournament import Evaluate, count_slots
from densel.algorithms.svm.grid import grid_search
from densel.base.fit_params import FitParams
from densel.base.genetic_sampler import GeneticSampler
from densel.base.validation import check_choice, check_count
from densel.preprocessing.encoding import EncodedTable
from densel.preprocessing.scaling import scale_features
from densel.sampling.result import SelectionResult
from densel.sources.in_memory import InMemorySource
from densel.wrappers.knn import make_knn_fitness
from densel.wrappers.svm import make_svm_fitness

# Vote counts are stored as uint8, and each pair of classes needs its own SVM.
_MAX_SVM_CLASSES = 100
# Limits n_samples * n_class_pairs. Each individual stores that many decision values: 1.6 GB in all.
_MAX_SVM_VOTES = 1_000_000
# The solver's rounding thresholds are proportional to C. From C = 1e9 they exceed its tolerance,
# and nonzero multipliers are rounded to 0.
_MAX_C = 1e8


class WrapperGA(GeneticSampler):
    """Select a subset on which a classifier predicts the other rows, by a genetic algorithm.

    Minimises ``weight * error on the unselected rows + (1 - weight) * fraction of rows selected``.
    The subset is specific to that classifier, and suits few others. "knn" is limited to 20,000
    rows. "svm" is limited to 10,000 rows, 100 classes, and 1,000,000 rows x pairs of classes. Both
    are limited to 50,000,000 values (rows x features).

    Parameters
    ----------
    classifier : {"knn", "svm"}, default="knn"
        The classifier: k-nearest neighbours, or a one-vs-one SVM with an RBF kernel.
    n_neighbors : int, default=3
        The number of neighbours for "knn".
    C : float or None, default=None
        The regularisation parameter for "svm", at most 1e8. If None, it is chosen by a grid search
        on up to 2,000 rows.
    gamma : float or None, default=None
        The RBF kernel coefficient for "svm". If None, it is chosen by the same grid search.
    weight : float, default=0.5
        The weight of the error, in [0, 1]. A higher weight selects more rows.
    population_size : int, default=100
        The number of individuals in each generation, at least 2.
    n_generations : int, default=2000
        The number of generations after the random initial one.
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
        The fitness of the best subset. Lower is better.
    history_ : ndarray of shape (n_generations + 1,)
        The best fitness of each generation, including the random initial one.
    C_ : float
        The value of `C` that was used. Only defined for "svm".
    gamma_ : float
        The value of `gamma` that was used. Only defined for "svm".

    See Also
    --------
    DensityGA : The same genetic algorithm with a fitness that needs no classifier.
    CHC : Another genetic algorithm, on the error of 1-NN.

    References
    ----------
    S. O. Tovias-Alanis, W. Gómez-Flores and G. Toscano-Pulido, "Evolutionary instance selection
    based on preservation of the data probability density function", Computación y Sistemas 26(2),
    2022, section 5.2.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import WrapperGA
    >>> sampler = WrapperGA(classifier="svm", n_generations=200, random_state=0)
    >>> X, y = sampler.fit_resample(*load_iris(return_X_y=True))
    >>> len(X) < 15, set(y.tolist())
    (True, {0, 1, 2})
    """

    max_values = 50_000_000
    """The maximum of n_samples * n_features. Up to three copies are held, plus pairwise arrays."""

    def __init__(
        self,
        *,
        classifier: str = "knn",
        n_neighbors: int = 3,
        C: float | None = None,
        gamma: float | None = None,
        weight: float = 0.5,
        population_size: int = 100,
        n_generations: int = 2000,
        scale: bool = True,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.classifier = classifier
        self.n_neighbors = n_neighbors
        self.C = C
        self.gamma = gamma
        self.weight = weight
        self.population_size = population_size
        self.n_generations = n_generations
        self.scale = scale
        self.random_state = random_state
        self.verbose = verbose

    @property
    def max_rows(self) -> int:  # type: ignore[override,unused-ignore]
        """The maximum of n_samples. A pair of rows needs 4 bytes for "knn", up to 24 for "svm"."""
        return 10_000 if self.classifier == "svm" else 20_000

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        self._check_ga_params()
        check_choice("classifier", self.classifier, ("knn", "svm"))
        self._check_table_size(table)
        features = scale_features(table.features) if self.scale else table.features
        n_slots = count_slots(self.population_size)
        if self.classifier == "svm":
            evaluate = self._make_svm_fitness(features, table.labels, n_slots)
        else:
            check_count("n_neighbors", self.n_neighbors, 1)
            evaluate = make_knn_fitness(
                features, table.labels, self.n_neighbors, self.weight, n_slots
            )
        return self._run_ga(evaluate, source)

    def _check_table_size(self, table: EncodedTable) -> None:
        """Raise SizeLimitError if `table` exceeds a limit of the chosen classifier."""
        n_rows, n_classes = len(table.labels), len(table.classes)
        self._check_size_limit(self.max_rows, n_rows)
        n_values = n_rows * table.n_features
        self._check_size_limit(self.max_values, n_values, "values (rows x features)")
        if self.classifier == "svm":
            self._check_size_limit(_MAX_SVM_CLASSES, n_classes, "classes")
            n_votes = n_rows * n_classes * (n_classes - 1) // 2
            self._check_size_limit(_MAX_SVM_VOTES, n_votes, "rows x pairs of classes")

    def _make_svm_fitness(self, features: np.ndarray, labels: np.ndarray, n_slots: int) -> Evaluate:
        """Validate or tune `C` and `gamma`, set `C_` and `gamma_`, and return the fitness."""
        for name, value in (("C", self.C), ("gamma", self.gamma)):
            if not (value is None or (isinstance(value, Real) and 0 < value < np.inf)):
                raise ValueError(f"{name} must be a positive number or None, not {value!r}.")
        if self.C is not None and self.C > _MAX_C:
            raise ValueError(
                f"C must be at most {_MAX_C:g}, not {self.C:g}: the SVM solver loses precision "
                "at larger values."
            )
        if self.C is None or self.gamma is None:
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            search_result = grid_search(features, labels, seed=seed, C=self.C, gamma=self.gamma)
            self.C_, self.gamma_ = search_result.C, search_result.gamma
        else:
            self.C_, self.gamma_ = self.C, self.gamma
        return make_svm_fitness(features, labels, self.C_, self.gamma_, self.weight, n_slots)
