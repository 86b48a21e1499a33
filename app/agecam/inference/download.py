"""Resumable download of Google's SigLIP 2 vision encoder, made only on the user's request.

The checkpoint is a safetensors file: a header, the text encoder, then the vision encoder. Only the
header and the vision encoder are downloaded, with range requests, and concatenated in one file.
"""

import hashlib
import http.client
import json
import logging
import os
import ssl
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

import numpy as np

from agecam.core.errors import ModelError

HUB_HOST = "huggingface.co"
REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
WEIGHTS_FILE_NAME = "model.safetensors"

_HEADER_RANGE = range(49024)
_ENCODER_RANGE = range(1_129_264_008, 1_500_800_904)
_SHA256 = "6fe38e4e77df5f63da0f0ab0b38bacd10f13122921b8c28c7d2926ad9701c3d9"  # Of both ranges.
DOWNLOAD_BYTES = len(_HEADER_RANGE) + len(_ENCODER_RANGE)

_LENGTH_PREFIX_BYTES = 8  # A safetensors file starts with the length of its JSON header.
_TENSOR_PREFIX = "vision_model."
_CHUNK_BYTES = 1 << 18
_TIMEOUT_SECONDS = 30
_RETRY_DELAYS_SECONDS = (1.0, 2.0, 4.0, 8.0)  # After consecutive attempts without progress.
_MAX_RETRY_AFTER_SECONDS = 60
_RETRYABLE_STATUSES = frozenset({408, 429, 500, 502, 503, 504})

logger = logging.getLogger(__name__)


class DownloadCanceledError(ModelError):
    """The user canceled a download. The next attempt resumes it."""


class _ReadError(Exception):
    """The source failed to deliver the requested bytes."""

    def __init__(self, cause: object, is_retryable: bool, retry_after_seconds: int = 0) -> None:
        super().__init__(cause)
        self.is_retryable = is_retryable
        self.retry_after_seconds = retry_after_seconds


class _LocalCheckpoint:
    """A copy of the checkpoint on disk."""

    def __init__(self, path: Path) -> None:
        self._path = path if path.is_file() else path / WEIGHTS_FILE_NAME
        self.name = str(self._path)

    @contextmanager
    def open_range(self, byte_range: range) -> Iterator[BinaryIO]:
        """Yield a stream that is positioned at the start of `byte_range`."""
        try:
            with self._path.open("rb") as file:
                file.seek(byte_range.start)
                yield file
        except (OSError, EOFError) as error:
            raise _ReadError(_format_cause(error), is_retryable=False) from error


class _RemoteCheckpoint:
    """The checkpoint on the hub, or on the mirror that `HF_ENDPOINT` names."""

    def __init__(self, cancel_event: threading.Event) -> None:
        endpoint = os.environ.get("HF_ENDPOINT", "").strip() or f"https://{HUB_HOST}"
        self.name = _parse_endpoint_host(endpoint)
        self._url = f"{endpoint.rstrip('/')}/{REPOSITORY}/resolve/{REVISION}/{WEIGHTS_FILE_NAME}"
        self._cancel_event = cancel_event

    @contextmanager
    def open_range(self, byte_range: range) -> Iterator[BinaryIO]:
        """Yield a stream that is positioned at the start of `byte_range`."""
        try:
            with self._send_request(byte_range) as response:
                if response.headers.get_content_type() == "text/html":
                    raise _ReadError("expected model weights, got a web page", is_retryable=False)
                if response.status != HTTPStatus.PARTIAL_CONTENT:
                    self._skip_to_offset(response, byte_range.start)
                yield response
        except urllib.error.HTTPError as error:
            error.close()
            retry_after = error.headers.get("Retry-After", "")
            raise _ReadError(
                f"HTTP {error.code} {error.reason}",
                is_retryable=error.code in _RETRYABLE_STATUSES,
                retry_after_seconds=int(retry_after) if retry_after.isdecimal() else 0,
            ) from error
        except (OSError, EOFError, http.client.HTTPException) as error:
            # URLError means that no connection was made, as with an unknown host or certificate.
            is_retryable = not isinstance(error, urllib.error.URLError)
            raise _ReadError(_format_cause(error), is_retryable) from error

    def _send_request(self, byte_range: range) -> AbstractContextManager[http.client.HTTPResponse]:
        import truststore  # Deferred, because it is slow to import and rarely needed.

        if os.environ.get("HF_HUB_OFFLINE", "").upper() in ("1", "ON", "YES", "TRUE"):
            raise ModelError(
                f"Cannot download from {self.name}: HF_HUB_OFFLINE is set. Unset it, or build "
                f"the model from a local copy of {WEIGHTS_FILE_NAME} with --from."
            )
        headers = {"Range": f"bytes={byte_range.start}-{byte_range.stop - 1}"}
        response: http.client.HTTPResponse = urllib.request.urlopen(
            urllib.request.Request(self._url, headers=headers),
            timeout=_TIMEOUT_SECONDS,
            context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),  # The system's CA store.
        )
        return response

    def _skip_to_offset(self, response: http.client.HTTPResponse, offset: int) -> None:
        """Discard `offset` bytes from a server that ignores ranges and sends the whole file."""
        if response.length not in (None, _ENCODER_RANGE.stop):
            raise _ReadError(
                f"expected a file of {_ENCODER_RANGE.stop} bytes, got {response.length}",
                is_retryable=False,
            )
        for _ in _read_chunks(response, offset, self._cancel_event):
            pass


