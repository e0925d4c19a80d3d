"""The terms that the balancing search minimizes."""
