"""Groups of similar classes, each of which has its own teacher and is searched separately."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from densel.algorithms.trees.ensembles import MAX_CLASSES
from densel.preprocessing.encoding import EncodedTable
from densel.representative.balancing.importance import compute_importance_scores
from densel.representative.embedding import FeatureEmbedding
from densel.representative.parallel import ParallelMap
from densel.representative.regions import group_similar_classes
from densel.representative.teacher import TargetScaler, Teacher
from densel.sampling.stratification import split_indices_by_class


@dataclass(frozen=True)
class ClassGroup:
    """Up to `MAX_CLASSES` similar classes and their teacher. A continuous target is one class."""

    classes: np.ndarray
    """The ascending class codes."""
    teacher: Teacher
    target_scaler: TargetScaler


class TeacherFit(NamedTuple):
    """The fitted teachers, and their outputs for the rows on which they were fitted."""

    class_groups: list[ClassGroup]
    soft_labels: np.ndarray
    """The out-of-fold predictions within each row's group, of shape (n_rows, max_group_size)."""
    importance_scores: np.ndarray
    """Of shape (n_rows,)."""


def fit_teachers(
    table: EncodedTable,
    *,
    class_totals: np.ndarray,
    embedding: FeatureEmbedding,
    importance_floor: float,
    random_state: np.random.RandomState,
    parallel_map: ParallelMap,
) -> TeacherFit:
    """Group the classes of `table`, and cross-fit a teacher for each group.

    The total training weight of each class is proportional to `class_totals`, (n_classes,).
    """
    n_rows, n_classes = len(table.labels), len(class_totals)
    rows_by_class = split_indices_by_class(table.labels)
    class_sets = [np.arange(n_classes)]
    if n_classes > MAX_CLASSES:
        class_sets = group_similar_classes(embedding.embed(table.values), table.labels, MAX_CLASSES)
    rng = np.random.default_rng(random_state.randint(2**31))
    class_groups = []
    soft_labels = np.zeros((n_rows, max(map(len, class_sets))), np.float32)
    importance_scores = np.empty(n_rows)
    for classes in class_sets:
        rows = rng.permutation(np.concatenate([rows_by_class[code] for code in classes]))
        group_table = take_class_rows(table, rows, classes)
        weights = (class_totals[classes] / np.bincount(group_table.labels))[group_table.labels]
        weights = (weights / weights.mean()).astype(np.float32)
        target_scaler = TargetScaler(group_table)
        targets = target_scaler.transform(group_table)
        teacher, group_soft_labels = Teacher.cross_fit(
            values=embedding.densify(group_table.values),
            category_counts=embedding.category_counts,
            targets=targets,
            weights=weights,
            rng=rng,
            parallel_map=parallel_map,
        )
        soft_labels[rows, : len(classes)] = group_soft_labels
        residuals = targets - group_soft_labels
        importance_scores[rows] = compute_importance_scores(residuals, weights, importance_floor)
        class_groups.append(ClassGroup(classes, teacher, target_scaler))
    return TeacherFit(class_groups, soft_labels, importance_scores)


def take_class_rows(table: EncodedTable, rows: np.ndarray, classes: np.ndarray) -> EncodedTable:
    """Return `rows` of `table`, with their labels recoded as indices into the sorted `classes`."""
    subset = table.take(rows)
    return replace(
        subset, labels=classes.searchsorted(subset.labels), classes=table.classes[classes]
    )
