"""An MJPEG camera on loopback. It runs in its own process, so that its CPU time is not measured."""

import contextlib
import itertools
import multiprocessing
import socket
import sys
import time

import cv2

from agecam.sources.source import Source
from agecam.sources.video import VideoReader

CAMERA_FPS = 30
_SIZE_WH = (1280, 720)
_JPEG_QUALITY = 80
_MAX_SOURCE_FRAME_COUNT = 600
_RESPONSE_HEADER = (
    b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n"
)


def start_camera(video: str, frames_per_connection: int = sys.maxsize) -> str:
    """Serve the start of `video` in a loop, at 720p and 30 FPS, until this process exits.

    Args:
        video: A video file, or "demo".
        frames_per_connection: The camera drops each connection after this many frames.

    Returns:
        The camera's URL. It accepts one client at a time.
    """
    jpegs = []
    with VideoReader(Source.parse(video)) as reader:
        step = max(round(reader.fps / CAMERA_FPS), 1)
        for frame in itertools.islice(reader, 0, _MAX_SOURCE_FRAME_COUNT, step):
            image = cv2.resize(frame.pixels, _SIZE_WH)
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
            jpegs.append(jpeg.tobytes())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        multiprocessing.get_context("spawn").Process(
            target=_serve_frames, args=(listener, jpegs, frames_per_connection), daemon=True
        ).start()
        return f"http://127.0.0.1:{listener.getsockname()[1]}/"


def _serve_frames(listener: socket.socket, jpegs: list[bytes], frames_per_connection: int) -> None:
    frame_interval = 1 / CAMERA_FPS
    endless_jpegs = itertools.cycle(jpegs)
    while True:
        client, _ = listener.accept()
        with contextlib.suppress(OSError), client:
            client.recv(4096)
            client.sendall(_RESPONSE_HEADER)
            for jpeg in itertools.islice(endless_jpegs, frames_per_connection):
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                client.sendall(header.encode() + b"\r\n\r\n" + jpeg + b"\r\n")
                time.sleep(frame_interval - time.monotonic() % frame_interval)
