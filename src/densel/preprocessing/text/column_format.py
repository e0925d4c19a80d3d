"""Infer whether a text column holds numbers, times or categories, and parse it."""

import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densel.messages import select_wording
from densel.preprocessing.text.dates import (
    UTC_TIMESTAMP,
    find_ambiguous_month,
    is_season_column,
    parse_mixed_times,
)
from densel.preprocessing.text.missing import (
    MISSING_MARKERS,
    NUMBER_PATTERN,
    UNIVERSAL_MISSING_MARKERS,
    is_missing_marker,
)

_GROUPED = r"[-+]?[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{2}})*{group}[0-9]{{3}})+(?:{mark}[0-9]*)?"
"""The template of a pattern for numbers with thousands separators."""
_NUMBER_PATTERNS = {
    ".": NUMBER_PATTERN + "|" + _GROUPED.format(group="[, ']", mark=r"\."),
    ",": NUMBER_PATTERN.replace(r"\.", ",") + "|" + _GROUPED.format(group="[. ']", mark=","),
}
"""The pattern of a number, by decimal mark."""
_NUMBER_REGEXES = {mark: re.compile(pattern) for mark, pattern in _NUMBER_PATTERNS.items()}
_SYMBOL_REPLACEMENTS = (
    ("\u2212", "-"),
    ("\u2019", "'"),
    (" ?[$€£¥₹%] ?", ""),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*[0-9])-$", r"-\1"),
)
FEATURE_MISSING_MARKERS = (*MISSING_MARKERS, "unknown", "missing")
"""The lowercase strings that are missing in a numeric or time feature."""
_MAX_LEVELS = 10
"""Up to this many distinct numbers mixed with text are categories, as in 2, 3, 4, "more"."""
_SAMPLE_SIZE = 1000
_PREVIEW_SIZE = 50
"""The number of leading values that are tested before a whole column is cast."""


