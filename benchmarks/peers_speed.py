"""RepresentativeSampler against its peers on a million rows, and how its time and memory grow.

Each case runs in a process of its own, whose peak memory includes the table and the libraries.
Name the parts to run, or none for all.
"""

import gzip
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from threadpoolctl import threadpool_limits

from densel import RepresentativeSampler, StratifiedSampler
from densel.sampling.stratification import split_indices_by_class


class Case(NamedTuple):
    method: str = "densel"
    table: str = "round"
    labels: bool = True
    rows: int = 1_000_000
    features: int = 10
    classes: int = 2
    size: float = 0.01
    n_jobs: int = 1


# Compress keeps 2 ** g * sqrt(rows) of each bin, whose rows it cuts to a power of 4. These keep 1%.
GOODPOINTS = {"goodpoints, g=0": (0, 156), "goodpoints, g=1": (1, 39), "goodpoints, g=2": (2, 10)}
PART_ROWS = 250_000
# Xiao, Rasul and Vollgraf's Fashion-MNIST, where Debian's dataset-fashion-mnist puts it.
IMAGES = Path("/usr/share/datasets/fashion-mnist")
IMAGE_FILES = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
PARTS = {
    "labelled": [
        Case(method, table)
        for table in ("round", "clustered")
        for method in ("densel", "LightGBM", "twinning")
    ],
    "unlabelled": [
        Case(method, table, labels=False)
        for table in ("round", "clustered")
        for method in ("densel", "random", "twinning", *GOODPOINTS)
    ],
    "growth": [
        Case(rows=1000, size=0.1),
        Case(rows=100_000),
        Case(rows=10_000_000),
        Case(n_jobs=2),
        Case(size=0.04),
        Case(size=0.1),
        Case(size=0.5),
        Case(rows=100_000, features=500),
        Case(rows=400_000, features=500),
        Case(classes=1000),
        Case(table="categories", rows=7500, features=100, size=0.1),
        Case(table="categories", rows=75_000, features=100, size=0.1),
    ],
    "images": [Case(table="Fashion-MNIST", rows=60_000, features=784, classes=10, size=1000)],
    "large": [
        *(Case(table="words", rows=rows, features=50_000, size=0.1) for rows in (10**5, 10**6)),
        *(Case(method, rows=rows) for method in ("parts", "Dask") for rows in (10**6, 10**7)),
    ],
}


def make_table(case):
    """Return overlapping classes: Gaussians, twelve clusters, 80 categories, or Zipf's words."""
    rng, shape = np.random.default_rng(0), (case.rows, case.features)
    y = rng.integers(case.classes, size=case.rows)
    if case.table == "Fashion-MNIST":
        X, y = (gzip.decompress((IMAGES / name).read_bytes()) for name in IMAGE_FILES)
        return np.frombuffer(X, np.uint8)[16:].reshape(shape), np.frombuffer(y, np.uint8)[8:]
    if case.table == "categories":
        codes = rng.integers(80, size=shape)
        return pd.DataFrame(codes, dtype="category"), 1 * ((codes[:, :3] % 2).sum(axis=1) + y > 2)
    if case.table == "words":
        words = (case.features ** rng.random((case.rows, 50))).astype(np.int32) - 1
        words[:, :5] += y[:, None] * (words[:, :5] % 2 == 0)
        entries = np.full(words.size, 0.1), words.ravel(), np.arange(case.rows + 1) * 50
        return sparse.csr_array(entries, shape), y
    X = rng.standard_normal(shape)
    if case.table == "clustered":
        clusters = rng.integers(12, size=case.rows)
        X *= rng.uniform(0.3, 1.5, (12, case.features))[clusters]
        X += rng.normal(0, 3, (12, case.features))[clusters]
    for axis, means in enumerate(rng.normal(0, 0.5, (10, case.classes))):
        X[:, axis] += means[y]
    return X, y if case.labels else None


def run_method(case, X, y):
    """Return the indices that `case.method` selects. The peers run on each class."""
    sampler = RepresentativeSampler(size=case.size, n_jobs=case.n_jobs, random_state=0)
    sampler.task = "classification" if case.labels else "auto"
    if case.method == "densel":
        return sampler.fit(X, y).sample_indices_
    if case.method == "parts":
        starts = range(0, len(y), PART_ROWS)
        parts = [(X[start : start + PART_ROWS], y[start : start + PART_ROWS]) for start in starts]
        return sampler.fit_parts(parts).sample_indices_
    if case.method == "Dask":
        return sampler.fit(X.drop(columns="y"), X["y"]).sample_indices_
    if case.method == "random":
        return StratifiedSampler(size=case.size, random_state=0).fit(X, y).sample_indices_
    if case.method == "LightGBM":
        from lightgbm import LGBMClassifier

        LGBMClassifier(n_jobs=1, verbose=-1).fit(X, y)
        return np.arange(len(y))
    if case.method == "twinning":
        from twinning import twin

        classes = [np.arange(len(X))] if y is None else split_indices_by_class(y)
        return np.concatenate([r[twin(X[r], round(1 / case.size), u1=0)] for r in classes])

    from goodpoints.compress import compress_kt

    g, bins = GOODPOINTS[case.method]
    width = np.array([2 * X[:5000].var(axis=0).sum()])
    return compress_kt(X, b"gaussian", k_params=width, g=g, num_bins=bins, seed=0)


def compute_mmd(X, rows):
    """Return MMD x 1,000 under goodpoints' kernel, by 2,048 random Fourier features."""
    rng = np.random.default_rng(1)
    frequencies = rng.normal(0, X.var(axis=0).sum() ** -0.5, (X.shape[1], 2048)).astype(np.float32)
    phases = rng.uniform(0, 2 * np.pi, 2048).astype(np.float32)

    def compute_mean_embedding(points):
        blocks = np.array_split(points.astype(np.float32), len(points) // 100)
        return sum(
            np.cos(b @ frequencies + phases).sum(axis=0).astype(float) for b in blocks
        ) / len(points)

    return 1000 * np.sqrt(
        2 * np.square(compute_mean_embedding(X) - compute_mean_embedding(X[rows])).mean()
    )


@contextmanager
def open_table(case):
    """Yield the case's table. For Dask it is a Parquet directory that two workers read."""
    X, y = make_table(case)
    if case.method != "Dask":
        yield X, y
        return

    import dask.dataframe as dd
    from distributed import Client

    cluster = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with TemporaryDirectory() as directory, Client(host="127.0.0.1", **cluster):
        table = pd.DataFrame(X).add_prefix("x").assign(y=y)
        for start in range(0, len(y), PART_ROWS):
            table[start : start + PART_ROWS].to_parquet(f"{directory}/{start:012}.parquet")
        yield dd.read_parquet(directory), y


def measure_case(case):
    with open_table(case._replace(rows=6000, classes=2, features=10, table="round")) as table:
        run_method(case, *table)  # Compiles.
    RepresentativeSampler().fit(np.eye(100))
    with open_table(case) as (X, y), threadpool_limits(1):
        start = time.perf_counter()
        rows = run_method(case, X, y)
        seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6
    result = case._asdict() | {"kept": len(rows), "seconds": seconds, "peak, MB": round(peak)}
    return result if case.labels else result | {"MMD": compute_mmd(X, rows)}


if __name__ == "__main__":
    for name in sys.argv[1:] or [name for name in PARTS if name != "images" or IMAGES.exists()]:
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as processes:
            results = pd.DataFrame(processes.map(measure_case, PARTS[name]))
        print(f"\n{name}\n\n{results.round(2).to_markdown(index=False)}", flush=True)
