"""Instance selection: shrink a labelled table once, for any classifier."""

from importlib import import_module
from typing import Any

from densel.registry import REGISTRY, all_samplers

__version__ = "0.4.0"

# Public names are imported on first use, so that the command starts without numba or scikit-learn.
# Type checkers read __init__.pyi instead.
_MODULES_BY_NAME = {entry.class_name: entry.module for entry in REGISTRY.values()} | {
    "Evaluation": "evaluation.result",
    "InstanceFeatureGA": "ishibuchi.ga",
    "RepresentativeSplit": "model_selection.representative_split",
    "SubsetEstimator": "base.subset_estimator",
    "evaluate": "evaluation.comparison",
    "hellinger_matrix": "density.hellinger",
    "smallest_size": "evaluation.size_search",
}
__all__ = [*_MODULES_BY_NAME, "all_samplers"]


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module 'densel' has no attribute {name!r}")
    value = getattr(import_module(f"densel.{_MODULES_BY_NAME[name]}"), name)
    globals()[name] = value
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