@dataclass(frozen=True)
class ColumnFormat:
    """The format of a text column, with the methods that parse it."""

    kind: Literal["numbers", "times", "categories"]
    decimal_mark: str = ""
    """A point or a comma, or "" if the values parse with either."""
    unit: str = ""
    """A suffix of the numbers, such as "kg"."""
    day_first: bool = False
    ambiguous_value: str = ""
    """A value with two interpretations, for which `parse_column` raises ValueError."""

    @property
    def default_decimal_mark(self) -> str:
        """The mark to assume without evidence: a point, or "" if `ambiguous_value` has a comma."""
        return "" if "," in self.ambiguous_value else "."

    def resolve_decimal_mark(self, decimal_mark: str) -> ColumnFormat:
        """Return the format with `decimal_mark`, if it is numeric and has no mark of its own."""
        if decimal_mark and self.kind == "numbers" and not self.decimal_mark:
            return replace(self, decimal_mark=decimal_mark, ambiguous_value="")
        return self

    def is_plain_type(self, data_type: pa.DataType) -> bool:
        """Return whether a `parse_plain_column` result of `data_type` agrees with this format."""
        return self.decimal_mark == "." if data_type == pa.float64() else self.kind == "times"

    def parse_column(self, column: pa.DictionaryArray, name: Any, row_labels: Any) -> pa.Array:
        """Return `column` as floats, timestamps or normalized categories, with null if missing.

        Raise ValueError, which cites `name` and `row_labels`, if a value is ambiguous, invalid or
        infinite.
        """
        text = pc.utf8_trim_whitespace(column.dictionary)
        if self.kind == "categories":
            return _normalize_categories(text).dictionary_encode().take(column.indices)

        def check_values(is_invalid: pa.Array, reason: str) -> None:
            if not is_invalid.true_count:
                return
            row = pc.index(is_invalid.take(column.indices), True).as_py()
            if row >= 0:  # The dictionary may have values that no row uses.
                raise ValueError(
                    f"In row {row_labels[row]}, column {name!r}: {column[row].as_py()!r} {reason}"
                )

        if self.ambiguous_value:
            check_values(pc.equal(text, self.ambiguous_value), self._describe_ambiguity())
        text = _set_null(text, pc.is_in(pc.ascii_lower(text), pa.array(FEATURE_MISSING_MARKERS)))
        values = self.parse_values(text)
        check_values(pc.and_(values.is_null(), text.is_valid()), self._describe_mismatch())
        if self.kind == "numbers":
            check_values(pc.is_inf(values), "is infinite. Correct the value or mark it as missing.")
        return values.take(column.indices)

    def parse_values(self, text: pa.Array) -> pa.Array:
        """Return the number or timestamp of each string in `text`, or null if it is invalid."""
        if self.kind == "times":
            return parse_mixed_times(text, self.day_first)
        mark = self.decimal_mark or "."
        if mark == "." or not pc.match_substring(text, ".").true_count:
            with_points = text if mark == "." else pc.replace_substring(text, ",", ".")
            values = cast_or_none(with_points, pa.float64())
            if values is not None:
                return values
        if _match_numbers(text, mark).false_count:
            text = _strip_symbols(text, self.unit)
            text = _set_null(text, pc.invert(_match_numbers(text, mark)))
        for thousands_separator in (" ", "'", "," if mark == "." else "."):
            text = pc.replace_substring(text, thousands_separator, "")
        return pc.replace_substring(text, ",", ".").cast(pa.float64())

    def _describe_ambiguity(self) -> str:
        """Return the end of the error message for `ambiguous_value`."""
        if self.kind == "numbers":
            return "could have decimals or thousands separators. " + select_wording(
                "Convert the column to a numeric dtype.",
                "Set the decimal mark with --decimal . or --decimal , or convert the column.",
            )
        advice = select_wording("drop the column", "exclude the column with --ignore")
        return f"could have the day or the month first. Write dates as 2024-01-31, or {advice}."

    def _describe_mismatch(self) -> str:
        """Return the end of the error message for a value that does not have this format."""
        advice = select_wording(
            "convert the column to a categorical dtype", "list the column in --categorical"
        )
        return (
            f"is not a {self.kind.removesuffix('s')} like the rest of the column. Correct the "
            f"value, mark it as missing, or {advice}."
        )


PLAIN_NUMBER_FORMAT = ColumnFormat("numbers", ".")
CATEGORY_FORMAT = ColumnFormat("categories")


def infer_column_format(sample: Counter[str], name: Any, quiet: bool = False) -> ColumnFormat:
    """Return the format of the column `name`, from the value counts in `sample`.

    `quiet` suppresses the warnings about columns that are treated as categories.
    """
    values = [value for value in sample if value.strip().lower() not in FEATURE_MISSING_MARKERS]
    text = [value.strip() for value in values]
    counts = np.array([sample[value] for value in values])
    if not any(re.search("[0-9]", value) for value in text) or is_season_column(text):
        return CATEGORY_FORMAT
    ambiguous_month = find_ambiguous_month(text)
    if ambiguous_month and not quiet:
        warnings.warn(
            f"In column {name!r}, {ambiguous_month!r} is ambiguous: the number could be a year or "
            "a day, so it is not parsed as a time. Write months as 2011-12, and days as "
            "2024-12-11.",
            stacklevel=2,
        )
    column_format, is_parsed = infer_number_format(text)
    if not is_parsed.all() and not ambiguous_month:
        time_format, is_time = _infer_time_format(text)
        if is_time.sum() > is_parsed.sum():
            column_format, is_parsed = time_format, is_time

    n_parsed, n_unparsed = is_parsed.sum(), (~is_parsed).sum()
    parsed_share = counts[is_parsed].sum() / counts.sum()
    is_time_column = column_format.kind == "times"
    # A few invalid values among many measurements are errors to report. Many indicate categories.
    is_measurement = n_parsed > _MAX_LEVELS or is_time_column
    is_mostly_parsed = parsed_share >= 0.9 or n_unparsed <= min(_MAX_LEVELS, n_parsed / 2)
    fits_format = n_unparsed == 0 or (is_measurement and is_mostly_parsed)
    if fits_format and (is_time_column or not _is_code_column(text)):
        return column_format
    if n_parsed > _MAX_LEVELS and parsed_share > 0.5 and not quiet:
        example = text[np.argmin(is_parsed)] if n_unparsed else min(text)
        warnings.warn(
            f"Column {name!r} has codes such as {example!r}, so it counts as categories.",
            stacklevel=2,
        )
    return CATEGORY_FORMAT


