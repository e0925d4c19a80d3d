"""Split text files into records without parsing them, so that rows can be copied verbatim."""

import codecs
import io
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest
lazy from charset_normalizer import from_bytes

from densel.messages import select_wording
from densel.tables.formats import base
from densel.tables.formats.base import Dialect, RawChunk, Reader, ReadOptions
from densel.tables.source import FileSource

DETECTED_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
"""The candidates when `ReadOptions.encoding` is None, in order of preference."""
_MAY_START_SKIPPED_RECORD = np.array(
    [not re.match(r"[-\w]", chr(byte), re.ASCII) for byte in range(256)]
)
"""Indexed by a record's first byte. After a digit, a minus or a letter, the record holds data."""


class TextReader(Reader):
    """The base class of the readers of line-based formats.

    Records are bytes in the file's own encoding, except that UTF-16 and UTF-32 become UTF-8.
    """

    skip_pattern: str
    """The regular expression for a record without data, such as a blank line or a comment."""

    def __init__(self, source: FileSource, options: ReadOptions) -> None:
        super().__init__(source, options)
        self.encoding = options.encoding
        self._data_offset = 0
        self._first_row_number = 1
        with source.open() as stream:
            first_bytes = stream.read(1024)
        if b"\0" in first_bytes:
            self._detect_encoding(first_bytes)
        try:
            codec_name = codecs.lookup(self.encoding or "utf-8").name.removesuffix("-sig")
        except LookupError:
            raise ValueError(f"--encoding {self.encoding} is not a known encoding.") from None
        if codec_name in ("utf-16", "utf-32"):
            codec_name += "-be" if first_bytes[:1] in (b"\xfe", b"\0") else "-le"
        is_wide = codec_name.startswith(("utf-16", "utf-32"))
        self.dialect = Dialect(wide_encoding=codec_name if is_wide else None)
        if self.encoding:
            self.encoding = "utf-8" if is_wide else codec_name

    def read_first_lines(self) -> Iterator[bytes]:
        """Validate the first block, detect its encoding and BOM, and return its lines.

        The lines include their terminators.
        """
        block = next(self._iter_blocks())
        if b"\0" in block[: block.find(b"\n") % 1024]:
            raise ValueError(
                f"{self.source} is not text. Check its extension. {_get_encoding_advice()}"
            )
        if not block.strip(codecs.BOM_UTF8 + b" \t\r\n,;|"):
            raise ValueError(f"{self.source} is empty.")
        # A full block may end inside a multibyte character.
        is_whole_file = len(block) < base.CHUNK_BYTES
        self._detect_encoding(block if is_whole_file else block[: block.rfind(b"\n") + 1])
        if block.startswith(codecs.BOM_UTF8):
            self.dialect = replace(self.dialect, bom=codecs.BOM_UTF8)
        line_pattern = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
        return (match[0] for match in line_pattern.finditer(block, len(self.dialect.bom)))

    def set_preamble(self, lines: Sequence[bytes], n_header_lines: int) -> None:
        """Record the `lines` before the data, of which the last `n_header_lines` are the header."""
        self._data_offset = len(self.dialect.bom) + sum(map(len, lines))
        self._first_row_number = len(lines) + 1
        self.dialect = replace(self.dialect, header=b"".join(lines[len(lines) - n_header_lines :]))

    def decode_bytes(self, content: bytes) -> str:
        """Decode `content` with the file's encoding."""
        try:
            return content.decode(self.encoding or "utf-8")
        except UnicodeError as error:
            raise self._make_decoding_error(error) from None

    def iter_chunks(self, columns: Sequence[str] | None = None) -> Iterator[RawChunk]:
        """Yield the complete records of each block, carrying an incomplete one to the next."""
        remainder = b""
        row_number = self._first_row_number
        n_skipped_bytes = self._data_offset
        for new_block in self._iter_blocks():
            block = remainder + new_block[n_skipped_bytes:]
            n_skipped_bytes = 0
            is_last_block = len(new_block) < base.CHUNK_BYTES
            line_ends = _find_line_ends(block, is_last_block)
            record_ends = self.find_record_ends(block, line_ends, row_number)
            offsets = np.append(0, record_ends).astype(np.int32)
            has_quoted_newlines = record_ends is not line_ends
            if has_quoted_newlines:
                line_indices = line_ends.searchsorted(offsets, "right")
            else:
                line_indices = np.arange(len(record_ends) + 1)
            row_numbers = row_number + line_indices[:-1]
            row_number = row_number + line_indices[-1]
            remainder = block[offsets[-1] :]
            cannot_complete = is_last_block or len(remainder) > base.CHUNK_BYTES
            if remainder and has_quoted_newlines and cannot_complete:
                raise ValueError(
                    f'Row {row_number} opens a quote (") that is not closed. {get_quoting_advice()}'
                )
            if self.encoding is None and not block.isascii():
                self._detect_encoding(block[: offsets[-1]])

            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block)]
            records = pa.Array.from_buffers(pa.binary(), len(record_ends), buffers)
            chunk = RawChunk(row_numbers, records)
            skipped_indices = self._find_skipped_records(records, block, offsets[:-1])
            if len(skipped_indices) == len(records):
                continue
            if len(skipped_indices):
                chunk = chunk.take(np.delete(np.arange(len(records)), skipped_indices))
            yield chunk

    def find_record_ends(
        self, block: bytes, line_ends: np.ndarray, first_row_number: int
    ) -> np.ndarray:
        """Return those of `line_ends` that end a record: the same array object if all do."""
        return line_ends

    def _find_skipped_records(
        self, records: pa.Array, block: bytes, start_offsets: np.ndarray
    ) -> np.ndarray:
        """Return the indices of the `records` that match `skip_pattern`."""
        first_bytes = np.frombuffer(block, np.uint8)[start_offsets]
        candidates = np.flatnonzero(_MAY_START_SKIPPED_RECORD[first_bytes])
        is_skipped = pc.match_substring_regex(records.take(candidates), self.skip_pattern)
        return candidates[np.flatnonzero(is_skipped)]

    def _iter_blocks(self) -> Iterator[bytes]:
        """Yield the file in blocks, of which only the last is shorter than `CHUNK_BYTES`."""
        with self.source.open() as stream:
            text_stream = None
            if self.dialect.wide_encoding:
                text_stream = io.TextIOWrapper(stream, self.dialect.wide_encoding, newline="")
            n_bytes = base.CHUNK_BYTES
            block_index = 0
            while n_bytes >= base.CHUNK_BYTES:
                try:
                    if text_stream:
                        block = text_stream.read(base.CHUNK_BYTES).encode()
                    else:
                        block = stream.read(n_bytes)
                except UnicodeError as error:
                    raise self._make_decoding_error(error) from None
                n_bytes = len(block)
                self.source.update_position()
                self.source.check_unchanged(block_index, xxh3_64_intdigest(block))
                block_index += 1
                yield block

    def _detect_encoding(self, content: bytes) -> None:
        """Set `encoding` from `content`, unless it is already set or `content` is ASCII."""
        if self.encoding or content.isascii():
            return
        matches = from_bytes(content, cp_isolation=DETECTED_ENCODINGS, threshold=np.inf)
        encodings = [match.encoding for match in matches]
        self.encoding = min(encodings, key=DETECTED_ENCODINGS.index, default="utf_8")
        self.is_encoding_guessed = self.encoding == "cp1252"
        if self.is_encoding_guessed:
            warnings.warn(
                f"The input is not UTF-8, so it is read as cp1252. {_get_encoding_advice()}",
                stacklevel=2,
            )

    def _make_decoding_error(self, error: UnicodeError) -> ValueError:
        return ValueError(f"{self.source} cannot be decoded ({error}). {_get_encoding_advice()}")


