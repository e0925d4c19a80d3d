"""The provenance of results: source commit, processor and CPU time, recorded by each job."""

import platform
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

lazy from llvmlite.binding import get_host_cpu_name

from densel.dependencies import PACKAGE_DIRECTORY

_PACKAGES = ("densel", "lightgbm", "numba", "numpy", "pandas", "scikit-learn", "scipy", "snakemake")
_job_start_time = 0.0


def get_source_commit(package_directory: Path = PACKAGE_DIRECTORY) -> str:
    """Return the abbreviated hash of the last commit that changed `package_directory`.

    "-edited" is appended if it has uncommitted changes. Without a commit, return "unknown".
    """

    def run_git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(package_directory), *arguments]
        return subprocess.run([*command, "--", "."], capture_output=True, text=True).stdout.strip()

    try:
        commit = run_git("log", "-1", "--format=%H")[:12]
    except FileNotFoundError:  # git is not installed.
        return "unknown"
    if not commit:
        return "unknown"
    return f"{commit}-edited" if run_git("status", "--porcelain") else commit


def check_clean_commits(commits: Sequence[str]) -> None:
    """Raise ValueError if any of `commits` is unknown or edited, and so is not reproducible."""
    for commit in commits:
        if commit == "unknown" or commit.endswith("-edited"):
            raise ValueError(
                f"Published results must come from a clean commit; got {commit}. "
                "Work in a clone, commit the changes under src/densel, and run again."
            )


@cache
def get_processor_name() -> str:
    """Return the processor's name and its LLVM target, since a VM's name can omit the model."""
    name = platform.processor() or platform.machine()
    cpuinfo_path = Path("/proc/cpuinfo")
    if cpuinfo_path.exists():
        match = re.search(r"model name\s*: (.*)", cpuinfo_path.read_text())
        if match:
            name = match[1]
    return f"{name} ({get_host_cpu_name()})"


def start_job_timer() -> None:
    """Reset the CPU timer, in a process that runs several jobs."""
    global _job_start_time
    _job_start_time = time.process_time()


def get_job_metadata() -> dict[Any, Any]:
    """Return the current job's CPU seconds, source commit and processor."""
    seconds = time.process_time() - _job_start_time
    return {"seconds": seconds, "commit": get_source_commit(), "processor": get_processor_name()}


def build_provenance(jobs_by_stage: Mapping[str, Sequence[dict[str, Any]]]) -> dict[str, Any]:
    """Aggregate the jobs' metadata, and add the platform and the package versions."""
    all_jobs = [job for jobs in jobs_by_stage.values() for job in jobs]
    package_versions = {package: version(package) for package in _PACKAGES}
    return {
        "commits": sorted({job["commit"] for job in all_jobs}),
        "core_minutes": {
            stage: round(sum(job["seconds"] for job in jobs) / 60, 2)
            for stage, jobs in jobs_by_stage.items()
        },
        "machine": f"{platform.system()} {platform.machine()}",
        "processors": sorted({job["processor"] for job in all_jobs}),
        "versions": {"python": platform.python_version(), **package_versions},
    }
