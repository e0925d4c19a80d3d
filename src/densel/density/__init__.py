"""Samplers that preserve class densities, with their kernel estimates and Hellinger distances."""
