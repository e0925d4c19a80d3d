"""Resolve and call the step function that a workflow rule names."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any


def call_step(step: str, wildcards: Mapping[str, Any], **arguments: Any) -> None:
    """Call `step`, a "module:function" path relative to densel.study, with keyword `arguments`.

    The function must accept all `arguments`. Of `wildcards`, it receives only those in its
    signature, since some wildcards only distinguish file names. An argument overrides a wildcard
    of the same name.
    """
    try:
        function = resolve_name(f"densel.study.{step}")
    except (ImportError, AttributeError) as error:
        raise ValueError(f"Cannot load the step {step!r}: {error}") from error
    parameters = inspect.signature(function).parameters
    if unknown := arguments.keys() - parameters.keys():
        raise ValueError(
            f"{step} has no parameter {min(unknown)!r}. It accepts {', '.join(parameters)}."
        )
    wildcard_arguments = {name: value for name, value in wildcards.items() if name in parameters}
    function(**(wildcard_arguments | arguments))
