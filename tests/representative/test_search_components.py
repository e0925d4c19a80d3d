"""The kernels and helper functions of the swap search, against reference implementations."""

from itertools import pairwise

import numpy as np
import pytest
from naive import representative as reference
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression, Ridge

from densel.algorithms.trees.ensembles import BinnedData
from densel.representative import algebra
from densel.representative.balancing import swaps
from densel.representative.balancing.importance import compute_outlier_factors
from densel.representative.balancing.objectives import vote
from densel.representative.balancing.objectives.bin_sums import BinSums
from densel.representative.balancing.objectives.product_sums import build_product_sum_state
from densel.representative.balancing.objectives.ranks import build_rank_term, compute_error_ranks
from densel.representative.balancing.objectives.sparse_sums import build_sparse_sum_state
from densel.representative.balancing.objectives.students import predict_leaf_means
from densel.representative.balancing.search import build_feature_terms
from densel.representative.balancing.settings import OBJECTIVES
from densel.representative.balancing.strata import stratify_rows
from densel.representative.balancing.subproblem import Subproblem
from densel.representative.regions import group_similar_classes, split_into_regions
from densel.sampling.allocation import compute_inclusion_probabilities


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def problem(rng):
    """A subproblem that selects 12 of 60 rows, in 3 classes of 20 consecutive rows."""
    points = rng.normal(size=(60, 3)).astype(np.float32)
    labels = np.arange(60) // 20
    bins = rng.integers(6, size=(5, 60), dtype=np.uint8)
    return Subproblem(
        data=BinnedData(bins, n_bins=np.full(5, 6), columns=np.arange(5)),
        labels=labels,
        targets=np.eye(3, dtype=np.float32)[labels],
        soft_labels=rng.dirichlet(np.ones(3), 60).astype(np.float32),
        probabilities=np.full(60, 0.2),
        weights=rng.uniform(0.5, 1.5, 60).astype(np.float32),
        points=points,
        kernel_features=algebra.compute_kernel_features(points),
        sparse_rows=sparse.csr_array((rng.random((60, 30)) < 0.2).astype(float)),
    )


class SearchHarness:
    """The state of every objective for one subset, and a reference implementation of the cost."""

    def __init__(self, problem, rng):
        self.problem = problem
        self.selected_mask = np.arange(60) % 5 == 0
        indices = np.flatnonzero(self.selected_mask)
        ranks = compute_error_ranks(problem, [problem.weights])
        self.terms = list(build_feature_terms(problem, OBJECTIVES).values())
        self.terms.append(build_rank_term(problem, problem.kernel_features, ranks, weight=2))
        product_sums, product_costs = build_product_sum_state(problem, self.terms, indices)
        sparse_sums, sparse_costs = build_sparse_sum_state(problem, indices, weight=2)
        bin_sums = BinSums(problem, ranks, class_rank_factor=1, max_partitions=5)
        bin_sums.add_partitions(problem.data.bins[:2], indices, weight=0.3, count_weight=4)
        bin_sums.add_partitions(problem.data.bins[2:], indices, weight=0.1)
        vote_state = vote.build_vote_state(problem, np.arange(60), indices, OBJECTIVES, rng)
        self.state = swaps.SearchState(bin_sums.state, product_sums, sparse_sums, vote_state)
        quadratic_costs = product_costs + sparse_costs + bin_sums.quadratic_costs
        self.quadratic_costs = quadratic_costs.astype(np.float32)
        self.lane_shape = bin_sums.lane_shape

    def compute_cost(self, selected_mask):
        """Return the cost of any subset, computed from the objectives' definitions."""
        problem, bin_sums, vote_state = self.problem, self.state.bin_sums, self.state.vote
        excess_weights = np.where(selected_mask, problem.weights, 0) - problem.expected_weights
        sparse_rows = problem.sparse_rows.toarray() * np.sqrt(2 * 60 / problem.sparse_rows.sum())
        product_cost = reference.compute_product_cost(
            [*self.terms, (sparse_rows, problem.targets)], excess_weights
        )
        values = bin_sums.values / problem.weights[:, None]
        bin_cost = reference.compute_bin_cost(
            problem.data.bins, values, bin_sums.bin_weights, excess_weights
        )
        votes = sparse.csr_array(
            (vote_state.votes, vote_state.probes, vote_state.indptr), (60, 120)
        )
        accuracy = reference.compute_expected_accuracy(
            class_totals=problem.targets[selected_mask].T
            @ votes.toarray()[selected_mask].astype(float),
            payoffs=vote_state.payoffs,
            prior_payoffs=vote_state.payoffs.sum(axis=0) * 0.1 / 3,
            prior_votes=0.1,
        )
        return product_cost + bin_cost - accuracy

    def check_marginal_costs(self):
        """Assert that each row's marginal cost is the cost with it minus the cost without it."""
        for row, is_selected in enumerate(self.selected_mask):
            row_mask = np.arange(60) == row
            cost_with_row = self.compute_cost(self.selected_mask | row_mask)
            cost_without_row = self.compute_cost(self.selected_mask & ~row_mask)
            sign = np.float32(-1 if is_selected else 1)
            actual = swaps.compute_marginal_cost(
                self.state, self.quadratic_costs, row, sign, self.lane_shape
            )
            assert actual == pytest.approx(cost_with_row - cost_without_row, abs=0.02, rel=1e-3)

    def run_sweep(self, replaceable_mask, rewards):
        """Sweep once, with the classes as strata."""
        swaps.sweep_strata(
            state=self.state,
            quadratic_costs=self.quadratic_costs,
            rewards=rewards,
            selected_mask=self.selected_mask,
            replaceable_mask=replaceable_mask,
            stratum_bounds=np.array([[0, 20], [20, 40], [40, 60]]),
            candidates_per_swap=20,
            costs=np.empty(60, np.float32),
            rng_state=np.ones(1, np.uint64),
            lane_shape=self.lane_shape,
        )


