"""Find the source files that a module imports, for Snakemake's inputs and numba's cache keys."""

import re
from functools import cache
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parent
# This runs whenever a kernel's module is imported. Parsing with `ast` would add 15 to 60 ms to a
# sampler's start, against 1 to 2 ms. tests/test_package.py checks that the two agree on every file.
_IMPORT_PATTERN = re.compile(
    r"^\s*(?:lazy )?from (densel[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE
)


def find_source_files(*modules: str) -> list[Path]:
    """Return the files of `modules`, named like "jit.bits", and of their transitive imports."""
    paths = [_find_module_file(f"densel.{module}") for module in modules]
    return find_transitive_imports(*(path for path in paths if path is not None))


def find_transitive_imports(*paths: Path) -> list[Path]:
    """Return `paths` and the package's files that they import, directly or not, in sorted order."""
    visited: set[Path] = set()
    pending = list(paths)
    while pending:
        path = pending.pop()
        if path not in visited:
            visited.add(path)
            pending += _find_direct_imports(path)
    return sorted(visited)


@cache
def _find_direct_imports(path: Path) -> list[Path]:
    """Return the files that the `from densel... import` statements in `path` name."""
    modules = []
    for module, members in _IMPORT_PATTERN.findall(path.read_text(encoding="utf-8")):
        modules.append(module)
        # An imported member may be a submodule.
        modules += [f"{module}.{member}" for member in re.findall(r"\w+", members)]
    files = [_find_module_file(module) for module in modules if module != "densel"]
    return [file for file in files if file is not None]


def _find_module_file(module: str) -> Path | None:
    """Return the file of the module or package with this dotted name, or None if there is none."""
    stem = PACKAGE_DIRECTORY.parent.joinpath(*module.split("."))
    for path in (stem.with_suffix(".py"), stem / "__init__.py"):
        if path.is_file():
            return path
    return None
