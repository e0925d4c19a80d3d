"""`evaluate`: compare subsets with all rows, random subsets and a constant prediction."""

import warnings
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from tqdm import tqdm

from densel.base.sampler import SizeLimitError
from densel.evaluation.experiment import (
    Experiment,
    MethodScores,
    TrainingSubset,
    make_full_subset,
    make_progress_bar,
)
from densel.evaluation.fold import EvaluationFold
from densel.evaluation.intervals import compute_min_draws
from densel.evaluation.result import Evaluation
from densel.evaluation.samplers import has_size_parameter, make_samplers
from densel.preprocessing.target import Task

_CURVE_MULTIPLES = (0.5, 3, 9)
"""The learning curve is measured on random subsets of these multiples of each size."""
_MIN_CURVE_SIZE_RATIO = 1.6
"""A point within this factor of an existing size adds no information, and is skipped."""
_SMALL_SUBSET_FRACTION = 0.15
_SMALL_SUBSET_DRAWS = 3


def evaluate(
    X: Any,
    y: Any = None,
    *,
    samplers: Any = None,
    sizes: Any = (0.1,),
    estimators: Any = None,
    scoring: Any = None,
    groups: Any = None,
    cv: Any = None,
    random_state: Any = 0,
    times: Any = None,
    time_format: str | None = None,
    sample_weight: Any = None,
    strata: Any = None,
    whole_groups: bool = False,
    task: Task = "auto",
    weighted: bool = False,
    n_jobs: int | None = None,
    verbose: bool | None = None,
) -> Evaluation:
    """Cross-validate models that are trained on subsets of a table.

    Each subset is selected within each training fold, so neither the sampler nor the model sees
    the test rows. It is compared with three baselines: all training rows, a stratified random
    subset of the same size, and a constant prediction.

    Parameters
    ----------
    X : {array-like, DataFrame, sparse matrix} of shape (n_samples, n_features)
        The features. A sequence of strings is treated as one document per row.
    y : array-like of shape (n_samples,), default=None
        Class labels or a continuous target. If None, subsets are scored by the distance between
        their distribution and the table's.
    samplers : sampler, str, list or dict, default=None
        One or more samplers that set `sample_indices_`, or method names such as "random" and
        "cnn". The keys of a dict name the results. None means "representative".
    sizes : sequence of {float, int, dict, None}, default=(0.1,)
        Fractions of a training fold, row counts, or dicts of those by class. Each overrides the
        sampler's own `size`, except None. A sampler that has no `size` parameter runs once.
    estimators : estimator, str, list or dict, default=None
        One or more scikit-learn estimators or pipelines, or the names "booster" and "linear". The
        paper's classifiers are named "CART", "LDA", "QDA", "NB", "RBFN", "SVM" and "kNN". None
        means "booster" and "linear".
    scoring : callable, str, list or dict, default=None
        One or more metrics, of which the first is the headline. The defaults are "accuracy",
        "balanced_accuracy", "roc_auc" and "log_loss" for classification, "r2" and "rmse" for
        regression, and "mmd" without a target. The paper's indices "rr", "hdc" and "e" and any
        scikit-learn scorer are also accepted.
    groups : array-like of shape (n_samples,), default=None
        Group labels. No group is in both the training and the test set of a split. The same holds
        for duplicate rows, with or without `groups`.
    cv : int, cross-validation splitter or iterable of splits, default=None
        The splitting strategy. None means five stratified folds, of which only as many are run as
        it takes to test 20,000 rows.
    random_state : int, RandomState instance or None, default=0
        Seeds the folds, and every sampler or estimator whose own `random_state` is None.
    times : array-like of shape (n_samples,), default=None
        A number or a date for each row. Models are then tested only on later rows. If None, a date
        column in `X` triggers a second evaluation on the latest rows, stored as `latest`.
    time_format : str, default=None
        The strftime pattern of `times`, such as "%d/%m/%y", or "number" for plain numbers. If
        None, two plausible formats that give different splits raise a ValueError.
    sample_weight : array-like of shape (n_samples,) or str, default=None
        Row weights, or the name of their column. They are passed to the samplers, and used to
        train and score the models.
    strata : array-like, str or list of str, default=None
        Stratum labels or column names, passed to each sampler's `fit`. The random baseline
        ignores them.
    whole_groups : bool, default=False
        Whether the samplers and the random baseline select whole `groups`.
    task : {"auto", "classification", "regression"}, default="auto"
        The type of `y`. With "auto", it is inferred from `scoring`, `estimators` or `y`.
    weighted : bool, default=False
        Whether to train with each sampler's `sample_weight_`, and to set `weighted=True` on the
        samplers that are specified by name. The weights of a sampler that has `weighted=True` are
        always used.
    n_jobs : int, default=None
        The number of threads for samplers that are specified by name, and for the booster on
        large tables. None means 1, and -1 means all processors.
    verbose : bool, default=None
        Whether to show a progress bar. None shows it only in a terminal.

    Returns
    -------
    Evaluation
        The results. Print it for a text report, or use its `scores`, `summary` and `plot`.

    See Also
    --------
    smallest_size : Find the smallest subset size whose loss is within a tolerance.
    Evaluation : The attributes of the result.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from densel import evaluate
    >>> result = evaluate(*load_wine(return_X_y=True), sizes=[0.2], estimators="linear")
    >>> result.scores.method.unique().tolist()
    ['all', 'representative', 'random', 'constant']
    """
    experiment = Experiment(
        X,
        y,
        estimators=estimators,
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
    )
    named_samplers = make_samplers(samplers, experiment.table.task, weighted, n_jobs)
    sizes = _normalize_sizes(sizes, len(experiment.table.labels))
    result = _SamplerComparison(experiment, named_samplers, sizes, _CURVE_MULTIPLES).run(verbose)
    if temporal_holdout := experiment.make_temporal_holdout():
        result.time_column, holdout = temporal_holdout
        comparison = _SamplerComparison(holdout, named_samplers, sizes, curve_multiples=())
        result.latest = comparison.run(verbose)
    return result


