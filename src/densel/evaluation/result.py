"""`Evaluation`, the result of `evaluate`."""

from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.figure import Figure

from densel.evaluation.experiment import Experiment, MethodScores
from densel.evaluation.intervals import estimate_difference
from densel.evaluation.learning_curve import (
    compute_extrapolation_factor,
    estimate_equivalent_sizes,
    estimate_payback_fits,
)
from densel.report.text import ReportFormatter, format_evaluation
lazy from densel.report.plotting import create_panels, plot_learning_curve

_KEY_COLUMNS = ["method", "size", "model", "metric"]
_MAX_INTERPOLATION_RATIO = 5
"""The curve extends to all rows only if they are at most this multiple of the largest subset."""


class Evaluation:
    """The scores of subsets and of their baselines, as returned by `evaluate`.

    Print it for a text report. It is not meant to be constructed directly.

    Parameters
    ----------
    experiment : Experiment
        The splits, models and metrics that produced the scores.
    results : list of MethodScores
        The scores of each method and size. The first entry is for all rows, and the last is for
        the constant prediction.
    curve_points : list of MethodScores
        The scores of the random subsets that form the learning curve.

    Attributes
    ----------
    scores : DataFrame of shape (n_results * n_folds, 6)
        The columns are `method`, `size`, `model`, `metric`, `fold` and `score`. The methods are
        the samplers, "all" (size 1), "random" and "constant" (size 0). If a size was not
        specified as a number, `size` is the fraction of the rows that were selected.
    summary : DataFrame of shape (n_results, 22)
        One row per method, size, model and metric, with these further columns:

        - `rows` and `score`: the means over the folds.
        - `vs_random`, `vs_all` and `vs_constant`: the score minus that baseline's. The suffixes
          `_low` and `_high` give the ends of each 95% confidence interval.
        - `verdict`: "better", "worse" or "unclear", relative to the random baseline.
        - `worth`, `worth_low` and `worth_high`: the equivalent sample size, that is, the number
          of random rows with the same score.
        - `fit_seconds` and `select_seconds`: the mean training and selection times.
        - `payback_fits`: the number of fits after which the training time saved, relative to
          `worth` random rows, exceeds the selection time. It is infinite if that never happens.
    curve : DataFrame of shape (n_points, 5)
        The learning curve of random subsets, from which `worth` is interpolated. The columns are
        `model`, `metric`, `rows`, `score` and `fit_seconds`.
    headline : dict of str to str
        For each model, the first metric that is defined for it. A model with none is omitted.
    protocol : str
        A description of the train/test splits.
    latest : Evaluation or None
        The first model's scores on the latest fifth of the rows, after training on the earlier
        ones. It is set if `X` has a date column and neither `times` nor `cv` was passed.
    time_column : str or None
        The name of the date column that `latest` is split by.

    See Also
    --------
    evaluate : Cross-validate models that are trained on subsets of a table.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from densel import evaluate
    >>> result = evaluate(*load_wine(return_X_y=True), samplers="random", estimators="linear")
    >>> result.headline
    {'linear': 'accuracy'}
    >>> result.summary.shape
    (12, 22)
    """

    latest: Evaluation | None = None
    time_column: Any = None

    def __init__(
        self, experiment: Experiment, results: list[MethodScores], curve_points: list[MethodScores]
    ) -> None:
        self.protocol = experiment.splitter.description
        self._metrics = experiment.metrics
        pairs = pd.MultiIndex.from_product([experiment.models, experiment.metrics])
        self._model_metric_pairs = pairs.to_frame(index=False, name=["model", "metric"])
        self.curve = self._build_curve(results, curve_points)

        fold_frames, summary_frames = [], []
        for method in results:
            size = _get_reported_size(method, results)
            keys = self._model_metric_pairs.assign(method=method.method, size=size)[_KEY_COLUMNS]
            for fold_index, scores in enumerate(_compute_fold_scores(method)):
                fold_frames.append(keys.assign(fold=fold_index, score=scores))
            summary_frames.append(self._summarize_method(keys, method, results, experiment))
        # Samplers that select equally many rows share one random baseline.
        self.scores = pd.concat(fold_frames).drop_duplicates(
            [*_KEY_COLUMNS, "fold"], ignore_index=True
        )
        self.summary = pd.concat(summary_frames).drop_duplicates(_KEY_COLUMNS, ignore_index=True)

        full_scores = self.summary[self.summary.method == "all"].dropna(subset="score")
        first_metrics = full_scores.groupby("model", sort=False).metric.first()
        self.headline: dict[str, str] = first_metrics.to_dict()
        self.formatter = ReportFormatter(
            summary=self.summary,
            curve=self.curve,
            headline=self.headline,
            metrics=self._metrics,
            protocol=self.protocol,
        )

    def describe_unscored_models(self) -> str:
        """Explain which models have only NaN scores.

        Returns
        -------
        str
            One sentence per such model. It is empty if every model has a score.

        See Also
        --------
        evaluate : Its `scoring` parameter selects the metrics.
        """
        return " ".join(
            f"{model} cannot be scored by {', '.join(self._metrics)}: it gives no probabilities, "
            "or the test rows all have one target."
            for model in self._model_metric_pairs.model.unique()
            if model not in self.headline
        )

    def plot(self, model: str | None = None, metric: str | None = None, ax: Any = None) -> Figure:
        """Plot score against subset size, for the samplers and for random subsets.

        Parameters
        ----------
        model : str, default=None
            The model to plot. If None, each model gets a panel; with `ax`, only the first model
            is plotted.
        metric : str, default=None
            The metric to plot. If None, each model's headline metric is used.
        ax : matplotlib Axes, default=None
            The axes to draw on. If None, a new pyplot figure is created.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that contains the plot.
        """
        if not self.headline:
            raise ValueError(self.describe_unscored_models())
        if model is not None and model not in self.headline:
            raise ValueError(f"model must be one of {', '.join(self.headline)}; got {model!r}.")
        if metric is not None and metric not in self._metrics:
            raise ValueError(f"metric must be one of {', '.join(self._metrics)}; got {metric!r}.")
        models = list(self.headline) if model is None else [model]
        axes = create_panels(len(models)) if ax is None else [ax]
        for name, panel in zip(models, axes, strict=False):
            plot_learning_curve(self.formatter, name, metric or self.headline[name], panel)
        return axes[0].figure

    def __repr__(self) -> str:
        return format_evaluation(
            self.formatter,
            unscored_note=self.describe_unscored_models(),
            latest=self.latest.formatter if self.latest else None,
            time_column=self.time_column,
        )

    def _build_curve(
        self, results: list[MethodScores], curve_points: list[MethodScores]
    ) -> pd.DataFrame:
        """Return the `curve` attribute. Points of equal size are averaged."""
        full_baseline, *other_results = results
        max_subset_size = max(method.mean_row_count for method in curve_points + other_results)
        is_near_full = max_subset_size * _MAX_INTERPOLATION_RATIO >= full_baseline.mean_row_count
        if is_near_full or not curve_points:
            curve_points = [*curve_points, full_baseline]
        frames = [
            self._model_metric_pairs.assign(
                rows=point.mean_row_count,
                score=_compute_mean_scores(point),
                fit_seconds=self._compute_fit_seconds(point),
            )
            for point in curve_points
        ]
        return pd.concat(frames).groupby(["model", "metric", "rows"], as_index=False).mean()

    def _summarize_method(
        self,
        keys: pd.DataFrame,
        method: MethodScores,
        results: list[MethodScores],
        experiment: Experiment,
    ) -> pd.DataFrame:
        """Return the rows of `summary` for `method`, one per row of `keys`."""
        row_count = method.mean_row_count
        frame = keys.assign(rows=round(row_count), score=_compute_mean_scores(method))
        baselines = {"random": method.random_baseline, "all": results[0], "constant": results[-1]}
        is_subset = method is not results[0] and method is not results[-1]
        for name, baseline in baselines.items():
            mean = margin = np.array(np.nan)
            if baseline and is_subset:
                difference = estimate_difference(method, baseline, experiment)
                mean, margin = difference.mean.ravel(), difference.margin.ravel()
            frame[f"vs_{name}"] = mean
            frame[f"vs_{name}_low"] = mean - margin
            frame[f"vs_{name}_high"] = mean + margin

        # The gains over the random baseline are oriented so that positive is better.
        signs = np.array([[self._metrics[metric].sign] for metric in frame.metric])
        gains = signs * frame[["vs_random", "vs_random_low", "vs_random_high"]].to_numpy()
        gains[:, 1:].sort(axis=1)
        verdicts = np.select([gains[:, 1] > 0, gains[:, 2] < 0], ["better", "worse"], "unclear")
        frame["verdict"] = pd.Series(verdicts).where(frame.vs_random.notna())

        equivalent_sizes = np.full(gains.shape, np.nan)
        payback_fits = np.full(len(frame), np.nan)
        fit_seconds = self._compute_fit_seconds(method)
        select_seconds = float(np.mean(method.select_seconds))
        if method.random_baseline and row_count and not isinstance(method.size, dict):
            curves = self.curve.groupby(["model", "metric"])
            for index, pair in enumerate(zip(frame.model, frame.metric, strict=True)):
                curve = curves.get_group(pair)[["rows", "score", "fit_seconds"]]
                curve_sizes, curve_scores, curve_seconds = curve.to_numpy().T
                if len(curve_sizes) < 2:
                    continue
                equivalent_sizes[index] = estimate_equivalent_sizes(
                    curve_sizes, signs[index] * curve_scores, row_count, gains[index]
                )
                payback_fits[index] = estimate_payback_fits(
                    curve_sizes,
                    curve_seconds,
                    equivalent_size=equivalent_sizes[index, 0],
                    fit_seconds=fit_seconds[index],
                    select_seconds=select_seconds,
                )
        payback_fits[np.isfinite(payback_fits) & (verdicts != "better")] = np.inf
        frame[["worth", "worth_low", "worth_high"]] = equivalent_sizes.round()
        return frame.assign(
            fit_seconds=fit_seconds, select_seconds=select_seconds, payback_fits=payback_fits
        )

    def _compute_fit_seconds(self, method: MethodScores) -> np.ndarray:
        """Return the mean training times, of shape (n_models * n_metrics,)."""
        return np.mean(method.fit_seconds, axis=(0, 1)).repeat(len(self._metrics))


