"""The public API's docstrings follow the numpydoc standard."""

import inspect

import pytest
from numpydoc.validate import validate

import densel
from densel import study

IGNORED_CHECKS = {"GL01", "ES01"}
"""The summary may start on the line of the quotes, and an extended summary is optional."""
IGNORED_METHOD_CHECKS = IGNORED_CHECKS | {"SA01", "EX01"}
"""See Also and Examples belong to the class."""
PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (densel, study)
    for name in module.__all__
}


def list_public_methods():
    """Return the dotted name of each public method of a public class, once, where it is defined.

    The methods that scikit-learn defines or generates are excluded.
    """
    methods = set()
    for public_class in filter(inspect.isclass, PUBLIC_OBJECTS.values()):
        for name in dir(public_class):
            owner = next(base for base in public_class.__mro__ if name in vars(base))
            if name.startswith("_") or not owner.__module__.startswith("densel."):
                continue
            method = getattr(owner, name)
            if inspect.isroutine(method) and method.__module__.startswith("densel."):
                methods.add(f"{owner.__module__}.{owner.__name__}.{name}")
    return sorted(methods)


def find_errors(name, ignored_checks):
    errors = validate(name)["errors"]
    return [f"{code}: {message}" for code, message in errors if code not in ignored_checks]


@pytest.mark.parametrize("name", [*PUBLIC_OBJECTS, "densel.tables.reading.read_xy"])
def test_class_or_function_docstring_passes_numpydoc_validation(name):
    assert find_errors(name, IGNORED_CHECKS) == []


@pytest.mark.parametrize("name", list_public_methods())
def test_method_docstring_passes_numpydoc_validation(name):
    assert find_errors(name, IGNORED_METHOD_CHECKS) == []
