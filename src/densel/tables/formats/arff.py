"""Read and write ARFF files, and KEEL's .dat dialect of them."""

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from densel.preprocessing.text.column_format import cast_or_none
from densel.preprocessing.text.missing import NUMBER_PATTERN
from densel.tables.conversion import cast_to_text
from densel.tables.formats.base import OutputTable, RawChunk, ReadOptions
from densel.tables.formats.text import TextReader
from densel.tables.source import FileSource

SUFFIXES = (".arff", ".dat")
FILE_START = re.compile(rb"(?i)(?:[\s\x80-\xff]|%[^\r\n]*)*+@(?:relation|attribute)\s")
"""Whitespace, a BOM and comments, and then the first declaration."""
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"(?i)@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.*)")
_TOKEN = re.compile(rf"{_QUOTED}|%.*|\{{[^}}]*\}}|[^\s,%{{]+")
_COMMA_SEPARATED_FIELD = re.compile(rf"(?:^|,)\s*({_QUOTED}|[^,]*?)\s*(?=,|$|\s%)")
_WEIGHTED_ROW = re.compile(
    rf"(?as)((?>{_QUOTED}|[^%])*?)(?:[\s,]*\{{\s*({NUMBER_PATTERN})\s*\}})?(\s*(?:%.*)?)"
)
"""Three groups: a row's fields, its optional weight, and its comment and line terminator."""
_MISSING_MARKERS = ("?", "<null>")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NOMINAL_TYPE = pa.dictionary(pa.int32(), pa.string())
_OVER_15_DIGITS = r"[1-9](?:\.?\d){14,}\.?[1-9]|^-?\d{16}"
_JAVA_ISO_FORMAT = "yyyy-MM-dd'T'HH:mm:ss"
_STRPTIME_CODES = {
    "yyyy": "Y",
    "yy": "y",
    "MMMM": "B",
    "MMM": "b",
    "EEEE": "A",
    "M": "m",
    "d": "d",
    "H": "H",
    "h": "I",
    "m": "M",
    "s": "S",
    "S": "f",
    "a": "p",
    "E": "a",
    "Z": "z",
    "X": "z",
}
"""The strptime code for each field of Java's SimpleDateFormat."""


class ArffReader(TextReader):
    """A reader of dense ARFF and KEEL files. Each column has its attribute's declared type."""

    skip_pattern = r"^\s*(?:%|$)"

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        super().__init__(source, options)
        raw_lines = []
        for line in self.read_first_lines():
            raw_lines.append(line)
            if line.strip().lower().startswith(b"@data"):
                break
        lines = [self.decode_bytes(line).strip() for line in raw_lines]
        attributes = [match.groups() for match in map(_ATTRIBUTE.match, lines) if match]
        if not attributes or not lines[-1].lower().startswith("@data"):
            raise ValueError(f"{source} lacks the @attribute and @data lines of an ARFF file.")
        self.set_preamble(raw_lines, n_header_lines=len(raw_lines))
        self._is_keel = source.suffix == ".dat"
        self.dialect = replace(self.dialect, suffixes=(".dat" if self._is_keel else ".arff",))
        self._declarations = [declaration for _, declaration in attributes]
        self.schema = pa.schema(
            (_unquote_field(name), _parse_type(name, declaration))
            for name, declaration in attributes
        )
        input_matches = (re.match(r"(?i)@inputs?\s+(.*)", line) for line in lines)
        input_names = {name for match in input_matches if match for name in split_row(match[1])}
        # Some KEEL files misspell a name in @inputs. Such a list is unreliable, and is ignored.
        if input_names and input_names <= set(self.column_names):
            self.non_feature_columns = [
                name for name in self.column_names if name not in input_names
            ]

    @property
    def float_columns(self) -> list[str]:
        return []  # ARFF's numeric type includes integers.

    def read_chunk(self, chunk: RawChunk, columns: Sequence[str] | None = None) -> pa.Table:
        """Return all columns of `chunk`, or raise ValueError if a value violates its type."""
        lines = map(self.decode_bytes, chunk.data.to_pylist())
        rows = [
            self._parse_row(line.strip(), row_number)
            for row_number, line in zip(chunk.row_numbers, lines, strict=True)
        ]
        typed_columns = []
        for name, declaration, values in zip(
            self.column_names, self._declarations, zip(*rows, strict=True), strict=True
        ):
            text = pa.array(values, pa.string())
            column = self._cast_column(text, _parse_type(name, declaration), declaration)
            if column.null_count > text.null_count:
                index = pc.index(pc.xor(text.is_null(), column.is_null()), True).as_py()
                raise ValueError(
                    f"In row {chunk.row_numbers[index]}, column {name!r}: {values[index]!r} does "
                    f"not match the attribute's declared type, {declaration[:60]}."
                )
            typed_columns.append(column)
        return pa.table(typed_columns, self.column_names)

    def _parse_row(self, line: str, row_number: int) -> list[str | None]:
        """Return one field for each attribute, without the row's weight."""
        if line.startswith("{"):
            raise ValueError(
                f"Row {row_number} is sparse ARFF, which is not supported. Save the file as dense "
                "ARFF."
            )
        if "{" in line:
            fields_text, weight, _ = _split_weight(line)
            if weight:
                warnings.warn(
                    "The ARFF row weights are ignored, and only a copy to ARFF preserves them.",
                    stacklevel=2,
                )
                line = fields_text
        # KEEL separates fields by commas only. Try the file's own convention first.
        for commas_only in (self._is_keel, not self._is_keel):
            fields = split_row(line, commas_only)
            if len(fields) == len(self._declarations):
                return fields
        raise ValueError(
            f"Row {row_number} has {len(fields)} fields, but {len(self._declarations)} attributes "
            "are declared."
        )

    def _cast_column(self, text: pa.Array, data_type: pa.DataType, declaration: str) -> pa.Array:
        """Return `text` cast to its declared type, with null for each invalid value."""
        if data_type == _NOMINAL_TYPE and not self._is_keel:
            return _encode_nominal(text, declaration)
        if pa.types.is_temporal(data_type):
            time_format = _parse_time_format(declaration)
            times = pd.to_datetime(text.to_pandas(), format=time_format, errors="coerce", utc=True)
            return pa.array(times).cast(data_type)
        if data_type == pa.float64():
            if not pc.match_substring_regex(text, r"^-?\d+$").false_count:
                for integer_type in (pa.int64(), pa.uint64()):  # A float would round large ones.
                    integers = cast_or_none(text, integer_type)
                    if integers is not None:
                        return integers
            is_number = pc.match_substring_regex(text, f"^(?:{NUMBER_PATTERN}|NaN)$")
            text = pc.if_else(is_number, text, None)
        return text.cast(data_type)


