"""Gaussian kernel density estimates on a fixed grid, and the Hellinger distances between them."""

import math
from dataclasses import dataclass, field

import numpy as np

from densel.base.validation import check_choice
from densel.density.bandwidth import BANDWIDTH_RULES, compute_bandwidths
from densel.jit.decorators import compiled
from densel.sampling.stratification import split_indices_by_class

DENSITY_CONVENTIONS = ("normalized", "paper")
# The authors' grid: [-1, 1], extended to cover the tails of the kernels.
N_GRID_POINTS = 100
GRID = np.linspace(-1.5, 1.5, N_GRID_POINTS)
GRID_STEP = 3 / (N_GRID_POINTS - 1)
CELL_WIDTHS = np.r_[GRID_STEP / 2, np.full(N_GRID_POINTS - 2, GRID_STEP), GRID_STEP / 2]
"""The weights of the trapezoid rule: the mass at a grid point is its density times its weight."""

# Beyond this many bandwidths, even the square root of a kernel is below 1e-12.
_CUTOFF = 11.0


@dataclass
class ClassDensities:
    """The marginal density of each class on each feature, for comparison with subsets.

    Parameters
    ----------
    features : ndarray of shape (n_samples, n_features)
        The features, scaled to [-1, 1] as by `scale_to_grid`.
    labels : ndarray of shape (n_samples,)
        Class codes from 0.
    bandwidth : {"dpi", "silverman"}, default="dpi"
        The bandwidth rule: the two-stage direct plug-in, or Silverman's rule of thumb.
    density : {"normalized", "paper"}, default="normalized"
        The convention of the density estimates; see `DensityGA`.

    Attributes
    ----------
    widths : ndarray of shape (n_classes, n_features)
        The bandwidths. They are computed from all rows, and also used for every subset.
    masses : ndarray of shape (n_classes, n_features, N_GRID_POINTS)
        The probability mass of all rows at each point of `GRID`.
    """

    features: np.ndarray
    labels: np.ndarray
    bandwidth: str = "dpi"
    density: str = "normalized"
    widths: np.ndarray = field(init=False)
    masses: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        check_choice("bandwidth", self.bandwidth, BANDWIDTH_RULES)
        check_choice("density", self.density, DENSITY_CONVENTIONS)
        class_rows = split_indices_by_class(self.labels)
        self.widths = np.array(
            [compute_bandwidths(self.features[rows], self.bandwidth) for rows in class_rows]
        )
        if self.normalized:
            self.widths = np.maximum(self.widths, GRID_STEP)
        self.masses = self.masses_of(np.arange(len(self.labels)))

    @property
    def normalized(self) -> bool:
        """Whether `density` is "normalized"."""
        return self.density == "normalized"

    def masses_of(self, rows: np.ndarray) -> np.ndarray:
        """Return the equivalent of `masses` for the subset with the indices `rows`.

        The result has shape (n_classes, n_features, N_GRID_POINTS), and is 0 for a class without
        rows. Divide it by `CELL_WIDTHS` to obtain densities.
        """
        sums = _sum_kernels(self.features, self.labels, rows, self.widths, self.normalized)
        return sums / np.maximum(self._count_by_class(rows), 1)[:, None, None]

    def hellinger(self, rows: np.ndarray) -> np.ndarray:
        """Return the Hellinger distances (Eq. 9) between all rows and the subset `rows`.

        The result has shape (n_classes, n_features), and is 1 for a class without rows.
        """
        differences = np.sqrt(self.masses) - np.sqrt(self.masses_of(rows))
        distances = np.sqrt(0.5 * np.square(differences).sum(axis=2))
        distances[self._count_by_class(rows) == 0] = 1
        return np.minimum(distances, 1) if self.normalized else distances

    def _count_by_class(self, rows: np.ndarray) -> np.ndarray:
        return np.bincount(self.labels[rows], minlength=len(self.widths))


@compiled(error_model="numpy")
def compute_kernel_masses(
    value: float, width: float, normalized: bool, masses: np.ndarray
) -> tuple[int, int, float]:
    """Evaluate the Gaussian kernel with centre `value` and bandwidth `width` on the grid.

    Writes unscaled masses to `masses[start:stop]`, where `masses` has shape (N_GRID_POINTS,).
    Returns start, stop and the factor that scales them to probability masses.

    The ratio between consecutive values of a Gaussian changes by a constant factor, so the whole
    grid needs only three exponentials.
    """
    position = (value + 1.5) / GRID_STEP
    step = GRID_STEP / width
    radius = min(_CUTOFF / step, N_GRID_POINTS)
    start = max(math.ceil(position - radius), 0)
    stop = min(math.floor(position + radius) + 1, N_GRID_POINTS)
    if start >= stop:
        return 0, 0, 0.0
    offset = (start - position) * step
    height = math.exp(-0.5 * offset * offset)
    ratio = math.exp(-step * (offset + 0.5 * step))
    decay = math.exp(-step * step)
    total_mass = 0.0
    for grid_point in range(start, stop):
        masses[grid_point] = height * (
            0.5 if grid_point == 0 or grid_point == N_GRID_POINTS - 1 else 1.0
        )
        total_mass += masses[grid_point]
        height *= ratio
        ratio *= decay
    return start, stop, 1 / total_mass if normalized else step / math.sqrt(2 * math.pi)


@compiled(nogil=True, error_model="numpy")
def _sum_kernels(
    features: np.ndarray, labels: np.ndarray, rows: np.ndarray, widths: np.ndarray, normalized: bool
) -> np.ndarray:
    """Return the summed kernel masses of `rows`, with shape (n_classes, n_features, N_GRID_POINTS).

    `features` has shape (n_samples, n_features), `labels` (n_samples,), and the bandwidths `widths`
    (n_classes, n_features). `rows` holds row indices.
    """
    sums = np.zeros((len(widths), features.shape[1], N_GRID_POINTS))
    masses = np.zeros(N_GRID_POINTS)
    for row in rows:
        label = labels[row]
        for feature in range(features.shape[1]):
            start, stop, factor = compute_kernel_masses(
                features[row, feature], widths[label, feature], normalized, masses
            )
            for grid_point in range(np.uint64(start), np.uint64(stop)):
                sums[label, feature, grid_point] += factor * masses[grid_point]
    return sums
