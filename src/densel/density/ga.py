"""The paper's filter method, Fw: a genetic algorithm that preserves class densities."""

from typing import Any

from densel.algorithms.genetic.tournament import count_slots
from densel.base.fit_params import FitParams
from densel.base.genetic_sampler import GeneticSampler
from densel.base.validation import check_number
from densel.density.estimate import ClassDensities
from densel.density.fitness import make_density_fitness
from densel.density.kernel_table import MAX_VALUES, build_kernel_table
from densel.density.outliers import scale_to_grid
from densel.sampling.result import SelectionResult
from densel.sources.in_memory import InMemorySource


class DensityGA(GeneticSampler):
    """Select a subset that preserves each class's marginal densities, by a genetic algorithm.

    Minimises ``weight * mean Hellinger distance + (1 - weight) * fraction of rows selected``. The
    densities are estimated on features scaled to [-1, 1]. The input is limited to 4,000,000 values
    (rows x features, where each class counts as ``2 * population_size + 1`` extra rows).

    Parameters
    ----------
    weight : float, default=0.65
        The weight of the distance, in [0, 1]. A higher weight selects more rows and preserves the
        densities better.
    population_size : int, default=100
        The number of individuals in each generation, at least 2.
    n_generations : int, default=2000
        The number of generations after the random initial one.
    mutation_rate : float or None, default=None
        The probability that a bit of a child flips. If None, it is 1 / n_samples.
    bandwidth : {"dpi", "silverman"}, default="dpi"
        The bandwidth rule: the two-stage direct plug-in, or Silverman's rule of thumb.
    density : {"normalized", "paper"}, default="normalized"
        The convention of the density estimates. "normalized" keeps every distance in [0, 1] and
        compresses extreme outliers. "paper" is the authors' convention, under which a kernel
        narrower than the grid step has the wrong mass, and one outlier can mask a feature.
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

    See Also
    --------
    DensityGreedy : Minimises the same fitness deterministically.
    WrapperGA : The same genetic algorithm with a classifier's error as the fitness.
    hellinger_matrix : The Hellinger distances of any subset.

    References
    ----------
    S. O. Tovias-Alanis, W. Gómez-Flores and G. Toscano-Pulido, "Evolutionary instance selection
    based on preservation of the data probability density function", Computación y Sistemas 26(2),
    2022.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import DensityGA
    >>> X, y = DensityGA(random_state=0).fit_resample(*load_iris(return_X_y=True))
    >>> len(X) < 30, set(y.tolist())
    (True, {0, 1, 2})
    """

    max_rows = max_values = MAX_VALUES

    def __init__(
        self,
        *,
        weight: float = 0.65,
        population_size: int = 100,
        n_generations: int = 2000,
        mutation_rate: float | None = None,
        bandwidth: str = "dpi",
        density: str = "normalized",
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.weight = weight
        self.population_size = population_size
        self.n_generations = n_generations
        self.mutation_rate = mutation_rate
        self.bandwidth = bandwidth
        self.density = density
        self.random_state = random_state
        self.verbose = verbose

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        self._check_ga_params()
        if self.mutation_rate is not None:
            check_number("mutation_rate", self.mutation_rate, 1)
        n_slots = count_slots(self.population_size)
        n_values = (len(table.labels) + n_slots * len(table.classes)) * table.n_features
        unit = f"values ((rows + {n_slots} x classes) x features)"
        self._check_size_limit(self.max_values, n_values, unit)
        features = scale_to_grid(table.features, self.density)
        kernels = build_kernel_table(
            ClassDensities(features, table.labels, self.bandwidth, self.density)
        )
        evaluate = make_density_fitness(kernels, table.labels, self.weight, n_slots)
        return self._run_ga(evaluate, source, self.mutation_rate)
