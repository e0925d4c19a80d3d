"""`StratifiedSampler`, the random baseline."""
