"""InstanceFeatureGA, with its fitness function and genetic operators."""
