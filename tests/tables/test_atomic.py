"""Outputs are all old or all new, with the expected permissions and no temporary file left."""

import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from densel.tables.atomic import atomic_write, atomic_write_all

OLD_FILES = {"train.csv": "old", "test.csv": "old"}
NEW_FILES = {"train.csv": "new", "valid.csv": "new", "test.csv": "new"}
RENAME_COUNT = len(OLD_FILES) + len(NEW_FILES)
SIGNALLED_SCRIPT = """
import itertools, os, signal, sys, threading, time
from densel.tables.atomic import atomic_write_all

signal_number, rename_index = map(int, sys.argv[1:3])
handler = signal.default_int_handler if signal_number == signal.SIGINT else signal.SIG_DFL
signal.signal(signal_number, handler)
# Another thread can receive the signal, as in a process that has loaded Arrow.
threading.Thread(target=time.sleep, args=[60], daemon=True).start()
indices = itertools.count()

def send_signal(event, _):
    if event == "os.rename" and next(indices) == rename_index:
        os.kill(os.getpid(), signal_number)
        time.sleep(0.01)

sys.addaudithook(send_signal)
with atomic_write_all(sys.argv[3:]) as temp_paths:
    for temp_path in temp_paths:
        temp_path.write_text("new")
"""


@pytest.fixture
def outputs(tmp_path):
    for name, text in OLD_FILES.items():
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in NEW_FILES]


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.is_file()}


def write_outputs(outputs):
    with atomic_write_all(outputs) as temp_paths:
        for temp_path in temp_paths:
            temp_path.write_text("new")


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_interrupted_write_leaves_only_the_old_files(outputs, tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_write_all(outputs) as temp_paths:
        temp_paths[0].write_text("partial")
        raise KeyboardInterrupt
    assert read_files(tmp_path) == OLD_FILES


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.parametrize("rename_index", range(RENAME_COUNT))
def test_signal_is_delivered_after_the_last_rename(outputs, tmp_path, name, rename_index):
    signal_number = getattr(signal, name).value
    command = [
        sys.executable,
        "-c",
        SIGNALLED_SCRIPT,
        str(signal_number),
        str(rename_index),
        *outputs,
    ]
    assert subprocess.run(command, capture_output=True).returncode == -signal_number
    assert read_files(tmp_path) == NEW_FILES


@pytest.mark.parametrize("rename_index", range(RENAME_COUNT))
def test_failed_rename_restores_the_old_files(outputs, tmp_path, monkeypatch, rename_index):
    replace, indices = Path.replace, count()

    def replace_or_fail(source, destination):
        if next(indices) == rename_index:
            raise PermissionError
        return replace(source, destination)

    monkeypatch.setattr(Path, "replace", replace_or_fail)
    with pytest.raises(PermissionError):
        write_outputs(outputs)
    assert read_files(tmp_path) == OLD_FILES


def test_file_does_not_replace_a_directory(outputs, tmp_path):
    outputs[1].mkdir()
    with pytest.raises(IsADirectoryError):
        write_outputs(outputs)
    assert read_files(tmp_path) == OLD_FILES and outputs[1].is_dir()


def test_signal_handlers_are_restored(outputs):
    handler = signal.getsignal(signal.SIGINT)
    write_outputs(outputs)
    assert signal.getsignal(signal.SIGINT) is handler


def test_worker_thread_can_write(outputs, tmp_path):
    with ThreadPoolExecutor() as pool:
        pool.submit(write_outputs, outputs).result()
    assert read_files(tmp_path) == NEW_FILES


@pytest.mark.parametrize("stem", ["out", "x" * 248], ids=["short", "longest"])
def test_temp_path_is_beside_the_output_with_its_extensions(tmp_path, stem):
    with atomic_write(tmp_path / f"{stem}.csv.gz") as temp_path:
        assert temp_path.parent == tmp_path and temp_path.suffixes[-2:] == [".csv", ".gz"]
        temp_path.write_text("new")


def test_permissions_follow_the_replaced_file_or_the_umask(outputs):
    outputs[0].chmod(0o400)
    outputs[2].chmod(0o666)
    umask = os.umask(0o027)
    try:
        with atomic_write_all(outputs) as temp_paths:
            for temp_path in temp_paths:
                temp_path.write_text("new")
            assert get_mode(temp_paths[0]) == 0o600
    finally:
        os.umask(umask)
    assert [get_mode(path) for path in outputs] == [0o400, 0o640, 0o666]


def test_directory_is_published_or_removed(tmp_path):
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "out") as temp_path:
        (temp_path / "partial").mkdir(parents=True)
        raise KeyboardInterrupt
    with atomic_write(tmp_path / "out") as temp_path:
        (temp_path / "new").mkdir(parents=True)
    assert sorted(tmp_path.rglob("*")) == [tmp_path / "out", tmp_path / "out" / "new"]


def test_error_names_the_output(tmp_path):
    with pytest.raises(FileNotFoundError) as error:
        write_outputs([tmp_path / "missing" / "out.csv"])
    assert error.value.filename == str(tmp_path / "missing" / "out.csv")
