"""Repair a split, so that its parts are non-empty, cover the classes and approach their sizes."""

import warnings
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from densel.sampling.coverage import ClassCoverage
from densel.sampling.frame import SamplingFrame
from densel.sampling.subset_sum import adjust_total

_MAX_RESIZING_SWEEPS = 10
_MAX_LISTED_CLASSES = 10


def complete_split(
    frame: SamplingFrame,
    parts: np.ndarray,
    counts: np.ndarray,
    random_state: np.random.RandomState,
) -> np.ndarray:
    """Return each row's part, after minimal changes to `parts` that meet these guarantees.

    Part 0 gets every class, and no part is empty. A later part gets every class that occurs in
    enough groups or rows, unless, without groups, that moves more than `sqrt(counts[part])` rows.
    """
    groups = frame.groups
    n_parts = len(counts)
    missing_counts = [len(frame.find_missing_classes(parts == p)) for p in range(n_parts)]
    if not any(missing_counts) and np.array_equal(np.bincount(parts, minlength=n_parts), counts):
        return parts
    coverage = ClassCoverage(frame, random_state)
    if groups is None:
        for part in range(n_parts):
            if part == 0 or missing_counts[part] <= np.sqrt(counts[part]):
                coverage.add_missing_classes(parts, part, n_parts)
        return parts

    group_parts = np.zeros_like(coverage.sizes)
    group_parts[groups] = parts
    for part in range(n_parts):
        coverage.add_missing_classes(group_parts, part, n_parts, may_grow=True)
    if not np.bincount(group_parts, minlength=n_parts).all():
        raise ValueError(
            f"The {len(group_parts):,} groups are too few to give each of {n_parts} parts some "
            "rows, and the first part every class."
        )
    for _ in range(_MAX_RESIZING_SWEEPS):
        pairs = combinations(range(n_parts), 2)
        changes = [_resize_pair(coverage, group_parts, p, counts, random_state) for p in pairs]
        if not any(changes):
            break
    return group_parts[groups]


def warn_of_missing_classes(
    frame: SamplingFrame, parts: np.ndarray, part_names: Sequence[str]
) -> None:
    """Issue a UserWarning for each part that has no row of some class."""
    for part, part_name in enumerate(part_names):
        missing = frame.find_missing_classes(parts == part)
        if missing:
            names = ", ".join(missing[:_MAX_LISTED_CLASSES])
            if len(missing) > _MAX_LISTED_CLASSES:
                names += f" and {len(missing) - _MAX_LISTED_CLASSES:,} more"
            units = "rows" if frame.groups is None else "groups"
            warnings.warn(
                f"{part_name} has no row of class {names}: there are too few {units}.", stacklevel=3
            )


def _resize_pair(
    coverage: ClassCoverage,
    parts: np.ndarray,
    pair: tuple[int, int],
    counts: np.ndarray,
    random_state: np.random.RandomState,
) -> bool:
    """Move groups between the two parts of `pair`, toward the ratio of their `counts`.

    `parts` has shape (n_groups,) and is updated in place. Return whether it changed.
    """
    first, second = pair
    in_pair = np.isin(parts, pair)
    target = round(coverage.sizes[in_pair].sum() * counts[first] / (counts[first] + counts[second]))
    error = abs(coverage.sizes[parts == first].sum() - target)
    if not error:
        return False
    had_class = coverage.count_units(parts, len(counts)) > 0
    cover = coverage.find_cover(parts == first) | coverage.find_cover(parts == second)
    # Fixing the groups in `cover` preserves the classes, but may exclude the best sizes.
    for movable in (in_pair, in_pair & ~cover):
        selected = parts == first
        adjust_total(coverage.sizes, selected, target, movable, random_state)
        new_parts = np.where(in_pair, np.where(selected, first, second), parts)
        keeps_classes = coverage.count_units(new_parts, len(counts))[had_class].all()
        if keeps_classes and abs(coverage.sizes[selected].sum() - target) < error:
            parts[:] = new_parts
            return True
    return False
