"""The paper's seven classifiers, defined on any subset, including tiny and rank-deficient ones."""

import warnings
from collections.abc import Callable

import numpy as np
from scipy.cluster.vq import vq
from scipy.spatial.distance import cdist
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from densel.evaluation.names import PAPER_MODELS
from densel.sampling.stratification import split_indices_by_class
lazy from densel.algorithms.svm.grid import grid_search

CLASSIFIERS = PAPER_MODELS

PredictFunction = Callable[[np.ndarray], np.ndarray]
"""Maps features of shape (n_samples, n_features) to labels of shape (n_samples,)."""

# Far above rounding noise, so that the rank of a covariance does not depend on the processor.
_RANK_TOLERANCE = 1e-8
_MAX_K_MEANS_ITERATIONS = 100
_MAX_KD_TREE_VALUES = 1_000_000


def predict(
    name: str,
    X_train: np.ndarray,
    y_train: np.ndarray,
    X_test: np.ndarray,
    *,
    seed: int,
    tune_rows: int | None = 2000,
) -> np.ndarray:
    """Train a classifier with `fit`, and return its label code for each row of `X_test`."""
    return fit(name, X_train, y_train, seed=seed, tune_rows=tune_rows)(X_test)


def fit(
    name: str, X_train: np.ndarray, y_train: np.ndarray, *, seed: int, tune_rows: int | None = 2000
) -> PredictFunction:
    """Train the classifier `name`, one of `CLASSIFIERS`, and return its prediction function.

    `X_train`, of shape (n_samples, n_features), must already be scaled. `y_train` holds integer
    codes, which need not be consecutive. The SVM's grid search uses at most `tune_rows` rows;
    with None, the SVM is not tuned. A model trained on an empty set predicts -1.

    >>> model = fit("LDA", np.array([[-1], [-0.8], [0.8], [1]]), np.array([0, 0, 5, 5]), seed=0)
    >>> model(np.array([[0.5], [-0.5]]))
    array([5, 0])
    """
    if name not in CLASSIFIERS:
        raise ValueError(f"name must be one of {', '.join(CLASSIFIERS)}; got {name!r}.")
    X_train = np.ascontiguousarray(X_train, dtype=np.float64)
    classes, codes, class_sizes = np.unique(y_train, return_inverse=True, return_counts=True)
    if len(classes) < 2 or (X_train == X_train[0]).all():
        majority_class = classes[class_sizes.argmax()] if len(classes) else -1
        return lambda X_test: np.full(len(X_test), majority_class)
    with warnings.catch_warnings():
        # scikit-learn warns that a small subset with many classes may be a regression problem.
        warnings.filterwarnings("ignore", "The number of unique classes")
        predict_codes = _fit_classifier(name, X_train, codes, seed, tune_rows)
    return lambda X_test: classes[predict_codes(np.asarray(X_test, dtype=np.float64))]


def _fit_classifier(
    name: str, X: np.ndarray, codes: np.ndarray, seed: int, tune_rows: int | None
) -> PredictFunction:
    """Train the classifier `name` on consecutive class `codes`, of at least two classes."""
    if name in ("LDA", "QDA"):
        return _fit_discriminant(X, codes, pooled=name == "LDA")
    if name == "RBFN":
        return _fit_rbf_network(X, codes, seed)
    if name == "CART":
        estimator = DecisionTreeClassifier(min_samples_split=10, random_state=seed)
    elif name == "NB":
        class_sizes = _compute_class_sizes(codes)
        estimator = GaussianNB(priors=class_sizes / class_sizes.sum())
    elif name == "kNN":
        # A k-d tree does not use BLAS, so ties between neighbours do not depend on the core count.
        algorithm = "kd_tree" if X.size <= _MAX_KD_TREE_VALUES else "auto"
        estimator = KNeighborsClassifier(n_neighbors=min(3, len(X)), algorithm=algorithm)
    elif tune_rows is None:
        estimator = SVC(random_state=seed)
    else:
        best_point = grid_search(X, codes, seed=seed, max_rows=tune_rows, race=True)
        estimator = SVC(C=best_point.C, gamma=best_point.gamma, random_state=seed)
    return estimator.fit(X, codes).predict


def _compute_class_sizes(codes: np.ndarray) -> np.ndarray:
    """Return the size of each class, counting a singleton class as two rows.

    The paper's authors duplicate the row of such a class, so that its covariance is defined.
    """
    return np.maximum(np.bincount(codes), 2)