def infer_number_format(text: list[str]) -> tuple[ColumnFormat, np.ndarray]:
    """Return the numeric format that parses the most strings of `text`, and a mask of those."""
    unit = ""
    stripped = text
    if not any(all(map(regex.fullmatch, text)) for regex in _NUMBER_REGEXES.values()):
        unit = _infer_unit(text)
        stripped = _strip_symbols(pa.array(text), unit).to_pylist()
    fits_point = np.array([bool(_NUMBER_REGEXES["."].fullmatch(value)) for value in stripped])
    fits_comma = np.array([bool(_NUMBER_REGEXES[","].fullmatch(value)) for value in stripped])
    if fits_point.sum() > fits_comma.sum():
        return ColumnFormat("numbers", ".", unit), fits_point
    if fits_comma.sum() > fits_point.sum():
        return ColumnFormat("numbers", ",", unit), fits_comma
    ambiguous_values = (
        value
        for value, is_number in zip(text, fits_point, strict=True)
        if is_number and re.search("[.,]", value)
    )
    return ColumnFormat("numbers", "", unit, ambiguous_value=next(ambiguous_values, "")), fits_point


def sample_value_counts(column: pa.DictionaryArray) -> Counter[str]:
    """Return the counts of at most `_SAMPLE_SIZE` evenly spaced distinct values of `column`."""
    counts = np.bincount(column.indices.drop_null().to_numpy(), minlength=len(column.dictionary))
    step = len(counts) // _SAMPLE_SIZE + 1
    return Counter(
        dict(zip(column.dictionary[::step].to_pylist(), counts[::step].tolist(), strict=True))
    )


def merge_samples(sample: Counter[str], later_sample: Counter[str]) -> Counter[str]:
    """Return `sample` plus `later_sample`, or plus at most 10 of its values once it is full."""
    items = list(later_sample.items())
    step = len(items) // 10 + 1 if len(sample) > _SAMPLE_SIZE else 1
    return sample + Counter(dict(items[(len(items) - 1) % step :: step]))


def parse_plain_column(text: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Counter[str]] | None:
    """Parse machine-written numbers or ISO 8601 times with a direct Arrow cast.

    Return the values and a sample for `infer_column_format`, or None if this fast path fails.
    """
    preview = text[:_PREVIEW_SIZE].to_pylist()
    sample = [value for value in preview if value and not is_missing_marker(value)]
    if not sample:
        return None
    data_type = _infer_plain_type(pa.array(sample))
    if data_type is None:
        return None
    has_markers = len(sample) + preview.count(None) < len(preview)
    values = None if has_markers else cast_or_none(text, data_type)
    if values is None:
        is_missing = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_MARKERS))
        values = cast_or_none(_set_null(text, is_missing), data_type)
    if values is None:
        return None
    if data_type != pa.float64():
        return values.cast(UTC_TIMESTAMP), Counter(sample)
    if np.isinf(values.to_numpy()).any():
        return None
    if _count_min_digits(sample) > 2:  # They may be codes with leading zeros beyond the preview.
        sample += text.filter(pc.starts_with(text, "0"))[:_PREVIEW_SIZE].to_pylist()
    return values, Counter(sample)


def cast_or_none(values: Any, data_type: pa.DataType) -> Any:
    """Return the Arrow array `values` cast to `data_type`, or None if any value is invalid."""
    try:
        values[:_PREVIEW_SIZE].cast(data_type)  # A failing cast is slow, so test a prefix first.
        return values.cast(data_type)
    except pa.ArrowInvalid:
        return None


