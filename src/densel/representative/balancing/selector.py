"""Balanced selection from one partition of a table: split it into subproblems, and solve them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densel.algorithms.trees.ensembles import BinnedData
from densel.preprocessing.encoding import EncodedTable
from densel.representative.algebra import compute_kernel_features, reduce_dimensions
from densel.representative.balancing.class_groups import ClassGroup, take_class_rows
from densel.representative.balancing.importance import (
    compute_importance_scores,
    compute_outlier_factors,
)
from densel.representative.balancing.search import solve_subproblem
from densel.representative.balancing.settings import SearchSettings
from densel.representative.balancing.subproblem import Subproblem
from densel.representative.embedding import FeatureEmbedding, is_wide_sparse
from densel.representative.parallel import open_thread_map
from densel.representative.teacher import blend_with_ridge
from densel.sampling.allocation import allocate_to_partitions, compute_inclusion_probabilities
from densel.sampling.design import SamplingDesign
from densel.sampling.result import SelectionResult
from densel.sampling.stratification import split_indices_by_class
from densel.sources.data_source import make_result

# Rows are embedded in blocks of this many values, which fit in the processor's cache.
_EMBEDDING_BLOCK_VALUES = 100_000

ProgressCallback = Callable[[int], object]
"""Called with the number of rows selected from each chunk."""


class _CandidateChunk(NamedTuple):
    """The candidate rows of one subproblem."""

    group: ClassGroup
    rows: np.ndarray
    """Row indices in the partition."""
    class_counts: np.ndarray
    """The number of rows to select from each class of `group`."""


_SubproblemBuilder = Callable[[_CandidateChunk, np.random.Generator], tuple[Subproblem, np.ndarray]]
"""Returns a chunk's subproblem, and the weight to report for each of its rows if selected."""


