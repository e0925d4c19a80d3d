"""Import errors for the packages that only the `study` extra installs."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def require_study_extra() -> Iterator[None]:
    """Add installation instructions to a ModuleNotFoundError raised inside the block."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This part of densel.study requires {error.name}, which the study extra installs. "
            "In densel's repository, run: pip install '.[study]'",
            name=error.name,
        ) from None
