"""Genetic algorithms on binary genomes, for any fitness function: the paper's GA and CHC."""
