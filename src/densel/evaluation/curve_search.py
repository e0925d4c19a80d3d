"""The search for the smallest size whose expected loss relative to all rows is tolerable."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit
from tqdm import tqdm

from densel.evaluation.experiment import Experiment, MethodScores, TrainingSubset, make_full_subset
from densel.evaluation.fold import EvaluationFold
from densel.evaluation.intervals import compute_min_draws, estimate_difference
from densel.evaluation.learning_curve import PowerLaw, compute_extrapolation_factor
from densel.sampling.strata import compute_min_total

SIGNIFICANCE_LEVEL = 0.1
"""The probability that the expected loss exceeds its upper bound."""
_TRAINING_BUDGET = 10
"""The limit on the total number of rows trained on, as a multiple of the table's rows."""
_MIN_SIZE = 50
_MAX_TRIALS = 4
_MAX_SAMPLER_RUNS = 6
"""After this many runs of the sampler, a size that has passed is not refined further."""
_SIZE_STEP = 4
"""The ratio between consecutive sizes of the learning curve, and the limit between trials."""
_MIN_SIZE_RATIO = 1.2
"""A candidate must differ by at least this factor from the sizes that passed or failed."""
_INITIAL_EFFICIENCY = 1.5
"""The number of random rows that one selected row is assumed to equal, for the first trial."""
_INITIAL_WEIGHTED_EFFICIENCY = 4
_SLACK_THRESHOLD = 0.9
"""If a trial's bound is below this fraction of the tolerance, the size is at least halved."""
_TARGET_FRACTION = 0.95
"""Trials target this fraction of the tolerance, so that most of them pass."""


@dataclass(frozen=True)
class LossEstimate:
    """The loss of `size` rows relative to all rows, for the first model and the first metric."""

    size: int
    loss: float
    bound: float
    """The upper end of the one-sided confidence interval of the expected loss."""

    @property
    def margin(self) -> float:
        return self.bound - self.loss


