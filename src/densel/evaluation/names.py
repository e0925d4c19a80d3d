"""Names of models, metrics and samplers. The argument parser imports this, so it is lightweight."""

from collections.abc import Mapping
from typing import Any

PAPER_MODELS = ("CART", "LDA", "QDA", "NB", "RBFN", "SVM", "kNN")
MODELS = ("booster", "linear", *PAPER_MODELS)


def to_named_dict(items: Any, parameter_name: str) -> dict[str, Any]:
    """Convert `items`, which is one item, a list or a mapping, to a dict keyed by name.

    A string is its own name. An object is named after its class or function, with a numeric
    suffix if that name is taken. Raise ValueError, naming `parameter_name`, if `items` is empty.
    """
    if isinstance(items, Mapping):
        named_items = dict(items)
    else:
        named_items = {}
        for item in items if isinstance(items, list | tuple) else [items]:
            name = base_name = _get_default_name(item)
            suffix = 1
            while name in named_items and not isinstance(item, str):
                suffix += 1
                name = f"{base_name} {suffix}"
            named_items[name] = item
    if not named_items:
        raise ValueError(f"{parameter_name} is empty; got {items!r}. Omit it to use the default.")
    return named_items


def _get_default_name(item: Any) -> str:
    """Return the name of a string, a pipeline's last step, a scorer's function or an object."""
    if isinstance(item, str):
        return item
    if hasattr(item, "steps"):
        return _get_default_name(item.steps[-1][1])
    return getattr(getattr(item, "_score_func", item), "__name__", type(item).__name__)
