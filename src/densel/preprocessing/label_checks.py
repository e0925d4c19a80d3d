"""Detection of names and labels that differ only in case, whitespace or Unicode form."""

import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

_MIN_FREQUENCY_RATIO = 5
"""A spelling is a typo if another spelling of the label is at least this many times as frequent."""


def normalize_name(name: Any) -> str:
    """Return `str(name)` in NFKC form, stripped and case-folded."""
    return unicodedata.normalize("NFKC", str(name)).strip().casefold()


def check_label_spelling(labels: Sequence[Any], counts: np.ndarray, description: str) -> None:
    """Raise ValueError if a label equals one at least 5 times as frequent after normalization.

    Two spellings of similar frequency may be two classes, so they only cause a warning.
    Single-character labels, such as "a" and "A", are exempt. `counts` has the row count of each
    of the distinct `labels`, and `description` names the target in the message.
    """
    most_frequent_codes: dict[str, int] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        label = labels[code]
        main_code = most_frequent_codes.setdefault(normalize_name(label).rstrip("."), code)
        if main_code == code or len(str(label)) <= 1:
            continue
        if counts[code] * _MIN_FREQUENCY_RATIO <= counts[main_code]:
            raise ValueError(
                f"In {description}, the label {label!r} looks like {labels[main_code]!r}. Use one "
                "spelling, or rename one of them if they are two classes."
            )
        warnings.warn(f"{labels[main_code]!r} and {label!r} count as two classes.", stacklevel=2)
