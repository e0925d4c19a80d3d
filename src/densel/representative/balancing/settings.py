"""The objectives' weights and the search effort, as functions of the subset's size."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class ObjectiveWeights:
    """The weight of each objective. `benchmarks/ablation.py` measures the benefit of each."""

    moments: float = 4
    """The target's mean and variance, and the distribution of the rows' difficulty."""
    columns: float = 0.06
    """The sums in each column's quantile bins or categories."""
    leaves: float = 0.6
    """The sums in the leaves of boosters that are trained on the subset."""
    words: float = 20
    """Each class's mean row, in a wide sparse table."""
    shape: float = 6
    """Each class's means, variances and kernel mean, in a tiny subset."""
    linear: float = 8
    """The gradient of a linear model."""
    kernel: float = 10
    """The gradient of a Gaussian kernel model."""
    covariance: float = 0.12
    """The features' means and covariances."""
    ranks: float = 0.8
    """The ranks of the rows' errors, within smooth regions."""
    neighbours: float = 16
    """The vote of the nearest selected rows."""
    forest: float = 8
    """The vote of the selected rows that share leaves of a random forest."""
    students: float = 9
    """The errors of a booster, a forest and a kernel model that are trained on the subset."""


OBJECTIVES = ObjectiveWeights()
# These objectives are the most expensive, and benefit small subsets the most.
_SMALL_SUBSET_OBJECTIVES = (
    "linear",
    "kernel",
    "covariance",
    "ranks",
    "neighbours",
    "forest",
    "students",
)
# Their weights decay to 0 between these subset sizes.
_SMALL_SUBSET_SIZE = 1500
_LARGE_SUBSET_SIZE = 5000
# Above this size a booster has little left to gain, so the effort per row decreases.
_SATURATION_SIZE = 50_000
# With more columns a round is expensive, so a small subset gets fewer rounds and fewer candidates.
_MAX_FULL_EFFORT_COLUMNS = 64
# Below this size trees learn little, so `shape` gradually replaces the tree-based objectives.
_TINY_SUBSET_SIZE = 300
# Each pair holds the value for a small subset, and the value for a large one.
_ROUND_COUNTS = 52, 9
_TREE_COUNTS = 1, 20
# Unequal weights add noise to everything that is not balanced, and a small subset has more noise.
_IMPORTANCE_FLOORS = 1.0, 0.4
_SMALL_SUBSET_REPLACEABLE_FRACTION = 0.3
_TYPICAL_COLUMN_COUNT = 40


@dataclass(frozen=True)
class SearchSettings:
    """The hyperparameters of the swap search."""

    objective_weights: ObjectiveWeights
    small_subset_factor: float
    """1 up to `_SMALL_SUBSET_SIZE`, decreasing to 0 at `_LARGE_SUBSET_SIZE`."""
    tiny_subset_factor: float
    """1 for an empty subset, decreasing to 0 at `_TINY_SUBSET_SIZE`."""
    candidates_per_sample: float
    """The number of candidate rows per selected row. More give almost no improvement."""
    n_rounds: int
    n_trees: int
    """The number of trees whose leaves are added as bins in each round."""
    replaceable_fraction: float
    """The fraction of the selected rows that a round may replace. Students train on the rest."""
    importance_floor: float
    """The `floor` of `compute_importance_scores`. A higher one gives more equal weights."""


def compute_search_settings(n_samples: int, n_columns: int) -> SearchSettings:
    """Return the settings for selecting `n_samples` rows from a table with `n_columns` columns.

    Every setting is continuous in both arguments, up to rounding.
    """
    log_size_range = np.log(_LARGE_SUBSET_SIZE / _SMALL_SUBSET_SIZE)
    small_factor = float(np.clip(np.log(_LARGE_SUBSET_SIZE / n_samples) / log_size_range, 0, 1))
    tiny_factor = max(1 - n_samples / _TINY_SUBSET_SIZE, 0)
    size_factor = float(np.clip(_SATURATION_SIZE / n_samples, 0.1, 1))
    width_ratio = float(np.clip(_MAX_FULL_EFFORT_COLUMNS / n_columns, 0.12, 1))
    width_factor = width_ratio ** (small_factor / 2)

    weights = {name: small_factor * getattr(OBJECTIVES, name) for name in _SMALL_SUBSET_OBJECTIVES}
    weights["shape"] = tiny_factor * OBJECTIVES.shape
    weights["moments"] = OBJECTIVES.moments
    for name in ("moments", "ranks", "forest", "students"):
        weights[name] *= 1 - tiny_factor

    small_effort = width_factor * small_factor
    large_effort = (1 - small_factor) * np.sqrt(size_factor)
    # A narrow table has fewer possible splits, and the user's own booster is cheaper to train.
    large_n_trees = _TREE_COUNTS[1] * np.clip(np.sqrt(n_columns / _TYPICAL_COLUMN_COUNT), 0.6, 1)
    n_trees = _TREE_COUNTS[0] * small_factor + large_n_trees * (1 - small_factor) * large_effort
    fixed_fraction = 1 - _SMALL_SUBSET_REPLACEABLE_FRACTION / width_factor**0.5
    small_floor, large_floor = _IMPORTANCE_FLOORS
    return SearchSettings(
        objective_weights=replace(OBJECTIVES, **weights),
        small_subset_factor=small_factor,
        tiny_subset_factor=tiny_factor,
        candidates_per_sample=24 * width_factor * np.sqrt(size_factor),
        n_rounds=round(_ROUND_COUNTS[0] * small_effort + _ROUND_COUNTS[1] * large_effort),
        n_trees=round(n_trees),
        replaceable_fraction=1 - fixed_fraction * small_factor**0.5,
        importance_floor=small_floor * small_factor + large_floor * (1 - small_factor),
    )
