"""A table with the folds, models and metrics on which its subsets are evaluated."""

import copy
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numba.core.event import install_timer
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier, is_regressor
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils import check_random_state
from tqdm import tqdm

from densel.base.fit_params import (
    FitParams,
    encode_groups,
    encode_strata,
    find_weight_columns,
    normalize_sample_weight,
)
from densel.base.sized_sampler import SizedSampler
from densel.evaluation.fold import EvaluationFold
from densel.evaluation.metrics import REGRESSION_METRICS, make_metrics
from densel.evaluation.models import clone_with_seed, make_models, run_model
from densel.evaluation.names import to_named_dict
from densel.messages import select_wording
from densel.model_selection.evaluation_folds import MIN_TEST_ROWS, EvaluationSplitter
from densel.model_selection.time_detection import find_time_feature
from densel.preprocessing.containers import as_array, as_pandas, as_table, get_dimensions, is_pandas
from densel.preprocessing.encoding import encode_table
from densel.preprocessing.text.time_readings import NUMBER_FORMAT
from densel.stratified.sampler import StratifiedSampler

_N_HASHED_WORD_FEATURES = 2**14


class TrainingSubset(NamedTuple):
    """A subset of a fold's training rows."""

    indices: np.ndarray
    """Indices into the training rows, not into the full table."""
    weights: np.ndarray | None = None
    select_seconds: float = 0.0


@dataclass
class MethodScores:
    """The results of one method at one size. Each list has one entry per fold."""

    method: str
    size: Any
    random_baseline: MethodScores | None = None
    """The random subsets that the method is compared with."""
    scores: list[Any] = field(default_factory=list)
    """Arrays of shape (n_draws, n_models, n_metrics, n_test_slices)."""
    fit_seconds: list[Any] = field(default_factory=list)
    """Arrays of shape (n_draws, n_models)."""
    row_counts: list[list[int]] = field(default_factory=list)
    """The size of each draw."""
    select_seconds: list[list[float]] = field(default_factory=list)
    """The selection time of each draw."""

    @property
    def n_draws(self) -> int:
        """The number of subsets per fold."""
        return len(self.scores[0])

    @property
    def mean_row_count(self) -> float:
        return float(np.mean(self.row_counts))


