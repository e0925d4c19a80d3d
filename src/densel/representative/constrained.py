"""Selection under constraints: strata, groups, sample weights, several targets or required rows."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from densel.preprocessing.encoding import EncodedTable
from densel.representative.balancing.selector import BalancedSelector
from densel.representative.balancing.settings import compute_search_settings
from densel.representative.embedding import FeatureEmbedding
from densel.representative.group_features import GroupFeatures
from densel.representative.parallel import open_thread_map
from densel.representative.regions import estimate_principal_axis
from densel.representative.selection import (
    PilotSample,
    RepresentativeSelection,
    SelectionConfig,
    compute_weighted_counts,
    fit_pilot_teachers,
    has_informative_target,
)
from densel.sampling.design import SamplingDesign, draw_design
from densel.sampling.frame import SamplingFrame
from densel.sampling.groups import select_groups
from densel.sampling.result import SelectionResult
from densel.sources.data_source import DataSource


def select_constrained(
    source: DataSource,
    frame: SamplingFrame,
    config: SelectionConfig,
    random_state: np.random.RandomState,
) -> RepresentativeSelection:
    """Select whole groups, or else draw a sampling design and swap rows within its substrata."""
    pilot = PilotSample(source, config, candidates_per_sample=0, random_state=random_state)
    if frame.groups is not None:
        with open_thread_map(1):
            group_features = GroupFeatures(pilot.table, pilot.embedding, random_state)
            sums_and_weights = group_features.compute_sums(source, frame)
            result = select_groups(frame, config.n_samples, random_state, sums_and_weights)
        return RepresentativeSelection(result, weighted_counts=config.class_counts)

    proxy_target, training_table = None, pilot.table
    if not has_informative_target(source):
        axis = estimate_principal_axis(pilot.embedding.embed(pilot.table.values))
        proxy_target = _ProxyTarget(pilot.embedding, axis)
        training_table = proxy_target.add_target(pilot.table)
    teachers = fit_pilot_teachers(training_table, pilot, config, random_state)
    weighted_counts = compute_weighted_counts(
        config,
        labels=pilot.table.labels,
        importance_scores=teachers.importance_scores,
        class_sizes=source.class_sizes,
        max_counts=source.class_sizes,
    )
    design = draw_design(
        frame,
        weighted_counts if config.weighted else config.class_counts,
        random_state,
        by_class=config.has_per_class_size,
        weighted=config.weighted,
    )
    settings = compute_search_settings(config.n_samples, source.encoder.n_columns)
    selector = BalancedSelector(
        class_groups=teachers.class_groups,
        embedding=pilot.embedding,
        settings=settings,
        class_weights=None,
        max_chunk_rows=pilot.max_rows_in_memory,
        n_jobs=config.n_jobs,
    )
    balancer = _DesignBalancer(selector, proxy_target, config.weighted)

    candidates_per_sample = max(settings.candidates_per_sample, pilot.candidates_per_sample)
    candidate_mask, design = _sample_candidates(design, candidates_per_sample, random_state)
    if candidate_mask.sum() > pilot.max_rows_in_memory:
        results = source.map_partitions(balancer.balance_partition, design, random_state)
        masks, partition_weights = zip(*results, strict=True)
        indices = np.flatnonzero(np.concatenate(masks))
        weights = np.concatenate(partition_weights)
    else:
        candidate_indices = np.flatnonzero(candidate_mask)
        soft_labels = _align_soft_labels(teachers.soft_labels, pilot.indices, candidate_indices)
        candidates = _gather_rows(source, candidate_mask, pilot.table, random_state)
        selected_indices, weights = balancer.balance_candidates(
            candidates, design[candidate_indices], random_state, soft_labels
        )
        indices = candidate_indices[selected_indices]
    result = SelectionResult(indices, frame.labels[indices], weights)
    return RepresentativeSelection(result, weighted_counts)


@dataclass(frozen=True)
class _ProxyTarget:
    """The projection on a principal axis, which serves as the target of a table without one."""

    embedding: FeatureEmbedding
    axis: np.ndarray

    def add_target(self, table: EncodedTable) -> EncodedTable:
        """Return a copy of `table` whose continuous target is the projection."""
        projection = self.embedding.embed(table.values) @ self.axis
        return replace(table, target=projection.astype(np.float64))


@dataclass(frozen=True)
class _DesignBalancer:
    """Balances a sampling design on any partition of a table. It is picklable, for Dask."""

    selector: BalancedSelector
    proxy_target: _ProxyTarget | None
    weighted: bool

    def balance_candidates(
        self,
        candidates: EncodedTable,
        design: SamplingDesign,
        random_state: np.random.RandomState,
        soft_labels: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and the weights of the selected rows of `candidates`."""
        if self.proxy_target is not None:
            candidates = self.proxy_target.add_target(candidates)
        return self.selector.improve_design(
            candidates, design, random_state, weighted=self.weighted, soft_labels=soft_labels
        )

    def balance_partition(
        self, partition: EncodedTable, design: SamplingDesign, random_state: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return a mask of the partition's selected rows, and their weights in row order.

        The candidates are the rows with a nonzero `design.sample_weight`.
        """
        selected_mask = np.zeros(len(design.selected_mask), dtype=bool)
        if not design.selected_mask.any():
            return selected_mask, np.empty(0)
        candidate_indices = np.flatnonzero(design.sample_weight)
        selected_indices, weights = self.balance_candidates(
            partition.take(candidate_indices), design[candidate_indices], random_state
        )
        selected_mask[candidate_indices[selected_indices]] = True
        return selected_mask, weights[np.argsort(selected_indices)]


def _sample_candidates(
    design: SamplingDesign, candidates_per_sample: float, random_state: np.random.RandomState
) -> tuple[np.ndarray, SamplingDesign]:
    """Return a mask of random candidates that include the selected rows, and their design.

    The new design's probabilities are conditional on being a candidate. Its `sample_weight` is
    divided by the probability of being one, and is 0 for the other rows.
    """
    rates = np.minimum(candidates_per_sample * design.probabilities, 1)
    # Rows with a low inclusion probability are still needed to estimate the table's sums.
    rates = np.maximum(rates, rates.mean() / 2)
    unselected_rates = (rates - design.probabilities) / np.maximum(1 - design.probabilities, 1e-9)
    is_sampled = random_state.random_sample(len(rates)) < unselected_rates
    candidate_mask = design.selected_mask | is_sampled | (rates == 1)
    conditional_design = replace(
        design,
        probabilities=design.probabilities / rates,
        sample_weight=np.where(candidate_mask, (design.sample_weight + 1e-6) / rates, 0),
    )
    return candidate_mask, conditional_design


def _align_soft_labels(
    pilot_soft_labels: np.ndarray, pilot_indices: np.ndarray, candidate_indices: np.ndarray
) -> np.ndarray:
    """Return the soft labels of the candidates, with NaN for those outside the pilot sample."""
    soft_labels = np.full((len(candidate_indices), pilot_soft_labels.shape[1]), np.nan, np.float32)
    _, candidate_rows, pilot_rows = np.intersect1d(
        candidate_indices, pilot_indices, assume_unique=True, return_indices=True
    )
    soft_labels[candidate_rows] = pilot_soft_labels[pilot_rows]
    return soft_labels


class _RowArrays(NamedTuple):
    """The per-row fields of an `EncodedTable`, so that workers need not return its encoder."""

    values: Any
    labels: np.ndarray
    target: np.ndarray | None


def _gather_rows(
    source: DataSource,
    row_mask: np.ndarray,
    template: EncodedTable,
    random_state: np.random.RandomState,
) -> EncodedTable:
    """Return the rows in `row_mask` from all partitions, with the other fields of `template`."""
    partition_arrays = source.map_partitions(_take_row_arrays, row_mask, random_state)
    values, labels, targets = zip(*partition_arrays, strict=True)
    is_sparse = sparse.issparse(values[0])
    return replace(
        template,
        values=sparse.vstack(values, format="csr") if is_sparse else np.vstack(values),
        labels=np.concatenate(labels),
        target=None if template.target is None else np.concatenate(targets),
    )


def _take_row_arrays(partition: EncodedTable, row_mask: np.ndarray, _: Any) -> _RowArrays:
    """Return the arrays of the partition's rows in `row_mask`. This is a `PartitionFunction`."""
    subset = partition.take(np.flatnonzero(row_mask))
    return _RowArrays(subset.values, subset.labels, subset.target)
