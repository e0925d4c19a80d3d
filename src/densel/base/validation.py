"""Validate the constructor parameters of samplers."""

from inspect import signature
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy from sklearn.utils import check_random_state


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    """Raise ValueError unless the parameter `name` has one of the values in `choices`."""
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}.")


def check_count(name: str, value: Any, min_value: int) -> None:
    """Raise ValueError unless the parameter `name` is an integer of at least `min_value`."""
    if not (isinstance(value, Integral) and int(value) >= min_value):
        raise ValueError(f"{name} must be an integer of at least {min_value}, not {value!r}.")


def check_number(name: str, value: Any, max_value: float) -> None:
    """Raise ValueError unless the parameter `name` is a number in [0, `max_value`]."""
    if not (isinstance(value, Real) and 0 <= float(value) <= max_value):
        raise ValueError(f"{name} must be a number from 0 to {max_value}, not {value!r}.")


def check_boolean_params(estimator: Any) -> None:
    """Raise ValueError if a parameter with a boolean default is not boolean, as "no" is truthy.

    `verbose` is exempt, since scikit-learn's convention allows integers.
    """
    for name, parameter in signature(type(estimator)).parameters.items():
        value = getattr(estimator, name, False)
        if isinstance(parameter.default, bool) and name != "verbose" and value not in (True, False):
            raise ValueError(f"{name} must be True or False, not {value!r}.")


def make_random_state(random_state: Any) -> np.random.RandomState:
    """Return `check_random_state(random_state)`, without importing scikit-learn for an integer."""
    if isinstance(random_state, Integral):
        return np.random.RandomState(int(random_state))
    return check_random_state(random_state)
