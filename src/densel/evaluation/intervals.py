"""Confidence intervals for the paired difference between two methods' scores."""

import math
import warnings
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from densel.evaluation.experiment import Experiment, MethodScores

_MIN_FOLDS_FOR_VARIANCE = 3
"""With fewer folds, the variance between draws is estimated from repeated random subsets."""
_MIN_TOTAL_DRAWS = 4
"""The number of those random subsets, summed over the folds."""


@dataclass(frozen=True)
class PairedDifference:
    """A score difference on the same test rows. All arrays have shape (n_models, n_metrics)."""

    mean: np.ndarray
    test_variance: np.ndarray
    """The variance of one fold's difference that is due to the choice of test rows."""
    draw_variance: np.ndarray
    """The variance that is due to the choice of training rows."""
    standard_error: np.ndarray
    draw_dof: np.ndarray
    """The degrees of freedom of `draw_variance`."""
    test_dof: int
    """The degrees of freedom of `test_variance`."""

    @property
    def dof(self) -> np.ndarray:
        """The Welch-Satterthwaite degrees of freedom of `standard_error`."""
        total_variance = self.test_variance + self.draw_variance
        with warnings.catch_warnings(action="ignore"):
            combined_dof = total_variance**2 / (
                self.test_variance**2 / self.test_dof + self.draw_variance**2 / self.draw_dof
            )
        return np.where(total_variance > 0, combined_dof, self.draw_dof)

    @property
    def margin(self) -> np.ndarray:
        """The half-width of the 95% confidence interval."""
        return stdtrit(self.draw_dof, 0.975) * self.standard_error


def estimate_difference(
    method: MethodScores,
    reference: MethodScores,
    experiment: Experiment,
    variance_factor: float = 1,
) -> PairedDifference:
    """Return the score of `method` minus that of `reference`, with its uncertainty.

    With too few folds to estimate it directly, the variance between draws of `method` is assumed
    to be `variance_factor` times that of `method.random_baseline`.
    """
    splits = experiment.splitter.splits
    differences = np.mean(method.scores, axis=1) - np.mean(reference.scores, axis=1)
    fold_differences = differences[..., 0]
    n_folds = len(differences)
    with warnings.catch_warnings(action="ignore"):  # Undefined scores are NaN.
        test_variance = _estimate_test_variance(differences)
        mean = np.nanmean(fold_differences, axis=0)
        n_scored_folds = np.isfinite(fold_differences).sum(axis=0)
        if n_folds >= _MIN_FOLDS_FOR_VARIANCE:
            fold_variance = np.nanvar(fold_differences, axis=0, ddof=1)
            draw_variance = np.maximum(fold_variance - test_variance, 0)
            draw_dof = n_scored_folds - 1
        else:
            baseline = method.random_baseline or method
            inverse_draw_count = 1 / method.n_draws
            if reference is baseline:
                inverse_draw_count += 1 / reference.n_draws
            draw_variance = variance_factor * _estimate_draw_variance(baseline) * inverse_draw_count
            draw_dof = np.full(draw_variance.shape, n_folds * (baseline.n_draws - 1))
        # Splits that reuse test rows do not average out the noise of those rows.
        n_predictions = sum(len(block) for split in splits for block in split.test_blocks)
        inflated_test_variance = test_variance * n_predictions / experiment.splitter.n_test_rows
        standard_error = np.sqrt((inflated_test_variance + draw_variance) / n_scored_folds)
    return PairedDifference(
        mean=mean,
        test_variance=test_variance,
        draw_variance=draw_variance,
        standard_error=standard_error,
        draw_dof=draw_dof,
        test_dof=n_folds * (len(splits[0].test_blocks) - 1),
    )


def compute_min_draws(n_folds: int) -> int:
    """Return the number of random subsets per fold and size that `estimate_difference` needs."""
    return 1 if n_folds >= _MIN_FOLDS_FOR_VARIANCE else math.ceil(_MIN_TOTAL_DRAWS / n_folds)


def _estimate_test_variance(differences: np.ndarray) -> np.ndarray:
    """Return the variance of one fold's difference, from the variance between its test blocks.

    `differences` has shape (n_folds, n_models, n_metrics, 1 + n_blocks). Index 0 of the last axis
    is the whole test set, and is ignored.
    """
    block_differences = differences[..., 1:]
    n_scored_blocks = np.isfinite(block_differences).sum(axis=-1)
    variances = np.nanvar(block_differences, axis=-1, ddof=1) / n_scored_blocks
    return np.nan_to_num(np.nanmean(variances, axis=0))


def _estimate_draw_variance(baseline: MethodScores) -> np.ndarray:
    """Return the variance of a random subset's score between draws, net of the test variance."""
    deviations = np.concatenate(baseline.scores - np.mean(baseline.scores, axis=1, keepdims=True))
    mean_square = np.nanmean(np.square(deviations[..., 0]), axis=0)
    net_variance = np.maximum(mean_square - _estimate_test_variance(deviations), 0)
    return net_variance * baseline.n_draws / (baseline.n_draws - 1)
