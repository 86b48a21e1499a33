"""Download of the encoder weights, from a loopback mirror with a small checkpoint."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import agecam
from agecam.inference import download, registry

ENCODER_TENSOR = np.arange(3000, dtype=np.float32).reshape(3, 1000)
TEXT_ENCODER_BYTES = 8000
HEADER_JSON = json.dumps(
    {
        "text_model.weight": {"shape": [2000], "data_offsets": [0, 8000]},
        "vision_model.weight": {"shape": [3, 1000], "data_offsets": [8000, 20000]},
    }
).encode()
HEADER = len(HEADER_JSON).to_bytes(8, "little") + HEADER_JSON
CHECKPOINT = HEADER + bytes(TEXT_ENCODER_BYTES) + ENCODER_TENSOR.tobytes()
ENCODER_OFFSET = len(HEADER) + TEXT_ENCODER_BYTES
ERROR_PAGE = b"<html>Please sign in</html>" * 100


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        mirror = self.server
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        mirror.request_paths.append(self.path)
        mirror.request_offsets.append(first)
        if mirror.error_responses:
            self.send_body(*mirror.error_responses.pop(0), ERROR_PAGE)
        elif mirror.supports_ranges:
            self.send_body(206, {}, mirror.checkpoint[first : last + 1])
        else:
            self.send_body(200, {}, mirror.checkpoint)

    def send_body(self, status, headers, body):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: self.server.max_response_bytes])

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(monkeypatch):
    checksum = hashlib.sha256(HEADER + ENCODER_TENSOR.tobytes()).hexdigest()
    monkeypatch.setattr(download, "_HEADER_RANGE", range(len(HEADER)))
    monkeypatch.setattr(download, "_ENCODER_RANGE", range(ENCODER_OFFSET, len(CHECKPOINT)))
    monkeypatch.setattr(download, "_SHA256", checksum)
    monkeypatch.setattr(download, "_CHUNK_BYTES", 1000)
    monkeypatch.setattr(download, "_RETRY_DELAYS_SECONDS", (0, 0))
    with HTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.checkpoint = CHECKPOINT
        server.supports_ranges = True
        server.max_response_bytes = None
        server.error_responses = []
        server.request_paths = []
        server.request_offsets = []
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


@pytest.fixture
def download_path(tmp_path):
    return tmp_path / "weights.download"


def assert_download_succeeds(*arguments):
    weights = download.download_encoder_weights(*arguments)
    assert list(weights) == ["weight"]
    assert np.array_equal(weights["weight"], ENCODER_TENSOR)


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_download_keeps_only_vision_encoder(mirror, download_path, supports_ranges):
    mirror.supports_ranges = supports_ranges
    assert_download_succeeds(download_path)
    assert all(download.REVISION in path for path in mirror.request_paths)


def test_download_resumes_after_cancel_and_disconnect(mirror, download_path):
    cancel_event = threading.Event()

    def cancel_after_2000_bytes(byte_count):
        if byte_count > 2000:
            cancel_event.set()

    with pytest.raises(download.DownloadCanceledError):
        download.download_encoder_weights(
            download_path, None, cancel_after_2000_bytes, cancel_event
        )
    mirror.max_response_bytes = 3000
    assert_download_succeeds(download_path)
    offsets = [offset - ENCODER_OFFSET for offset in mirror.request_offsets[1:]]
    assert offsets == [0, 2000, 5000, 8000, 11000]


@pytest.mark.parametrize("status", [408, 429, 503])
def test_temporary_http_error_is_retried(mirror, download_path, status):
    mirror.error_responses = [(status, {})] * 2
    assert_download_succeeds(download_path)


def test_retry_after_header_sets_delay(mirror, download_path, monkeypatch):
    delays = []
    cancel_event = threading.Event()
    monkeypatch.setattr(cancel_event, "wait", delays.append)
    mirror.error_responses = [(429, {"Retry-After": 7}), (429, {"Retry-After": 86400})]
    assert_download_succeeds(download_path, None, lambda _: None, cancel_event)
    assert delays == [7, 60]


@pytest.mark.parametrize(("status", "expected_request_count"), [(503, 3), (404, 1)])
def test_http_error_names_mirror_and_status(mirror, download_path, status, expected_request_count):
    mirror.error_responses = [(status, {})] * 10
    with pytest.raises(agecam.ModelError, match=rf"from 127\.0\.0\.1:\d+: HTTP {status}"):
        download.download_encoder_weights(download_path)
    assert len(mirror.request_paths) == expected_request_count


@pytest.mark.parametrize("headers", [{"Content-Type": "text/html"}, {}])
def test_error_page_is_not_saved(mirror, download_path, headers):
    mirror.error_responses = [(200, headers)]
    with pytest.raises(agecam.ModelError, match="expected"):
        download.download_encoder_weights(download_path)
    assert download_path.read_bytes() == b""
    assert_download_succeeds(download_path)


def test_checksum_mismatch_deletes_download(mirror, run_cli):
    mirror.checkpoint = CHECKPOINT[:-1] + b"\1"
    result = run_cli("models", "--get", "mga-large")
    assert result.exit_code == 2
    assert "Checksum mismatch" in result.stderr
    assert not list(registry.get_user_model_directory().iterdir())


def test_offline_variable_prevents_requests(mirror, download_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(agecam.ModelError, match="HF_HUB_OFFLINE"):
        download.download_encoder_weights(download_path)
    assert not mirror.request_paths


def test_empty_endpoint_selects_default_host(download_path, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", "")
    monkeypatch.setenv("HF_HUB_OFFLINE", "true")
    with pytest.raises(agecam.ModelError, match=download.HUB_HOST):
        download.download_encoder_weights(download_path)


@pytest.mark.parametrize("endpoint", ["127.0.0.1", "http://[", "http://user:secret@127.0.0.1"])
def test_invalid_endpoint_is_rejected(download_path, monkeypatch, endpoint):
    monkeypatch.setenv("HF_ENDPOINT", endpoint)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(agecam.ModelError, match="Invalid HF_ENDPOINT") as raised:
        download.download_encoder_weights(download_path)
    assert "secret" not in str(raised.value)


def test_local_directory_replaces_hub(mirror, download_path, tmp_path):
    with pytest.raises(agecam.ModelError, match=download.WEIGHTS_FILE_NAME):
        download.download_encoder_weights(download_path, tmp_path)
    (tmp_path / download.WEIGHTS_FILE_NAME).write_bytes(CHECKPOINT)
    assert_download_succeeds(download_path, tmp_path)
    assert not mirror.request_paths


def test_cli_downloads_only_on_request(mirror, run_cli):
    assert "372 MB" in run_cli("models").stdout
    result = run_cli("analyze", "demo", "--model", "mga-large")
    assert result.exit_code == 2
    assert "models --get mga-large" in result.stderr
    assert not mirror.request_paths


def test_window_downloads_only_on_request(mirror, window, qt_wait_until):
    (widget,) = window.models_panel.download_widgets
    assert "372 MB" in widget.download_button.text()
    assert not mirror.request_paths

    mirror.max_response_bytes = 0
    widget.download_button.click()
    qt_wait_until(lambda: "Try again" in widget.message_label.text())
    assert mirror.request_paths
