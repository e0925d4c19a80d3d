"""The distance between the joint distributions of a subset and of its table."""

from typing import Any

import numpy as np
from sklearn.metrics import euclidean_distances

_N_FREQUENCIES = 256
_BANDWIDTH_SAMPLE_ROWS = 500
_CHUNK_ROWS = 4096


class MaximumMeanDiscrepancy:
    """The MMD from the rows of `X` under a Gaussian kernel, by random Fourier features.

    The kernel's `bandwidth` is the median distance between two distinct rows.
    """

    def __init__(self, X: Any, seed: int) -> None:
        rng = np.random.default_rng(seed)
        n_rows, n_features = X.shape
        distances = euclidean_distances(X[rng.permutation(n_rows)[:_BANDWIDTH_SAMPLE_ROWS]])
        self.bandwidth = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        frequencies = rng.standard_normal((n_features, _N_FREQUENCIES), np.float32)
        self._frequencies = frequencies / self.bandwidth
        self._X = X
        self._full_embedding = self._compute_mean_embedding(X)

    def compute_distance(self, indices: np.ndarray) -> float:
        """Return the MMD between the rows at `indices` and all rows.

        Empty `indices` denote the constant baseline, which is represented by the mean row.
        """
        points = self._X[indices] if len(indices) else self._X.mean(axis=0)[None]
        difference = self._compute_mean_embedding(points) - self._full_embedding
        return float(np.linalg.norm(difference) / np.sqrt(_N_FREQUENCIES))

    def _compute_mean_embedding(self, points: Any) -> np.ndarray:
        """Return the mean cosine and sine features of `points`, of shape (2, n_frequencies)."""
        sums = np.zeros((2, _N_FREQUENCIES))
        for start in range(0, points.shape[0], _CHUNK_ROWS):
            phases = points[start : start + _CHUNK_ROWS] @ self._frequencies
            sums[0] += np.cos(phases).sum(axis=0)
            sums[1] += np.sin(phases).sum(axis=0)
        return sums / points.shape[0]