class SizeSearch:
    """Fits the learning curve of random subsets, and tests the sampler at the sizes it predicts.

    The constructor scores all training rows and measures the curve.
    """

    def __init__(
        self, experiment: Experiment, sampler: Any, tolerance: float, progress_bar: tqdm
    ) -> None:
        self.experiment = experiment
        self.sampler = sampler
        self.tolerance = tolerance
        self.progress_bar = progress_bar
        self.n_rows_trained = 0
        metric_name, self.metric = next(iter(experiment.metrics.items()))
        self.min_size = max(
            _MIN_SIZE, 2 * len(experiment.table.classes), self._compute_min_stratified_size()
        )
        self.train_sizes = [len(split.train_indices) for split in experiment.splitter.splits]

        self.full_baseline = MethodScores("all", 1.0)
        for fold in experiment.iter_folds():
            self._score_subsets(self.full_baseline, fold, [make_full_subset(fold)])
        n_scored_folds = np.isfinite(np.array(self.full_baseline.scores)[:, 0, 0, 0, 0]).sum()
        if n_scored_folds < min(3, experiment.n_folds):
            raise ValueError(
                f"The metric {metric_name} is defined in only {n_scored_folds} of "
                f"{experiment.n_folds} folds: the model gives no probabilities, or a class is too "
                "rare."
            )
        self.curve = [self._score_random_subsets(1 / _SIZE_STEP, n_draws=1)]
        n_draws = compute_min_draws(experiment.n_folds)
        while len(self.curve) < 2 or self._should_extend_curve():
            self.curve.append(self._score_random_subsets(self.curve[-1].size / _SIZE_STEP, n_draws))

    def find_smallest_size(self, n_rows: int) -> LossEstimate:
        """Return the smallest tested size whose loss relative to `n_rows` rows is tolerable.

        If no trial passes, return the estimate for the size of the largest training fold.
        """
        points = [self._estimate_loss(point, n_rows) for point in self.curve]
        law = PowerLaw.fit(
            n_rows,
            sizes=np.array([point.size for point in points], dtype=float),
            losses=np.array([point.loss for point in points]),
            noise=max(points[0].margin, 1e-3 * self.tolerance),
        )
        nearest_point = min(points, key=lambda point: abs(point.bound - self.tolerance))
        is_weighted = getattr(self.sampler, "weighted", False)
        efficiency = _INITIAL_WEIGHTED_EFFICIENCY if is_weighted else _INITIAL_EFFICIENCY
        size = self._predict_random_size(law, nearest_point) / efficiency
        max_size = max(self.train_sizes)
        failed_size = 0.0
        best: LossEstimate | None = None
        for trial_index in range(_MAX_TRIALS):
            size = min(math.ceil(max(size, self.min_size, failed_size * _MIN_SIZE_RATIO)), max_size)
            trial_cost = sum(size for train_size in self.train_sizes if size < train_size)
            budget = _TRAINING_BUDGET * len(self.experiment.table.labels)
            if self.n_rows_trained + trial_cost > budget:
                break
            n_runs = trial_index * self.experiment.n_folds
            if best and (size * _MIN_SIZE_RATIO > best.size or n_runs >= _MAX_SAMPLER_RUNS):
                break
            results = self._score_sampler(size)
            estimate = self._estimate_loss(results, n_rows)
            if estimate.bound <= self.tolerance:
                best = estimate
            elif size == max_size:
                return estimate
            else:
                failed_size = size
            size *= self._compute_size_factor(law, estimate, self._compute_fold_loss(results))
            if best and failed_size and not failed_size < size < best.size:
                size = math.sqrt(failed_size * best.size)
        return best or self._estimate_loss(self._score_sampler(max_size), n_rows)

    def estimate_max_gain(self, n_rows: int) -> float:
        """Return an upper bound on the score gain of `n_rows` rows over a training fold."""
        return self._estimate_loss(self.full_baseline, n_rows).bound

    def _compute_min_stratified_size(self) -> int:
        """Return the smallest size that the sampler's `min_per_stratum` allows."""
        row_params = self.experiment.row_params
        strata = row_params.get("strata", self.experiment.table.labels)
        min_count = getattr(self.sampler, "min_per_stratum", None)
        # With None, an unweighted sampler checks the implicit minimum of explicit strata.
        is_checked = "strata" in row_params and not getattr(self.sampler, "weighted", False)
        if min_count is None and not is_checked:
            min_count = 1
        return compute_min_total(np.bincount(strata), min_count)

    def _compute_size_factor(
        self, law: PowerLaw, estimate: LossEstimate, fold_loss: float
    ) -> float:
        """Return the ratio of the next trial's size to that of `estimate`.

        The sampler's learning curve is assumed to be `law`, shifted along the log size axis.
        """
        has_passed = estimate.bound <= self.tolerance
        # A subset that scores like the whole training fold gives only a lower bound on that shift.
        if law.scale <= 0 or (has_passed and fold_loss < estimate.margin / 2):
            return 1 / _SIZE_STEP if has_passed else _SIZE_STEP
        ratio = self._predict_random_size(law, estimate) / law.estimate_size(estimate.loss)
        factor = float(np.clip(ratio, 1 / _SIZE_STEP, _SIZE_STEP))
        # The sampler's curve is often flatter than `law`, so slack justifies a larger step.
        return min(factor, 0.5) if estimate.bound < _SLACK_THRESHOLD * self.tolerance else factor

    def _predict_random_size(self, law: PowerLaw, estimate: LossEstimate) -> float:
        """Return the random subset size that would just pass, with the margin of `estimate`."""
        margin = min(estimate.margin, 0.6 * self.tolerance)
        return law.estimate_size(_TARGET_FRACTION * self.tolerance - margin)

    def _should_extend_curve(self) -> bool:
        """Return whether the smallest curve point is tolerable and a smaller one is feasible."""
        last_point = self.curve[-1]
        return (
            self._compute_relative_loss(last_point) < 1
            and last_point.mean_row_count >= _SIZE_STEP * self.min_size
        )

    def _compute_relative_loss(self, results: MethodScores) -> float:
        """Return the fold loss as a multiple of the tolerance, and at least `1 / _SIZE_STEP`."""
        return max(self._compute_fold_loss(results) / self.tolerance, 1 / _SIZE_STEP)

    def _compute_fold_loss(self, results: MethodScores) -> float:
        """Return the mean loss of `results` relative to all training rows of the same folds."""
        differences = np.mean(self.full_baseline.scores, axis=1) - np.mean(results.scores, axis=1)
        return self.metric.sign * float(np.nanmean(differences[:, 0, 0, 0]))

    def _score_random_subsets(self, fraction: float, n_draws: int) -> MethodScores:
        """Score `n_draws` random subsets of each fold, of this `fraction` of its training rows."""
        results = MethodScores("random", fraction)
        for fold in self.experiment.iter_folds():
            subsets = [
                self.experiment.draw_random_subset(fraction, fold, draw_index=draw_index)
                for draw_index in range(n_draws)
            ]
            self._score_subsets(results, fold, subsets)
        return results

    def _score_sampler(self, size: int) -> MethodScores:
        """Score the sampler at the absolute `size`, so that it behaves as in the final run."""
        results = MethodScores("subset", size)
        for fold_index, fold in enumerate(self.experiment.iter_folds()):
            if size < len(fold.train_indices):
                subset = self.experiment.select_subset(self.sampler, size, fold)
                self._score_subsets(results, fold, [subset])
            else:
                results.scores.append(self.full_baseline.scores[fold_index])
                results.row_counts.append([size])
        return results

    def _score_subsets(
        self, results: MethodScores, fold: EvaluationFold, subsets: list[TrainingSubset]
    ) -> None:
        """Append the scores of `subsets` to `results`, and charge their rows to the budget."""
        self.experiment.score_subsets(results, fold, subsets)
        self.n_rows_trained += sum(len(subset.indices) for subset in subsets)
        self.progress_bar.update()

    def _estimate_loss(self, results: MethodScores, n_rows: int) -> LossEstimate:
        """Return the loss of `results` relative to `n_rows` rows, with its upper bound."""
        # A subset at the tolerance is assumed to vary like random subsets with the same loss.
        nearest_point = min(
            self.curve[1:], key=lambda point: abs(math.log(self._compute_relative_loss(point)))
        )
        difference = estimate_difference(
            replace(results, random_baseline=nearest_point),
            self._extrapolate_full_scores(n_rows),
            self.experiment,
            variance_factor=1 / self._compute_relative_loss(nearest_point),
        )
        loss = -self.metric.sign * float(difference.mean[0, 0])
        t_quantile = stdtrit(difference.dof[0, 0], 1 - SIGNIFICANCE_LEVEL)
        margin = float(t_quantile * difference.standard_error[0, 0])
        if self.metric.is_proportion:
            # Zero disagreements in n test rows bound their rate only by -log(alpha) / n.
            margin = max(
                margin, -math.log(SIGNIFICANCE_LEVEL) / self.experiment.splitter.n_test_rows
            )
        return LossEstimate(round(results.mean_row_count), loss, loss + margin)

    def _extrapolate_full_scores(self, n_rows: int) -> MethodScores:
        """Return the scores of `n_rows` rows, extrapolated from the smaller training folds."""
        if self._compute_fold_loss(self.curve[0]) <= 0:
            return self.full_baseline
        full_scores = np.array(self.full_baseline.scores)
        quarter_scores = np.array(self.curve[0].scores)
        factors = [
            compute_extrapolation_factor(train_size / _SIZE_STEP, train_size, n_rows)
            for train_size in self.train_sizes
        ]
        gains = np.einsum("f,f...->f...", factors, full_scores - quarter_scores)
        return replace(self.full_baseline, scores=list(full_scores + gains))
