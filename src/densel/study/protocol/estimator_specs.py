"""Specifications from which a sampler or classifier is instantiated for each fold.

The Snakefile imports this module, so it must not import heavy libraries eagerly.
"""

import inspect
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Self

lazy from sklearn.base import clone

REFERENCE_METHOD = "F65"
"""The method whose selection size is passed to the samplers that take a size."""
LARGE_REFERENCE_METHOD = "F50"
"""The reference method on the large datasets, where no other sampler runs."""


@dataclass(frozen=True)
class EstimatorSpec:
    """A sampler or classifier with its fixed and its fold-dependent parameters."""

    source: Any = None
    """The import path of a class or factory, or an instance to clone. None selects all rows."""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    """The fixed keyword arguments."""
    context_keys: Mapping[str, str] = field(default_factory=dict)
    """Parameter name -> the key of its value in the fold's context: a GA setting, Table 4's "C" or
    "gamma", or the reference method's "n_rows" or "class_counts"."""
    scaled: bool = False
    """Whether the estimator receives scaled features. densel's samplers scale internally."""

    @property
    def needs_reference(self) -> bool:
        """Whether a parameter depends on the reference method's selection."""
        return not {"n_rows", "class_counts"}.isdisjoint(self.context_keys.values())

    def replace_parameters(self, **parameters: Any) -> Self:
        """Return a copy with `parameters` set to fixed values and removed from `context_keys`."""
        context_keys = {
            name: key for name, key in self.context_keys.items() if name not in parameters
        }
        return replace(
            self, parameters={**self.parameters, **parameters}, context_keys=context_keys
        )

    def make_estimator(self, seed: int, context: Mapping[str, Any]) -> Any:
        """Return a new estimator, with the parameters in `context_keys` read from `context`.

        `seed` is assigned to its `random_state` if that attribute exists and is None.
        """
        context_parameters = {name: context[key] for name, key in self.context_keys.items()}
        parameters = {**self.parameters, **context_parameters}
        if isinstance(self.source, str):
            estimator = import_object(self.source)(**parameters)
            attributes = {}
        else:
            estimator = clone(self.source, safe=False)
            attributes = parameters
        if getattr(estimator, "random_state", 0) is None:
            attributes["random_state"] = seed
        if getattr(estimator, "task", None) == "auto":  # The study's labels are class codes.
            attributes.setdefault("task", "classification")
        for name, value in attributes.items():
            if not hasattr(estimator, name):
                raise ValueError(f"{type(estimator).__name__} has no parameter {name!r}.")
            setattr(estimator, name, value)
        return estimator


def import_object(import_path: str) -> Any:
    """Return the object named by "package.module:Name", also searching the working directory."""
    if "" not in sys.path:
        sys.path.append("")
    try:
        return resolve_name(import_path)
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot import {import_path!r}: {error}") from error


def find_source_file(import_path: str) -> Path:
    """Return the file that defines the object named by `import_path`."""
    return Path(inspect.getfile(import_object(import_path)))
