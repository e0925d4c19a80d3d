"""A reference implementation of the wrapper fitness, which fits a new classifier to each subset."""

import numpy as np
from sklearn.svm import SVC


def compute_fitness(fit_predict, X, y, selected_mask):
    """Return the fitness at weight 0.5, using `fit_predict(X_train, y_train, X_test)`."""
    if selected_mask.all() or set(y[selected_mask]) != set(y):
        return 1.0
    return (
        0.5
        * np.mean(
            fit_predict(X[selected_mask], y[selected_mask], X[~selected_mask]) != y[~selected_mask]
        )
        + 0.5 * selected_mask.mean()
    )


def make_knn_predictor(k):
    def fit_predict(X_train, y_train, X_test):
        distances = ((X_test[:, None] - X_train[None]) ** 2).sum(axis=2)
        nearest = np.argsort(distances, axis=1, kind="stable")[:, :k]
        return np.array([np.bincount(votes).argmax() for votes in y_train[nearest]])

    return fit_predict


def make_svm_predictor(C, gamma):
    return lambda X_train, y_train, X_test: (
        SVC(C=C, gamma=gamma).fit(X_train, y_train).predict(X_test)
    )


def compute_boundary_fraction(C, gamma, X, y, selected_mask):
    """Return the fraction of unselected rows within the solver's tolerance of an SVM's boundary."""
    model = SVC(C=C, gamma=gamma, decision_function_shape="ovo").fit(
        X[selected_mask], y[selected_mask]
    )
    decisions = model.decision_function(X[~selected_mask]).reshape((~selected_mask).sum(), -1)
    return np.mean(abs(decisions).min(axis=1) < 5e-3)
