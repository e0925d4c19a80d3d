"""Write one or several outputs atomically: completely or not at all."""

import os
import shutil
import signal
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    with atomic_write_all([path]) as (temp_path,):
        yield temp_path


@contextmanager
def atomic_write_all(paths: Iterable[str | Path]) -> Iterator[list[Path]]:
    """Yield a temporary path for each output. On exit the outputs are all old or all new.

    A temporary path is in its output's directory and has the same extensions. A new output gets
    the umask's permissions, and a replaced one keeps its own.
    """
    outputs = {_make_temp_path(Path(path)): Path(path).resolve() for path in paths}
    try:
        for temp_path, output in outputs.items():
            if output.is_file():  # Restrict the permissions before any content is written.
                temp_path.touch(stat.S_IMODE(output.stat().st_mode) | stat.S_IWUSR, exist_ok=False)
        yield list(outputs)
        for temp_path, output in outputs.items():
            if output.exists():
                shutil.copymode(output, temp_path)
        with _defer_signals():
            _replace_outputs(outputs)
    except OSError as error:
        for temp_path, output in outputs.items():
            if str(error.filename) == str(temp_path):  # Report the path that the caller passed.
                error.filename = str(output)
        raise
    finally:
        for temp_path in outputs:
            if temp_path.is_dir():
                shutil.rmtree(temp_path)
            elif temp_path.exists():
                temp_path.unlink()


def _make_temp_path(path: Path) -> Path:
    """Return a unique hidden path in the directory of `path`, with the same extensions."""
    # Only the end of the name is used, since the whole name could exceed the length limit.
    return path.resolve().parent / f".densel-{os.urandom(6).hex()}-{path.name[-32:]}"


def _replace_outputs(outputs: dict[Path, Path]) -> None:
    """Rename each temporary path to its output. If a rename fails, undo the earlier ones."""
    backups = {}
    if len(outputs) > 1:  # A single rename is atomic, so it needs no backup.
        backups = {path: _make_temp_path(path) for path in outputs.values() if path.is_file()}
    with ExitStack() as rollback:
        for source, destination in [*backups.items(), *outputs.items()]:
            source.replace(destination)
            rollback.callback(destination.replace, source)
        rollback.pop_all()
    for backup in backups.values():
        backup.unlink()


@contextmanager
def _defer_signals() -> Iterator[None]:
    """Deliver termination signals after the block. Only the main thread can set handlers.

    A signal mask is insufficient: the signal would be delivered to a library's thread.
    """
    with ExitStack() as deliveries, ExitStack() as handlers:

        def record_signal(signal_number: int, frame: object) -> None:
            deliveries.callback(signal.raise_signal, signal_number)

        if threading.current_thread() is threading.main_thread():
            for signal_number in _TERMINATION_SIGNALS:
                handler = signal.getsignal(signal_number)
                # None is a handler that was set outside Python, and could not be restored.
                if handler is not None:
                    handlers.callback(signal.signal, signal_number, handler)
                    signal.signal(signal_number, record_signal)
        yield
