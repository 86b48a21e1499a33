"""An HTTP or HTTPS file server on loopback."""

import contextlib
import functools
import ssl
import subprocess
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def create_self_signed_certificate(directory):
    """Write a certificate for 127.0.0.1, and return the paths of the certificate and its key."""
    certificate_path = directory / "certificate.pem"
    key_path = directory / "key.pem"
    command = [
        *("openssl", "req", "-x509", "-nodes", "-days", "2"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-subj", "/CN=camera", "-addext", "subjectAltName=IP:127.0.0.1"),
        *("-keyout", key_path, "-out", certificate_path),
    ]
    subprocess.run(command, check=True, capture_output=True)
    return certificate_path, key_path


class FileServer(ThreadingHTTPServer):
    """Serves a directory while its `with` block runs.

    `/live/NAME` serves NAME without a length or an end, and `/redirect/URL` redirects to URL.
    `/moved/NAME.m3u8` redirects to `/NAME.m3u8`, and no other file exists under `/moved/`.
    `certificate` is a result of `create_self_signed_certificate`, and enables HTTPS.
    """

    def __init__(self, directory, certificate=None):
        super().__init__(("127.0.0.1", 0), functools.partial(_FileHandler, directory=directory))
        self.closing = threading.Event()
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_request):
        """Ignore clients that disconnect."""


class _FileHandler(SimpleHTTPRequestHandler):
    def do_GET(self):
        with contextlib.suppress(OSError):
            if self.path.startswith("/live/"):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(
                    Path(self.directory, self.path.removeprefix("/live/")).read_bytes()
                )
                self.server.closing.wait()
            elif self.path.startswith("/redirect/"):
                self.send_redirect(self.path.removeprefix("/redirect/"))
            elif self.path.startswith("/moved/") and self.path.endswith(".m3u8"):
                self.send_redirect(self.path.removeprefix("/moved"))
            else:
                super().do_GET()

    def send_redirect(self, location):
        self.send_response(302)
        self.send_header("Location", location)
        self.end_headers()

    def log_message(self, *_arguments):
        pass
