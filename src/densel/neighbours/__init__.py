"""Deterministic samplers based on nearest-neighbour rules."""
