"""Build the sampling frame of a table from the parameters of `fit`."""

from typing import Any

import numpy as np

from densel.base.fit_params import (
    FitParams,
    encode_groups,
    encode_strata,
    make_required_mask,
    normalize_sample_weight,
)
from densel.messages import select_wording
from densel.preprocessing.containers import get_row_labels
from densel.preprocessing.encoding import EncodedTable
from densel.preprocessing.target import Target, infer_task_and_classes
from densel.sampling.frame import SamplingFrame
from densel.sources.data_source import DataSource


def build_sampling_frame(
    source: DataSource, fit_params: FitParams, task: str, n_selected: float
) -> SamplingFrame:
    """Validate `fit_params` against `source`, and return them encoded as a `SamplingFrame`.

    `task` and the subset size `n_selected` decide whether each extra target is continuous.
    """
    n_rows = int(source.class_sizes.sum())
    weights = strata = groups = None
    if fit_params.sample_weight is not None:
        weights = normalize_sample_weight(fit_params.sample_weight, n_rows)
    if fit_params.strata is not None:
        strata = encode_strata(fit_params.strata, n_rows)
    if fit_params.groups is not None:
        groups = encode_groups(fit_params.groups, n_rows)
    if strata is not None and groups is not None:
        _check_groups_within_strata(groups, strata, get_row_labels(fit_params.groups, n_rows))
    required = make_required_mask(() if fit_params.keep is None else fit_params.keep, n_rows)

    partition_targets = source.map_partitions(_get_target, required, None)
    label_slices, target_slices = zip(*partition_targets, strict=True)
    targets = [np.concatenate(target_slices)] if source.task == "regression" else []
    class_names = [[repr(label) for label in source.classes.tolist()]]
    for column in fit_params.extra_targets:
        target = Target(column, n_rows)
        target_task, classes = infer_task_and_classes([target.summarize(task)], task, n_selected)
        codes, values = target.encode(target_task, classes)
        if values is None:
            targets.append(codes)
            class_names.append([f"{label!r} of {target.description}" for label in classes.tolist()])
        else:
            targets.append(values)
    return SamplingFrame(
        labels=np.concatenate(label_slices),
        targets=targets,
        class_names=class_names,
        required=required,
        regions=np.zeros(n_rows, dtype=np.int8),
        weights=weights,
        strata=strata,
        groups=groups,
    )


def _get_target(
    partition: EncodedTable, row_values: Any, random_state: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the class codes of `partition`, and its continuous target or None."""
    return partition.labels, partition.target


def _check_groups_within_strata(groups: np.ndarray, strata: np.ndarray, row_labels: Any) -> None:
    """Raise ValueError if a group has rows in more than one stratum."""
    last_rows = np.empty(groups.max() + 1, dtype=np.int64)
    last_rows[groups] = np.arange(len(groups))
    is_inconsistent = strata != strata[last_rows][groups]
    if is_inconsistent.any():
        first_row = is_inconsistent.argmax()
        second_row = last_rows[groups[first_row]]
        raise ValueError(
            f"Rows {row_labels[first_row]} and {row_labels[second_row]} are of one group but of "
            "different strata, so whole groups cannot give each stratum its share. Stratify by a "
            "column that is constant within each group. If groups are numbered within each "
            f"stratum, add the stratum's column to {select_wording('groups', '--group')}."
        )