_Checkpoint = _LocalCheckpoint | _RemoteCheckpoint


def download_encoder_weights(
    download_path: Path,
    weights_directory: Path | None = None,
    on_progress: Callable[[int], object] = lambda _: None,
    cancel_event: threading.Event | None = None,
) -> dict[str, np.ndarray]:
    """Download, verify and parse the weights of the vision encoder.

    Temporary HTTP errors and dropped connections are retried with exponential backoff.

    Args:
        download_path: File that receives the data. An incomplete file is resumed.
        weights_directory: Directory with `WEIGHTS_FILE_NAME`, or that file itself, to read in
            place of the hub.
        on_progress: Called with the number of bytes received, out of `DOWNLOAD_BYTES`.
        cancel_event: Stops the download when another thread sets it.

    Returns:
        Read-only float32 tensors by name, without the "vision_model." prefix.

    Raises:
        DownloadCanceledError: `cancel_event` was set.
        ModelError: The data cannot be read or written, or has the wrong checksum.
    """
    cancel_event = cancel_event or threading.Event()
    checkpoint: _Checkpoint = (
        _LocalCheckpoint(weights_directory)
        if weights_directory
        else _RemoteCheckpoint(cancel_event)
    )
    try:
        download_path.parent.mkdir(parents=True, exist_ok=True)
        with download_path.open("ab") as file:
            for chunk in _read_remaining_chunks(checkpoint, file.tell(), cancel_event):
                file.write(chunk)
                on_progress(file.tell())
        data = download_path.read_bytes()
    except OSError as error:
        raise ModelError(f"Cannot write {download_path}: {error.strerror}.") from error

    if hashlib.sha256(data).hexdigest() != _SHA256:
        download_path.unlink()
        raise ModelError(
            f"Checksum mismatch: the weights from {checkpoint.name} are not those of {REPOSITORY}."
        )
    return _parse_tensors(data)


def _read_remaining_chunks(
    checkpoint: _Checkpoint, received_bytes: int, cancel_event: threading.Event
) -> Iterator[bytes]:
    """Yield the header and the encoder, except for their first `received_bytes`."""
    failure_count = 0
    while byte_range := _get_remaining_range(received_bytes):
        try:
            with checkpoint.open_range(byte_range) as stream:
                for chunk in _read_chunks(stream, len(byte_range), cancel_event):
                    yield chunk
                    received_bytes += len(chunk)
                    failure_count = 0
        except _ReadError as error:
            message = f"Cannot read the weights from {checkpoint.name}: {error}."
            if not error.is_retryable or failure_count == len(_RETRY_DELAYS_SECONDS):
                raise ModelError(f"{message} Try again to resume.") from error
            retry_after_seconds = min(error.retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
            delay_seconds = max(_RETRY_DELAYS_SECONDS[failure_count], retry_after_seconds)
            failure_count += 1
            logger.info("%s Retrying in %g s.", message, delay_seconds)
            cancel_event.wait(delay_seconds)
            _raise_if_canceled(cancel_event)


def _get_remaining_range(received_bytes: int) -> range:
    """Return the next contiguous range of checkpoint offsets, which is empty at the end."""
    if received_bytes < len(_HEADER_RANGE):
        return _HEADER_RANGE[received_bytes:]
    return _ENCODER_RANGE[received_bytes - len(_HEADER_RANGE) :]


def _read_chunks(
    stream: BinaryIO, byte_count: int, cancel_event: threading.Event
) -> Iterator[bytes]:
    while byte_count:
        _raise_if_canceled(cancel_event)
        chunk = stream.read(min(_CHUNK_BYTES, byte_count))
        if not chunk:
            raise EOFError(f"the data ended {byte_count} bytes early")
        byte_count -= len(chunk)
        yield chunk


def _raise_if_canceled(cancel_event: threading.Event) -> None:
    if cancel_event.is_set():
        raise DownloadCanceledError("The download was stopped. Try again to resume.")


def _parse_endpoint_host(endpoint: str) -> str:
    """Validate a hub URL and return its host and port. Errors omit the URL, which may be secret."""
    message = "Invalid HF_ENDPOINT: expected an http:// or https:// URL with a host"
    try:
        url = urllib.parse.urlsplit(endpoint)
    except ValueError as error:
        raise ModelError(f"{message}; {error}.") from error
    if url.scheme not in ("http", "https") or not url.hostname or url.username:
        raise ModelError(f"{message} and no user name.")
    return url.netloc


def _format_cause(error: Exception) -> str:
    return str(getattr(error, "strerror", None) or getattr(error, "reason", None) or error)


def _parse_tensors(data: bytes) -> dict[str, np.ndarray]:
    """Return the encoder's tensors as views of the downloaded `data`."""
    header = json.loads(data[_LENGTH_PREFIX_BYTES : len(_HEADER_RANGE)])
    skipped_bytes = _ENCODER_RANGE.start - len(_HEADER_RANGE)
    tensors = {}
    for name, entry in header.items():
        if name.startswith(_TENSOR_PREFIX):
            # The header gives offsets from its own end, in the complete checkpoint.
            start, end = entry["data_offsets"]
            offset = len(_HEADER_RANGE) + start - skipped_bytes
            values = np.frombuffer(memoryview(data)[offset : offset + end - start], "<f4")
            tensors[name.removeprefix(_TENSOR_PREFIX)] = values.reshape(entry["shape"])
    return tensors