class _SamplerComparison:
    """Accumulates the scores of the samplers and of their baselines, fold by fold."""

    def __init__(
        self,
        experiment: Experiment,
        samplers: dict[str, Any],
        sizes: list[Any],
        curve_multiples: tuple[float, ...],
    ) -> None:
        self.experiment = experiment
        self.curve_multiples = curve_multiples
        self.samplers = dict(samplers)
        # A sampler named "random" only configures the random baseline.
        self.balance = getattr(self.samplers.pop("random", None), "balance", False)
        self.full_baseline = MethodScores("all", 1.0)
        self.constant_baseline = MethodScores("constant", 0.0)
        self.sized_baselines = [MethodScores("random", size) for size in sizes if size is not None]
        self.extra_curve_points: list[MethodScores] = []
        self.methods: list[MethodScores] = []
        for name, sampler in self.samplers.items():
            is_sized = has_size_parameter(sampler)
            if is_sized:
                for baseline in self.sized_baselines:
                    self.methods.append(MethodScores(name, baseline.size, baseline))
            if not is_sized or None in sizes:
                self.methods.append(MethodScores(name, None, MethodScores("random", None)))
        if self.methods and all(method.size is None for method in self.methods):
            self.sized_baselines = []
        elif not self.methods and None in sizes:
            raise ValueError(f'The sampler "random" requires explicit sizes; got sizes={sizes!r}.')

    def run(self, verbose: bool | None) -> Evaluation:
        """Score every method on every fold, and return the summary."""
        with make_progress_bar("Evaluating", self.experiment.n_folds, verbose) as progress_bar:
            for fold in self.experiment.iter_folds():
                self._run_fold(fold, progress_bar)
        return Evaluation(self.experiment, self._list_results(), self._list_curve_points())

    def _run_fold(self, fold: EvaluationFold, progress_bar: tqdm) -> None:
        """Select each method's subset of `fold`, and score it and the baselines."""
        n_train = len(fold.train_indices)
        is_first_fold = not self.full_baseline.scores

        def score_subsets(results: MethodScores, subsets: list[TrainingSubset]) -> None:
            self.experiment.score_subsets(results, fold, subsets)
            progress_bar.update()

        progress_bar.total = self._count_steps()
        selections = self._select_subsets(fold, progress_bar)
        if is_first_fold:
            row_counts = [len(subset.indices) for _, subset in selections]
            fractions = _compute_curve_fractions(row_counts, n_train, self.curve_multiples)
            self.extra_curve_points = [MethodScores("random", fraction) for fraction in fractions]
            progress_bar.total = self._count_steps()

        score_subsets(self.full_baseline, [make_full_subset(fold)])
        score_subsets(self.constant_baseline, [TrainingSubset(np.arange(0))])
        for method, subset in selections:
            score_subsets(method, [subset])
            if method.size is None and method.random_baseline:
                baseline = method.random_baseline
                fraction = max(len(subset.indices), 1) / n_train
                score_subsets(baseline, self._draw_baseline_subsets(baseline, fraction, fold))
        for baseline in self.sized_baselines:
            score_subsets(baseline, self._draw_baseline_subsets(baseline, baseline.size, fold))
        for point in self.extra_curve_points:
            subset = self.experiment.draw_random_subset(point.size, fold, balance=self.balance)
            score_subsets(point, [subset])

    def _select_subsets(
        self, fold: EvaluationFold, progress_bar: tqdm
    ) -> list[tuple[MethodScores, TrainingSubset]]:
        """Run each sampler on `fold`. Drop one whose size limit is exceeded, unless it is last."""
        selections = []
        for method in list(self.methods):
            try:
                sampler = self.samplers[method.method]
                subset = self.experiment.select_subset(sampler, method.size, fold)
                selections.append((method, subset))
            except SizeLimitError as error:
                self.methods = [other for other in self.methods if other is not method]
                if not self.methods:
                    raise
                warnings.warn(f"Skipping {method.method}. {error}", stacklevel=5)
            progress_bar.update()
        return selections

    def _draw_baseline_subsets(
        self, baseline: MethodScores, size: Any, fold: EvaluationFold
    ) -> list[TrainingSubset]:
        """Return the random subsets of `baseline` in `fold`. The first fold fixes their number."""

        def draw_subset(draw_index: int) -> TrainingSubset:
            return self.experiment.draw_random_subset(
                size, fold, draw_index=draw_index, balance=self.balance
            )

        first_subset = draw_subset(0)
        if baseline.scores:
            n_draws = baseline.n_draws
        else:
            n_draws = compute_min_draws(self.experiment.n_folds)
            # Small subsets have the highest variance and the lowest cost, so several are averaged.
            if len(first_subset.indices) / len(fold.train_indices) < _SMALL_SUBSET_FRACTION:
                n_draws = max(n_draws, _SMALL_SUBSET_DRAWS)
        return [first_subset, *map(draw_subset, range(1, n_draws))]

    def _count_steps(self) -> int:
        """Return the number of selections and scorings in all folds, for the progress bar."""
        n_baselines = 2 + len(self._list_random_baselines()) + len(self.extra_curve_points)
        return self.experiment.n_folds * (2 * len(self.methods) + n_baselines)

    def _list_results(self) -> list[MethodScores]:
        """Return all scores in report order.

        That is the full baseline, then each size's methods and random baseline, then the baseline
        that predicts a constant.
        """
        results = [self.full_baseline]
        for baseline in self._list_random_baselines():
            results += [method for method in self.methods if method.random_baseline is baseline]
            results.append(baseline)
        return [*results, self.constant_baseline]

    def _list_curve_points(self) -> list[MethodScores]:
        """Return the random baselines that form the learning curve, without per-class sizes."""
        if not self.curve_multiples:
            return []
        points = self._list_random_baselines() + self.extra_curve_points
        return [point for point in points if not isinstance(point.size, dict)]

    def _list_random_baselines(self) -> list[MethodScores]:
        """Return the baselines of explicit sizes, then those that match a sampler's own size."""
        return self.sized_baselines + [
            method.random_baseline
            for method in self.methods
            if method.size is None and method.random_baseline
        ]


