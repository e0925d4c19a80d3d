"""The workflow step that downloads the datasets and records which are available."""

from collections.abc import Sequence

from densel.study.datasets import PROCESSED_DIRECTORY
from densel.study.download import fetch_all
from densel.study.steps.records import write_json


def download_datasets(
    datasets: Sequence[str], origins_only: bool, require_all: bool, inventory_path: str
) -> None:
    """Fetch `datasets`, and write the available and missing ones to `inventory_path` as JSON.

    Raise FileNotFoundError if `require_all` is true and a dataset is unavailable.
    """
    missing = fetch_all(datasets, PROCESSED_DIRECTORY, origins_only=origins_only)
    if missing and require_all:
        details = " ".join(f"Missing: {name}. {missing[name]}" for name in missing)
        raise FileNotFoundError(f"Every dataset is required, since require_all is true. {details}")
    available = [name for name in datasets if name not in missing]
    write_json({"available": available, "missing": missing}, inventory_path)