def _get_encoding_advice() -> str:
    return select_wording(
        "If it has another encoding, convert it to UTF-8 or read it with "
        "pandas.read_csv(path, encoding=...).",
        "If it has another encoding, pass --encoding.",
    )


def get_quoting_advice() -> str:
    """Return the sentence that explains how to read a file with nonstandard quoting."""
    return select_wording(
        "If quotes are plain text, read the file with pandas.read_csv(path, "
        "quoting=csv.QUOTE_NONE); if a backslash escapes them, as Spark and R write, with "
        "pandas.read_csv(path, escapechar='\\\\').",
        "If quotes are plain text, pass --quoting none; if a backslash escapes them, as "
        "Spark and R write, --quoting backslash.",
    )


def find_byte_offsets(byte: bytes, block: bytes, stop: int | None = None) -> np.ndarray:
    """Return the offsets at which `byte` occurs in `block[:stop]`."""
    data = np.frombuffer(block, np.uint8)[:stop]
    step = 2**18  # Slices that fit the CPU cache halve the time.
    offsets = [
        np.flatnonzero(data[start : start + step] == ord(byte)) + start
        for start in range(0, len(data) + 1, step)
    ]
    return np.concatenate(offsets)


def _find_line_ends(block: bytes, is_last_block: bool) -> np.ndarray:
    """Return the offset after each LF, CRLF or CR, and after the file's unterminated last line."""
    line_ends = find_byte_offsets(b"\n", block) + 1
    if b"\r" in block:
        # A CR at the end of the block may be the first half of a CRLF.
        cr_ends = find_byte_offsets(b"\r", block, stop=-1) + 1
        is_lone_cr = np.frombuffer(block, np.uint8)[cr_ends] != ord("\n")
        line_ends = np.sort(np.append(line_ends, cr_ends[is_lone_cr]), kind="stable")
    if is_last_block and block[-1:] not in (b"", b"\n"):
        return np.append(line_ends, len(block))
    return line_ends
