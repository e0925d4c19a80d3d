"""The samplers' base classes, fit parameters, subset sizes and parameter validation."""