class Experiment:
    """The encoded table, splits, models and metrics of one evaluation.

    The parameters are those of `evaluate`. Without `cv`, folds are added until they cover
    `test_rows` test rows.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        estimators: Any = None,
        scoring: Any = None,
        groups: Any = None,
        whole_groups: bool = False,
        times: Any = None,
        time_format: str | None = None,
        sample_weight: Any = None,
        strata: Any = None,
        cv: Any = None,
        task: str = "auto",
        weighted: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
        test_rows: int = MIN_TEST_ROWS,
    ) -> None:
        n_rows = get_dimensions(X)[0]
        weight_columns = find_weight_columns(X, sample_weight)
        fit_params = FitParams(sample_weight=sample_weight, strata=strata, groups=groups)
        fit_params = fit_params.resolve_column_names(X)
        if whole_groups and groups is None:
            raise ValueError("whole_groups=True requires groups; got groups=None.")
        if time_format is not None and times is None:
            raise ValueError(
                f"time_format requires times; got time_format={time_format!r}, times=None."
            )
        documents = _as_documents(X)
        if documents is None:
            X = as_table(X)
            self._X = X = X.tocsr() if issparse(X) else X
        else:
            self._X = documents
            vectorizer = HashingVectorizer(n_features=_N_HASHED_WORD_FEATURES, alternate_sign=False)
            X = vectorizer.transform(documents)
        self._y = y
        self._weighted = weighted
        self._groups = fit_params.groups
        if task == "auto" and y is not None:
            task = _infer_task(estimators, scoring)
        if weight_columns:
            self._X = X = X.drop(columns=weight_columns)
        self.table = encode_table(X, y, task)

        self.row_params: dict[str, np.ndarray] = {}
        """The keyword arguments of a sampler's `fit`, each of shape (n_samples,)."""
        if sample_weight is not None:
            weights = normalize_sample_weight(fit_params.sample_weight, n_rows)
            self.row_params["sample_weight"] = weights
        if strata is not None:
            self.row_params["strata"] = encode_strata(fit_params.strata, n_rows)
        if whole_groups:
            self.row_params["groups"] = encode_groups(fit_params.groups, n_rows)
        if self.table.task == "classification" and len(self.table.classes) < 2:
            raise ValueError("The target has only one class, but evaluation requires at least two.")
        self.models = make_models(estimators, self.table.task, n_jobs)
        self.metrics = make_metrics(scoring, self.table, sample_weight is not None)
        self._random_state = check_random_state(random_state)
        self._make_splits(times, time_format, cv, test_rows)
        self._has_explicit_splits = times is not None or cv is not None

    @property
    def n_folds(self) -> int:
        return len(self.splitter.splits)

    def make_temporal_holdout(self) -> tuple[Any, Experiment] | None:
        """Return the name of a time column of `X`, and an experiment that tests the latest rows.

        The new experiment has one fold and only the first model. Return None if `times` or `cv`
        was passed, if there is no target or no time column, or if the latest rows cannot be scored.
        """
        if self._has_explicit_splits or not self.table.task:
            return None
        time_column = find_time_feature(self._X, self.table)
        if not time_column:
            return None
        column_name, times = time_column
        holdout = copy.copy(self)
        first_model_name = next(iter(self.models))
        holdout.models = {first_model_name: self.models[first_model_name]}
        try:
            holdout._make_splits(times, NUMBER_FORMAT, cv=None, test_rows=1)
        except ValueError as error:
            warnings.warn(
                f"The latest rows by column {column_name!r} are not scored. {error}", stacklevel=1
            )
            return None
        has_varying_target = np.ptp(next(holdout.iter_folds()).y_test) > 0
        return (column_name, holdout) if has_varying_target else None

    def iter_folds(self) -> Iterator[EvaluationFold]:
        """Yield the folds one at a time, since each holds a copy of the encoded table."""
        sample_weight = self.row_params.get("sample_weight")
        for split, seed in zip(self.splitter.splits, self._fold_seeds, strict=True):
            yield EvaluationFold(self._X, self._y, self.table, split, seed, sample_weight)

    def select_subset(self, sampler: Any, size: Any, fold: EvaluationFold) -> TrainingSubset:
        """Fit a clone of `sampler` on the training rows of `fold`, and return its selection.

        `size` overrides the sampler's own size, unless it is None.
        """
        sampler = clone_with_seed(sampler, fold.seed)
        sampler_name = type(sampler).__name__
        if size is not None:
            sampler.set_params(size=_clip_size(size, fold))
        if getattr(sampler, "task", None) == "auto" and self.table.task:
            sampler.set_params(task=self.table.task)
        X, y = fold.take_raw_rows(fold.train_indices)
        if fold.is_text:
            X = fold.train_table.values
        params = self._take_row_params(fold)
        if not isinstance(sampler, SizedSampler):
            params.pop("sample_weight", None)  # The models still receive these weights.
            if params:
                name = next(iter(params))
                unsupported = select_wording(name, "--strata" if name == "strata" else "--group")
                raise ValueError(f"{sampler_name} takes no {unsupported}.")
        # Compiling or loading kernels is a one-time cost, so it is excluded from the timing.
        compile_seconds: list[float] = []
        start_time = time.perf_counter()
        with (
            warnings.catch_warnings(action="ignore"),
            install_timer("numba:compiler_lock", compile_seconds.append),
        ):
            sampler.fit_resample(X, y, **params)
        select_seconds = time.perf_counter() - start_time - sum(compile_seconds)
        if not hasattr(sampler, "sample_indices_"):
            raise ValueError(
                f"{sampler_name} sets no sample_indices_. Only samplers that select existing rows "
                "can be evaluated."
            )
        return self._extract_subset(sampler, select_seconds)

    def draw_random_subset(
        self, size: Any, fold: EvaluationFold, *, draw_index: int = 0, balance: bool = False
    ) -> TrainingSubset:
        """Return a stratified random subset of the training rows, seeded by `draw_index`."""
        sampler = StratifiedSampler(
            size=_clip_size(size, fold), balance=balance, random_state=fold.seed + 1 + draw_index
        )
        fit_params = replace(FitParams(**self._take_row_params(fold)), strata=None)
        with warnings.catch_warnings(action="ignore"):  # The selected groups may lack a class.
            sampler.fit_encoded(fold.train_table, fit_params)
        return self._extract_subset(sampler, select_seconds=0.0)

    def score_subsets(
        self, results: MethodScores, fold: EvaluationFold, subsets: list[TrainingSubset]
    ) -> None:
        """Train every model on each of `subsets`, and append this fold's scores to `results`."""
        fit_seconds = np.empty((len(subsets), len(self.models)))
        scores = np.empty((*fit_seconds.shape, len(self.metrics), len(fold.test_slices)))
        for draw_index, (indices, weights, _) in enumerate(subsets):
            if weights is None and fold.train_weights is not None:
                weights = fold.train_weights[indices]
            for model_index, model in enumerate(self.models.values()):
                predictions = run_model(model, fold, indices, weights)
                fit_seconds[draw_index, model_index] = predictions.fit_seconds
                for metric_index, metric in enumerate(self.metrics.values()):
                    slice_scores = metric.compute(fold, indices, predictions)
                    scores[draw_index, model_index, metric_index] = slice_scores
        results.scores.append(scores)
        results.fit_seconds.append(fit_seconds)
        results.row_counts.append([len(subset.indices) for subset in subsets])
        results.select_seconds.append([subset.select_seconds for subset in subsets])

    def _make_splits(self, times: Any, time_format: str | None, cv: Any, test_rows: int) -> None:
        """Set `splitter`, and draw a seed for each of its folds."""
        self.splitter = EvaluationSplitter(
            self.table,
            groups=self._groups,
            times=times,
            time_format=time_format,
            cv=cv,
            X=self._X,
            y=self._y,
            random_state=self._random_state,
            min_test_rows=test_rows,
        )
        self._fold_seeds = self._random_state.randint(2**30, size=self.n_folds).tolist()

    def _take_row_params(self, fold: EvaluationFold) -> dict[str, Any]:
        """Return `row_params`, restricted to the training rows of `fold`."""
        return {name: values[fold.train_indices] for name, values in self.row_params.items()}

    def _extract_subset(self, sampler: Any, select_seconds: float) -> TrainingSubset:
        """Return the selection of a fitted `sampler`, with its weights if they are to be used."""
        is_weighted = self._weighted or getattr(sampler, "weighted", False)
        weights = getattr(sampler, "sample_weight_", None) if is_weighted else None
        return TrainingSubset(np.asarray(sampler.sample_indices_), weights, select_seconds)


