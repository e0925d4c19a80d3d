"""The default model: LightGBM, with its leaf and round counts adapted to the training set."""

from typing import Any

import lightgbm
import numpy as np

_BASE_PARAMS = {
    "learning_rate": 0.1,
    "feature_fraction_bynode": 0.7,
    "deterministic": True,
    "force_row_wise": True,
    "verbose": -1,
}
_MIN_ROUNDS = 15
_MAX_ROUNDS = 150
"""The limit on the pilot run, in rounds at the final learning rate."""
_MAX_EXTRA_ROUNDS = 20
"""Added to the pilot's estimate: a lower learning rate on more rows converges later."""
_ROWS_PER_LEAF = 400
_PILOT_LEARNING_RATE_FACTOR = 3
"""The pilot run multiplies the learning rate by this factor, so it needs fewer rounds."""
_EARLY_STOPPING_ROUNDS = 5
_MAX_VALIDATION_ROWS = 20_000


def train_booster(
    X: Any,
    y: np.ndarray,
    sample_weight: np.ndarray | None,
    categorical_indices: list[int],
    validation_order: np.ndarray,
    params: dict[str, Any],
) -> lightgbm.Booster:
    """Estimate the number of rounds by early stopping in a pilot run, then train on all rows.

    The pilot run validates on the rows with the highest `validation_order`, of shape
    (n_samples,). `params` holds further LightGBM parameters, including the objective.
    """
    n_rows = len(y)
    # With LightGBM's default minimums, a small subset could never be split.
    min_leaf_size = np.clip(n_rows // 10, 2, 20)
    params = _BASE_PARAMS | params
    params |= {
        "num_leaves": np.clip(n_rows // _ROWS_PER_LEAF, 15, 255),
        "lambda_l2": np.clip(n_rows / 2000, 1, 5),  # Without it, a rare class's leaves diverge.
        "min_data_in_leaf": min_leaf_size,
        "min_data_per_group": np.clip(n_rows // 100, min_leaf_size, 100),
    }
    dataset = lightgbm.Dataset(
        X, y, weight=sample_weight, categorical_feature=categorical_indices, params=params
    )
    n_validation = min(max(n_rows // 5, 1), _MAX_VALIDATION_ROWS)
    sorted_indices = np.argsort(validation_order, kind="stable").tolist()
    pilot_train = dataset.subset(sorted_indices[:-n_validation])
    pilot_validation = dataset.subset(sorted_indices[-n_validation:])
    pilot = lightgbm.train(
        params | {"learning_rate": _PILOT_LEARNING_RATE_FACTOR * params["learning_rate"]},
        pilot_train,
        _MAX_ROUNDS // _PILOT_LEARNING_RATE_FACTOR,
        valid_sets=[pilot_validation],
        callbacks=[lightgbm.early_stopping(_EARLY_STOPPING_ROUNDS, verbose=False)],
    )
    n_rounds = _PILOT_LEARNING_RATE_FACTOR * pilot.best_iteration
    n_rounds += min(n_rounds, _MAX_EXTRA_ROUNDS)
    return lightgbm.train(params, dataset, max(n_rounds, _MIN_ROUNDS))
