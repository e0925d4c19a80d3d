"""Experiments on the sensitivity of the published results to individual settings.

The Snakefile imports this module, so it must not import heavy libraries eagerly.
"""

EXPERIMENTS = {
    "classical": ("CNN", "ENN", "DROP3", "ICF"),
    "mutation": ("F50",),
    "wsvm": ("WSVM",),
    "sizes": ("Random", "Greedy", "Representative"),
}
"""Experiment name -> the methods that it varies."""
FIGURES = ("mutation", "sizes")
WRAPPER_SVM = "own SVM"
"""The classifier in WSVM's fitness function: Table 4's C and gamma, on unscaled features."""
