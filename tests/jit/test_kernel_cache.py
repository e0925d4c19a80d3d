"""The kernel cache: invalidation, concurrent writers, and unwritable directories."""

import os
import shutil
import subprocess
import sys

import pytest
from numba import config

from densel.dependencies import PACKAGE_DIRECTORY
from densel.jit.decorators import JIT_DISABLED, compiled

CALLEE = """
from densel.jit.decorators import inlined

@inlined
def get_value():
    return {}
"""
CALLER = """
from densel.callee import get_value
from densel.jit.decorators import kernel

@kernel
def call_callee():
    return get_value()
"""


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with a kernel whose callee is in another file."""
    copy = tmp_path / "densel"
    shutil.copytree(PACKAGE_DIRECTORY, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / "caller.py").write_text(CALLER)
    write_callee(copy, 1)
    return copy


def write_callee(package, value):
    """Write a callee that returns `value`, with a fixed size and mtime, as from an archive."""
    (package / "callee.py").write_text(CALLEE.format(value))
    os.utime(package / "callee.py", (10**9, 10**9))


def run_kernel(package, **variables):
    """Run the kernel in a new process; return its result and its number of cache hits."""
    program = "from densel.caller import call_callee as f; print(f(), len(f.stats.cache_hits))"
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment |= {"PYTHONPATH": package.parent} | variables
    output = subprocess.check_output([sys.executable, "-B", "-c", program], env=environment)
    return tuple(map(int, output.split()))


@pytest.mark.parametrize("use_cache_dir", [False, True])
def test_editing_a_callee_invalidates_the_callers_cache(package, tmp_path, use_cache_dir):
    variables = {"NUMBA_CACHE_DIR": tmp_path / "cache"} if use_cache_dir else {}
    assert run_kernel(package, **variables) == (1, False)
    write_callee(package, 2)
    assert run_kernel(package, **variables) == (2, False)
    write_callee(package, 1)
    assert run_kernel(package, **variables) == (1, True)
    assert (package / "__pycache__").exists() != use_cache_dir


def test_kernel_runs_without_a_writable_cache_directory(package):
    # Unlike permissions, a regular file at the path also stops the superuser.
    blocking_file = package / "__pycache__"
    blocking_file.touch()
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocking_file)
    assert run_kernel(package, **variables) == (1, False)


def double_value(value):
    return 2 * value


@pytest.mark.skipif(JIT_DISABLED, reason="nothing is cached")
def test_concurrent_writers_use_distinct_data_files(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path))
    assert compiled(double_value)(2) == 4
    (index_path,) = tmp_path.rglob("*.nbi")
    first_index = index_path.read_bytes()
    # The second writer reads the index before the first one saves it, and the first saves last.
    index_path.unlink()
    assert compiled(double_value)(0.25) == 0.5
    index_path.write_bytes(first_index)

    assert len(list(tmp_path.rglob("*.nbc"))) == 2
    reloaded = compiled(double_value)
    assert repr(reloaded(2)) == "4"
    assert len(reloaded.stats.cache_hits) == 1
