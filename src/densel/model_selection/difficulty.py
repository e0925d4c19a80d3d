"""Estimate how difficult each row is to predict, so that a split can balance it across parts."""

import numpy as np

from densel.algorithms.trees.ensembles import MAX_CLASSES
from densel.preprocessing.encoding import EncodedTable
from densel.representative.algebra import compute_kernel_features, reduce_dimensions
from densel.representative.embedding import FeatureEmbedding
from densel.representative.halving import normalize_points
from densel.representative.teacher import TargetScaler, Teacher, blend_with_ridge

# On a larger table, test scores vary too little to justify the time of fitting a teacher.
_MAX_TEACHER_ROWS = 200_000
# Up to this many rows, the teacher's soft labels are blended with those of ridge models.
_MAX_RIDGE_ROWS = 3000


def compute_difficulty(
    table: EncodedTable,
    groups: np.ndarray | None,
    embedding: FeatureEmbedding,
    random_state: np.random.RandomState,
) -> np.ndarray | None:
    """Return the per-row quantities that determine a test score, of shape (n_rows, n_columns).

    For regression, the columns are the teacher's out-of-fold squared error and the target. For
    classification, they are the label, whether the teacher is correct, and its probability of the
    true class. With too many rows or classes for a teacher, the only column is the target.
    Return None if `table` has no target.
    """
    n_rows = len(table.labels)
    if table.target is None and len(table.classes) == 1:
        return None
    if n_rows > _MAX_TEACHER_ROWS or len(table.classes) > MAX_CLASSES:
        if table.target is None:
            return table.labels[:, None].astype(np.float32)
        return TargetScaler(table).transform(table)

    targets = TargetScaler(table).transform(table)
    soft_labels = _predict_out_of_fold(table, targets, groups, embedding, random_state)
    if table.target is not None:
        squared_errors = np.square(targets - soft_labels)
        return np.hstack([normalize_points(squared_errors), normalize_points(targets) / 2])
    is_correct = soft_labels.argmax(axis=1) == table.labels
    true_class_probabilities = soft_labels[np.arange(n_rows), table.labels]
    return np.column_stack([table.labels, is_correct, true_class_probabilities]).astype(np.float32)


def _predict_out_of_fold(
    table: EncodedTable,
    targets: np.ndarray,
    groups: np.ndarray | None,
    embedding: FeatureEmbedding,
    random_state: np.random.RandomState,
) -> np.ndarray:
    """Return a cross-fitted teacher's predictions of `targets`, in the order of the table."""
    n_rows = len(table.labels)
    order = random_state.permutation(n_rows)
    values = embedding.densify(table.values[order])
    rng = np.random.default_rng(random_state.randint(2**31))
    weights = np.ones(n_rows, np.float32)
    # Models are tested on unseen groups, so the teacher's folds must consist of whole groups too.
    fold_groups = groups[order] if groups is not None and groups.max() >= 2 else None
    _, soft_labels = Teacher.cross_fit(
        values, embedding.category_counts, targets[order], weights, rng, groups=fold_groups
    )
    if n_rows <= _MAX_RIDGE_ROWS and fold_groups is None:
        points = reduce_dimensions(embedding.transform(values), rng)
        kernel_features = compute_kernel_features(points)
        soft_labels = blend_with_ridge(points, kernel_features, targets[order], soft_labels)
    return soft_labels[np.argsort(order)]