@pytest.mark.interpreted
def test_marginal_cost_equals_change_in_total_cost(problem, rng):
    SearchHarness(problem, rng).check_marginal_costs()


@pytest.mark.interpreted
def test_sweeps_reduce_cost_and_preserve_stratum_counts_and_state(problem, rng):
    search = SearchHarness(problem, rng)
    costs = [search.compute_cost(search.selected_mask)]
    for _ in range(3):
        search.run_sweep(replaceable_mask=np.arange(60) != 5, rewards=np.zeros(60, np.float32))
        costs.append(search.compute_cost(search.selected_mask))
    assert costs[1] < costs[0] - 1
    assert all(after <= before + 1e-3 for before, after in pairwise(costs))
    assert search.selected_mask.reshape(3, 20).sum(axis=1).tolist() == [4, 4, 4]
    assert search.selected_mask[5]
    search.check_marginal_costs()


def test_sweep_selects_rows_with_large_rewards(problem, rng):
    search = SearchHarness(problem, rng)
    rewards = np.zeros(60, np.float32)
    rewards[[1, 33]] = 1e4
    search.run_sweep(replaceable_mask=np.ones(60, bool), rewards=rewards)
    assert search.selected_mask[[1, 33]].all()


@pytest.mark.interpreted
def test_distance_votes_match_reference(problem):
    expected = reference.compute_distance_votes(
        problem.points,
        n_probes=60,
        nearest_rank=5,
        kth_rank=20,
        max_scaled_distance=vote.MAX_SCALED_DISTANCE,
    )
    actual = vote.compute_distance_votes(problem.points, n_probes=60, n_samples=12)
    np.testing.assert_allclose(actual.toarray(), expected, atol=1e-3)


@pytest.mark.interpreted
def test_forest_voters_have_the_highest_proximities(rng):
    leaves = rng.integers(1, 5, size=(8, 200), dtype=np.uint8)
    leaf_weights = rng.integers(1, 31, size=(8, 6), dtype=np.uint8)
    voters = np.empty((6, 61), np.int32)
    votes = np.empty((6, 61), np.float32)
    voter_counts = np.empty(6, np.int32)
    vote.find_forest_voters(
        leaves=leaves,
        leaf_weights=leaf_weights,
        distances=np.empty(200, np.uint8),
        histogram=np.empty(256, int),
        voters=voters,
        votes=votes,
        voter_counts=voter_counts,
    )
    for probe, count in enumerate(voter_counts):
        proximities = reference.compute_proximities(leaves, leaf_weights, probe)
        rows = voters[probe, :count]
        assert 10 < count < 60
        assert votes[probe, :count].tolist() == proximities[rows].tolist()
        assert proximities[rows].min() > np.delete(proximities, rows).max()


def test_neighbour_votes_stay_within_regions_and_exclude_the_probe(problem, monkeypatch):
    monkeypatch.setattr(vote, "_SAMPLES_PER_REGION", 6)
    points = problem.points + 100 * (np.arange(60)[:, None] % 2).astype(np.float32)
    matrix, probe_rows = vote._compute_neighbour_votes(points, n_probes=60, n_samples=12)
    voters, probes = matrix.nonzero()
    assert sorted(probe_rows) == list(range(60)) and len(voters) > 60
    assert np.array_equal(voters % 2, probe_rows[probes] % 2)
    assert not np.any(voters == probe_rows[probes])


