"""General algorithms that several samplers share: trees, SVMs, genetic search and k-d trees."""
