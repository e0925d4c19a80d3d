"""Linear algebra helpers, kernel features and linear models for float32 arrays."""

import numpy as np
from scipy.optimize import minimize
from sklearn.utils.extmath import randomized_svd

# The Gaussian kernel is exp(-_KERNEL_GAMMA) at the mean squared distance, similar to an SVM's.
_KERNEL_GAMMA = 1.7
_MAX_COMPONENTS = 64
_N_LANDMARKS = 256


def dot_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the inner product of each row of `first` with the same row of `second`."""
    return np.einsum("ij,ij->i", first, second)


def compute_gram_matrix(rows: np.ndarray) -> np.ndarray:
    """Return the inner products of all pairs of rows, for one matrix or a stack of matrices."""
    # The copy prevents NumPy from using its slower symmetric product.
    return rows @ rows.swapaxes(-1, -2).copy()


def factorize_squared_distances(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two matrices whose product is the matrix of squared distances between `points`.

    Their shapes are (n_rows, n_dimensions + 2) and (n_dimensions + 2, n_rows).
    """
    squared_norms = dot_rows(points, points)
    ones = np.ones(len(points), np.float32)
    left = np.column_stack([points, squared_norms, ones])
    right = np.vstack([-2 * points.T, ones, squared_norms])
    return left, right


def reduce_dimensions(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `points`, projected on `_MAX_COMPONENTS` principal axes if they have more columns."""
    if points.shape[1] <= _MAX_COMPONENTS:
        return points
    return points @ compute_principal_axes(points, int(rng.integers(2**31)))


def compute_principal_axes(points: np.ndarray, seed: int) -> np.ndarray:
    """Return the principal axes of the first rows, of shape (n_dimensions, _MAX_COMPONENTS)."""
    sample = points[:4096] - points[:4096].mean(axis=0)
    return randomized_svd(sample, _MAX_COMPONENTS, n_iter=1, random_state=seed)[2].T


def compute_kernel_features(points: np.ndarray) -> np.ndarray:
    """Return Nyström features, whose inner products approximate a Gaussian kernel.

    The first rows of `points` are the landmarks. The columns are in ascending order of eigenvalue.
    """
    left, right = factorize_squared_distances(points)
    right = right[:, :_N_LANDMARKS]
    mean_squared_distance = (left[:_N_LANDMARKS] @ right).mean()
    scale = np.float32(-_KERNEL_GAMMA / (abs(mean_squared_distance) + 1e-3))
    kernel_matrix = np.exp(np.clip(left @ (right * scale), -20, 0))
    eigenvalues, eigenvectors = np.linalg.eigh(kernel_matrix[:_N_LANDMARKS])
    is_significant = eigenvalues > 1e-3
    return kernel_matrix @ (eigenvectors[:, is_significant] / np.sqrt(eigenvalues[is_significant]))


def apply_inverse_link(scores: np.ndarray) -> np.ndarray:
    """Return the softmax of class scores, or the single column of a continuous target unchanged."""
    if scores.shape[1] == 1:
        return scores
    odds = np.exp(np.clip(scores, -30, 30))
    return odds / (odds @ np.ones((odds.shape[1], 1), np.float32))


def fit_linear_model(
    points: np.ndarray, targets: np.ndarray, weights: np.ndarray, l2_penalty: float
) -> np.ndarray:
    """Return the coefficients of a ridge or softmax regression, of shape (n_dimensions, n_outputs).

    Unlike scikit-learn's logistic regression, this accepts class probabilities as `targets`.
    """
    n_outputs = targets.shape[1]
    # Whitening by an estimate of the hessian lets L-BFGS converge in a few iterations.
    curvature: float = 1
    if n_outputs > 1:
        curvature = 0.15 if n_outputs < 10 else 0.04
    eigenvalues, eigenvectors = np.linalg.eigh(curvature * (points.T * weights) @ points)
    eigenvalues = np.maximum(eigenvalues, 0) + l2_penalty
    whitening = (eigenvectors / np.sqrt(eigenvalues)).astype(np.float32)
    whitened_points = points @ whitening
    penalties = (l2_penalty / eigenvalues)[:, None]

    def compute_loss_and_gradient(flat_coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        coefficients = flat_coefficients.reshape(-1, n_outputs)
        predictions = apply_inverse_link(whitened_points @ coefficients.astype(np.float32))
        if n_outputs == 1:
            losses = np.square(predictions - targets) / 2
        else:
            losses = -targets * np.log(predictions)
        loss = (weights @ losses).sum() + (penalties * coefficients**2).sum() / 2
        weighted_errors = (predictions - targets) * weights[:, None]
        gradient = whitened_points.T @ weighted_errors + penalties * coefficients
        return float(loss), gradient.ravel()

    result = minimize(
        compute_loss_and_gradient,
        x0=np.zeros(points.shape[1] * n_outputs),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": 20, "ftol": 1e-4},
    )
    return whitening @ result.x.reshape(-1, n_outputs).astype(np.float32)
