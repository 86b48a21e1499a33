"""Start `agecam analyze --serve`, and read from an HTTP server on loopback."""

import json
import subprocess
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import cv2
import numpy as np

from tests.helpers.cli import AGECAM_COMMAND
from tests.helpers.waiting import TIMEOUT_MS


@contextmanager
def run_served_analysis(*argv, address="0"):
    """Run `agecam analyze` in a subprocess with `--serve address`, and yield the printed URL."""
    command = [*AGECAM_COMMAND, "analyze", *map(str, argv), "--serve", address]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield next(line for line in process.stderr if "Serving on" in line).split()[-1]
        finally:
            process.terminate()
            _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert "Traceback" not in stderr


@contextmanager
def open_response(server_url, path, headers=None):
    """Send a GET request to the port of `server_url` on 127.0.0.1, and yield the response."""
    connection = HTTPConnection("127.0.0.1", urlsplit(server_url).port, timeout=TIMEOUT_MS / 1000)
    try:
        connection.request("GET", path, headers=headers or {})
        with connection.getresponse() as response:
            yield response
    finally:
        connection.close()


def fetch_status(server_url, path, headers=None):
    with open_response(server_url, path, headers) as response:
        return response.status


def fetch_stats(server_url):
    with open_response(server_url, f"/api/stats?{urlsplit(server_url).query}") as response:
        return json.load(response)


def fetch_snapshot(server_url):
    """Return the served frame as a BGR array, or None if the server has none."""
    with open_response(server_url, "/snapshot.jpg") as response:
        return decode_jpeg(response.read()) if response.status == 200 else None


def read_stream_frame(response):
    """Return the next frame of a `/stream.mjpg` response as a BGR array."""
    line = next(line for line in response if line.startswith(b"Content-Length"))
    response.readline()
    return decode_jpeg(response.read(int(line.split()[1])))


def decode_jpeg(data):
    return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR)
