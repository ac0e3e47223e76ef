"""Downloads, against a loopback server that fails in scripted ways."""

import gzip
import hashlib
import http.server
import random
import threading
from types import SimpleNamespace

import pytest

from sensegraph.storage.downloads import Download, DownloadError
from sensegraph.storage.transfer import transfer_file

CONTENT = gzip.compress(random.Random(0).randbytes(300_000), mtime=0)
SHA256 = hashlib.sha256(CONTENT).hexdigest()
TRUNCATION_OFFSET = len(CONTENT) * 9 // 10
PAGE = b"<!DOCTYPE html><html><body>Sign in</body></html>"


@pytest.fixture
def flaky_server(monkeypatch):
    """Each request consumes one entry of `script`, and succeeds once `script` is empty."""
    monkeypatch.setattr(transfer_file.retry, "sleep", lambda seconds: None)
    state = SimpleNamespace(script=[], offsets=[])

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.offsets.append(offset)
            action = state.script.pop(0) if state.script else "serve"
            if isinstance(action, int) or offset >= len(CONTENT):
                self.send_error(action if isinstance(action, int) else 416)
            elif action != "drop":
                is_partial = offset and action in ("serve", "truncate")
                body = action if isinstance(action, bytes) else CONTENT[offset if is_partial else 0 :]
                self.send_response(206 if is_partial else 200)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(CONTENT[offset:TRUNCATION_OFFSET] if action == "truncate" else body)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        state.url = f"http://127.0.0.1:{server.server_port}/vectors.txt.gz"
        yield state
        server.shutdown()


@pytest.mark.parametrize("sha256", [SHA256, None])
@pytest.mark.parametrize(
    ("script", "expected_offsets"),
    [
        ([503, "drop"], [0, 0, 0]),
        (["truncate"], [0, TRUNCATION_OFFSET]),
        (["truncate", 503, "ignore range"], [0, TRUNCATION_OFFSET, TRUNCATION_OFFSET]),
    ],
)
def test_a_failed_transfer_is_retried_and_resumed(flaky_server, tmp_path, sha256, script, expected_offsets):
    flaky_server.script = list(script)
    for _ in range(2):  # the second call uses the cache
        assert Download(flaky_server.url, sha256).fetch(tmp_path).read_bytes() == CONTENT
    assert flaky_server.offsets == expected_offsets


def test_download_resumes_from_partial_file(flaky_server, tmp_path):
    flaky_server.script = ["truncate", 503, 503, 503, 503]
    with pytest.raises(DownloadError, match="503"):
        Download(flaky_server.url, SHA256).fetch(tmp_path)
    assert not (tmp_path / "vectors.txt.gz").exists()
    assert Download(flaky_server.url, SHA256).fetch(tmp_path).read_bytes() == CONTENT
    assert flaky_server.offsets[5:] == [TRUNCATION_OFFSET]


@pytest.mark.parametrize(("partial", "request_count"), [(CONTENT, 1), (b"stale", 2)], ids=["complete", "stale"])
def test_existing_partial_file_is_validated(flaky_server, tmp_path, partial, request_count):
    (tmp_path / ".partial-vectors.txt.gz").write_bytes(partial)
    assert Download(flaky_server.url).fetch(tmp_path).read_bytes() == CONTENT
    assert len(flaky_server.offsets) == request_count


def test_http_404_is_not_retried(flaky_server, tmp_path):
    flaky_server.script = [404]
    with pytest.raises(DownloadError, match="404"):
        Download(flaky_server.url).fetch(tmp_path)
    assert flaky_server.offsets == [0]


INVALID_FILES = [PAGE, gzip.compress(PAGE), CONTENT[:-9], b"", b'{"error": "denied"}']


@pytest.mark.parametrize("sha256", [SHA256, None])
@pytest.mark.parametrize("response", INVALID_FILES, ids=range(5))
def test_invalid_file_is_not_cached(flaky_server, tmp_path, sha256, response):
    flaky_server.script = [response]
    with pytest.raises(DownloadError, match=r"SHA-256|not the expected file"):
        Download(flaky_server.url, sha256).fetch(tmp_path)
    assert not list(tmp_path.glob("*vectors*"))


@pytest.mark.parametrize("cached", INVALID_FILES, ids=range(5))
def test_invalid_cached_file_is_downloaded_again(flaky_server, tmp_path, cached):
    (tmp_path / "vectors.txt.gz").write_bytes(cached)
    assert Download(flaky_server.url).fetch(tmp_path).read_bytes() == CONTENT
