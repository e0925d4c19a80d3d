"""Histogram-based decision trees with vector-valued leaves: a gradient booster and a forest."""