def _infer_plain_type(text: pa.Array) -> pa.DataType | None:
    """Return the float or timestamp type to which Arrow can cast `text`, or None."""
    for data_type in (pa.float64(), UTC_TIMESTAMP, pa.timestamp("us")):
        if cast_or_none(text, data_type) is not None:
            return data_type
    return None


def _infer_unit(text: list[str]) -> str:
    """Return the suffix that follows a number in at least 90% of `text`, or ""."""
    matches = (
        re.fullmatch(r"[-+(]?[0-9][0-9\s.,']*([^0-9]*[^\W\d])", value)
        for value in text
        if value[-1].isalpha()
    )
    suffix_counts = Counter(match[1] for match in matches if match)
    if not suffix_counts:
        return ""
    suffix, count = suffix_counts.most_common(1)[0]
    return suffix if count >= 0.9 * len(text) else ""


def _infer_time_format(text: list[str]) -> tuple[ColumnFormat, np.ndarray]:
    """Return the time format that parses the most strings of `text`, and a mask of those."""
    month_first_times = parse_mixed_times(pa.array(text), day_first=False)
    day_first_times = parse_mixed_times(pa.array(text), day_first=True)
    day_first = day_first_times.null_count < month_first_times.null_count
    index = pc.index(pc.not_equal(day_first_times, month_first_times), True).as_py()
    is_ambiguous = index >= 0 and day_first_times.null_count == month_first_times.null_count
    column_format = ColumnFormat(
        "times", day_first=day_first, ambiguous_value=text[index] if is_ambiguous else ""
    )
    times = day_first_times if day_first else month_first_times
    return column_format, times.is_valid().to_numpy(zero_copy_only=False)


def _is_code_column(text: list[str]) -> bool:
    """Return whether numeric strings are codes: very long, or zero-padded like postcodes.

    A single short value with a leading zero, such as "05", is not sufficient.
    """
    if _count_min_digits(text) > 15 and all(map(str.isdigit, text)) and max(map(len, text)) > 19:
        return True  # No numeric type can hold such keys.
    padded = re.findall(r"(?m)^0[0-9]{2,}(?:\.[0-9]*)?$", "\n".join(text))
    if not padded or _count_min_digits(text) < _count_min_digits(padded):
        return False
    return len(padded) > 1 or _count_min_digits(padded) > 4 or len(text) <= _MAX_LEVELS


def _count_min_digits(text: list[str]) -> int:
    """Return the minimum number of characters before the decimal point in `text`."""
    return min(len(value.partition(".")[0]) for value in text)


def _match_numbers(text: pa.Array, decimal_mark: str) -> pa.Array:
    """Return whether each string of `text` is a number with `decimal_mark`."""
    return pc.match_substring_regex(text, f"^(?:{_NUMBER_PATTERNS[decimal_mark]})$")


def _set_null(text: Any, mask: Any) -> Any:
    """Return `text` with null where `mask` is true."""
    return pc.if_else(mask, pa.scalar(None, text.type), text)


def _normalize_categories(text: pa.Array) -> pa.Array:
    """Return `text` trimmed and in NFC form, with null for the universal missing markers."""
    text = pc.utf8_trim(pc.replace_substring(text, "\u00a0", " "), " \0")
    if pc.string_is_ascii(text).false_count:
        text = pc.utf8_normalize(text, "NFC")
    return _set_null(text, pc.is_in(text, pa.array(UNIVERSAL_MISSING_MARKERS)))


def _strip_symbols(text: pa.Array, unit: str) -> pa.Array:
    """Return `text` without `unit`, currency and percent signs, and with any minus sign first."""
    if unit:
        text = pc.if_else(
            pc.ends_with(text, unit), pc.utf8_slice_codeunits(text, 0, -len(unit)), text
        )
    text = pc.utf8_trim_whitespace(pc.utf8_normalize(text, "NFKC"))
    for pattern, replacement in _SYMBOL_REPLACEMENTS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text