def estimate_full_table_gain(evaluation: Evaluation, model: str, n_rows: int) -> float:
    """Return the gain in the headline score of `model` from a training fold to `n_rows` rows.

    It is extrapolated from the largest curve point with at most a third of the fold's rows, and
    is 0 if there is no such point.
    """
    full_row = evaluation.formatter.get_summary_rows(model)[0]
    curve = evaluation.formatter.get_curve(model, full_row.metric)
    smaller_points = curve[3 * curve.rows <= full_row.rows]
    if smaller_points.empty:
        return 0.0
    point = smaller_points.iloc[-1]
    gain = evaluation.formatter.metrics[full_row.metric].sign * (full_row.score - point.score)
    return gain * compute_extrapolation_factor(point.rows, full_row.rows, n_rows)


def _compute_fold_scores(method: MethodScores) -> np.ndarray:
    """Return the scores averaged over the draws, of shape (n_folds, n_models * n_metrics)."""
    scores = np.mean(method.scores, axis=1)[..., 0]
    return scores.reshape(len(scores), -1)


def _compute_mean_scores(method: MethodScores) -> np.ndarray:
    """Return the mean over the folds, ignoring NaN, of shape (n_models * n_metrics,)."""
    return pd.DataFrame(_compute_fold_scores(method)).mean().to_numpy()


def _get_reported_size(method: MethodScores, results: list[MethodScores]) -> float:
    """Return the `size` of `method` if it is a number, and otherwise the fraction selected.

    A random baseline reports the fraction of the first sampler that it is compared with.
    """
    if method.size is not None and not isinstance(method.size, dict):
        return float(method.size)
    sampler_results = next((other for other in results if other.random_baseline is method), method)
    return round(sampler_results.mean_row_count / results[0].mean_row_count, 6)
