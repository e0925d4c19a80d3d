"""The base class of the nearest-neighbour samplers."""

from abc import abstractmethod

import numpy as np

from densel.algorithms.kdtree import LEAF_SIZE
from densel.base.fit_params import FitParams
from densel.base.sampler import InMemorySampler
from densel.preprocessing.scaling import scale_for_distances
from densel.sampling.result import SelectionResult
from densel.sources.in_memory import InMemorySource


class NeighbourSampler(InMemorySampler):
    """Base class of deterministic samplers that use Euclidean distances."""

    max_rows = 250_000
    """The maximum of n_samples. In high dimensions the run time is quadratic in it."""
    max_values = 100_000_000
    """The maximum of n_samples * n_features. A search holds over three copies, or 2.8 GB."""

    def __init__(self, *, scale: bool = True, verbose: bool = False) -> None:
        self.scale = scale
        self.verbose = verbose

    def _select(self, source: InMemorySource, fit_params: FitParams) -> SelectionResult:
        table = source.table
        self._check_size_limit(self.max_rows, len(table.labels))
        n_values = max(len(table.labels), LEAF_SIZE) * table.n_features
        self._check_size_limit(self.max_values, n_values, "values (rows x features)")
        features = scale_for_distances(table.features, self.scale)
        return source.make_result(self._select_indices(features, table.labels))

    @abstractmethod
    def _select_indices(self, features: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Return the indices of the selected rows, in any order.

        `features` has shape (n_samples, n_features), and `labels` holds class codes of shape
        (n_samples,).
        """
