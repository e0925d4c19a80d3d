"""Splitters: representative, by time, and the folds of an evaluation."""
