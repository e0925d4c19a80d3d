"""Downloading, validating and storing the study's datasets."""

import hashlib
import io
import os
import threading
import time
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from zipfile import ZipFile

import numpy as np
import pytest

from densel.study import download
from densel.study.datasets import Dataset, is_stored, load, save_dataset
from densel.study.download import fetch_all
from densel.study.protocol.catalog import CATALOG, WHEELS, CatalogEntry, Wheel
from densel.study.protocol.dataset_copies import parse_copy, read_copy

PLAIN_CONTENT = b"1.5,red,yes\n0,blue,no\n-2,red,no\n"
KEEL_CONTENT = (
    b"\xef\xbb\xbf@relation toy\r\n@attribute Size real[0,1]\r\n@inputs Size, Colour\r\n@data\r\n"
    b"-2.0, red, no\r\n?, red, no\r\n1.50, red, tested_yes\r\n3, <null>, no\r\n-0.0,blue,no\r\n\r\n"
)
MODIFIED_CONTENT = PLAIN_CONTENT.replace(b"1.5", b"1.6")
WHEEL_FILE_NAME = "densel_toy-1-py3-none-any.whl"


def make_zip(members):
    """Return a ZIP archive of `members`, which maps file names to contents."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


VALID_ZIP = make_zip({"toy.dat": KEEL_CONTENT})
VALID_WHEEL = make_zip(
    {
        "toy/toy.txt": b"yes 1.5 red\nno 0 blue\nno -2 red\n",
        "densel_toy-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: densel-toy\nVersion: 1\n",
        "densel_toy-1.dist-info/WHEEL": "Wheel-Version: 1.0\nTag: py3-none-any\n",
    }
)


class ScriptedHandler(BaseHTTPRequestHandler):
    """Serve each path's responses in order, repeating the last.

    A response is a status code, a body, (body, Content-Length), or None for no response.
    """

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        responses = self.server.responses.get(self.path, [404])
        response = responses.pop(0) if len(responses) > 1 else responses[0]
        if isinstance(response, int):
            return self.send_error(response)
        if response is None:
            return time.sleep(0.1)
        body, length = response if isinstance(response, tuple) else (response, len(response))
        self.send_response(200)
        self.send_header("Content-Length", str(length))
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    """Serve the datasets toy and toy2 on loopback, as origin and package index; set DENSEL_DATA."""
    with HTTPServer(("127.0.0.1", 0), ScriptedHandler) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        server.requested_paths = []
        server.responses = {
            "/toy.zip": [VALID_ZIP],
            "/simple/densel-toy/": [f'<a href="/{WHEEL_FILE_NAME}">{WHEEL_FILE_NAME}</a>'.encode()],
            f"/{WHEEL_FILE_NAME}": [VALID_WHEEL],
        }
        toy = CatalogEntry(
            name="toy",
            id="0",
            title="Toy",
            n=3,
            d=2,
            classes=["no", "yes"],
            fingerprint="",
            credit="",
            origin=f"{url}/toy.zip",
            origin_member="toy.dat",
            wheel="toy",
            member="toy/toy.txt",
            layout="label-first",
            codes={"x2": ["red", "blue"]},
            aliases={"tested_yes": "yes"},
        )
        toy = replace(
            toy, fingerprint=parse_copy(PLAIN_CONTENT, toy, "label-last").compute_fingerprint()
        )
        monkeypatch.setitem(CATALOG, "toy", toy)
        monkeypatch.setitem(CATALOG, "toy2", replace(toy, name="toy2"))
        wheel = Wheel("densel-toy==1", hashlib.sha256(VALID_WHEEL).hexdigest())
        monkeypatch.setitem(WHEELS, "toy", wheel)
        for name in [name for name in os.environ if name.startswith("PIP_")]:
            monkeypatch.delenv(name)
        (tmp_path / "local").mkdir()
        for name, value in {
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_INDEX_URL": f"{url}/simple",
            "PIP_NO_CACHE_DIR": "1",
            "no_proxy": "127.0.0.1",
            "DENSEL_DATA": str(tmp_path / "local"),
        }.items():
            monkeypatch.setenv(name, value)
        for download_function in (download._download_zip_member, download._download_wheel):
            monkeypatch.setattr(download_function.retry, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def assert_toy_is_stored(directory):
    toy = load("toy", directory)
    assert toy.features.tolist() == [[-2, 0], [0, 1], [1.5, 0]]
    assert toy.labels.tolist() == [0, 0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("toy.dat", KEEL_CONTENT),
        ("toy.zip", VALID_ZIP),
        ("toy.txt", b"no,-2,red\nno,0,blue\nyes,1.5,red"),
    ],
    ids=["keel", "zip", "member"],
)
def test_local_directory_takes_precedence_over_downloads(server, tmp_path, name, content):
    (tmp_path / "local" / name).write_bytes(content)
    assert fetch_all(["toy"], tmp_path) == {}
    assert_toy_is_stored(tmp_path)
    assert server.requested_paths == []


def test_invalid_local_copy_falls_back_to_wheel_downloaded_once(server, tmp_path, caplog):
    (tmp_path / "local" / "toy.dat").write_bytes(MODIFIED_CONTENT)
    assert fetch_all(["toy", "toy2"], tmp_path) == {}
    assert_toy_is_stored(tmp_path)
    assert server.requested_paths == ["/simple/densel-toy/", f"/{WHEEL_FILE_NAME}"]
    assert "toy.dat: the values do not match" in caplog.text


def test_wheel_hash_mismatch_falls_back_to_origin(server, tmp_path):
    server.responses[f"/{WHEEL_FILE_NAME}"] = [VALID_WHEEL + b" "]
    assert fetch_all(["toy", "toy2"], tmp_path) == {}
    assert_toy_is_stored(tmp_path)
    assert server.requested_paths.count(f"/{WHEEL_FILE_NAME}") == 3
    assert server.requested_paths[-2:] == ["/toy.zip", "/toy.zip"]


def test_origin_download_retries_server_error_and_truncated_response(server, tmp_path):
    (tmp_path / "local" / "toy.dat").write_bytes(PLAIN_CONTENT)
    server.responses["/toy.zip"] = [503, (VALID_ZIP[:50], len(VALID_ZIP)), VALID_ZIP]
    assert fetch_all(["toy"], tmp_path, origins_only=True) == {}
    assert_toy_is_stored(tmp_path)
    assert server.requested_paths == ["/toy.zip"] * 3


@pytest.mark.parametrize(
    ("response", "n_attempts"),
    [
        (404, 1),
        (500, 3),
        (b"<html>Down for maintenance</html>", 3),
        ((VALID_ZIP[:50], len(VALID_ZIP)), 3),
        (make_zip({"toy.dat": MODIFIED_CONTENT}), 1),
    ],
    ids=["not found", "server error", "not a zip", "truncated", "wrong content"],
)
def test_failed_download_writes_no_file_and_returns_instructions(
    server, tmp_path, response, n_attempts
):
    server.responses["/toy.zip"] = [response]
    missing = fetch_all(["toy"], tmp_path / "out", origins_only=True)
    assert "toy.dat" in missing["toy"] and "DENSEL_DATA" in missing["toy"]
    assert not list(tmp_path.glob("out/*"))
    assert len(server.requested_paths) == n_attempts


def test_origin_member_and_layout_apply_to_download_local_copy_and_instructions(server, tmp_path):
    assert "uci.edu" in CATALOG["glass"].origin
    CATALOG["toy"] = replace(CATALOG["toy"], origin_member="toy.data", origin_layout="id-first")
    assert "Put toy.data from" in fetch_all(["toy"], tmp_path, origins_only=True)["toy"]
    content_with_ids = b"1,1.5,red,yes\n2,0,blue,no\n3,-2,red,no\n"
    server.responses = {"/toy.zip": [make_zip({"toy.data": content_with_ids})]}
    assert fetch_all(["toy"], tmp_path / "fetched", origins_only=True) == {}
    server.responses = {}
    (tmp_path / "local" / "toy.data").write_bytes(content_with_ids)
    assert fetch_all(["toy"], tmp_path / "supplied") == {}
    assert_toy_is_stored(tmp_path / "fetched")
    assert_toy_is_stored(tmp_path / "supplied")


def test_download_times_out_and_skips_unresponsive_host(server, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(download, "_TIMEOUT_SECONDS", 0.01)
    server.responses["/toy.zip"] = [None]
    assert list(fetch_all(["toy", "toy2"], tmp_path, origins_only=True)) == ["toy", "toy2"]
    assert "did not respond to an earlier request" in caplog.messages[1]


def test_stored_dataset_is_downloaded_again_only_if_corrupt(server, tmp_path):
    for _ in range(2):
        fetch_all(["toy"], tmp_path, origins_only=True)
    assert len(server.requested_paths) == 1
    path = tmp_path / "toy.npz"
    path.write_bytes(path.read_bytes()[:200])
    fetch_all(["toy"], tmp_path, origins_only=True)
    assert_toy_is_stored(tmp_path)


def test_unknown_dataset_and_invalid_data_directory_raise(server, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="Unknown dataset 'irises'"):
        fetch_all(["irises"], tmp_path)
    monkeypatch.setenv("DENSEL_DATA", str(tmp_path / "nonexistent"))
    with pytest.raises(NotADirectoryError, match="DENSEL_DATA"):
        fetch_all(["toy"], tmp_path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a table"),
        (PLAIN_CONTENT + b"1,2\n", "not a table"),
        (PLAIN_CONTENT * 2, "complete rows, got 6"),
        (PLAIN_CONTENT.replace(b"blue", b"green"), "'green'"),
        (PLAIN_CONTENT.replace(b"blue,no", b"blue,yes"), "fingerprint"),
    ],
)
def test_invalid_copy_raises_value_error_with_reason(server, content, message):
    with pytest.raises(ValueError, match=message):
        read_copy(content, CATALOG["toy"])


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    original = Dataset(np.array([[2.0], [1.0]]), np.array([1, 0]), ("größe",), ("a", "b"))
    save_dataset(original, "mine", tmp_path)

    def raise_disk_full(path, **_):
        path.write_bytes(b"partial")
        raise OSError("No space left")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        save_dataset(original, "mine", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.npz"]
    stored = load("mine", tmp_path)
    assert (stored.compute_fingerprint(), stored.feature_names) == (
        original.compute_fingerprint(),
        ("größe",),
    )


@pytest.mark.parametrize("name", ["breast", "glass", "hepatitis"])
def test_keel_files_match_wheel_copies(shared_directory, load_dataset, name):
    copy = read_copy((shared_directory / "samples" / f"{name}.dat").read_bytes(), CATALOG[name])
    np.testing.assert_array_equal(copy.features, load_dataset(name).features)


def test_catalog_order_matches_paper_table_1():
    assert [entry.id for entry in CATALOG.values()] == [*map(str, range(1, 41)), "MGT", "LT"]
    assert [name for name, entry in CATALOG.items() if entry.large] == ["magic", "letter"]


@pytest.mark.parametrize("name", list(CATALOG))
def test_dataset_shape_matches_catalog(load_dataset, name):
    entry = CATALOG[name]
    data = load_dataset(name)
    assert data.features.shape == (entry.n, entry.d) and np.isfinite(data.features).all()
    assert np.unique(data.labels).tolist() == list(range(entry.c))
    assert (data.features.dtype, data.labels.dtype) == (np.float64, np.int64)


@pytest.mark.parametrize("byte_count", [0, 3, 500])
def test_loading_corrupt_file_raises_with_file_name(tmp_path, byte_count):
    toy = Dataset(np.eye(2), np.arange(2), ("a", "b"), ("x", "y"))
    path = tmp_path / "toy.npz"
    save_dataset(toy, "toy", tmp_path)
    assert is_stored("toy", toy.compute_fingerprint(), tmp_path)
    path.write_bytes(path.read_bytes()[:byte_count])
    assert not is_stored("toy", toy.compute_fingerprint(), tmp_path)
    with pytest.raises(ValueError, match=r"toy\.npz is corrupt"):
        load("toy", tmp_path)
