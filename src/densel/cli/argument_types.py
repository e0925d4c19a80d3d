"""The argparse actions and type converters of the command's options."""

import math
import os
from argparse import Action, ArgumentError, ArgumentTypeError, Namespace
from collections.abc import Collection
from typing import Any

from densel.evaluation.names import MODELS, PAPER_MODELS
from densel.registry import REGISTRY


class StoreOnceAction(Action):
    """Stores a column name, and rejects a second one, which argparse would silently prefer."""

    def __call__(self, _: Any, namespace: Namespace, name: Any, __: Any = None) -> None:
        if (previous_name := getattr(namespace, self.dest)) is not None:
            raise ArgumentError(self, f"it takes one column; got {previous_name!r} and {name!r}")
        setattr(namespace, self.dest, name)


class StoreSizeAction(Action):
    """Stores one size for the table, or collects repeated CLASS=S arguments in a dict."""

    def __call__(self, _: Any, namespace: Namespace, text: Any, __: Any = None) -> None:
        label, separator, size_text = text.rpartition("=")
        is_per_class = bool(separator)
        if namespace.size is not None and is_per_class != isinstance(namespace.size, dict):
            raise ArgumentError(self, "use either one size or CLASS=S for each class, not both")
        try:
            size = _parse_size(size_text)
        except ArgumentTypeError as error:
            raise ArgumentError(self, str(error)) from None
        if is_per_class:
            namespace.size = (namespace.size or {}) | {label: size}
        else:
            namespace.size = size


def parse_sizes(text: str) -> list[float]:
    """Parse a comma-separated list of fractions or row counts."""
    return [_parse_size(item) for item in _split_list(text)]


def parse_row_count(text: str, min_count: int) -> int:
    if not text.isdecimal() or int(text) < min_count:
        raise ArgumentTypeError(f"{text!r} is not an integer of at least {min_count}")
    return int(text)


def parse_seed(text: str) -> int:
    if not text.isdecimal() or int(text) >= 2**32:
        raise ArgumentTypeError(f"{text!r} is not an integer from 0 to {2**32 - 1}")
    return int(text)


def parse_job_count(text: str) -> int:
    """Parse a positive thread count. "-1" gives the number of available processors."""
    if text == "-1":
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not text.isdecimal() or int(text) == 0:
        raise ArgumentTypeError(f"{text!r} is not a positive number of threads, or -1 for all")
    return int(text)


def parse_tolerance(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a positive number, such as 0.01")


def parse_method_names(text: str) -> list[str]:
    """Parse a comma-separated list of registered methods."""
    return [_match_choice(name, REGISTRY) for name in _split_list(text)]


def parse_model_names(text: str) -> list[str]:
    """Parse a comma-separated list of built-in models, "paper" and module:name references."""
    models: list[str] = []
    for name in _split_list(text):
        if ":" not in name:
            name = _match_choice(name, [*MODELS, "paper"], ", nor an estimator as module:name")
        if name == "paper":
            models.extend(PAPER_MODELS)
        else:
            models.append(name)
    return models


def parse_metric_names(text: str) -> list[str]:
    """Parse a comma-separated list of metrics. They are validated once the task is inferred."""
    return [name.lower() for name in _split_list(text)]


def _parse_size(text: str) -> float:
    """Parse a positive row count as an int, or a fraction or percentage in (0, 1] as a float."""
    try:
        if text.isdigit() and int(text) > 0:
            return int(text)
        fraction = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if 0 < fraction <= 1:
            return fraction
    except ValueError:
        pass
    message = f"{text!r} is neither a fraction such as 0.1 or 10% nor a number of rows such as 500"
    if "," in text:
        message += "; for several sizes, use densel compare --sizes"
    raise ArgumentTypeError(message)


def _split_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",")]


def _match_choice(name: str, choices: Collection[str], error_suffix: str = "") -> str:
    """Return the element of `choices` that equals `name`, ignoring case."""
    for choice in choices:
        if choice.lower() == name.lower():
            return choice
    raise ArgumentTypeError(f"{name!r} is not one of {', '.join(choices)}{error_suffix}")
