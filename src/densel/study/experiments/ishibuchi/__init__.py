"""The experiments of Ishibuchi et al.

The Snakefile imports this module, so it must not import heavy libraries eagerly.
"""

GAUSSIAN_DATASETS = {"gaussian-small": 0.35, "gaussian-large": 0.7}
"""Synthetic dataset name -> the standard deviation of its classes."""
REAL_DATASETS = ("iris", "appendicitis", "breast", "wisconsin", "wine")
DATASETS = (*GAUSSIAN_DATASETS, *REAL_DATASETS)

TABLES = ("datasets", "training", "test", "mutation", "feature_selection", "network", "variants")
FIGURES = ("example", "gaussians", "mutation", "accuracy", "network")