def split_row(line: str, commas_only: bool = False) -> list[str | None]:
    """Return the unquoted fields of `line`, with None for a missing value.

    As in Weka, both commas and whitespace separate fields, unless `commas_only` is True.
    """
    if commas_only:
        fields = _COMMA_SEPARATED_FIELD.findall(line)
    else:
        fields = [token for token in _TOKEN.findall(line) if token[0] != "%"]
    return [
        None if not field or field in _MISSING_MARKERS else _unquote_field(field)
        for field in fields
    ]


def _encode_nominal(text: pa.Array, declaration: str) -> pa.DictionaryArray:
    """Encode `text` with the categories of a {...} `declaration`. Other values become null."""
    category_list = declaration[1 : declaration.rfind("}")]
    # A space may be inside an unquoted category, or may separate two. Assume the former first.
    names = split_row(category_list, commas_only=True)
    categories = pa.array(dict.fromkeys(names), pa.string()).drop_null()
    if pc.index_in(text, categories).null_count > text.null_count:
        names = [*split_row(category_list), *categories.to_pylist()]
        categories = pa.array(dict.fromkeys(names), pa.string()).drop_null()
    return pa.DictionaryArray.from_arrays(pc.index_in(text, categories), categories)


def _parse_type(name: str, declaration: str) -> pa.DataType:
    """Return the Arrow type for the `declaration` of the attribute `name`."""
    lowercase = declaration.lower()
    if lowercase.startswith(("numeric", "real", "integer")):
        return pa.float64()
    if lowercase.startswith("date"):
        has_hours = re.search("%[HI]", _parse_time_format(declaration))
        return pa.timestamp("ms") if has_hours else pa.date32()
    if lowercase.startswith("{"):
        return _NOMINAL_TYPE
    if lowercase.startswith("string"):
        return pa.string()
    raise ValueError(f"The attribute {name} is {declaration}, which is not a supported type.")


def _parse_time_format(declaration: str) -> str:
    """Return the strptime format of a date `declaration`, whose default is ISO 8601."""

    def convert_field(field: re.Match) -> str:
        code = _STRPTIME_CODES.get(field[0], _STRPTIME_CODES.get(field[0][0]))
        return f"%{code}" if code else field[0].strip("'")

    tokens = split_row(declaration)
    java_format = tokens[1] if len(tokens) > 1 else _JAVA_ISO_FORMAT
    return re.sub(r"'[^']*'|([a-zA-Z])\1*", convert_field, str(java_format))


def _unquote_field(field: str) -> str:
    if len(field) > 1 and field[0] == field[-1] and field[0] in "'\"":
        return re.sub(r"\\(.)", lambda match: _ESCAPES.get(match[1], match[1]), field[1:-1])
    return field


def append_weights(records: pa.Array, weights: np.ndarray) -> bytes:
    """Return `records` with `weights` as ARFF row weights, multiplied by any existing ones."""
    lines = []
    for record, weight in zip(records.to_pylist(), weights.tolist(), strict=True):
        # Latin-1 round-trips the bytes of any encoding.
        fields_text, existing_weight, trailer = _split_weight(record.decode("latin-1"))
        lines.append(f"{fields_text},{{{weight * float(existing_weight or 1)!r}}}{trailer}")
    return "".join(lines).encode("latin-1")


