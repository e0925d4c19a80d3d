"""The search that solves one subproblem: a stratified sample, improved by rounds of swaps."""

from dataclasses import dataclass

import numpy as np

from densel.algorithms.trees.ensembles import BoosterParameters, fit_booster
from densel.algorithms.trees.kernels import MAX_LEAVES
from densel.representative.balancing.multipliers import LagrangeMultipliers
from densel.representative.balancing.objectives.bin_sums import (
    PARTITIONS_PER_TREE,
    BinSums,
    build_column_partitions,
    build_target_partitions,
    build_tree_partitions,
)
from densel.representative.balancing.objectives.gradients import build_gradient_term
from densel.representative.balancing.objectives.moments import (
    build_class_shape_term,
    build_covariance_term,
    build_moment_term,
)
from densel.representative.balancing.objectives.product_sums import (
    ProductTerm,
    build_product_sum_state,
)
from densel.representative.balancing.objectives.ranks import build_rank_term, compute_error_ranks
from densel.representative.balancing.objectives.sparse_sums import build_sparse_sum_state
from densel.representative.balancing.objectives.students import Students, compute_weak_model_errors
from densel.representative.balancing.objectives.vote import build_vote_state, compute_vote_norms
from densel.representative.balancing.settings import ObjectiveWeights, SearchSettings
from densel.representative.balancing.strata import Stratification, stratify_rows
from densel.representative.balancing.subproblem import Subproblem
from densel.representative.balancing.swaps import (
    ProductSumState,
    SearchState,
    SparseSumState,
    VoteState,
    sweep_strata,
)

# The approximate number of selected rows in each leaf of the `leaves` objective.
_SAMPLES_PER_LEAF = 60
_CANDIDATES_PER_SWAP = 12
_REPLACEABLE_ROWS_PER_STRATUM = 12
# A small subset gets smaller strata, so that it has this many, but none below the minimum size.
_MIN_STRATUM_COUNT = 12
_MIN_SAMPLES_PER_STRATUM = 36
# The counts in the columns' bins get extra weight, because they are the marginal distributions.
_COLUMN_COUNT_WEIGHT = 14


@dataclass(frozen=True)
class _Objectives:
    """The state of the objectives during one search."""

    problem: Subproblem
    """The subproblem, with its rows sorted by stratum. All other fields use that order."""
    bin_sums: BinSums
    product_sums: ProductSumState
    sparse_sums: SparseSumState
    vote: VoteState
    quadratic_costs: np.ndarray
    """Half of each row's squared norm in `product_sums` and `sparse_sums`, of shape (n_rows,)."""
    multipliers: list[LagrangeMultipliers]

    @property
    def state(self) -> SearchState:
        return SearchState(self.bin_sums.state, self.product_sums, self.sparse_sums, self.vote)


