"""The measurements behind `densel reduce --report`. `densel.report` renders them."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from densel.base.fit_params import normalize_sample_weight
from densel.base.summary import SelectionSummary
from densel.cli.evaluation_setup import build_evaluated_samplers, build_evaluation_params
from densel.cli.loading import EvaluationData, load_evaluation_data
from densel.cli.options import ReduceOptions
from densel.evaluation.comparison import evaluate
from densel.evaluation.result import Evaluation, estimate_full_table_gain
from densel.registry import REGISTRY, SIZED_METHODS
from densel.report.column_profiles import compare_columns, sample_plotted_indices
from densel.report.fidelity import measure_fidelity
from densel.report.html_page import PageContent, RunDescription, render_page
from densel.report.plotting import COLOURS
from densel.tables.atomic import atomic_write
from densel.tables.reading import InputTable

_MAX_SAME_COUNT_FRACTION = 0.4
"""Up to this fraction of the rows, each training fold selects as many rows as were written."""


def write_report(
    path: Path,
    table: InputTable,
    summary: SelectionSummary,
    options: ReduceOptions,
    *,
    size: Any,
    models: dict[str, Any] | None,
    sample_weight: Any,
) -> None:
    """Measure the fidelity of the selection in `summary`, evaluate its method, and write the page.

    `size` is the size that the sampler was given, or None for its default. `sample_weight` is the
    --weighted-by column, or None.
    """
    data = load_evaluation_data(options, table)
    sample = (data.X, data.y)
    indices = summary.indices
    class_counts = _tabulate_class_counts(summary)
    subset_weights = summary.weights if options.is_weighted else None
    if sample_weight is not None:
        sample_weight = normalize_sample_weight(sample_weight, data.n_rows)
    fidelity = measure_fidelity(
        sample,
        ((table.drop_id_columns(X), y) for X, y in table) if table.is_streamed else [sample],
        n_rows=data.n_rows,
        selected_indices=indices,
        classes=class_counts.index.tolist(),
        subset_weights=subset_weights,
        sample_weight=sample_weight,
    )

    if subset_weights is not None and sample_weight is not None:
        # The charts show the table unweighted, so its weights are divided out of the subset's.
        subset_weights = subset_weights / np.maximum(sample_weight[indices], 1e-12)
    class_colours = dict(zip(class_counts.index, COLOURS, strict=False))
    plotted_indices = sample_plotted_indices(len(indices))
    column_comparisons = compare_columns(
        sample,
        subset=table.read_rows(indices[plotted_indices]),
        subset_weights=None if subset_weights is None else subset_weights[plotted_indices],
        class_colours=class_colours,
        fidelity=fidelity,
    )

    fold_size = _compute_fold_size(data, len(indices), class_counts, options.method, size)
    evaluation = _evaluate_method(data, fold_size, models, options)
    first_model = next(iter(evaluation.headline))
    run = RunDescription(
        input_name=options.input_paths[0].name,
        output_name=options.output_path.name,
        method=options.method,
        target=table.target,
        seed=options.seed,
        tolerance=options.tolerance,
        is_weighted=options.is_weighted,
        n_rows=data.n_rows,
        n_columns=data.X.shape[1],
        n_selected=len(indices),
        sampling_note=data.sampling_note,
    )
    content = PageContent(
        run=run,
        formatter=evaluation.formatter,
        latest_formatter=evaluation.latest.formatter if evaluation.latest else None,
        time_column=evaluation.time_column,
        uses_same_row_count=isinstance(fold_size, int),
        full_table_gain=estimate_full_table_gain(evaluation, first_model, data.n_rows),
        fidelity=fidelity,
        class_counts=class_counts,
        class_colours=class_colours,
        column_comparisons=column_comparisons,
    )
    page = render_page(content)
    with atomic_write(path) as temp_path:
        temp_path.write_text(page, encoding="utf-8", errors="replace")


def _tabulate_class_counts(summary: SelectionSummary) -> pd.DataFrame:
    """Return `n_rows` and `n_selected` by class, largest first. It is empty for other tasks."""
    if summary.task != "classification":
        return pd.DataFrame()
    counts = {"n_rows": summary.class_sizes, "n_selected": summary.class_counts}
    frame = pd.DataFrame(counts, index=summary.classes.tolist())
    return frame.sort_values("n_rows", ascending=False, kind="stable")


def _compute_fold_size(
    data: EvaluationData, n_selected: int, class_counts: pd.DataFrame, method: str, size: Any
) -> Any:
    """Return the size for each training fold, or None if `method` determines its own.

    It is `n_selected` if that is small enough for a fold, and otherwise the same fraction.
    """
    if method not in SIZED_METHODS or (method == "greedy" and size is None):
        return None
    if isinstance(size, Mapping):
        fractions = class_counts.n_selected / class_counts.n_rows
        return fractions[class_counts.index.isin(set(data.y))].to_dict()
    if n_selected <= _MAX_SAME_COUNT_FRACTION * data.X.shape[0]:
        return n_selected
    return n_selected / data.n_rows


def _evaluate_method(
    data: EvaluationData, fold_size: Any, models: dict[str, Any] | None, options: ReduceOptions
) -> Evaluation:
    """Evaluate `options.method`. Raise ValueError if any model has no score to display."""
    if issparse(data.X) and not REGISTRY[options.method].is_general_purpose:
        data = data._replace(X=data.X.toarray())
    evaluation = evaluate(
        **build_evaluation_params(data, options),
        estimators=models,
        samplers=build_evaluated_samplers([options.method], options),
        sizes=[fold_size],
    )
    for result in (evaluation, evaluation.latest):
        if result and (message := result.describe_unscored_models()):
            raise ValueError(message)
    return evaluation
