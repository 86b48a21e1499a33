"""Certificate authorities for TLS streams, and diagnosis of certificate failures.

FFmpeg verifies certificates itself, but reports a failure only as a generic I/O error. This module
repeats the handshake with Python's `ssl` to obtain the cause.
"""

import contextlib
import http.client
import os
import socket
import ssl
import sys
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import truststore

from agecam.sources.timeouts import NETWORK_TIMEOUT_SECONDS

# PyAV's Linux wheel reads only /etc/pki/tls/cert.pem, which most distributions do not have.
_LINUX_CA_FILES = (
    "/etc/ssl/certs/ca-certificates.crt",  # Debian, Ubuntu, Arch, Alpine
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  # Fedora, RHEL
    "/etc/ssl/ca-bundle.pem",  # openSUSE
)
# OpenSSL's X509_V_ERR_* codes.
_VALIDITY_PERIOD_CODES = (9, 10)
_NAME_MISMATCH_CODES = (62, 64)
_DEFAULT_TLS_PORTS = {"rtsps": 322, "rtmps": 443}


def find_ca_file() -> str | None:
    """Return `SSL_CERT_FILE` or the system's CA bundle, or None to use the native trust store."""
    if configured_path := os.environ.get("SSL_CERT_FILE"):
        return configured_path
    if sys.platform == "linux":
        return next(filter(os.path.isfile, _LINUX_CA_FILES), None)
    return None


def diagnose_certificate(url: str) -> str | None:
    """Return an error message if the certificate of the server at `url` is rejected.

    HTTP redirects are followed. The credentials in `url` are not sent.
    """
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https"):
            _request_final_url(url)
        elif parts.scheme in _DEFAULT_TLS_PORTS and parts.hostname:
            _perform_handshake(parts.hostname, parts.port or _DEFAULT_TLS_PORTS[parts.scheme])
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = error.reason if isinstance(error, urllib.error.URLError) else error
        if isinstance(cause, ssl.SSLCertVerificationError):
            return _format_certificate_error(cause)
    return None


def resolve_redirects(url: str) -> str:
    """Return the target of the HTTP redirects from `url`, or `url` if there is none."""
    with contextlib.suppress(OSError, ValueError, http.client.HTTPException):
        return _request_final_url(url) or url
    return url


def _format_certificate_error(error: ssl.SSLCertVerificationError) -> str:
    ca_file = find_ca_file()
    if ca_file and not os.path.isfile(ca_file):
        hint = f"SSL_CERT_FILE names {ca_file}, which is not a file"
    elif error.verify_code in _NAME_MISMATCH_CODES:
        hint = "use a host name or an address that the certificate lists"
    elif error.verify_code in _VALIDITY_PERIOD_CODES:
        hint = "renew the certificate, or correct this computer's clock"
    else:
        hint = (
            "to trust it, add it to the system's certificates or set SSL_CERT_FILE to its PEM file"
        )
    return (
        f"the server's TLS certificate is not trusted ({error.verify_message.rstrip('.')}); {hint}"
    )


def _request_final_url(url: str) -> str | None:
    """Request `url` without its credentials, and return the redirect target if there is one."""
    parts = urlsplit(url)
    anonymous_url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    try:
        response = urllib.request.urlopen(
            anonymous_url, timeout=NETWORK_TIMEOUT_SECONDS, context=_create_context()
        )
    except urllib.error.HTTPError as error:
        error.close()
        return None
    with response:
        return None if response.url == anonymous_url else str(response.url)


def _perform_handshake(host: str, port: int) -> None:
    with socket.create_connection((host, port), NETWORK_TIMEOUT_SECONDS) as connection:
        _create_context().wrap_socket(connection, server_hostname=host).close()


def _create_context() -> ssl.SSLContext:
    """Create a client context that trusts the same authorities as FFmpeg."""
    ca_file = find_ca_file()
    if ca_file is None:
        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    with contextlib.suppress(OSError):  # FFmpeg also trusts nothing if the file is unreadable.
        context.load_verify_locations(ca_file)
    return context
