"""Name Python parameters in the library's messages, and options in the command's."""

from collections.abc import Iterator
from contextlib import contextmanager

# A context variable would not reach the threads that parse files.
_is_command_running = False


def select_wording(library_text: str, command_text: str) -> str:
    """Return `command_text` while the `densel` command runs, and otherwise `library_text`.

    Call it when a message is raised, never at import.
    """
    return command_text if _is_command_running else library_text


@contextmanager
def use_command_wording() -> Iterator[None]:
    """Make `select_wording` return the command's text within the block."""
    global _is_command_running
    _is_command_running = True
    try:
        yield
    finally:
        _is_command_running = False
