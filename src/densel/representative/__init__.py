"""RepresentativeSampler, the recommended sampler. docs/sampler.md explains its method."""
