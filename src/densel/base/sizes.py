"""Interpret the `size` parameter: the number of rows to select, in total and per class."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np

from densel.messages import select_wording
from densel.preprocessing.encoding import EncodedTable
from densel.sampling.allocation import allocate_counts

Size = float | int | Mapping[Any, float | int]


def compute_class_counts(size: Size, table: EncodedTable) -> np.ndarray:
    """Return `allocate_class_counts` for the classes of `table`, without balancing."""
    return allocate_class_counts(size, False, np.bincount(table.labels), table.classes, table.task)


def compute_subset_size(size: Size, balance: bool, n_rows: int) -> float:
    """Return the `n_selected` argument of `infer_task_and_classes`: infinity if it is per class."""
    if balance or isinstance(size, Mapping):
        return np.inf
    return _resolve_row_count(size, n_rows, "the table")


def allocate_class_counts(
    size: Size, balance: bool, class_sizes: np.ndarray, classes: np.ndarray, task: str | None
) -> np.ndarray:
    """Return the number of rows to select of each class c, from 1 to `class_sizes[c]`.

    A float `size` is a fraction of the rows, and an integer is a row count. Either is allocated in
    proportion to `class_sizes`, or equally if `balance` is set. A dict maps a label to a fraction
    or a count, and every row of a class that it omits is selected.
    """
    if task != "classification" and (balance or isinstance(size, Mapping)):
        parameters = select_wording(
            "balance=True and a per-class size", "--balance and a per-class --size"
        )
        reason = "there is no target"
        if task is not None:
            reason = f"the target is continuous (see {select_wording('task', '--task')})"
        raise ValueError(f"{parameters} need classes, but {reason}.")
    if isinstance(size, Mapping):
        if balance:
            raise ValueError(
                select_wording(
                    f"Pass either balance=True or a per-class size, not both; got size={size!r}.",
                    "Pass either --balance or a per-class --size, not both.",
                )
            )
        return _resolve_per_class_size(size, class_sizes, classes)

    n_classes = len(class_sizes)
    n_selected = _resolve_row_count(size, int(class_sizes.sum()), "the table")
    if isinstance(size, Integral) and n_selected < n_classes:
        advice = select_wording('set task="regression"', "pass --task regression")
        raise ValueError(
            f"{_format_size(size)} is too small to keep a row of each of the {n_classes} classes. "
            f"If the target is continuous, {advice}."
        )
    n_selected = max(n_selected, n_classes)
    if balance:
        return _allocate_equally(class_sizes, n_selected)
    return allocate_counts(class_sizes, n_selected)


def compute_class_weights(class_sizes: np.ndarray, class_counts: np.ndarray) -> np.ndarray:
    """Return each class's weight, which restores its share. The selected rows' mean weight is 1."""
    return class_sizes / class_counts * (class_counts.sum() / class_sizes.sum())


def _resolve_per_class_size(
    size: Mapping[Any, float | int], class_sizes: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    labels = classes.tolist()
    class_counts = class_sizes.copy()
    for label, class_size in size.items():
        if label not in labels:
            raise ValueError(
                f"{select_wording('size', '--size')} names the class {label!r}, but the classes "
                f"are {labels}."
            )
        code = labels.index(label)
        n_rows = int(class_sizes[code])
        class_counts[code] = _resolve_row_count(class_size, n_rows, f"class {label!r}")
    return class_counts


def _allocate_equally(class_sizes: np.ndarray, n_selected: int) -> np.ndarray:
    """Return equal counts, capped at `class_sizes`. The largest classes get the remainder."""
    order = np.argsort(class_sizes, kind="stable")[::-1]
    class_counts = np.empty_like(class_sizes)
    class_counts[order] = allocate_counts(np.ones(len(order)), n_selected, class_sizes[order])
    return class_counts


def _resolve_row_count(size: Any, n_rows: int, description: str) -> int:
    """Convert a fraction or a count of `n_rows` to a count. `description` names those rows."""
    if isinstance(size, Integral):
        if int(size) > n_rows:
            raise ValueError(
                f"{_format_size(size)} exceeds the number of rows: {description} has {n_rows:,}."
            )
        if int(size) >= 1 and not isinstance(size, bool):
            return int(size)
    elif isinstance(size, Real) and 0 < float(size) <= 1:
        return max(round(float(size) * n_rows), 1)
    raise ValueError(
        f"{select_wording('size', '--size')} must be a fraction in (0, 1], a positive integer, or "
        f"one of those for each class, not {size!r}."
    )


def _format_size(size: Any) -> str:
    return select_wording(f"size={size}", f"--size {size}")
