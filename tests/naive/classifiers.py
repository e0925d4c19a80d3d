"""Reference implementations of LDA and QDA, with explicit covariance matrices."""

import numpy as np


def predict_discriminant(X_train, y_train, X_test, pooled):
    """Return the labels of `X_test` under LDA if `pooled` is true, and otherwise under QDA."""
    classes = np.unique(y_train)
    groups = [X_train[y_train == label] for label in classes]
    groups = [np.vstack([group, group]) if len(group) == 1 else group for group in groups]
    covariances = [np.cov(group.T) for group in groups]
    if pooled:
        scatter = sum((len(g) - 1) * c for g, c in zip(groups, covariances, strict=True))
        covariances = [scatter / sum(len(group) - 1 for group in groups)] * len(groups)
    scores = []
    for group, covariance in zip(groups, covariances, strict=True):
        is_varying = np.diag(covariance) > 1e-20
        stds = np.sqrt(np.diag(covariance)[is_varying])
        correlation = covariance[np.ix_(is_varying, is_varying)] / np.outer(stds, stds)
        inverse = np.linalg.pinv(correlation, rcond=1e-12, hermitian=True)
        eigenvalues = np.linalg.eigvalsh(correlation)
        determinant = np.prod(eigenvalues[eigenvalues > 1e-12]) * np.prod(stds**2)
        z_scores = (X_test - group.mean(axis=0))[:, is_varying] / stds
        squared_distances = np.array([row @ inverse @ row for row in z_scores])
        scores.append(np.log(len(group)) - 0.5 * np.log(determinant) - 0.5 * squared_distances)
    return classes[np.argmax(scores, axis=0)]
