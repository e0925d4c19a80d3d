"""Strings that mark a missing value."""

import re
import warnings
from collections.abc import Sequence
from typing import Any

UNIVERSAL_MISSING_MARKERS = ("", "?", "<null>", "<NA>", "#N/A", "NaN", "nan", "NaT")
"""Missing in any column. They are case-sensitive."""
MISSING_MARKERS = (
    *map(str.lower, UNIVERSAL_MISSING_MARKERS),
    *("na", "n/a", "none", "null", "-", ".", "\\n", "0000-00-00"),
)
"""Missing in a numeric or time column, after lowercasing. Elsewhere "NA" is a category."""
NUMBER_PATTERN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?|(?i:inf|infinity))"


def is_missing_marker(value: str) -> bool:
    """Return whether `value` would be missing in a numeric column."""
    return value.strip().lower() in MISSING_MARKERS


def find_missing_labels(labels: Sequence[Any]) -> list[str]:
    """Return those of a target's distinct `labels` that mark a missing value.

    A marker such as "NA" is missing only if the other text labels are numbers or booleans.
    Otherwise it is a class, with a warning.
    """
    texts = [label for label in labels if isinstance(label, str)]
    markers = [text for text in texts if is_missing_marker(text)]
    others = [text.strip() for text in texts if not is_missing_marker(text)]
    if others and all(re.fullmatch(f"{NUMBER_PATTERN}|(?i:true|false)", text) for text in others):
        return markers
    for marker in markers:
        if marker.strip() not in UNIVERSAL_MISSING_MARKERS and re.search(r"\w", marker):
            warnings.warn(
                f"The label {marker.strip()!r} may be a word, so it counts as a class. "
                "If it marks a missing label, replace it with an empty value.",
                stacklevel=2,
            )
    return [marker for marker in markers if marker.strip() in UNIVERSAL_MISSING_MARKERS]
