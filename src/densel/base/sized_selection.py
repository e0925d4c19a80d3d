"""The steps that all selections with an exact size share: allocation, bounds and weights.

This module does not import scikit-learn, which takes half a second to load, so that
`densel reduce --method random` can use it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from densel.base.fit_params import FitParams
from densel.base.frame_builder import build_sampling_frame
from densel.base.selection_options import SelectionOptions
from densel.base.sizes import allocate_class_counts, compute_class_weights
from densel.base.summary import warn_missing_classes
from densel.base.validation import check_count, make_random_state
from densel.messages import select_wording
from densel.sampling.frame import SamplingFrame
from densel.sampling.result import SelectionResult
from densel.sampling.strata import check_implicit_minimum, compute_capacity
from densel.sources.data_source import DataSource
lazy from densel.base.typicality import find_regions


@dataclass(frozen=True)
class SelectionProblem:
    """The input of a `Solver`: the row count per class, the constraints and the random state."""

    class_counts: np.ndarray
    """The number of rows to select of each class, of shape (n_classes,).

    A weighted selection, or one with a `frame`, may match only their sum.
    """
    random_state: np.random.RandomState
    frame: SamplingFrame | None
    """None unless the user passed fit parameters, stratum bounds or several targets."""
    has_per_class_size: bool
    """Whether the user set each class's count, and not only the total."""


type Solver = Callable[[DataSource, SelectionProblem], SelectionResult]
"""Selects rows, in any order. Its weights are None, or need not be normalized."""


def select_sized_subset(
    source: DataSource, fit_params: FitParams, options: SelectionOptions, solve: Solver
) -> SelectionResult:
    """Allocate the subset size to the classes, let `solve` select rows, and weight them.

    The result's indices are sorted, and its weights have the mean 1.
    """
    fit_params = replace(
        fit_params, extra_targets=[*source.extra_targets, *fit_params.extra_targets]
    )
    problem = _build_problem(source, fit_params, options)
    result = _sort_result(solve(source, problem))
    weights = _compute_final_weights(result, source.class_sizes, problem.frame)
    if problem.frame is not None:
        selected_mask = np.zeros(len(problem.frame.labels), dtype=bool)
        selected_mask[result.indices] = True
        missing_classes = problem.frame.find_missing_classes(selected_mask)
        warn_missing_classes(options.sampler_name, missing_classes)
    return SelectionResult(result.indices, result.labels, weights)


def _build_problem(
    source: DataSource, fit_params: FitParams, options: SelectionOptions
) -> SelectionProblem:
    """Validate the parameters, and compute the class counts and the sampling frame."""
    options.check_compatible(fit_params)
    class_counts = allocate_class_counts(
        options.size, options.balance, source.class_sizes, source.classes, source.task
    )
    random_state = make_random_state(options.random_state)
    if not (fit_params or options.has_stratum_bounds):
        _check_weighted_has_target(source, options)
        return SelectionProblem(class_counts, random_state, None, options.has_per_class_size)

    n_selected = class_counts.sum()
    frame = build_sampling_frame(source, fit_params, options.task, n_selected)
    frame = _apply_stratum_bounds(frame, source, options, n_selected)
    if options.max_per_stratum is not None:
        capacity = compute_capacity(frame)
        if capacity < n_selected:
            class_counts = _allocate_capacity(source, options, capacity)
    if frame.required.any() and not options.weighted:
        seed = random_state.randint(2**31)
        if options.use_weights:
            regions = find_regions(source, frame, np.random.RandomState(seed))
        else:  # No weights will correct for atypical required rows, so treat all as typical.
            regions = np.ones_like(frame.regions)
        frame = replace(frame, regions=regions)
    return SelectionProblem(class_counts, random_state, frame, options.has_per_class_size)


def _check_weighted_has_target(source: DataSource, options: SelectionOptions) -> None:
    if options.weighted and source.task is None:
        parameter = select_wording("weighted=True", "--weights")
        alternatives = select_wording("y or sample_weight", "--target or --weighted-by")
        raise ValueError(
            f"{parameter} oversamples rows whose target is hard to predict, but there is no "
            f"target, so every weight would be 1. Pass {alternatives}."
        )


def _apply_stratum_bounds(
    frame: SamplingFrame, source: DataSource, options: SelectionOptions, n_selected: int
) -> SamplingFrame:
    """Validate `min_per_stratum` and `max_per_stratum`, and return `frame` with them set."""
    min_name = select_wording("min_per_stratum", "--min-per-stratum")
    max_name = select_wording("max_per_stratum", "--max-per-stratum")
    min_count = 1 if options.min_per_stratum is None else options.min_per_stratum
    max_count = np.inf if options.max_per_stratum is None else options.max_per_stratum
    check_count(min_name, min_count, 0)
    if options.max_per_stratum is not None:
        check_count(max_name, max_count, max(min_count, 1))
    has_strata = frame.strata is not None
    classes_are_strata = source.task == "classification" and frame.groups is None
    if options.has_stratum_bounds and not (has_strata or classes_are_strata):
        requirement = select_wording(
            "strata, or else a classification target and no groups",
            "--strata, or else a classification --target and no --group",
        )
        raise ValueError(f"{min_name} and {max_name} need {requirement}.")
    frame = replace(
        frame,
        min_per_stratum=min_count,
        max_per_stratum=max_count,
        covers_classes=has_strata or min_count > 0,
    )
    if has_strata and options.min_per_stratum is None and not options.weighted:
        check_implicit_minimum(frame, n_selected)
    return frame


def _allocate_capacity(source: DataSource, options: SelectionOptions, capacity: int) -> np.ndarray:
    """Return the class counts when `max_per_stratum` allows only `capacity` rows.

    Raise ValueError if `size` is a row count, since only a fraction may be lowered.
    """
    if isinstance(options.size, Integral):
        size, max_count = options.size, options.max_per_stratum
        raise ValueError(
            select_wording(
                f"size={size} is more than the {capacity:,} rows that max_per_stratum={max_count} "
                "allows. Pass a fraction, such as 1.0, to select that many.",
                f"--size {size} is more than the {capacity:,} rows that --max-per-stratum "
                f"{max_count} allows. Pass a percentage, such as 100%, to select that many.",
            )
        )
    return allocate_class_counts(capacity, False, source.class_sizes, source.classes, source.task)


def _sort_result(result: SelectionResult) -> SelectionResult:
    order = np.argsort(result.indices)
    return SelectionResult(
        indices=result.indices[order].astype(np.intp, copy=False),
        labels=result.labels[order],
        weights=None if result.weights is None else result.weights[order],
    )


def _compute_final_weights(
    result: SelectionResult, class_sizes: np.ndarray, frame: SamplingFrame | None
) -> np.ndarray:
    """Return weights with the mean 1, under which the subset has the table's class shares."""
    if frame is not None and result.weights is not None:
        return frame.calibrate_weights(result.indices, result.weights)
    class_counts = np.bincount(result.labels, minlength=len(class_sizes))
    weights = compute_class_weights(class_sizes, class_counts)[result.labels]
    if result.weights is not None:
        # Scale the solver's weights to the mean 1 in each class, so the class shares stay exact.
        class_scales = class_counts / np.bincount(result.labels, result.weights)
        weights *= result.weights * class_scales[result.labels]
    return weights
