"""Terminal output that escapes control characters in the user's data."""

import sys
import unicodedata
from collections.abc import Sequence
from typing import TextIO


def print_line(line: str, stream: TextIO | None = None) -> None:
    """Print `line`, escaping control characters and those that `stream` cannot encode."""
    stream = stream or sys.stdout
    encoding = stream.encoding or "utf-8"
    encoded_line = _escape_unprintable(line).encode(encoding, "backslashreplace")
    print(encoded_line.decode(encoding), file=stream)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` with the first column left-aligned and the others right-aligned."""
    rows = [[_escape_unprintable(value) for value in row] for row in rows]
    name_width, *widths = (max(map(_measure_width, column)) for column in zip(*rows, strict=True))
    for name, *values in rows:
        padded_name = name + " " * (name_width - _measure_width(name))
        print_line("  ".join([padded_name, *map(str.rjust, values, widths, strict=True)]))


def _measure_width(text: str) -> int:
    """Return the number of terminal columns of `text`. Wide East Asian characters take two."""
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def _escape_unprintable(text: str) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
