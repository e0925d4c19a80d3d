"""Ishibuchi, Nakashima and Nii's genetic selection of rows and features."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted
from tqdm import tqdm

from densel.algorithms.kdtree import find_nearest_rows
from densel.base.sampler import SizeLimitError, record_in_memory_fit
from densel.base.validation import check_boolean_params, check_choice, check_count, check_number
from densel.ishibuchi.fitness import BLOCK_SIZE, FitnessState, compute_fitness, make_fitness_state
from densel.ishibuchi.survival import (
    GenomeSection,
    RankedPopulation,
    breed_children,
    insert_child,
    make_population,
)
from densel.jit.bits import make_rng_state, pack_bits, unpack_bits
from densel.jit.decorators import kernel
from densel.jit.simd import count_ones, round_up
from densel.preprocessing.containers import is_pandas, take_rows
from densel.preprocessing.encoding import EncodedTable, encode_table
from densel.preprocessing.scaling import scale_for_distances

# The run time is quadratic in the number of rows, and three copies of the values are in memory.
MAX_ROWS = 20_000
_MAX_VALUES = 50_000_000
# Bounds the squared differences of one kernel call, since Ctrl-C is handled only between calls.
_MAX_OPERATIONS_PER_CALL = 5 * 10**9
_PROBABILITY_PARAMS = ("crossover", "feature_mutation", "drop_mutation", "add_mutation")
_WEIGHT_PARAMS = ("accuracy_weight", "feature_weight", "instance_weight")


class InstanceFeatureGA(ClassifierMixin, BaseEstimator):
    """A 1-NN classifier on rows and features that a genetic algorithm selects jointly.

    Maximizes ``accuracy_weight * g - feature_weight * features - instance_weight * rows``, where g
    is the number of training rows that 1-NN on the selected rows and features classifies
    correctly. It accepts up to 20,000 rows and 50,000,000 values (rows x features).

    Parameters
    ----------
    measure : {"A", "B"}, default="A"
        With "A", a selected row may be its own nearest neighbour when g is counted. With "B", it
        may not (leave-one-out).
    accuracy_weight : float, default=5
        The reward for each correctly classified training row.
    feature_weight : float, default=1
        The cost of each selected feature.
    instance_weight : float, default=1
        The cost of each selected row.
    population_size : int, default=50
        The number of parents, and of children in each generation.
    n_generations : int, default=500
        The number of generations after the random initial one.
    crossover : float, default=1
        The probability of uniform crossover for a pair of parents.
    feature_mutation : float, default=0.01
        The probability that a feature's bit flips.
    drop_mutation : float, default=0.1
        The probability that a row's bit changes from 1 to 0.
    add_mutation : float, default=0.01
        The probability that a row's bit changes from 0 to 1.
    select_features : bool, default=True
        If False, all features are selected.
    select_instances : bool, default=True
        If False, all rows are selected.
    scale : bool, default=True
        Whether to scale each feature to [-1, 1] before computing distances.
    random_state : int, RandomState instance or None, default=None
        Controls the randomness of the search. Pass an int for reproducible results.
    verbose : bool, default=False
        Whether to show a progress bar.

    Attributes
    ----------
    sample_indices_ : ndarray of shape (n_selected,)
        The indices of the selected rows, in ascending order.
    support_ : ndarray of shape (n_features_in_,)
        A mask of the selected columns. A categorical column is one feature.
    fitness_ : float
        The fitness of the selected rows and features.
    n_correct_ : int
        The value of g for the selected rows and features.
    history_ : structured ndarray of shape (n_generations + 1,)
        The "fitness" and the numbers of "features" and "rows" of the best individual in each
        generation, starting with the random initial one.
    classes_ : ndarray of shape (n_classes,)
        The class labels.

    See Also
    --------
    RepresentativeSampler : Select rows only, from a table of any size.
    sklearn.neighbors.KNeighborsClassifier : Nearest neighbours on all rows and features.

    References
    ----------
    H. Ishibuchi, T. Nakashima and M. Nii, "Genetic-algorithm-based instance and feature
    selection", in Instance Selection and Construction for Data Mining, chapter 6, 2001.

    Examples
    --------
    >>> import pandas as pd
    >>> from densel import InstanceFeatureGA
    >>> X = pd.DataFrame({"noise": [3, 1, 2, 3, 1, 2], "size": [1, 2, 3, 7, 8, 9]})
    >>> model = InstanceFeatureGA(random_state=0)
    >>> X_small, y_small = model.fit_reduce(X, list("aaabbb"))
    >>> list(X_small.columns), y_small
    (['size'], ['a', 'b'])
    >>> model.predict(pd.DataFrame({"noise": [1, 1], "size": [0, 10]})).tolist()
    ['a', 'b']
    """

    def __init__(
        self,
        *,
        measure: str = "A",
        accuracy_weight: float = 5.0,
        feature_weight: float = 1.0,
        instance_weight: float = 1.0,
        population_size: int = 50,
        n_generations: int = 500,
        crossover: float = 1.0,
        feature_mutation: float = 0.01,
        drop_mutation: float = 0.1,
        add_mutation: float = 0.01,
        select_features: bool = True,
        select_instances: bool = True,
        scale: bool = True,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.measure = measure
        self.accuracy_weight = accuracy_weight
        self.feature_weight = feature_weight
        self.instance_weight = instance_weight
        self.population_size = population_size
        self.n_generations = n_generations
        self.crossover = crossover
        self.feature_mutation = feature_mutation
        self.drop_mutation = drop_mutation
        self.add_mutation = add_mutation
        self.select_features = select_features
        self.select_instances = select_instances
        self.scale = scale
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Select the rows and features.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_features)
            The training features.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        InstanceFeatureGA
            The fitted estimator.
        """
        self._check_parameters()
        check_boolean_params(self)
        table = encode_table(X, y)
        if np.asarray(y).ndim == 2:
            column_or_1d(y, warn=True)  # scikit-learn requires a warning for a column vector.
        self._check_size(table)
        features = scale_for_distances(table.features, self.scale)
        source_columns, feature_widths = np.unique(table.source_columns, return_counts=True)
        state = make_fitness_state(
            features,
            table.labels,
            feature_widths,
            allow_self_neighbour=self.measure == "A",
            weights=tuple(float(getattr(self, name)) for name in _WEIGHT_PARAMS),
        )
        feature_mask, row_mask = self._run_ga(state)

        self.sample_indices_ = np.flatnonzero(row_mask)
        self.support_ = np.full(table.encoder.n_columns, not self.select_features)
        self.support_[source_columns] = feature_mask
        self.classes_ = table.classes
        self._encoder = table.encoder
        self._one_hot_encoder = table.one_hot_encoder
        self._scale = self.scale
        self._column_mask = self.support_[table.source_columns]
        self._ranges = np.stack([table.features.min(axis=0), table.features.max(axis=0)])
        self._prototypes = features[np.ix_(row_mask, self._column_mask)]
        self._prototype_labels = table.labels[row_mask]
        record_in_memory_fit(self, table)
        return self

    def fit_reduce(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Fit, and return the selected rows and columns with their original values.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_samples, n_features)
            The training features.
        y : array-like of shape (n_samples,)
            The class labels.

        Returns
        -------
        X_reduced : {array-like, dataframe} of shape (n_selected, n_selected_features)
            The selected rows and columns, in the container type of `X`.
        y_reduced : array-like of shape (n_selected,)
            The labels of the selected rows, in the container type of `y`.
        """
        row_indices = self.fit(X, y).sample_indices_
        column_indices = self.get_support(indices=True)
        return _take_columns(take_rows(X, row_indices), column_indices), take_rows(y, row_indices)

    def predict(self, X: Any) -> np.ndarray:
        """Predict the label of each row's nearest selected row.

        Parameters
        ----------
        X : {array-like, dataframe} of shape (n_queries, n_features)
            The rows to classify, with all the columns that were passed to `fit`.

        Returns
        -------
        ndarray of shape (n_queries,)
            The predicted class labels.
        """
        check_is_fitted(self)
        features = self._one_hot_encoder.transform(self._encoder.transform(X))
        queries = scale_for_distances(features, self._scale, self._ranges)[:, self._column_mask]
        # Clipping only keeps the squared distances finite.
        points = np.ascontiguousarray(np.vstack([self._prototypes, queries.clip(-1e100, 1e100)]))
        prototype_indices, query_indices = np.split(np.arange(len(points)), [len(self._prototypes)])
        neighbour_indices, _ = find_nearest_rows(points, prototype_indices, query_indices, 1)
        return self.classes_[self._prototype_labels[neighbour_indices[:, 0]]]

    def get_support(self, indices: bool = False) -> np.ndarray:
        """Return a mask or the indices of the selected columns.

        Parameters
        ----------
        indices : bool, default=False
            Whether to return indices instead of a mask.

        Returns
        -------
        ndarray
            A mask of shape (n_features_in_,), or indices of shape (n_selected_features,).
        """
        check_is_fitted(self)
        return np.flatnonzero(self.support_) if indices else self.support_.copy()

    def _check_size(self, table: EncodedTable) -> None:
        """Raise SizeLimitError if `table` has too many rows or values."""
        n_rows, n_features = len(table.labels), table.n_features
        if n_rows > MAX_ROWS or max(n_rows, BLOCK_SIZE) * n_features > _MAX_VALUES:
            raise SizeLimitError(
                f"InstanceFeatureGA takes at most {MAX_ROWS:,} rows and {_MAX_VALUES:,} values, "
                f"but X has {n_rows:,} rows of {n_features:,} features. Reduce it first with "
                "RepresentativeSampler."
            )

    def _check_parameters(self) -> None:
        """Raise ValueError if `measure` or a numeric parameter is invalid."""
        check_choice("measure", self.measure, ("A", "B"))
        check_count("population_size", self.population_size, 2)
        check_count("n_generations", self.n_generations, 0)
        for name in _PROBABILITY_PARAMS:
            check_number(name, getattr(self, name), max_value=1)
        for name in _WEIGHT_PARAMS:
            check_number(name, getattr(self, name), max_value=1e100)

    def _make_sections(self, n_features: int, n_rows: int) -> tuple[GenomeSection, GenomeSection]:
        """Return the feature and row sections. One that is not being selected never mutates."""
        feature_rate = float(self.feature_mutation) if self.select_features else 0.0
        feature_section = GenomeSection(
            first_word=0, n_bits=n_features, drop_rate=feature_rate, add_rate=feature_rate
        )
        row_section = GenomeSection(
            first_word=round_up(n_features, 64) // 64,
            n_bits=n_rows,
            drop_rate=float(self.drop_mutation) if self.select_instances else 0.0,
            add_rate=float(self.add_mutation) if self.select_instances else 0.0,
        )
        return feature_section, row_section

    def _run_ga(self, state: FitnessState) -> tuple[np.ndarray, np.ndarray]:
        """Run the search, and return the best genome's masks of features and of rows.

        Sets `history_`, `fitness_` and `n_correct_`.
        """
        random_state = check_random_state(self.random_state)
        size = int(self.population_size)
        n_features, n_rows = len(state.selected_features), state.n_rows
        sections = self._make_sections(n_features, n_rows)
        first_row_bit = 64 * sections[1].first_word
        initial_bits = np.zeros((size, first_row_bit + n_rows), dtype=bool)
        _initialize_bits(initial_bits[:, :n_features], self.select_features, random_state)
        _initialize_bits(initial_bits[:, first_row_bit:], self.select_instances, random_state)

        population = make_population(pack_bits(initial_bits))
        rng_state = make_rng_state(random_state)
        history = np.zeros((self.n_generations + 1, 3))
        crossover_rate = float(self.crossover)
        n_children = size * len(history)
        children_per_call = 1 + _MAX_OPERATIONS_PER_CALL // (state.columns.size * n_rows)
        with tqdm(total=n_children, unit="genome", disable=not self.verbose) as progress_bar:
            for start in range(0, n_children, children_per_call):
                stop = min(start + children_per_call, n_children)
                _evolve_population(
                    state, population, sections, crossover_rate, rng_state, history, start, stop
                )
                progress_bar.update(stop - start)

        self.history_ = np.rec.fromarrays(
            history.T, dtype=[("fitness", float), ("features", int), ("rows", int)]
        )
        self.fitness_ = float(history[-1, 0])
        best_slot = population.parent_slots[0]
        cost_free_state = state._replace(weights=(1.0, 0.0, 0.0))
        n_correct = compute_fitness(cost_free_state, population.genomes, best_slot, -np.inf)
        self.n_correct_ = int(n_correct)
        best_bits = unpack_bits(population.genomes[best_slot], first_row_bit + n_rows)
        return best_bits[:n_features], best_bits[first_row_bit:]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags


def _initialize_bits(
    bits: np.ndarray, is_random: bool, random_state: np.random.RandomState
) -> None:
    """Fill `bits`, of shape (population_size, n_bits), with random bits or with ones.

    Each genome gets at least one set bit.
    """
    bits[:] = random_state.randint(2, size=bits.shape, dtype=bool) if is_random else True
    bits[~bits.any(axis=1), random_state.randint(bits.shape[1])] = True


@kernel
def _evolve_population(
    state: FitnessState,
    population: RankedPopulation,
    sections: tuple[GenomeSection, GenomeSection],
    crossover_rate: float,
    rng_state: np.ndarray,
    history: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Evaluate and insert the children `start:stop`, which are numbered across generations.

    After a generation's last child, record the best individual's fitness, feature count and row
    count in `history`, of shape (n_generations + 1, 3), and breed the next generation.
    """
    genomes, fitness, parent_slots, child_slots = population
    generation, child_index = divmod(start, len(parent_slots))
    for _ in range(start, stop):
        child = child_slots[child_index]
        if np.isnan(fitness[child]):
            fitness[child] = compute_fitness(state, genomes, child, fitness[parent_slots[-1]])
        insert_child(population, child_index)
        child_index += 1
        if child_index == len(parent_slots):
            history[generation, 0] = fitness[parent_slots[0]]
            for word in range(genomes.shape[1]):
                column = 1 if word < sections[1].first_word else 2
                history[generation, column] += count_ones(genomes[parent_slots[0], word])
            breed_children(population, sections, crossover_rate, rng_state)
            generation += 1
            child_index = 0


def _take_columns(table: Any, indices: np.ndarray) -> Any:
    """Return the columns `indices` of `table`, in the same container type."""
    if is_pandas(table):
        return table.iloc[:, indices]
    if isinstance(table, list | tuple):
        return type(table)(take_rows(row, indices) for row in table)
    if hasattr(table, "column_names"):  # An Arrow table.
        return table.select(indices.tolist())
    return table[:, indices]