def make_full_subset(fold: EvaluationFold) -> TrainingSubset:
    """Return the subset that consists of all training rows of `fold`."""
    return TrainingSubset(np.arange(len(fold.train_indices)))


def make_progress_bar(title: str, total: int | None, verbose: bool | None) -> tqdm:
    """Return a bar that appears after one second; if `verbose` is None, only in a terminal."""
    disable = None if verbose is None else not verbose
    return tqdm(desc=title, total=total, unit="step", disable=disable, leave=False, delay=1)


def _as_documents(X: Any) -> Any:
    """Return `X` as a Series or a 1-D array if it holds one string per row, and otherwise None."""
    if len(get_dimensions(X)[1]) != 1 or issparse(X):
        return None
    X = as_pandas(X)
    if not is_pandas(X):
        X = as_array(X)
    return X if X.ndim == 1 and all(isinstance(value, str) for value in X) else None


def _clip_size(size: Any, fold: EvaluationFold) -> Any:
    """Clip the row counts in `size`, which are valid for the full table, to the training rows."""
    if isinstance(size, Integral):
        return min(int(size), len(fold.train_indices))
    if not isinstance(size, dict):
        return size
    table = fold.train_table
    class_sizes = dict(zip(table.classes.tolist(), np.bincount(table.labels), strict=True))
    absent_classes = set(fold.full_table.classes.tolist()) - set(class_sizes)
    return {
        label: min(value, class_sizes.get(label, value)) if isinstance(value, Integral) else value
        for label, value in size.items()
        if label not in absent_classes
    }


def _infer_task(estimators: Any, scoring: Any) -> str:
    """Return the task that `estimators` or `scoring` implies, or "auto" if neither implies one."""
    if scoring is not None and to_named_dict(scoring, "scoring").keys() & REGRESSION_METRICS:
        return "regression"
    if estimators is not None:
        for estimator in to_named_dict(estimators, "estimators").values():
            if isinstance(estimator, BaseEstimator) and is_regressor(estimator):
                return "regression"
            if isinstance(estimator, BaseEstimator) and is_classifier(estimator):
                return "classification"
    return "auto"
