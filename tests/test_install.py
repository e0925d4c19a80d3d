"""The package works once installed, outside the checkout and without its extras."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.install
ROOT = Path(__file__).parents[1]


def run_process(*command, cwd, expected_status=0):
    """Run `command` without PYTHONPATH, assert its exit status, and return its stdout."""
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert result.returncode == expected_status, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new git repository with the working tree's package."""
    directory = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "src", directory / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        if (ROOT / name).exists():
            shutil.copy(ROOT / name, directory)
    run_process("git", "init", cwd=directory)
    run_process("git", "add", ".", cwd=directory)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    run_process(
        "git", *identity, "-c", "commit.gpgsign=false", "commit", "-m", "Test", cwd=directory
    )
    return directory


def link_dependencies(distribution, site_packages):
    """Symlink the requirements of `distribution` from this environment, to avoid downloads."""
    for requirement in map(Requirement, distribution.requires or []):
        if requirement.marker is None or requirement.marker.evaluate({"extra": ""}):
            dependency = metadata.distribution(requirement.name)
            assert requirement.specifier.contains(dependency.version, prereleases=True)
            for top_level_name in {file.parts[0] for file in dependency.files} - {
                "..",
                "__pycache__",
            }:
                if not (site_packages / top_level_name).exists():
                    (site_packages / top_level_name).symlink_to(
                        dependency.locate_file(top_level_name)
                    )
            link_dependencies(dependency, site_packages)


def copy_kernel_cache(site_packages):
    """Reuse the checkout's machine code, which is keyed by the text of its source files.

    The kernel of `binning` is not copied, so that the new environment still has to compile.
    """
    for path in (ROOT / "src").rglob("*.nb[ci]"):
        if not path.name.startswith("binning."):
            destination = site_packages / path.relative_to(ROOT / "src")
            if destination.parent.is_dir():  # pip made `__pycache__` for each installed package.
                shutil.copy(path, destination)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_command_needs_only_declared_dependencies(repository, tmp_path, source):
    environment = tmp_path / "env"
    venv.create(environment, symlinks=True)
    python = environment / "bin" / "python"
    command = environment / "bin" / "densel"
    site_packages = Path(sysconfig.get_path("purelib", "venv", {"base": environment}))
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    offline_options = ("--no-deps", "--no-index")
    origin = repository if source == "wheel" else f"git+{repository.as_uri()}"
    # Installing a git URL builds a wheel too, from a fresh clone.
    run_process(*pip, "wheel", *offline_options, "--no-build-isolation", origin, cwd=tmp_path)
    run_process(
        *pip, "--python", python, "install", *offline_options, *tmp_path.glob("*.whl"), cwd=tmp_path
    )
    link_dependencies(
        metadata.Distribution.at(next(site_packages.glob("densel-*.dist-info"))), site_packages
    )
    assert not [path for name in ("snakemake*", "jupyter*") for path in site_packages.glob(name)]
    copy_kernel_cache(site_packages)

    rows = [f"{i % 7}.5,{i % 11},{'ab'[i % 2]}\n" for i in range(40)]
    (tmp_path / "in.csv").write_text("u,v,kind\n" + "".join(rows))
    reduce_command = (command, "reduce", "--target", "kind", "--size", "0.5")
    assert "Kept 20 of 40" in run_process(
        *reduce_command, "in.csv", "-o", "half.xlsx", cwd=tmp_path
    )
    assert "Kept 10 of 20" in run_process(
        *reduce_command, "half.xlsx", "-o", "out.parquet", cwd=tmp_path
    )
    assert list((site_packages / "densel").rglob("binning.*.nbc"))
    run_process(python, "-c", "import densel.cli.report, densel.cli.compare", cwd=tmp_path)
    assert (site_packages / "densel" / "report" / "page.html").is_file()
    version = run_process(
        python, "-c", "import densel; print(densel.__version__)", cwd=tmp_path
    ).strip()
    assert (site_packages / f"densel-{version}.dist-info").is_dir()
    if source == "wheel":
        check_types(python, tmp_path)


def check_types(python, directory):
    """Assert that mypy reads the installed type hints, and so reports a misspelled keyword."""
    program = "from densel import RepresentativeSampler as S\nS(size=1)\nS(sizee=1)"
    mypy = (sys.executable, "-m", "mypy", "--python-executable", python, "-c", program)
    errors = run_process(*mypy, "--no-error-summary", cwd=directory, expected_status=1)
    assert errors.startswith('<string>:3: error: Unexpected keyword argument "sizee"')
    assert errors.count("error:") == 1
