"""Evaluation of subsets: `evaluate`, `smallest_size`, and the paper's classifiers and indices."""
