"""Hellinger distances between the class densities of a table and those of a subset."""

from typing import Any

import numpy as np

from densel.density.estimate import ClassDensities
from densel.density.outliers import scale_to_grid
from densel.preprocessing.encoding import EncodedTable, encode_table
from densel.sampling.stratification import split_indices_by_class

# Limits on the block of columns that is processed at once. Each corresponds to about 200 MB.
_MAX_BLOCK_COLUMNS = 40_000
_MAX_BLOCK_VALUES = 8_000_000


def hellinger_matrix(
    X: Any, y: Any, indices: Any, *, bandwidth: str = "dpi", density: str = "normalized"
) -> np.ndarray:
    """Compute the Hellinger distance between a table and a subset, by class and feature.

    This is Eq. 9 of Tovias-Alanis et al. (2022). The features are scaled to [-1, 1] first.

    Parameters
    ----------
    X : array-like or DataFrame of shape (n_samples, n_features)
        The features of the whole table.
    y : array-like of shape (n_samples,)
        The class labels.
    indices : array-like of shape (n_selected,) or (n_samples,)
        The row indices of the subset, or a boolean mask.
    bandwidth : {"dpi", "silverman"}, default="dpi"
        The bandwidth rule: the two-stage direct plug-in, or Silverman's rule of thumb.
    density : {"normalized", "paper"}, default="normalized"
        The convention of the density estimates. "normalized" keeps every distance in [0, 1] and
        compresses extreme outliers. "paper" is the authors' convention, under which a kernel
        narrower than the grid step has the wrong mass, and one outlier can mask a feature.

    Returns
    -------
    ndarray of shape (n_classes, n_encoded_features)
        The distances. Classes are in sorted order, and a categorical column is expanded to its
        one-hot columns. A class with no row in the subset has distance 1.

    See Also
    --------
    DensityGA : Minimises the mean of these distances by a genetic algorithm.
    DensityGreedy : Minimises the same mean deterministically.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from densel import hellinger_matrix
    >>> distances = hellinger_matrix(*load_iris(return_X_y=True), range(100))
    >>> distances.mean(axis=1).round(6)
    array([0., 0., 1.])
    """
    return compute_hellinger_matrix(
        encode_table(X, y), indices, bandwidth=bandwidth, density=density
    )


def compute_hellinger_matrix(
    table: EncodedTable, indices: Any, *, bandwidth: str = "dpi", density: str = "normalized"
) -> np.ndarray:
    """Return `hellinger_matrix` for an encoded table.

    To limit memory use, it processes one class and one block of columns at a time.
    """
    indexer = np.asarray(indices) if len(indices) else np.zeros(0, dtype=int)
    try:
        rows = np.arange(len(table.labels))[indexer].ravel()
    except IndexError as error:
        raise ValueError(f"indices must be row indices of X or a boolean mask: {error}") from None
    features = table.features
    class_rows = split_indices_by_class(table.labels)
    multiplicities = np.bincount(rows, minlength=len(features))
    distances = np.empty((len(class_rows), features.shape[1]))
    block_width = min(max(_MAX_BLOCK_VALUES // len(features), 1), _MAX_BLOCK_COLUMNS)
    for start in range(0, features.shape[1], block_width):
        block = slice(start, start + block_width)
        scaled = scale_to_grid(features[:, block], density)
        for label, class_indices in enumerate(class_rows):
            densities = ClassDensities(
                scaled[class_indices], np.zeros_like(class_indices), bandwidth, density
            )
            subset = np.repeat(np.arange(len(class_indices)), multiplicities[class_indices])
            distances[label, block] = densities.hellinger(subset)[0]
    return distances
