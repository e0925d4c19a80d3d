"""The `students` objective: rewards for rows that correct models trained on the subset."""

from collections.abc import Iterator

import numpy as np

from densel.algorithms.trees.ensembles import (
    BoosterParameters,
    find_leaves,
    fit_booster,
    fit_forest,
)
from densel.algorithms.trees.kernels import MAX_LEAVES, add_to_histogram, update_predictions
from densel.jit.simd import aligned_zeros, make_vector_shape, pad_rows
from densel.representative.algebra import apply_inverse_link, dot_rows
from densel.representative.balancing.subproblem import Subproblem

_N_TREES = 24
_N_LEAVES = 24
_RIDGE_PENALTY = 0.3
# Two boosters that are weaker than the teacher, each with its number of training rows.
_WEAK_BOOSTERS = (
    (BoosterParameters(n_trees=32, n_leaves=12, min_samples_leaf=10, learning_rate=0.25), 8000),
    (
        BoosterParameters(
            n_trees=32, n_leaves=32, min_samples_leaf=10, learning_rate=0.4, l2_penalty=0.3
        ),
        4000,
    ),
)
# The weight of the mean error in a row's neighbourhood. Its own error has 2 minus this weight.
_NEIGHBOURHOOD_WEIGHT = 1.5
# The weight of the previous round's predictions: a repeated error is less likely to be noise.
_MOMENTUM = 0.35
# A continuous target's residuals are scaled to this mean square, which is typical of classes.
_TYPICAL_SQUARED_RESIDUAL = 0.3
# Their rewards have full weight if the teacher's mean square is at least this fraction of theirs.
_FULL_WEIGHT_NOISE_RATIO = 0.7


