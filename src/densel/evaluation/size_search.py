"""`smallest_size`: the smallest subset size that scores within a tolerance of all rows."""

import math
from numbers import Real
from typing import Any

import numpy as np

from densel.evaluation.curve_search import SIGNIFICANCE_LEVEL, SizeSearch
from densel.evaluation.experiment import (
    Experiment,
    MethodScores,
    make_full_subset,
    make_progress_bar,
)
from densel.evaluation.samplers import has_size_parameter, make_samplers
from densel.messages import select_wording
from densel.preprocessing.target import Task

_BASE_TEST_ROWS = 25_000
"""Sufficient for a tolerance of 0.01. The requirement grows with its inverse square."""
_RARE_CLASS_RATIO = 0.2
"""A class is rare if its size is below this fraction of the mean class size."""


class SmallestSize(int):
    """A row count that can be passed to a sampler as `size`, with the evidence for it.

    Attributes
    ----------
    loss : float
        The estimated loss of score relative to all rows.
    bound : float
        The upper bound on the expected loss, at 90% confidence.
    latest_loss : float or None
        The loss on the latest rows, if `X` has a date column and `times` was not passed.
    fits : float
        The total number of rows that the search trained on, as a multiple of the table's rows.
    description : str
        A text summary of the result, with one statement per line.
    """

    loss: float
    bound: float
    latest_loss: float | None = None
    fits: float
    description: str


