"""Locate the quoted fields of delimited text, by RFC 4180 or by `ReadOptions.quoting`."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from densel.tables.formats.text import find_byte_offsets

QUOTED_CONTENT_PATTERNS = {
    "backslash": r'(?:[^"\\]++|\\.)*+',
    "double": r'(?:[^"]++|"")*+',
    "none": "(?!)",
}
"""The regular expression for the text between a field's quotes, by quoting style."""

type Record = list[tuple[str, bool]]
"""(text, is_quoted) for each field."""


class QuoteOffsets(NamedTuple):
    """The quotes that delimit the fields of a block, up to its first malformed field."""

    offsets: np.ndarray
    """Opening and closing quotes, alternating. The last field may be unclosed."""
    malformed_offset: int | None = None
    """The opening quote of the first malformed field, if there is one."""


def split_records(text: str, separator: str, quoting: str) -> Iterator[tuple[Record, int]]:
    """Yield each record of `text` and its end offset. Spaces before a field are dropped."""
    record: Record = []
    for match in _compile_field_pattern(separator, quoting).finditer(text):
        quoted_text, unquoted_text, next_separator = match.groups()
        if quoted_text is None:
            record.append((unquoted_text, False))
        elif quoting == "backslash":
            record.append((re.sub(r'\\([\\"])', r"\1", quoted_text) + unquoted_text, True))
        else:
            record.append((quoted_text.replace('""', '"') + unquoted_text, True))
        if not next_separator:
            yield record, match.end()
            record = []
            if match.end() == len(text):
                return


@cache
def _compile_field_pattern(separator: str, quoting: str) -> re.Pattern[str]:
    """Return a pattern whose groups are a field's quoted text, unquoted text and separator."""
    if separator == " ":
        padding = r"[ \t]*+"
        separator_characters = r" \t"
        next_separator = r"[ \t]++(?![\r\n]|\Z)"
    else:
        padding = " *+"
        separator_characters = separator
        next_separator = f"[{separator}]"
    field = (
        rf'{padding}(?:"({QUOTED_CONTENT_PATTERNS[quoting]})")?([^{separator_characters}\r\n]*+)'
    )
    return re.compile(rf"{field}(?:({next_separator})|{padding}(?:\r\n?|\n|\Z))", re.DOTALL)


def find_quotes(block: bytes, separator: str, quoting: str) -> QuoteOffsets:
    """Return the offsets of the quotes in `block` that open or close a field."""
    if quoting == "backslash":
        block = block.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    delimiters = f"\r\n{separator}".encode()
    if separator == " ":
        delimiters += b"\t"
    quote_offsets = find_byte_offsets(b'"', block)
    # If quotes alternate, these are the bytes before each opening and after each closing quote.
    outer_offsets = quote_offsets + np.arange(len(quote_offsets)) % 2 * 2 - 1
    is_valid_neighbour = np.isin(np.arange(256), list(delimiters + b'"'))
    if is_valid_neighbour[np.frombuffer(block, np.uint8).take(outer_offsets, mode="clip")].all():
        return QuoteOffsets(quote_offsets)

    # Some quotes are padded, malformed, or inside an unquoted field, as in: 3" bolt.
    content_pattern = QUOTED_CONTENT_PATTERNS["double"].encode()
    field_pattern = re.compile(rb'"%b"( *(?:[%b]|\Z))?' % (content_pattern, delimiters))
    field_quotes: list[int] = []
    for offset in quote_offsets.tolist():
        if field_quotes and offset <= field_quotes[-1]:
            continue
        previous_offset = offset - 1
        while previous_offset >= 0 and block[previous_offset] == ord(" ") and separator != " ":
            previous_offset -= 1
        if previous_offset >= 0 and block[previous_offset] not in delimiters:
            continue
        match = field_pattern.match(block, offset)
        if not match:
            return QuoteOffsets(np.array([*field_quotes, offset]))
        if match[1] is None:
            return QuoteOffsets(np.array(field_quotes), malformed_offset=offset)
        field_quotes += [offset, match.start(1) - 1]
    return QuoteOffsets(np.array(field_quotes))
