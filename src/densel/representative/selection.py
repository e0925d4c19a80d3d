"""Selection without constraints: the pilot sample, and balancing or matching on top of it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from densel.base.sizes import compute_class_weights
from densel.preprocessing.encoding import EncodedTable
from densel.representative.balancing.class_groups import TeacherFit, fit_teachers
from densel.representative.balancing.importance import allocate_counts_by_importance
from densel.representative.balancing.selector import BalancedSelector, ProgressCallback
from densel.representative.balancing.settings import compute_search_settings
from densel.representative.embedding import MAX_DENSE_COLUMNS, FeatureEmbedding
from densel.representative.halving import MAX_CANDIDATES_PER_SAMPLE, select_by_halving
from densel.representative.parallel import open_thread_map
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource, SelectFunction, make_result

# The pilot sample has at least this many values, with that row count clipped to these bounds.
_MIN_PILOT_VALUES = 8_000_000
_MIN_PILOT_ROWS_BOUNDS = 10_000, 48_000
# One search holds at most this many values, with that row count clipped to these bounds.
_MAX_VALUES_IN_MEMORY = 32_000_000
MAX_ROWS_IN_MEMORY_BOUNDS = 48_000, 500_000


@dataclass(frozen=True, kw_only=True)
class SelectionConfig:
    """The requested class counts, and the sampler's parameters."""

    class_counts: np.ndarray
    """The number of rows to select from each class, of shape (n_classes,)."""
    has_per_class_size: bool
    """Whether the user fixed each class's count, rather than only their total."""
    weighted: bool
    scale: bool
    n_jobs: int | None
    report_progress: ProgressCallback

    @property
    def n_samples(self) -> int:
        """The total number of rows to select."""
        return int(self.class_counts.sum())


class RepresentativeSelection(NamedTuple):
    """The selected rows, and the value of the sampler's `weighted_counts_`."""

    result: SelectionResult
    weighted_counts: np.ndarray
    """Each class's count in a weighted subset of the same size, of shape (n_classes,)."""