def _split_weight(line: str) -> tuple[str, ...]:
    """Return the three groups of `_WEIGHTED_ROW` in `line`."""
    match = _WEIGHTED_ROW.fullmatch(line)
    return match.groups() if match else (line, "", "")


def write_table(output: OutputTable, sink: IO[bytes]) -> None:
    """Write `output` as ARFF, or as KEEL if its extension is .dat."""
    is_keel = output.suffix == ".dat"
    # Weka would treat a final weight attribute as the class, so ARFF gets row weights instead.
    row_weight_column = None if is_keel else output.weight_column
    column_names = next(iter(output.tables)).column_names
    names = [name for name in column_names if name != row_weight_column]
    sink.write(_format_header(output, names, is_keel).encode())
    for table in output.tables:
        columns = [
            [
                "?" if text is None else _quote_field(text, name, is_keel)
                for text in _format_column(table[name]).to_pylist()
            ]
            for name in names
        ]
        if row_weight_column:
            columns.append([f"{{{weight!r}}}" for weight in table[row_weight_column].to_pylist()])
        sink.write("".join(",".join(row) + "\n" for row in zip(*columns, strict=True)).encode())


def _format_header(output: OutputTable, names: list[str], is_keel: bool) -> str:
    """Return the lines up to @data for the attributes `names`. KEEL adds @inputs and @outputs."""
    quoted_names = [_quote_field(name, name, is_keel) for name in names]
    lines = ["@relation subset"]
    for name, quoted_name in zip(names, quoted_names, strict=True):
        is_class = output.is_classification and name == output.target
        declaration = _format_declaration(output.tables, name, is_class, is_keel)
        lines.append(f"@attribute {quoted_name} {declaration}")
    if is_keel:
        non_inputs = (output.target, output.weight_column)
        lines.append("@inputs " + ", ".join(name for name in names if name not in non_inputs))
        if output.target:
            lines.append(f"@outputs {output.target}")
    return "\n".join([*lines, "@data\n"])


def _format_declaration(
    tables: Iterable[pa.Table], name: str, is_class: bool, is_keel: bool
) -> str:
    """Return the attribute type of column `name`: real, date or nominal. KEEL adds the range."""
    data_type = next(iter(tables))[name].type
    is_real = pa.types.is_floating(data_type)
    if pa.types.is_integer(data_type) or pa.types.is_decimal(data_type):
        # Weka stores numbers as float64, which would round those with more than 15 digits.
        is_real = not any(
            pc.match_substring_regex(_format_column(table[name]), _OVER_15_DIGITS).true_count
            for table in tables
        )
    if is_real and not is_class:
        return f"real {_format_range(tables, name)}" if is_keel else "real"

    columns = (table[name] for table in tables)
    if pa.types.is_dictionary(data_type):  # Preserve the declared order of the categories.
        columns = (
            pa.chunked_array([chunk.dictionary]) for column in columns for chunk in column.chunks
        )
    distinct_text = pa.chunked_array(_format_column(column).unique() for column in columns).unique()
    values = distinct_text.drop_null().to_pylist()
    if pa.types.is_temporal(data_type) and not (is_class or is_keel):
        for java_format in ("yyyy-MM-dd", _JAVA_ISO_FORMAT):
            pattern = re.sub("[yMdHms]", "[0-9]", java_format.replace("'", ""))
            if all(re.fullmatch(pattern, value) for value in values):
                return f'date "{java_format}"'
    if not values:
        return "real [0, 0]" if is_keel else "real"
    return "{" + ", ".join(_quote_field(value, name, is_keel) for value in values) + "}"


def _format_range(tables: Iterable[pa.Table], name: str) -> str:
    """Return "[min, max]" for the numeric column `name`."""
    bounds = []
    for table in tables:
        min_max = pc.min_max(table[name].cast(pa.float64(), safe=False)).as_py()
        bounds += [bound for bound in min_max.values() if bound is not None]
    return f"[{min(bounds, default=0)}, {max(bounds, default=0)}]"


def _format_column(column: pa.ChunkedArray) -> pa.Array:
    """Return `column` as text, in Java's notation for non-finite numbers and timestamps."""
    text = cast_to_text(column)
    if pa.types.is_floating(column.type):
        return pc.replace_substring(pc.replace_substring(text, "inf", "Infinity"), "nan", "NaN")
    if pa.types.is_timestamp(column.type):
        return pc.replace_substring(text, " ", "T")
    return text


def _quote_field(text: str, column_name: str, is_keel: bool) -> str:
    """Return `text`, quoted and escaped if necessary. KEEL raises ValueError in that case."""
    unquoted_pattern = r"[^\s,'\"{}\[\]%@\\]+" if is_keel else r"[\w.+-]+"
    if re.fullmatch(unquoted_pattern, text) and text not in _MISSING_MARKERS:
        return text
    if is_keel:
        raise ValueError(
            f"KEEL has no quotes, so it cannot store {text[:40]!r} in column {column_name!r}. "
            "Write .arff instead."
        )
    text = text.replace("\\", "\\\\").replace("'", "\\'")
    for letter, character in _ESCAPES.items():
        text = text.replace(character, "\\" + letter)
    return f"'{text}'"