def smallest_size(
    X: Any,
    y: Any,
    within: float = 0.01,
    estimator: Any = None,
    *,
    sampler: Any = None,
    scoring: Any = None,
    groups: Any = None,
    times: Any = None,
    time_format: str | None = None,
    sample_weight: Any = None,
    strata: Any = None,
    whole_groups: bool = False,
    cv: Any = None,
    task: Task = "auto",
    weighted: bool = False,
    n_rows: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool | None = None,
) -> SmallestSize:
    """Find the smallest subset size whose expected loss of score is at most `within`.

    The loss is relative to a model trained on all rows, and the bound holds with 90% confidence.

    Parameters
    ----------
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        The features. A sequence of strings is treated as one document per row.
    y : array-like of shape (n_samples,)
        Class labels or a continuous target.
    within : float, default=0.01
        The maximum loss, in the units of the score.
    estimator : estimator or str, default=None
        A scikit-learn estimator, or a model name that `evaluate` accepts. None means "booster".
    sampler : sampler or str, default=None
        A sampler that has a `size` parameter, or its method name. None means "representative".
    scoring : callable or str, default=None
        The metric. None means the first default metric of `evaluate`.
    groups : array-like of shape (n_samples,), default=None
        Group labels. No group is in both the training and the test set of a split.
    times : array-like of shape (n_samples,), default=None
        A number or a date for each row. The model is then tested only on later rows.
    time_format : str, default=None
        The strftime pattern of `times`, such as "%d/%m/%y", or "number" for plain numbers.
    sample_weight : array-like of shape (n_samples,) or str, default=None
        Row weights, or the name of their column. They are passed to the sampler, and used to
        train and score the model.
    strata : array-like, str or list of str, default=None
        Stratum labels or column names, passed to the sampler's `fit`.
    whole_groups : bool, default=False
        Whether subsets consist of whole `groups`.
    cv : int, cross-validation splitter or iterable of splits, default=None
        The splitting strategy. None means up to five stratified folds, depending on how many test
        rows `within` requires.
    task : {"auto", "classification", "regression"}, default="auto"
        The type of `y`. With "auto", it is inferred from `scoring`, `estimator` or `y`.
    weighted : bool, default=False
        Whether to train with the sampler's `sample_weight_`, and to set `weighted=True` on a
        sampler that is specified by name.
    n_rows : int, default=None
        The number of rows of the full table, if `X` is a random sample of it.
    n_jobs : int, default=None
        The number of threads for a sampler that is specified by name, and for the booster on
        large tables. None means 1, and -1 means all processors.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and a sampler or estimator whose own `random_state` is None.
    verbose : bool, default=None
        Whether to show a progress bar. None shows it only in a terminal.

    Returns
    -------
    int
        The number of rows. It is a subclass of int with the attributes `loss`, `bound`,
        `latest_loss`, `fits` and `description`.

    Raises
    ------
    ValueError
        If the upper bound on the loss exceeds `within` at every tested size.

    See Also
    --------
    evaluate : Cross-validate subsets of fixed sizes.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from densel import smallest_size
    >>> X, y = make_classification(3000, random_state=0)
    >>> size = smallest_size(X, y, within=0.03, estimator="linear", sampler="random")
    >>> size < 1000, size.bound <= 0.03
    (True, True)
    """
    if not (isinstance(within, Real) and 0 < within < math.inf):
        raise ValueError(f"within must be a positive number, such as 0.01; got {within!r}.")
    if y is None:
        raise ValueError(
            select_wording("smallest_size requires y; got y=None.", "--within requires --target.")
        )
    experiment = Experiment(
        X,
        y,
        estimators="booster" if estimator is None else estimator,
        scoring=scoring,
        groups=groups,
        whole_groups=whole_groups,
        times=times,
        time_format=time_format,
        sample_weight=sample_weight,
        strata=strata,
        cv=cv,
        task=task,
        weighted=weighted,
        n_jobs=n_jobs,
        random_state=random_state,
        test_rows=round(_BASE_TEST_ROWS * min(max(0.01 / within, 1), 10) ** 2),
    )
    samplers = make_samplers(sampler, experiment.table.task, weighted, n_jobs)
    if len(samplers) > 1 or len(experiment.models) > 1:
        raise ValueError(
            "smallest_size takes one sampler and one estimator; got "
            f"sampler={list(samplers)}, estimator={list(experiment.models)}."
        )
    sampler_name, sampler = next(iter(samplers.items()))
    if not has_size_parameter(sampler):
        raise ValueError(f"sampler must have a size parameter; got {sampler_name!r}.")
    n_samples = len(experiment.table.labels)
    n_rows = n_rows or n_samples
    if n_rows < n_samples:
        raise ValueError(f"n_rows is {n_rows:,}, but X has {n_samples:,} rows.")

    with make_progress_bar("Choosing a size", None, verbose) as progress_bar:
        search = SizeSearch(experiment, sampler, within, progress_bar)
        # If the full table may score much higher than the sample, the extrapolation is unreliable.
        # The search then finds a fraction of the sample, which is applied to the full table.
        is_scaled = n_rows > n_samples and search.estimate_max_gain(n_rows) > within / 2
        estimate = search.find_smallest_size(n_samples if is_scaled else n_rows)
    row_count = math.ceil(estimate.size * n_rows / n_samples) if is_scaled else estimate.size

    loss_text = (
        f"{estimate.loss:z.4f} in the {next(iter(experiment.models))} model's "
        f"{search.metric.title}, and at most {estimate.bound:z.4f} with "
        f"{1 - SIGNIFICANCE_LEVEL:.0%} confidence"
    )
    is_weighted = weighted or getattr(sampler, "weighted", False)
    class_sizes = np.bincount(experiment.table.labels)
    suggests_weights = (
        not is_weighted and class_sizes.min() < _RARE_CLASS_RATIO * class_sizes.mean()
    )
    if not estimate.bound <= within:  # The bound may be NaN.
        message = (
            f"No subset size scores within {within:g} of all rows at the required confidence. "
            f"Keeping {row_count / n_rows:.0%} loses {loss_text}. "
        )
        message += select_wording(
            "Increase within, or set the sampler's size.", "Increase --within, or use --size."
        )
        if suggests_weights:
            weights_argument = select_wording("weighted=True", "--weights COLUMN")
            message += (
                f" A class is rare: {weights_argument} oversamples it, which may allow a much "
                "smaller subset."
            )
        raise ValueError(message)

    size = SmallestSize(row_count)
    size.loss = estimate.loss
    size.bound = estimate.bound
    size.fits = search.n_rows_trained / n_samples
    lines = [
        f"{row_count:,} rows are the fewest found to score within {within:g} of all rows.",
        f"Their expected loss is {loss_text}.",
        experiment.splitter.description,
    ]
    if n_rows > n_samples:
        explanation = (
            "The model still learns from more, so the size is the share that was enough there."
            if is_scaled
            else "What the others would add is taken from the learning curve."
        )
        lines.append(f"Measured on a random {n_samples:,} of the {n_rows:,} rows. {explanation}")
    if temporal_holdout := experiment.make_temporal_holdout():
        time_column, holdout = temporal_holdout
        size.latest_loss = _measure_holdout_loss(holdout, sampler, estimate.size / n_samples)
        lines.append(
            f"The column {time_column!r} holds times, and that bound mixes past and future. On "
            f"the latest fifth of the rows, the same share loses {size.latest_loss:z.4f}. For a "
            f"bound on later rows, pass it as {select_wording('times', '--time')}."
        )
    if suggests_weights and 2 * row_count > n_rows:
        lines.append(
            f"A class is rare: {select_wording('weighted=True', '--weights COLUMN')} keeps more "
            "of its rows, and may need far fewer in all."
        )
    size.description = "\n".join(lines)
    return size


def _measure_holdout_loss(holdout: Experiment, sampler: Any, fraction: float) -> float:
    """Return the loss of a `fraction` of the training rows, in the single fold of `holdout`."""
    (fold,) = holdout.iter_folds()
    results = MethodScores("subset", fraction)
    subsets = [make_full_subset(fold), holdout.select_subset(sampler, fraction, fold)]
    holdout.score_subsets(results, fold, subsets)
    full_score, subset_score = results.scores[0][:, 0, 0, 0]
    metric = next(iter(holdout.metrics.values()))
    return float(metric.sign * (full_score - subset_score))
