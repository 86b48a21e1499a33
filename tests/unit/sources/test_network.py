"""TLS verification, and the classification of network errors."""

import shutil
import sys

import pytest

from agecam.core.errors import AccessDeniedError, SourceError, UnavailableError
from agecam.sources import tls
from agecam.sources.network import open_url
from tests.helpers.environment import linux_only
from tests.helpers.file_server import FileServer, create_self_signed_certificate
from tests.helpers.media import run_ffmpeg


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if sys.platform == "win32" or not shutil.which("openssl"):
        pytest.skip("requires the openssl command, and a TLS backend that reads SSL_CERT_FILE")
    return create_self_signed_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def media_directory(tmp_path_factory, video_path):
    """The same 30 frames as an MPEG-TS file and as plain and encrypted HLS playlists."""
    directory = tmp_path_factory.mktemp("media")
    hls_options = ("-i", video_path, "-c", "copy", "-hls_time", 0.5, "-hls_list_size", 0)
    run_ffmpeg("-i", video_path, "-c", "copy", directory / "video.ts")
    run_ffmpeg(*hls_options, directory / "plain.m3u8")
    run_ffmpeg(*hls_options, "-hls_segment_type", "fmp4", directory / "fragmented.m3u8")
    key_path = directory / "aes.key"
    key_path.write_bytes(bytes(range(16)))
    (directory / "key.info").write_text(f"aes.key\n{key_path}\n")
    run_ffmpeg(*hls_options, "-hls_key_info_file", directory / "key.info", directory / "aes.m3u8")
    for name in ("fragmented", "aes"):
        (directory / f"master-{name}.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1000\nmoved/{name}.m3u8\n"
        )
    return directory


@pytest.fixture
def https_url(media_directory, certificate):
    with FileServer(media_directory, certificate) as server:
        yield server.url


@pytest.fixture
def trusted_certificate(certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate[0]))


def count_frames(url):
    with open_url(url) as container:
        return len(list(container.decode(video=0)))


@pytest.mark.usefixtures("trusted_certificate")
@pytest.mark.parametrize(
    "name",
    [
        "video.ts",
        "plain.m3u8",
        "fragmented.m3u8",
        "aes.m3u8",
        "moved/plain.m3u8",
        "master-fragmented.m3u8",
        "master-aes.m3u8",
    ],
)
def test_trusted_certificate_is_accepted(https_url, name):
    assert count_frames(f"{https_url}/{name}") == 30


@linux_only
def test_system_ca_bundle_is_used_by_default(https_url, certificate, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setattr(tls, "_LINUX_CA_FILES", ("missing.pem", str(certificate[0])))
    assert count_frames(f"{https_url}/plain.m3u8") == 30


@pytest.mark.parametrize("scheme", ["https", "rtsps", "rtmps"])
def test_self_signed_certificate_error_names_cause(https_url, scheme):
    url = https_url.replace("https://", f"{scheme}://user:hunter2@")
    with pytest.raises(AccessDeniedError, match=r"self.signed.*SSL_CERT_FILE") as raised:
        open_url(f"{url}/video.ts")
    assert "hunter2" not in str(raised.value)


def test_redirect_to_untrusted_server_is_rejected(https_url, tmp_path):
    with FileServer(tmp_path) as server, pytest.raises(AccessDeniedError, match=r"self.signed"):
        open_url(f"{server.url}/redirect/{https_url}/video.ts")


@pytest.mark.usefixtures("trusted_certificate")
def test_hostname_mismatch_is_rejected(https_url):
    with pytest.raises(AccessDeniedError, match=r"mismatch.*host name"):
        open_url(https_url.replace("127.0.0.1", "localhost") + "/video.ts")


def test_missing_ca_file_is_named(https_url, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "typo.pem")
    with pytest.raises(AccessDeniedError, match=r"typo\.pem, which is not a file"):
        open_url(f"{https_url}/video.ts")


@linux_only
def test_untrusted_hls_segment_is_rejected(https_url, tmp_path):
    (tmp_path / "list.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{https_url}/video.ts\n#EXT-X-ENDLIST\n"
    )
    with FileServer(tmp_path) as server, pytest.raises(AccessDeniedError, match=r"self.signed"):
        open_url(f"{server.url}/list.m3u8")


@pytest.mark.parametrize(
    ("status", "expected_type"),
    [
        (400, SourceError),
        (401, AccessDeniedError),
        (403, AccessDeniedError),
        (404, UnavailableError),
        (408, UnavailableError),
        (429, UnavailableError),
        (503, UnavailableError),
    ],
)
def test_http_status_selects_error_type(mjpeg_server, status, expected_type):
    mjpeg_server.mode = status
    with pytest.raises(SourceError) as raised:
        open_url(mjpeg_server.url)
    assert raised.type is expected_type


def test_unsupported_scheme_is_named():
    with pytest.raises(SourceError, match="srt:// is not supported") as raised:
        open_url("srt://127.0.0.1:1")
    assert raised.type is SourceError
