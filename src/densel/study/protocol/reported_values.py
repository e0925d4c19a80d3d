"""The values that the paper reports, from data/reported.toml and data/claims.toml."""

import tomllib
from pathlib import Path
from typing import Any

import pandas as pd

PAPER_DIRECTORY = Path("data")


def read_paper_values(stem: str, paper_directory: Path = PAPER_DIRECTORY) -> dict[str, Any]:
    """Parse `paper_directory/STEM.toml`, where `stem` is "reported" or "claims"."""
    return tomllib.loads(Path(paper_directory, f"{stem}.toml").read_text(encoding="utf-8"))


def find_matching_grid_points(
    tuning: pd.DataFrame, dataset: str, unsigned_exponents: list[int]
) -> pd.DataFrame:
    """Return the rows of `tuning` for `dataset` that match the paper's Table 4, best first.

    The paper prints log2(C) and log2(gamma) without signs, so up to four grid points match
    `unsigned_exponents`. They are sorted by descending accuracy.
    """
    matches = (tuning[["log2_c", "log2_gamma"]].abs() == unsigned_exponents).all(axis=1)
    grid_points = tuning[matches & (tuning["dataset"] == dataset)]
    return grid_points.sort_values("accuracy", ascending=False, kind="stable")