def solve_subproblem(
    problem: Subproblem,
    categorical_mask: np.ndarray,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return the indices of the rows to select. `categorical_mask` has the shape (n_columns,)."""
    weights = settings.objective_weights
    strata = _draw_initial_sample(problem, settings, rng)
    objectives = _build_objectives(problem, strata, categorical_mask, settings, rng)
    problem = objectives.problem
    students = None
    if weights.students and problem.kernel_features is not None:
        students = Students(problem, problem.kernel_features, rng)

    selected_mask = strata.selected_mask
    stratum_bounds = np.column_stack([strata.bounds[:-1], strata.bounds[1:]])
    rewards = np.zeros(len(selected_mask), np.float32)
    costs = np.zeros(len(selected_mask), np.float32)
    rng_state = rng.integers(2**63, size=1, dtype=np.uint64)
    # One extra round adds no bins, and balances those that were added last.
    for round_index in range(settings.n_rounds + 1):
        selected_indices = rng.permutation(np.flatnonzero(selected_mask))
        if weights.leaves and round_index < settings.n_rounds:
            _add_leaf_partitions(objectives, selected_indices, settings, rng)
        n_replaceable = int(np.ceil(settings.replaceable_fraction * len(selected_indices)))
        fixed_indices = selected_indices[n_replaceable:]
        replaceable_mask = problem.probabilities < 1
        replaceable_mask[fixed_indices] = False
        if students is not None and len(fixed_indices):
            rewards = weights.students * students.compute_rewards(fixed_indices)
            rewards = rewards.astype(np.float32)
        for multipliers in objectives.multipliers:
            multipliers.update()
        sweep_strata(
            state=objectives.state,
            quadratic_costs=objectives.quadratic_costs + objectives.bin_sums.quadratic_costs,
            rewards=rewards,
            selected_mask=selected_mask,
            replaceable_mask=replaceable_mask,
            stratum_bounds=rng.permutation(stratum_bounds),
            candidates_per_swap=round(_CANDIDATES_PER_SWAP / settings.replaceable_fraction),
            costs=costs,
            rng_state=rng_state,
            lane_shape=objectives.bin_sums.lane_shape,
        )
    return strata.order[selected_mask]


def _draw_initial_sample(
    problem: Subproblem, settings: SearchSettings, rng: np.random.Generator
) -> Stratification:
    """Return strata by target and difficulty, with a systematic sample of them."""
    samples_per_stratum = min(
        round(_REPLACEABLE_ROWS_PER_STRATUM / settings.replaceable_fraction),
        max(problem.n_samples // _MIN_STRATUM_COUNT, _MIN_SAMPLES_PER_STRATUM),
    )
    return stratify_rows(
        labels=problem.labels if problem.substrata is None else problem.substrata,
        target=None if problem.is_classification else problem.targets[:, 0],
        difficulty=problem.compute_errors(problem.soft_labels),
        probabilities=problem.probabilities,
        samples_per_stratum=samples_per_stratum,
        rng=rng,
    )


def _build_objectives(
    problem: Subproblem,
    strata: Stratification,
    categorical_mask: np.ndarray,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> _Objectives:
    """Return the objectives' state for the initial sample in `strata`."""
    weights, order = settings.objective_weights, strata.order
    selected_indices = np.flatnonzero(strata.selected_mask)
    # These steps use the first or last rows as a sample, so they precede the sort by stratum.
    vote = build_vote_state(problem, order, selected_indices, weights, rng)
    unsorted_terms = build_feature_terms(problem, weights)
    # Those objectives favour rows that weak models predict well, which the teacher cannot detect.
    weak_errors = []
    if settings.small_subset_factor:
        weak_errors = [errors[order] for errors in compute_weak_model_errors(problem, rng)]
    # Trees are equally confident of all easy rows, which the vote would shift toward the boundary.
    kernel_errors = []
    if "kernel" in unsorted_terms:
        kernel_errors = [np.linalg.norm(unsorted_terms["kernel"].factors[order], axis=1)]

    # From here on, each stratum's rows are contiguous in memory.
    problem = problem.take(order)
    terms = [term.take(order) for term in unsorted_terms.values()]
    del unsorted_terms  # They are as large as the table.
    sparse_sums, sparse_costs = build_sparse_sum_state(problem, selected_indices, weights.words)
    # The quadratic cost biases swaps against rows with a large norm, so the norms are added to the
    # moment constraints.
    constrained_values = [np.sqrt(sparse_costs)]
    constrained_values += [np.sqrt(term.compute_squared_norms()) for term in terms]
    constrained_values += compute_vote_norms(vote)
    if problem.substrata is not None and problem.points is not None:
        # The user's sample weights and required rows also bias the features' means.
        constrained_values += list(problem.points.T)
    ranks = compute_error_ranks(problem, weak_errors[:1] + kernel_errors)
    if weights.ranks and problem.kernel_features is not None:
        terms.append(build_rank_term(problem, problem.kernel_features, ranks, weights.ranks))
    terms.append(
        build_moment_term(problem, constrained_values, weak_errors + kernel_errors, weights.moments)
    )
    product_sums, product_costs = build_product_sum_state(problem, terms, selected_indices)
    bin_sums = _build_bin_sums(problem, selected_indices, ranks, categorical_mask, settings)

    # The moment term is last, and has one factor per output.
    moment_imbalance = product_sums.imbalance[-problem.targets.shape[1] :]
    return _Objectives(
        problem=problem,
        bin_sums=bin_sums,
        product_sums=product_sums,
        sparse_sums=sparse_sums,
        vote=vote,
        quadratic_costs=(sparse_costs + product_costs).astype(np.float32),
        multipliers=[
            LagrangeMultipliers(moment_imbalance),
            LagrangeMultipliers(bin_sums.count_imbalance),
        ],
    )


def build_feature_terms(problem: Subproblem, weights: ObjectiveWeights) -> dict[str, ProductTerm]:
    """Return the terms of `linear`, `kernel`, `covariance` and `shape` that have nonzero weights.

    The rows of `problem` must be in random order.
    """
    points, kernel_features = problem.points, problem.kernel_features
    if points is None or kernel_features is None:
        return {}
    terms = {}
    if weights.linear:
        terms["linear"] = build_gradient_term(problem, points, weights.linear, l2_penalty=1)
    if weights.kernel:
        terms["kernel"] = build_gradient_term(
            problem, kernel_features, weights.kernel, l2_penalty=0.1
        )
    if weights.covariance:
        terms["covariance"] = build_covariance_term(problem, points, weights.covariance)
    if weights.shape:
        terms["shape"] = build_class_shape_term(problem, points, kernel_features, weights.shape)
    return terms


def _build_bin_sums(
    problem: Subproblem,
    selected_indices: np.ndarray,
    ranks: list[np.ndarray],
    categorical_mask: np.ndarray,
    settings: SearchSettings,
) -> BinSums:
    """Return the bin sums of the `columns` objective, with capacity for those of `leaves`."""
    partition_sets = [build_column_partitions(problem.data, categorical_mask)]
    if not problem.is_classification:
        partition_sets.append(build_target_partitions(problem.targets[:, 0]))
    bin_sums = BinSums(
        problem,
        ranks,
        class_rank_factor=settings.small_subset_factor * (1 - settings.tiny_subset_factor),
        max_partitions=sum(map(len, partition_sets)) + _count_leaf_partitions(settings),
    )
    # Unequal weights add noise to the counts, which a small subset has too few rows to average out.
    noise_factor = problem.design_effect ** (2 * settings.small_subset_factor)
    for partitions in partition_sets:
        bin_sums.add_partitions(
            partitions,
            selected_indices,
            weight=settings.objective_weights.columns / len(partitions),
            count_weight=_COLUMN_COUNT_WEIGHT * noise_factor,
        )
    return bin_sums


def _add_leaf_partitions(
    objectives: _Objectives,
    selected_indices: np.ndarray,
    settings: SearchSettings,
    rng: np.random.Generator,
) -> None:
    """Fit a booster to the subset, and add its leaves as bins: there a model would fit noise."""
    problem = objectives.problem
    parameters = BoosterParameters(
        n_trees=settings.n_trees,
        n_leaves=int(np.clip(problem.n_samples // _SAMPLES_PER_LEAF, 16, MAX_LEAVES)),
        min_samples_leaf=int(np.clip(problem.n_samples // 50, 1, 5)),
        learning_rate=0.4,
        batch_size=7000,
    )
    all_columns = np.arange(len(problem.data.bins))
    booster = fit_booster(
        problem.data.take(selected_indices)._replace(columns=all_columns),
        problem.targets[selected_indices],
        problem.weights[selected_indices],
        parameters,
        rng,
    )
    objectives.bin_sums.add_partitions(
        build_tree_partitions(problem.data, booster.trees, rng),
        selected_indices,
        weight=settings.objective_weights.leaves / _count_leaf_partitions(settings),
    )


def _count_leaf_partitions(settings: SearchSettings) -> int:
    """Return the number of partitions that the `leaves` objective adds over all rounds."""
    return settings.n_rounds * settings.n_trees * PARTITIONS_PER_TREE
