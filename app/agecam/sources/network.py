"""Open a URL with FFmpeg, and classify the failures as temporary or permanent."""

import contextlib
import errno
import functools
import io
import re
import warnings
from collections.abc import Buffer
from urllib.parse import urljoin

import av
from av.container import InputContainer

from agecam.core.errors import AccessDeniedError, SourceError, UnavailableError
from agecam.sources import tls
from agecam.sources.container import NoVideoError
from agecam.sources.timeouts import NETWORK_TIMEOUT_SECONDS

# A relay answers 404 until its camera connects. FFmpeg reports 408 as "other client error". On
# Windows, PyAV recognizes no network error code and raises UndefinedError for all of them.
_TEMPORARY_ERRORS = (
    OSError,
    av.UndefinedError,
    av.EOFError,
    av.HTTPNotFoundError,
    av.HTTPOtherClientError,
    av.HTTPTooManyRequestsError,
    av.HTTPServerError,
)
_PLAYLIST_SIGNATURE = b"#EXTM3U"
# A URL in an HLS playlist is a line of its own, or the URI attribute of a tag.
_PLAYLIST_URL_PATTERN = re.compile(r'^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+', re.MULTILINE)


def open_url(address: str) -> InputContainer:
    """Open a network stream. The caller closes the returned container.

    Raises:
        UnavailableError: The failure may be temporary.
        AccessDeniedError: The login or the TLS certificate was rejected.
        NoVideoError: The response is not a video.
        SourceError: `address` is malformed or has an unsupported scheme.
    """
    scheme, separator, remainder = address.partition("://")
    if not (separator and scheme.isalnum()):
        raise SourceError("there is no such file; a URL must start with a scheme, such as rtsp://")
    scheme = scheme.lower()
    url = f"{scheme}://{remainder}"

    # Redirects and playlists decide which protocols are used, so some options may go unused.
    warnings.filterwarnings("ignore", category=av.error.UnusedOptionWarning, module=__name__)
    options = _build_options(scheme)
    try:
        return av.open(url, "r", container_options=options)
    except av.FFmpegError as error:
        may_be_segment_failure = error.errno == errno.EIO or isinstance(error, av.InvalidDataError)
        if may_be_segment_failure and scheme.startswith("http") and "ca_file" in options:
            with contextlib.suppress(av.FFmpegError):  # The URL is not an HLS playlist.
                return _open_hls_with_ca_file(url, options)
        # The cause is not chained, because its text contains the URL and its password.
        raise _convert_error(error, url) from None


def _build_options(scheme: str) -> dict[str, str]:
    # PyAV's own `timeout` calls back into Python, which crashes during interpreter shutdown.
    timeout_microseconds = str(NETWORK_TIMEOUT_SECONDS * 1_000_000)
    options = {
        "rw_timeout": timeout_microseconds,
        "protocol_blacklist": "file,fd,pipe",  # A remote playlist must not read local files.
        "tls_verify": "1",
    }
    if ca_file := tls.find_ca_file():
        options["ca_file"] = ca_file
    if scheme.startswith("rtsp"):
        options["timeout"] = timeout_microseconds
        options["rtsp_flags"] = "prefer_tcp"  # UDP loses packets.
    return options


def _open_hls_with_ca_file(url: str, options: dict[str, str]) -> InputContainer:
    """Open an HLS playlist so that `options` also apply to its segments.

    FFmpeg's HLS demuxer does not pass `ca_file` on, so it rejects every https segment.
    Here each request goes through `_open_hls_resource` instead.
    """
    return av.open(
        url,
        "r",
        format="hls",
        container_options={"http_persistent": "0"},
        io_open=functools.partial(_open_hls_resource, options),
    )


def _open_hls_resource(
    options: dict[str, str], url: str, _flags: int, request_options: dict[str, str]
) -> io.BufferedIOBase:
    """Open a playlist, a key or a segment. The last three arguments are those of `io_open`.

    The demuxer cannot see redirects, so a redirected playlist's relative URLs are made absolute.
    """
    reader = io.BufferedReader(_UrlReader(url, request_options | options))
    if not reader.peek().startswith(_PLAYLIST_SIGNATURE):
        return reader
    with reader:
        playlist = reader.read().decode(errors="surrogateescape")
    if (final_url := tls.resolve_redirects(url)) != url:
        playlist = _PLAYLIST_URL_PATTERN.sub(lambda match: urljoin(final_url, match[0]), playlist)
    return io.BytesIO(playlist.encode(errors="surrogateescape"))


class _UrlReader(io.RawIOBase):
    """The bytes of a URL, fetched by FFmpeg so that logins, byte ranges and AES keys work."""

    def __init__(self, url: str, options: dict[str, str]) -> None:
        self._container: InputContainer | None = None
        try:
            self._container = av.open(url, "r", format="data", container_options=options)
        except av.FFmpegError as error:
            raise _convert_error(error, url.removeprefix("crypto+")) from None
        self._packets = self._container.demux()
        self._pending = b""

    def readable(self) -> bool:
        """Return True."""
        return True

    def readinto(self, buffer: Buffer, /) -> int:
        """Copy up to one packet into `buffer`, and return the byte count, which is 0 at the end."""
        view = memoryview(buffer)
        if not self._pending:
            self._pending = bytes(next(self._packets, b""))
        byte_count = min(len(view), len(self._pending))
        view[:byte_count] = self._pending[:byte_count]
        self._pending = self._pending[byte_count:]
        return byte_count

    def close(self) -> None:
        """Close the connection."""
        if self._container:
            self._container.close()
        super().close()


def _convert_error(error: av.FFmpegError, url: str) -> SourceError:
    """Return the agecam error for a failure to open `url`. Its message has no credentials."""
    if isinstance(error, av.ProtocolNotFoundError):
        scheme = url.partition("://")[0]
        return SourceError(
            f"the scheme {scheme}:// is not supported; expected http(s), rtsp(s), rtmp(s), "
            "rtp, tcp or udp"
        )

    may_be_tls_failure = error.errno == errno.EIO or isinstance(error, av.UnknownError)
    if may_be_tls_failure and (certificate_error := tls.diagnose_certificate(url)):
        return AccessDeniedError(certificate_error)
    if isinstance(error, av.InvalidDataError):
        return NoVideoError("the URL serves no video in a supported format; it may be a web page")

    reason = "no connection" if isinstance(error, av.UndefinedError) else error.strerror
    message = f"the stream cannot be opened ({reason})"
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        return AccessDeniedError(f"{message}; check the user name and password")
    error_type = UnavailableError if isinstance(error, _TEMPORARY_ERRORS) else SourceError
    return error_type(f"{message}; check its address, login and network")
