"""The densel command. No numerical library is imported until the arguments are validated."""

import atexit
import gc
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from densel.cli.arguments import parse_arguments
from densel.cli.options import CompareOptions, ReduceOptions, SplitOptions
from densel.cli.terminal import print_line
from densel.messages import use_command_wording
lazy from densel.cli.compare import run_compare
lazy from densel.cli.reduce import run_reduce
lazy from densel.cli.split import run_split


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with `argv`, or with `sys.argv` if it is None, and return the exit status."""
    options = parse_arguments(argv)
    if argv is None:
        _configure_process()
    printed_warnings: set[str] = set()

    def print_warning_once(message: Warning | str, *_: object) -> None:
        if str(message) not in printed_warnings:
            printed_warnings.add(str(message))
            print_line(f"densel: note: {message}", sys.stderr)

    with use_command_wording(), warnings.catch_warnings():
        warnings.showwarning = print_warning_once  # type: ignore[assignment]
        try:
            match options:
                case ReduceOptions():
                    run_reduce(options)
                case CompareOptions():
                    run_compare(options)
                case SplitOptions():
                    run_split(options)
        except KeyboardInterrupt:
            print_line("densel: interrupted", sys.stderr)
            return 130
        except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except Exception as error:
            print_line(f"densel: error: {_format_error(error)}", sys.stderr)
            return 1
    return 0


def _configure_process() -> None:
    """Set the garbage collector and the signal handlers of a process that only runs the command."""
    # Garbage collection during imports and at exit would take a third of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # Raising SystemExit unwinds the stack, which removes the temporary files.
    for name in ("SIGTERM", "SIGHUP"):
        signal_number = getattr(signal, name, None)
        if signal_number is not None and signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, lambda number, _: sys.exit(128 + number))


def _format_error(error: Exception) -> str:
    """Return `error` as one line, prefixed with its type unless it is an input or file error."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    message = " ".join(str(error).splitlines())
    return message if isinstance(error, ValueError) else f"{type(error).__name__}: {message}"
