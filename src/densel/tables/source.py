"""Byte streams of input and output files, with transparent compression."""

import gzip
import io
import lzma
import shutil
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import pyarrow as pa
import xz

from densel.tables.atomic import atomic_write

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    # The standard library's bz2 and lzma treat a padded or damaged later member as end of file.
    **{b"BZh%d1" % level: lambda file: pa.input_stream(file, "bz2") for level in range(1, 10)},
    b"\xfd7zXZ": xz.open,
    b"\x28\xb5\x2f\xfd": lambda file: pa.input_stream(file, "zstd"),
}
"""The function that opens a compressed stream, by the file's magic bytes."""
COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: pa.output_stream(file, "bz2"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb"),  # noqa: SIM115
    ".zst": lambda file: pa.output_stream(file, "zstd"),
}
"""The function that opens a compressing stream, by the output's extension."""
_READ_ERRORS = (EOFError, OSError, zlib.error, lzma.LZMAError, xz.XZError, zipfile.BadZipFile)
_WRITE_SLICE_BYTES = 2**16


class FileSource:
    """An input file that can be read repeatedly. The path - means standard input.

    A pipe is copied to an anonymous file in `temp_directory`. A ZIP archive must contain one file.
    """

    def __init__(self, path: Path, temp_directory: Path | None) -> None:
        self.path = path
        self._pipe_copy = None
        if str(path) == "-" or not path.is_file():
            with open(sys.stdin.fileno() if str(path) == "-" else path, "rb") as pipe:
                self._pipe_copy = TemporaryFile(dir=temp_directory)  # noqa: SIM115
                shutil.copyfileobj(pipe, self._pipe_copy)
        self.size = self._pipe_copy.tell() if self._pipe_copy else path.stat().st_size
        self.position = 0
        """The number of stored bytes read so far. Readers update it for the progress bar."""
        self._digests: dict[int, int] = {}
        self._zip_member = self._find_zip_member() if path.suffix.lower() == ".zip" else None
        self.suffix = get_format_suffix(Path(self._zip_member or path))

    def __str__(self) -> str:
        return "Standard input" if str(self.path) == "-" else str(self.path)

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the decompressed bytes, positioned at the start."""
        with self._open_raw() as raw_stream, ExitStack() as stack:
            self._raw_stream = raw_stream
            decompressor = _find_decompressor(raw_stream.peek(8))  # type: ignore[attr-defined]
            if self._zip_member:
                yield stack.enter_context(zipfile.ZipFile(raw_stream).open(self._zip_member))
            elif decompressor:
                yield stack.enter_context(decompressor(raw_stream))
            else:
                yield raw_stream

    def update_position(self) -> None:
        """Set `position` to the offset in the stored file of the most recently opened stream."""
        self.position = self._raw_stream.tell()

    def check_unchanged(self, block_index: int, digest: int) -> None:
        """Raise ValueError if `digest` differs from that of the block when it was first read."""
        if self._digests.setdefault(block_index, digest) != digest:
            raise ValueError(
                f"{self} changed while densel was reading it. Retry when no other process is "
                "writing to it."
            )

    @contextmanager
    def _open_raw(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the stored bytes, and convert read errors to ValueError."""
        if self._pipe_copy:
            self._pipe_copy.seek(0)
        file = self._pipe_copy.fileno() if self._pipe_copy else self.path
        with open(file, "rb", closefd=not self._pipe_copy) as raw_stream:
            try:
                yield raw_stream
            except _READ_ERRORS as error:
                raise ValueError(f"{self} is corrupt or truncated: {error}") from None

    def _find_zip_member(self) -> str:
        """Return the name of the only file in the ZIP archive."""
        with self._open_raw() as raw_stream:
            entries = zipfile.ZipFile(raw_stream).namelist()
        # macOS adds hidden metadata files.
        names = [name for name in entries if name[-1] != "/" and Path(name).name[:1] != "."]
        if len(names) != 1:
            raise ValueError(
                f"{self} contains {len(names)} files, but a ZIP archive must contain exactly one. "
                "Extract it, and read the extracted files."
            )
        return names[0]


def _find_decompressor(first_bytes: bytes) -> Callable[[Any], Any] | None:
    for magic_bytes, decompressor in _DECOMPRESSORS.items():
        if first_bytes.startswith(magic_bytes):
            return decompressor
    return None


class _SlicingWriter(io.RawIOBase):
    """A stream that splits each write, so that Ctrl-C can interrupt a slow compressor."""

    def __init__(self, sink: IO[bytes]) -> None:
        self._sink = sink

    def write(self, content: Any) -> int:
        for start in range(0, len(content), _WRITE_SLICE_BYTES):
            self._sink.write(memoryview(content)[start : start + _WRITE_SLICE_BYTES])
        return len(content)


@contextmanager
def open_output(path: Path) -> Iterator[Any]:
    """Yield a binary stream that writes `path` atomically, compressed according to its extension.

    The path - means standard output.
    """
    if str(path) == "-":
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with atomic_write(path) as temp_path, temp_path.open("wb") as file, ExitStack() as stack:
        compressor = COMPRESSORS.get(path.suffix.lower())
        yield _SlicingWriter(stack.enter_context(compressor(file))) if compressor else file


def get_format_suffix(path: Path) -> str:
    """Return the lowercase extension of `path`, ignoring a compression extension."""
    if path.suffix.lower() in (*COMPRESSORS, ".gzip", ".zstd"):
        path = path.with_suffix("")
    return path.suffix.lower()
