"""Balanced sampling of a table with a target, by swapping rows within strata."""