class PilotSample:
    """A random sample of the table, on which the embedding and the teachers are fitted.

    If `candidates_per_sample` rows per selected row fit in memory, the sample contains that many,
    and the subset is selected from it without another pass over the table.

    Attributes
    ----------
    indices : ndarray of shape (n_pilot_rows,)
        The indices of the sampled rows in `source`.
    table : EncodedTable
        The sampled rows.
    embedding : FeatureEmbedding
        Fitted on `table`.
    class_totals : ndarray of shape (n_classes,)
        The relative total weight of each class in the subset.
    candidates_per_sample : float
        The parameter, raised if necessary to give the minimum size of a pilot sample.
    max_rows_in_memory : int
        The maximum number of rows in one search.
    holds_all_candidates : bool
        Whether the subset is selected from `table` rather than from `source`.
    max_class_counts : ndarray of shape (n_classes,)
        The number of rows of each class that are available for selection.
    """

    def __init__(
        self,
        source: DataSource,
        config: SelectionConfig,
        candidates_per_sample: float,
        random_state: np.random.RandomState,
    ) -> None:
        self._source = source
        class_counts = config.class_counts
        self.class_totals = source.class_sizes if config.weighted else class_counts
        n_columns = min(source.encoder.n_columns, MAX_DENSE_COLUMNS)
        self.max_rows_in_memory = int(
            np.clip(_MAX_VALUES_IN_MEMORY // n_columns, *MAX_ROWS_IN_MEMORY_BOUNDS)
        )
        min_rows = np.clip(_MIN_PILOT_VALUES // n_columns, *_MIN_PILOT_ROWS_BOUNDS)
        self.candidates_per_sample = max(candidates_per_sample, min_rows / class_counts.sum())
        n_candidates = self.candidates_per_sample * class_counts.sum()
        pilot_counts = self._allocate_rows(class_counts, n_candidates)
        self.holds_all_candidates = min(n_candidates, pilot_counts.sum()) <= self.max_rows_in_memory
        if self.holds_all_candidates:
            self.max_class_counts = pilot_counts
        else:
            pilot_counts = self._allocate_rows(class_counts, min_rows)
            self.max_class_counts = source.class_sizes
        self.indices, self.table = source.draw_sample(pilot_counts, random_state)
        with open_thread_map(1):
            self.embedding = FeatureEmbedding(
                self.table.values, self.table.encoder.category_counts, config.scale, random_state
            )

    def select_rows(
        self, select: SelectFunction, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> SelectionResult:
        """Apply `select` to this sample if it holds all candidates, or else to each partition."""
        if not self.holds_all_candidates:
            return self._source.select_rows(select, class_counts, random_state)
        result = select(self.table, class_counts, random_state)
        return result._replace(indices=self.indices[result.indices])

    def _allocate_rows(self, class_counts: np.ndarray, n_rows: float) -> np.ndarray:
        """Return each class's count in a pilot sample of about `n_rows` rows."""
        shares = np.maximum(
            class_counts / class_counts.sum(), self.class_totals / self.class_totals.sum()
        )
        # The teacher needs rows of a rare class, however few of them are selected.
        shares = np.maximum(shares, 1 / (4 * len(class_counts)))
        return np.minimum(np.ceil(n_rows * shares).astype(np.int64), self._source.class_sizes)


def has_informative_target(source: DataSource) -> bool:
    """Return whether `source` has a continuous target or more than one class."""
    return source.task == "regression" or len(source.classes) > 1


def fit_pilot_teachers(
    table: EncodedTable,
    pilot: PilotSample,
    config: SelectionConfig,
    random_state: np.random.RandomState,
) -> TeacherFit:
    """Fit the teachers on `table`, which is `pilot.table` or a copy with a proxy target."""
    settings = compute_search_settings(config.n_samples, table.encoder.n_columns)
    with open_thread_map(config.n_jobs) as parallel_map:
        return fit_teachers(
            table,
            class_totals=pilot.class_totals,
            embedding=pilot.embedding,
            importance_floor=settings.importance_floor,
            random_state=random_state,
            parallel_map=parallel_map,
        )


def compute_weighted_counts(
    config: SelectionConfig,
    *,
    labels: np.ndarray,
    importance_scores: np.ndarray,
    class_sizes: np.ndarray,
    max_counts: np.ndarray,
) -> np.ndarray:
    """Return each class's count in a weighted subset: by importance, unless the user fixed it."""
    if config.has_per_class_size:
        return config.class_counts
    return allocate_counts_by_importance(
        labels=labels,
        importance_scores=importance_scores,
        class_sizes=class_sizes,
        max_counts=max_counts,
        n_samples=config.n_samples,
    )


def select_with_target(
    source: DataSource, config: SelectionConfig, random_state: np.random.RandomState
) -> RepresentativeSelection:
    """Select rows of a table with a target, by balanced sampling."""
    settings = compute_search_settings(config.n_samples, source.encoder.n_columns)
    pilot = PilotSample(source, config, settings.candidates_per_sample, random_state)
    teachers = fit_pilot_teachers(pilot.table, pilot, config, random_state)
    weighted_counts = compute_weighted_counts(
        config,
        labels=pilot.table.labels,
        importance_scores=teachers.importance_scores,
        class_sizes=source.class_sizes,
        max_counts=pilot.max_class_counts,
    )
    class_counts, class_weights = config.class_counts, None
    if config.weighted:
        class_counts = weighted_counts
        class_weights = compute_class_weights(source.class_sizes, class_counts)
    selector = BalancedSelector(
        class_groups=teachers.class_groups,
        embedding=pilot.embedding,
        settings=replace(settings, candidates_per_sample=pilot.candidates_per_sample),
        class_weights=class_weights,
        max_chunk_rows=pilot.max_rows_in_memory,
        n_jobs=config.n_jobs,
    )
    select: SelectFunction = selector.select_rows
    if pilot.holds_all_candidates:
        select = partial(
            selector.select_rows,
            soft_labels=teachers.soft_labels,
            report_progress=config.report_progress,
        )
    result = pilot.select_rows(select, class_counts, random_state)
    return RepresentativeSelection(result, weighted_counts)


def select_without_target(
    source: DataSource, config: SelectionConfig, random_state: np.random.RandomState
) -> RepresentativeSelection:
    """Select rows of a table without a target, by matching its distribution."""
    pilot = PilotSample(source, config, MAX_CANDIDATES_PER_SAMPLE, random_state)
    selector = _HalvingSelector(pilot.embedding, config.n_samples, config.n_jobs)
    result = pilot.select_rows(selector.select_rows, config.class_counts, random_state)
    return RepresentativeSelection(result, weighted_counts=config.class_counts)


@dataclass(frozen=True)
class _HalvingSelector:
    """Selects rows from any partition of a table by halving. It is picklable, for Dask."""

    embedding: FeatureEmbedding
    total_samples: int
    """The number of rows to select from all partitions together."""
    n_jobs: int | None

    def select_rows(
        self, table: EncodedTable, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> SelectionResult:
        """Select `class_counts[0]` rows of `table`. This is a `SelectFunction`."""

        def get_coordinates(indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            points = self.embedding.embed(table.values[indices])
            return points, points

        with open_thread_map(self.n_jobs) as parallel_map:
            indices = select_by_halving(
                indices=np.arange(len(table.labels)),
                n_samples=int(class_counts[0]),
                get_coordinates=get_coordinates,
                total_samples=self.total_samples,
                random_state=random_state,
                parallel_map=parallel_map,
            )
        return make_result(table, indices)
