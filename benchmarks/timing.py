"""Timing, and the study's first training folds, for the other benchmarks."""

import time

from densel.study.datasets import PROCESSED_DIRECTORY, load
from densel.study.download import fetch_all
from densel.study.folds import make_fold
from densel.study.protocol.catalog import count_folds


def measure_cpu_seconds(function, *arguments, repeats=1):
    """Return the minimum processor time of `repeats` calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def load_first_folds(names):
    """Return the first fold of each available dataset, by name."""
    missing = fetch_all(names, PROCESSED_DIRECTORY)
    tables = {name: load(name) for name in names if name not in missing}
    return {
        name: make_fold(table.features, table.labels, name, 0, 0, count_folds(name))
        for name, table in tables.items()
    }