def _compute_curve_fractions(
    row_counts: list[int], n_rows: int, multiples: tuple[float, ...]
) -> list[float]:
    """Return the additional fractions of `n_rows` at which to measure the learning curve."""
    subset_fractions = [count / n_rows for count in row_counts if count]
    candidates = [fraction * multiple for fraction in subset_fractions for multiple in multiples]
    fractions: list[float] = []
    for candidate in sorted(candidates):
        log_ratios = np.log(np.divide([1.0, *subset_fractions, *fractions], candidate))
        if candidate < 1 and np.abs(log_ratios).min() > np.log(_MIN_CURVE_SIZE_RATIO):
            fractions.append(candidate)
    return fractions


def _normalize_sizes(sizes: Any, n_rows: int) -> list[Any]:
    """Return `sizes` as a list without duplicates. Raise ValueError if one exceeds `n_rows`."""
    if sizes is None or isinstance(sizes, Real | Mapping | str):
        sizes = [sizes]
    unique_sizes: list[Any] = []
    for size in sizes:
        if isinstance(size, Integral) and int(size) > n_rows:
            raise ValueError(f"The requested size is {size:,} rows, but the table has {n_rows:,}.")
        if size not in unique_sizes:
            unique_sizes.append(dict(size) if isinstance(size, Mapping) else size)
    if not unique_sizes:
        raise ValueError(f"sizes is empty; got {sizes!r}. Omit it to use the default.")
    return unique_sizes