def _fit_discriminant(X: np.ndarray, codes: np.ndarray, *, pooled: bool) -> PredictFunction:
    """Fit Gaussian classes with a `pooled` covariance (LDA) or one covariance per class (QDA)."""
    X_by_class = [X[indices] for indices in split_indices_by_class(codes)]
    # Subtracting the first row makes the mean of a constant column exact, and its variance 0.
    means = [rows[0] + (rows - rows[0]).mean(axis=0) for rows in X_by_class]
    deviations = [rows - mean for rows, mean in zip(X_by_class, means, strict=True)]
    class_sizes = _compute_class_sizes(codes)
    if pooled:
        pooled_whitening = _compute_whitening(np.vstack(deviations), (class_sizes - 1).sum())
        whitenings = [pooled_whitening] * len(X_by_class)
    else:
        whitenings = list(map(_compute_whitening, deviations, class_sizes - 1, strict=True))

    def predict_codes(X_test: np.ndarray) -> np.ndarray:
        costs = []
        for mean, whitening, class_size in zip(means, whitenings, class_sizes, strict=True):
            matrix, log_determinant = whitening
            squared_distances = np.square((X_test - mean) @ matrix).sum(axis=1)
            costs.append(squared_distances + log_determinant - 2 * np.log(class_size))
        return np.argmin(costs, axis=0)

    return predict_codes


def _compute_whitening(deviations: np.ndarray, dof: int) -> tuple[np.ndarray, float]:
    """Return a whitening matrix W and the log pseudo-determinant of a covariance matrix.

    The covariance is that of the centred rows `deviations`, with `dof` degrees of freedom. W has
    shape (n_features, rank), and `W @ W.T` is a pseudo-inverse of the covariance. Directions of
    zero variance are excluded from both results, so they neither favour nor rule out a class.
    """
    norms = np.linalg.norm(deviations, axis=0)
    is_varying = norms > _RANK_TOLERANCE * norms.max()
    if not is_varying.any():
        return np.zeros((len(norms), 0)), 0.0
    normalized = deviations[:, is_varying] / norms[is_varying]
    _, singular_values, axes = np.linalg.svd(normalized, full_matrices=False)
    is_nonzero = singular_values > _RANK_TOLERANCE * singular_values[0]
    stds = norms[is_varying] / np.sqrt(dof)
    matrix = np.zeros((len(norms), is_nonzero.sum()))
    matrix[is_varying] = axes[is_nonzero].T / singular_values[is_nonzero] / stds[:, None]
    return matrix, 2 * (np.log(stds).sum() + np.log(singular_values[is_nonzero]).sum())


def _fit_rbf_network(X: np.ndarray, codes: np.ndarray, seed: int) -> PredictFunction:
    """Fit a bias and Gaussian units at k-means centres to one-hot labels, by least squares."""
    centres = _fit_k_means(X, max(3, round(np.sqrt(len(X)))), seed)
    widths = np.sort(cdist(centres, centres), axis=1)[:, 1:3].mean(axis=1)
    gammas = 0.5 / np.maximum(widths, np.finfo(float).eps) ** 2

    def compute_activations(rows: np.ndarray) -> np.ndarray:
        activations = np.exp(-gammas * cdist(rows, centres, "sqeuclidean"))
        return np.column_stack([np.ones(len(rows)), activations])

    weights = np.linalg.lstsq(compute_activations(X), np.eye(codes.max() + 1)[codes])[0]
    return lambda X_test: (compute_activations(X_test) @ weights).argmax(axis=1)


def _fit_k_means(X: np.ndarray, n_clusters: int, seed: int) -> np.ndarray:
    """Return at most `n_clusters` centres, by Lloyd's algorithm from distinct random rows.

    scikit-learn's `KMeans` is avoided because its sums depend on the thread count.
    """
    centres = np.random.RandomState(seed).permutation(np.unique(X, axis=0))[:n_clusters]
    previous_assignments = None
    for _ in range(_MAX_K_MEANS_ITERATIONS):
        assignments = vq(X, centres, check_finite=False)[0]
        if previous_assignments is not None and (assignments == previous_assignments).all():
            break
        previous_assignments = assignments
        cluster_sizes = np.bincount(assignments, minlength=len(centres))[:, None]
        sums = np.column_stack([np.bincount(assignments, column, len(centres)) for column in X.T])
        np.divide(sums, cluster_sizes, out=centres, where=cluster_sizes > 0)
    return centres
