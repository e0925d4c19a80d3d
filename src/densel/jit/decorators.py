"""Decorators that compile kernels with numba and cache the machine code on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
from numba import config, njit
from numba.core.caching import CompileResultCacheImpl, FunctionCache, IndexDataCacheFile

from densel.dependencies import find_transitive_imports

JIT_DISABLED: bool = config.DISABLE_JIT  # type: ignore[attr-defined]


def compiled(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Apply `numba.njit(**options)` with a disk cache that edits to callees also invalidate.

    Use it as `@compiled` or `@compiled(**options)`. If no cache directory is writable, each
    process compiles `function` again.
    """
    if function is None:
        return partial(compiled, **options)
    if JIT_DISABLED:
        # Compiled code does not warn of integer overflow or division by zero either.
        return np.errstate(all="ignore")(function)
    dispatcher = njit(**options)(function)
    with suppress(RuntimeError, OSError):  # No writable cache directory, or no source file.
        dispatcher._cache = _KernelCache(function)
    return dispatcher


# `_nrt=False` forbids allocation and removes reference counting, which would dominate the run time.
kernel = compiled(nogil=True, error_model="numpy", _nrt=False)
"""Decorator for an allocation-free function that Python calls. It releases the GIL."""
fastmath_kernel = compiled(
    nogil=True,
    error_model="numpy",
    fastmath={"reassoc", "contract", "nsz", "arcp"},
    forceinline=True,  # A call would copy the descriptor of every array in a tuple argument.
    _nrt=False,
)
"""Like `kernel`, but sums may be reordered, so their rounding depends on the processor."""
inlined: Any = njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)  # type: ignore[call-overload]
"""Decorator for a function that only kernels call. A call from Python crashes if the JIT is on."""


class _SourceHashCacheImpl(CompileResultCacheImpl):
    """Adds a hash of the kernel's module and its transitive imports to the cache file names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        paths = find_transitive_imports(Path(function.__code__.co_filename))
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
        self._filename_base += f"-{digest.hexdigest()[:16]}"


class _RandomNameCacheFile(IndexDataCacheFile):
    """Numbers each signature's data file randomly, so that concurrent writers need no lock.

    numba takes the lowest number that is not in the index. Two processes that save different
    signatures at once would take the same one, and the index could then point to the wrong machine
    code. With random numbers, the race can only drop an index entry, which is compiled again.
    """

    def _data_name(self, number: int) -> str:
        return super()._data_name(uuid4().int % 2**48)


class _KernelCache(FunctionCache):
    """numba's function cache, made safe for edited callees, concurrent writers and I/O errors."""

    _impl_class = _SourceHashCacheImpl  # type: ignore[assignment]
    _cache_file: Any

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _RandomNameCacheFile(
            cache_path=self.cache_path,
            filename_base=self._impl.filename_base,
            source_stamp=self._cache_file._source_stamp,
        )

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)  # With a full disk, the kernel is just compiled again next time.