@dataclass(frozen=True)
class BalancedSelector:
    """Selects a balanced subset from any partition of a table, using the fitted teachers.

    Instances are picklable, so that Dask can send them to the workers that hold the partitions.
    """

    class_groups: list[ClassGroup]
    embedding: FeatureEmbedding
    settings: SearchSettings
    class_weights: np.ndarray | None
    """For `select_rows` of a weighted subset, the mean weight of each class's selected rows."""
    max_chunk_rows: int
    n_jobs: int | None

    def select_rows(
        self,
        table: EncodedTable,
        class_counts: np.ndarray,
        random_state: np.random.RandomState,
        soft_labels: np.ndarray | None = None,
        report_progress: ProgressCallback | None = None,
    ) -> SelectionResult:
        """Select `class_counts[c]` rows of each class c. This is a `SelectFunction`.

        Pass the teachers' `soft_labels` if `table` is the pilot sample. The result has weights only
        if `class_weights` is set, and they are relative to each class's mean.
        """
        weighted = self.class_weights is not None

        def build_subproblem(
            chunk: _CandidateChunk, rng: np.random.Generator
        ) -> tuple[Subproblem, np.ndarray]:
            candidates = take_class_rows(table, chunk.rows, chunk.group.classes)
            problem = self._build_base_subproblem(chunk, candidates, soft_labels, weighted, rng)
            return self._apply_class_counts(problem, candidates, chunk)

        chunks = list(self._sample_chunks(table.labels, class_counts, random_state))
        indices, weights = self._solve_chunks(
            chunks, build_subproblem, random_state, report_progress
        )
        return make_result(table, indices, weights if weighted else None)

    def improve_design(
        self,
        table: EncodedTable,
        design: SamplingDesign,
        random_state: np.random.RandomState,
        *,
        weighted: bool,
        soft_labels: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices and weights of a balanced subset with `design`'s substratum counts.

        `soft_labels` has the teachers' out-of-fold predictions for the rows of the pilot sample,
        and NaN for the other rows of `table`.
        """

        def build_subproblem(
            chunk: _CandidateChunk, rng: np.random.Generator
        ) -> tuple[Subproblem, np.ndarray]:
            candidates = take_class_rows(table, chunk.rows, chunk.group.classes)
            problem = self._build_base_subproblem(chunk, candidates, soft_labels, weighted, rng)
            return self._apply_design(problem, candidates, design[chunk.rows], weighted)

        chunks = list(self._split_design(table.labels, design, random_state))
        return self._solve_chunks(chunks, build_subproblem, random_state, report_progress=None)

    def _sample_chunks(
        self, labels: np.ndarray, class_counts: np.ndarray, random_state: np.random.RandomState
    ) -> Iterator[_CandidateChunk]:
        """Yield chunks of random candidates, with `class_counts` allocated among them."""
        rows_by_class = split_indices_by_class(labels, len(class_counts))
        oversampling = 1 if self.class_weights is None else np.maximum(self.class_weights, 1)
        max_candidates = np.ceil(self.settings.candidates_per_sample * oversampling * class_counts)
        max_candidates = max_candidates.astype(np.int64)
        for group in self.class_groups:
            if not class_counts[group.classes].any():
                continue
            candidates = [
                random_state.permutation(rows_by_class[code])[: max_candidates[code]]
                for code in group.classes
            ]
            n_chunks = -(-sum(map(len, candidates)) // self.max_chunk_rows)
            chunks = [[rows[start::n_chunks] for rows in candidates] for start in range(n_chunks)]
            chunk_sizes = np.array([[len(rows) for rows in chunk] for chunk in chunks])
            chunk_counts = allocate_to_partitions(
                class_counts[group.classes],
                chunk_sizes,
                random_state.random_sample(len(candidates)),
            )
            for chunk, counts in zip(chunks, chunk_counts, strict=True):
                if counts.any():
                    rows = np.concatenate([chunk[code] for code in np.flatnonzero(counts)])
                    yield _CandidateChunk(group, rows, counts)

    def _split_design(
        self, labels: np.ndarray, design: SamplingDesign, random_state: np.random.RandomState
    ) -> Iterator[_CandidateChunk]:
        """Yield random chunks of each class group, each without its unselected classes."""
        for group in self.class_groups:
            group_rows = random_state.permutation(np.flatnonzero(np.isin(labels, group.classes)))
            for rows in np.array_split(group_rows, len(group_rows) // self.max_chunk_rows + 1):
                selected_labels = labels[rows[design.selected_mask[rows]]]
                if len(selected_labels):
                    counts = np.bincount(selected_labels, minlength=group.classes[-1] + 1)
                    candidates = rows[np.isin(labels[rows], selected_labels)]
                    yield _CandidateChunk(group, candidates, counts[group.classes])

    def _solve_chunks(
        self,
        chunks: list[_CandidateChunk],
        build_subproblem: _SubproblemBuilder,
        random_state: np.random.RandomState,
        report_progress: ProgressCallback | None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Solve the chunks' subproblems in parallel, and return the selected rows and weights."""
        categorical_mask = self.embedding.category_counts > 0

        def solve_chunk(chunk: _CandidateChunk, seed: int) -> tuple[np.ndarray, np.ndarray]:
            rng = np.random.default_rng(seed)
            chunk = chunk._replace(rows=rng.permutation(chunk.rows))
            problem, weights = build_subproblem(chunk, rng)
            selected_indices = solve_subproblem(problem, categorical_mask, self.settings, rng)
            if report_progress is not None:
                report_progress(len(selected_indices))
            return chunk.rows[selected_indices], weights[selected_indices]

        seeds = random_state.randint(2**31, size=len(chunks))
        with open_thread_map(self.n_jobs) as parallel_map:
            indices, weights = zip(*parallel_map(solve_chunk, chunks, seeds), strict=True)
        return np.concatenate(indices), np.concatenate(weights)

    def _build_base_subproblem(
        self,
        chunk: _CandidateChunk,
        candidates: EncodedTable,
        partition_soft_labels: np.ndarray | None,
        weighted: bool,
        rng: np.random.Generator,
    ) -> Subproblem:
        """Return the subproblem of `candidates`, with placeholder probabilities and weights."""
        teacher = chunk.group.teacher
        dense_values = self.embedding.densify(candidates.values)
        targets = chunk.group.target_scaler.transform(candidates)
        data = BinnedData(
            teacher.binner.transform(dense_values), teacher.binner.n_bins, teacher.relevant_columns
        )
        soft_labels = self._compute_soft_labels(chunk, data, partition_soft_labels)
        points = kernel_features = None
        if self.settings.small_subset_factor:
            blocks = np.array_split(dense_values, -(-dense_values.size // _EMBEDDING_BLOCK_VALUES))
            points = np.vstack(
                [self.embedding.transform(block, teacher.relevance) for block in blocks]
            )
            points = reduce_dimensions(points, rng)
            kernel_features = compute_kernel_features(points)
            if not weighted:
                soft_labels = blend_with_ridge(points, kernel_features, targets, soft_labels)
        ones = np.ones(len(targets), np.float32)
        return Subproblem(
            data=data,
            labels=candidates.labels,
            targets=targets,
            soft_labels=soft_labels,
            probabilities=ones,
            weights=ones,
            points=points,
            kernel_features=kernel_features,
            sparse_rows=candidates.values if is_wide_sparse(candidates.values) else None,
        )

    def _compute_soft_labels(
        self, chunk: _CandidateChunk, data: BinnedData, partition_soft_labels: np.ndarray | None
    ) -> np.ndarray:
        """Return the chunk's soft labels, from out-of-fold predictions and the boosters' mean.

        The mean is more accurate, but it was trained on the pilot sample's labels, whose noise a
        small subset's objectives would fit. Its weight therefore grows with the subset's size.
        """
        teacher = chunk.group.teacher
        if partition_soft_labels is None:
            return teacher.predict(data.bins)
        out_of_fold = partition_soft_labels[chunk.rows, : len(chunk.group.classes)]
        is_missing = np.isnan(out_of_fold)
        mean_weight = 1 - self.settings.small_subset_factor
        if not mean_weight and not is_missing.any():
            return out_of_fold
        mean = teacher.predict(data.bins)
        soft_labels = np.where(is_missing, mean, out_of_fold)
        return soft_labels + np.float32(mean_weight) * (mean - soft_labels)

    def _apply_class_counts(
        self, problem: Subproblem, candidates: EncodedTable, chunk: _CandidateChunk
    ) -> tuple[Subproblem, np.ndarray]:
        """Set the probabilities and weights of `problem` from `chunk.class_counts`.

        Return the new subproblem, and each row's weight relative to its class's mean.
        """
        labels, class_counts = candidates.labels, chunk.class_counts
        class_sizes = np.bincount(labels, minlength=len(class_counts))
        uniform_probabilities = (class_counts / np.maximum(class_sizes, 1))[labels]
        if self.class_weights is None:
            probabilities = uniform_probabilities
            weights = np.ones(len(labels))
        else:
            class_weights = self.class_weights[chunk.group.classes][labels]
            scores = self._compute_importance(
                problem, candidates, uniform_probabilities * class_weights
            )
            probabilities = compute_inclusion_probabilities(scores, labels, class_counts)
            mean_weight = np.average(class_weights, weights=uniform_probabilities)
            weights = class_weights * uniform_probabilities / probabilities / mean_weight
        problem = replace(problem, probabilities=probabilities, weights=weights.astype(np.float32))
        return problem, uniform_probabilities / probabilities

    def _apply_design(
        self, problem: Subproblem, candidates: EncodedTable, design: SamplingDesign, weighted: bool
    ) -> tuple[Subproblem, np.ndarray]:
        """Set the probabilities, weights and substrata of `problem` from `design`.

        Return the new subproblem, and each row's weight on the scale of `design.weights`.
        """
        labels = problem.labels
        substrata = np.unique_inverse(design.substrata)[1]
        counts = np.bincount(substrata, design.selected_mask)
        probabilities = compute_inclusion_probabilities(design.probabilities, substrata, counts)
        weights = design.weights
        if weighted:
            scores = self._compute_importance(problem, candidates, design.sample_weight)
            base_probabilities = probabilities
            probabilities = compute_inclusion_probabilities(
                base_probabilities * scores, substrata, counts
            )
            weights = weights * (base_probabilities + 1e-18) / (probabilities + 1e-18)
        # The boosters do not accept a weight of 0.
        normalized_weights = weights / (np.average(weights, weights=probabilities) or 1) + 1e-4
        subset_totals = np.bincount(labels, probabilities * normalized_weights)
        table_totals = np.maximum(np.bincount(labels, design.sample_weight), 1e-18)
        problem = replace(
            problem,
            probabilities=probabilities,
            weights=normalized_weights.clip(max=1e6).astype(np.float32),
            substrata=substrata,
            explicit_expected_weights=design.sample_weight * (subset_totals / table_totals)[labels],
        )
        return problem, weights

    def _compute_importance(
        self, problem: Subproblem, candidates: EncodedTable, weights: np.ndarray
    ) -> np.ndarray:
        """Return the candidates' importance scores, with a higher floor for outlying rows."""
        outlier_factors = compute_outlier_factors(
            self.embedding.densify(candidates.values), self.embedding.category_counts == 0
        )
        floors = self.settings.importance_floor * outlier_factors
        return compute_importance_scores(problem.residuals, weights, floors)