class Students:
    """A booster, a forest and a kernel ridge model, whose mean error is typical of most models."""

    def __init__(
        self, problem: Subproblem, kernel_features: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._problem = problem
        self._kernel_features = kernel_features
        self._rng = rng
        self._previous_predictions: np.ndarray | None = None
        trees = fit_forest(
            problem.data,
            problem.soft_labels,
            n_trees=_N_TREES,
            bootstrap_size=2 * problem.n_samples,
            min_samples_leaf=4,
            rng=rng,
        )
        # A row's neighbourhood is its leaves in this forest of the soft labels.
        self._neighbourhoods = find_leaves(problem.data.bins, trees)

    def compute_rewards(self, train: np.ndarray) -> np.ndarray:
        """Train the students on the rows at the indices `train`, and return every row's reward.

        The reward is the inner product of the row's residual with the students' error relative to
        the teacher, so it is positive if training on the row would reduce that error.
        """
        problem = self._problem
        predictions = self._fit_predict(train)
        if self._previous_predictions is not None:
            predictions += np.float32(_MOMENTUM) * (self._previous_predictions - predictions)
        self._previous_predictions = predictions
        errors = problem.soft_labels - predictions
        residuals = problem.targets - predictions
        neighbourhood_errors = predict_leaf_means(
            self._neighbourhoods, errors, problem.expected_weights, self._neighbourhoods
        )
        smoothed_errors = (
            np.float32(2 - _NEIGHBOURHOOD_WEIGHT) * errors
            + np.float32(_NEIGHBOURHOOD_WEIGHT) * neighbourhood_errors
        )
        rewards = dot_rows(smoothed_errors, residuals) * problem.weights

        # Regress out the residual's magnitude, or hard rows would be rewarded in any direction. A
        # continuous target's rewards grow with the squared residual, at every scale of its errors.
        squared_residuals = dot_rows(residuals, residuals)
        powers = np.array([0.5, 1.0] if problem.is_classification else [1.0])
        regressors = squared_residuals[:, None] ** powers
        regressors -= problem.compute_mean(regressors)
        weighted = regressors.T * problem.expected_weights
        rewards -= regressors @ np.linalg.lstsq(weighted @ regressors, weighted @ rewards)[0]

        if not problem.is_classification:
            mean_square = problem.compute_mean(squared_residuals) + 1e-6
            # Hard rows have small weights, so the moment term barely resists swapping them.
            rewards *= _TYPICAL_SQUARED_RESIDUAL / mean_square / problem.design_effect**2
            # Without noise, a residual is the students' own error and would only reward hard rows.
            noise_ratio = problem.compute_mean(np.square(problem.residuals[:, 0])) / mean_square
            noise_factor = min(noise_ratio / _FULL_WEIGHT_NOISE_RATIO, 1)
            rewards *= problem.compute_heavy_tail_discount(residuals[:, 0]) * noise_factor
        return rewards

    def _fit_predict(self, train: np.ndarray) -> np.ndarray:
        """Return the mean prediction for all rows of the three models fitted to rows `train`."""
        problem = self._problem
        data = problem.data.take(train)
        targets, weights = problem.targets[train], problem.weights[train]
        parameters = BoosterParameters(
            n_trees=_N_TREES,
            n_leaves=_N_LEAVES,
            min_samples_leaf=int(np.clip(len(train) // 20, 1, 20)),
            learning_rate=0.4,
            l2_penalty=0.3,
        )
        booster = fit_booster(data, targets, weights, parameters, self._rng)
        booster_predictions = booster.predict(problem.data.bins)
        trees = fit_forest(
            data,
            targets,
            n_trees=_N_TREES // 2,
            bootstrap_size=len(train),
            min_samples_leaf=1,
            rng=self._rng,
        )
        leaves = find_leaves(problem.data.bins, trees)
        forest_predictions = predict_leaf_means(
            leaves.take(train, axis=1), targets, weights, leaves
        )
        return (booster_predictions + forest_predictions + self._fit_predict_ridge(train)) / 3

    def _fit_predict_ridge(self, train: np.ndarray) -> np.ndarray:
        """Return the predictions for all rows of a kernel ridge model fitted to rows `train`."""
        features, targets = self._kernel_features[train], self._problem.targets[train]
        weighted = features.T * self._problem.weights[train]
        scatter = weighted @ features + _RIDGE_PENALTY * np.eye(features.shape[1], dtype=np.float32)
        scores = self._kernel_features @ np.linalg.solve(scatter, weighted @ targets)
        # Least squares on one-hot labels gives flatter scores as the number of classes grows.
        return apply_inverse_link(scores * np.float32(1 + 2.5 * np.log(targets.shape[1])))


def compute_weak_model_errors(
    problem: Subproblem, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield the absolute errors, of shape (n_rows,), of each of the `_WEAK_BOOSTERS`.

    The boosters are trained on soft labels, so they do not see any row's own label.
    """
    for parameters, max_training_rows in _WEAK_BOOSTERS:
        train = np.arange(min(len(problem.labels), max_training_rows))
        weights = problem.expected_weights[train] / problem.expected_weights[train].mean()
        booster = fit_booster(
            problem.data.take(train), problem.soft_labels[train], weights, parameters, rng
        )
        yield np.abs(problem.compute_errors(booster.predict(problem.data.bins)))


def predict_leaf_means(
    train_leaves: np.ndarray, values: np.ndarray, weights: np.ndarray, query_leaves: np.ndarray
) -> np.ndarray:
    """Return the weighted mean of `values` in each query row's leaf, averaged over the trees.

    The shapes are (n_trees, n_train) for `train_leaves`, (n_train, n_outputs) for `values`,
    (n_trees, n_queries) for `query_leaves` and (n_queries, n_outputs) for the result.
    """
    n_trees, n_queries = query_leaves.shape
    n_outputs = values.shape[1]
    lane_shape = make_vector_shape(n_outputs + 1)
    weighted = pad_rows(np.column_stack([values * weights[:, None], weights]), len(lane_shape))
    prediction_sums = aligned_zeros((n_queries, len(lane_shape)), np.float32)
    for tree_train_leaves, tree_query_leaves in zip(train_leaves, query_leaves, strict=True):
        leaf_sums = np.zeros((MAX_LEAVES, len(lane_shape)), np.float32)
        add_to_histogram(tree_train_leaves, weighted, leaf_sums, lane_shape)
        update_predictions(
            leaves=tree_query_leaves,
            leaf_values=leaf_sums / (leaf_sums[:, [n_outputs]] + np.float32(1e-9)),
            is_classification=False,
            predictions=prediction_sums,
            lane_shape=lane_shape,
        )
    return prediction_sums[:, :n_outputs] / n_trees
