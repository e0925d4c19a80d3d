"""The published results, and the benchmark against them."""
