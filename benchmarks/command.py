"""Time the densel command from start to exit: python benchmarks/command.py [ROWS ...]

The tables have ten numeric features and three classes. 100,000,000 rows need 20 GB of disk.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from peers_speed import Case, make_table
from sklearn.datasets import dump_svmlight_file
from timing import measure_cpu_seconds

from densel.tables.reading import read_xy

PART_ROWS = 500_000


def write_table(path: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    schema = pa.schema({**{f"x{i}": pa.float64() for i in range(10)}, "label": pa.string()})
    write_options = pyarrow.csv.WriteOptions(quoting_style="none")
    with (
        pyarrow.csv.CSVWriter(path, schema, write_options=write_options)
        if path.suffix == ".csv"
        else pyarrow.parquet.ParquetWriter(path, schema)
    ) as writer:
        for start in range(0, n_rows, PART_ROWS):
            labels = rng.integers(3, size=min(PART_ROWS, n_rows - start))
            features = (rng.normal(size=(10, len(labels))) + labels).round(5)
            writer.write_table(pa.table([*features, pa.array(list("abc")).take(labels)], schema))


def measure_command(name: str, arguments: str, directory: Path, repeats: int = 1) -> None:
    """Print the median run's wall time, processor time and peak memory."""
    # A child's peak starts at its parent's size, so a small process starts it.
    monitor_program = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "used = resource.getrusage(resource.RUSAGE_CHILDREN); print(sum(used[:2]), used.ru_maxrss)"
    )
    command = [
        sys.executable,
        "-c",
        monitor_program,
        sys.executable,
        "-m",
        "densel",
        *arguments.split(),
    ]
    runs = []
    for _ in range(repeats):
        start = time.perf_counter()
        out = subprocess.run(command, cwd=directory, check=True, stdout=subprocess.PIPE).stdout
        runs.append((time.perf_counter() - start, *map(float, out.split()[-2:])))
    wall, cpu, kilobytes = sorted(runs)[repeats // 2]
    print(f"{name:52}{wall:8.2f}{cpu:8.2f}{kilobytes / 1e6:8.2f}", flush=True)


def compare_readers(path: Path) -> None:
    one_thread = pyarrow.csv.ReadOptions(use_threads=False)
    peer_seconds = measure_cpu_seconds(pyarrow.csv.read_csv, path, one_thread, repeats=5)
    densel_seconds = measure_cpu_seconds(read_xy, path, "label", repeats=5)
    ratio = densel_seconds / peer_seconds
    print(f"read_xy {densel_seconds:.2f} s, pyarrow {peer_seconds:.2f} s: {ratio:.2f}x")


def main(sizes: list[int]) -> None:
    print(f"{'':52}{'wall s':>8}{'CPU s':>8}{'GB':>8}")
    with TemporaryDirectory() as name:
        directory = Path(name)
        os.environ["NUMBA_CACHE_DIR"] = str(directory / "cache")
        measure_command("--help", "--help", directory, repeats=5)
        write_table(directory / "in.csv", 1_000)
        small = "reduce in.csv --target label -o out.csv"
        measure_command("1,000 rows, empty numba cache", small, directory)
        measure_command("1,000 rows", small, directory, repeats=5)
        for n_rows in sizes:
            for suffix in (".csv", ".parquet"):
                write_table(path := directory / f"in{suffix}", n_rows)
                line = f"reduce {path} --target label --size 0.01 -o out{suffix}"
                for options in ("--jobs 1", "--jobs -1"):
                    measure_command(
                        f"{n_rows:,} rows, {suffix}, {options}", f"{line} {options}", directory
                    )
                if suffix == ".csv" and n_rows <= 1_000_000:
                    compare_readers(path)
                path.unlink()
        for n_rows in (100_000, 1_000_000):
            X, y = make_table(Case(table="words", rows=n_rows, features=50_000))
            X.sum_duplicates()
            X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
            dump_svmlight_file(X, y, str(directory / "in.svm"), zero_based=False)
            line = "reduce in.svm --size 0.1 -o out.svm --jobs 1"
            measure_command(f"{n_rows:,} rows by 50,000, libsvm", line, directory)


if __name__ == "__main__":
    main([int(float(size)) for size in sys.argv[1:]] or [1_000_000, 10_000_000])