@pytest.mark.interpreted
def test_leaf_means_match_weighted_averages(problem):
    leaves, values, weights = problem.data.bins, problem.soft_labels, problem.weights
    tree_predictions = [
        [np.average(values[tree == leaf], axis=0, weights=weights[tree == leaf]) for leaf in tree]
        for tree in leaves
    ]
    actual = predict_leaf_means(leaves, values, weights, leaves)
    np.testing.assert_allclose(actual, np.mean(tree_predictions, axis=0), atol=1e-5)


def test_initial_sample_has_the_requested_inclusion_probabilities(rng):
    labels = np.arange(40) % 2
    scores = rng.lognormal(0, 1.5, 40)
    probabilities = np.empty(40)
    for label, count in enumerate((3, 9)):
        probabilities[label::2] = compute_inclusion_probabilities(
            scores[label::2], np.zeros(20, int), np.array([count])
        )
    assert probabilities.max() == 1
    selection_counts = np.zeros(40)
    for _ in range(2000):
        strata = stratify_rows(
            labels=labels,
            target=None,
            difficulty=scores,
            probabilities=probabilities,
            samples_per_stratum=4,
            rng=rng,
        )
        selected_indices = strata.order[strata.selected_mask]
        assert np.bincount(labels[selected_indices]).tolist() == [3, 9]
        selection_counts[selected_indices] += 1
    np.testing.assert_allclose(selection_counts / 2000, probabilities, atol=0.04)


def test_outlier_factors_ignore_units_and_constant_or_categorical_columns(rng):
    X = np.exp(rng.normal(size=(500, 3)))
    X[rng.random(X.shape) < 0.1] = np.nan
    standardized = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    squared_distances = np.nansum(np.square(standardized) / np.isfinite(X).sum(axis=0), axis=1)
    expected = np.maximum(squared_distances / squared_distances.mean() / 4, 1)
    constant_columns = np.full((500, 3), [np.nan, 0, 0.1])
    categorical_column = rng.integers(1000, size=500) ** 3
    values = np.column_stack([X * [1e300, 1e-300, 1], constant_columns, categorical_column])
    assert expected.max() > 5
    np.testing.assert_allclose(compute_outlier_factors(values, np.arange(7) < 6), expected)
    assert (compute_outlier_factors(values, np.zeros(7, bool)) == 1).all()


def test_kernel_features_approximate_the_gaussian_kernel(problem):
    squared_distances = cdist(problem.points, problem.points, "sqeuclidean")
    expected = np.exp(-algebra._KERNEL_GAMMA * squared_distances / squared_distances.mean())
    actual = algebra.compute_gram_matrix(algebra.compute_kernel_features(problem.points))
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_linear_models_match_scikit_learn(problem):
    points = problem.points + 2 * problem.targets
    weights = np.ones(60, np.float32)
    logistic = LogisticRegression(C=0.5, fit_intercept=False).fit(points, problem.labels)
    coefficients = algebra.fit_linear_model(points, problem.targets, weights, l2_penalty=2)
    np.testing.assert_allclose(coefficients, logistic.coef_.T, atol=0.02)
    ridge = Ridge(2, fit_intercept=False).fit(points, problem.soft_labels[:, 0])
    coefficients = algebra.fit_linear_model(
        points, problem.soft_labels[:, :1], weights, l2_penalty=2
    )
    np.testing.assert_allclose(coefficients[:, 0], ridge.coef_, atol=1e-3)


@pytest.mark.parametrize("n_regions", [1, 2, 7])
def test_regions_partition_the_rows_evenly(rng, n_regions):
    regions = split_into_regions(rng.integers(3, size=(100, 2)).astype(np.float32), n_regions)
    assert len(regions) == n_regions and np.ptp([len(rows) for rows in regions]) <= 1
    assert sorted(np.concatenate(regions)) == list(range(100))


def test_classes_with_adjacent_means_are_grouped(rng):
    class_means = rng.permutation(12)
    labels = np.arange(120) % 12
    groups = group_similar_classes(class_means[labels, None].astype(np.float32), labels, 4)
    grouped_means = sorted(sorted(class_means[group]) for group in groups)
    assert grouped_means == np.arange(12).reshape(3, 4).tolist()
