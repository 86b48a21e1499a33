"""An MJPEG server on loopback that simulates an IP camera."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2


class MjpegServer(ThreadingHTTPServer):
    """Streams one image repeatedly while its `with` block runs.

    Attributes:
        mode: "send"; "stall" to keep connections open and silent; "drop" to close them;
            "placeholder" to answer with a single JPEG; "unsized_placeholder" for the same without
            a Content-Length; or an HTTP error status.
        request_count: Number of requests received.
    """

    def __init__(self, image, fps=30, port=0):
        super().__init__(("127.0.0.1", port), _MjpegHandler)
        self.fps = fps
        self.mode = "send"
        self.request_count = 0
        self.url = f"http://127.0.0.1:{self.server_port}/video"
        self.set_image(image)

    def set_image(self, image):
        self.jpeg = cv2.imencode(".jpg", image)[1].tobytes()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_exception):
        self.mode = "drop"
        self.shutdown()
        self.server_close()


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        mode = self.server.mode
        with contextlib.suppress(OSError):  # The client disconnected.
            if isinstance(mode, int):
                self.send_error(mode)
            elif mode in ("placeholder", "unsized_placeholder"):
                self._send_placeholder(has_length=mode == "placeholder")
            else:
                self._send_stream()

    def _send_placeholder(self, has_length):
        jpeg = self.server.jpeg
        self.send_response(200)
        self.send_header("Content-Type", "image/jpeg")
        if has_length:
            self.send_header("Content-Length", len(jpeg))
        self.end_headers()
        self.wfile.write(jpeg)

    def _send_stream(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while self.server.mode in ("send", "stall"):
            if self.server.mode == "send":
                jpeg = self.server.jpeg
                header = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}"
                self.wfile.write(header.encode() + b"\r\n\r\n" + jpeg + b"\r\n")
            interval = 1 / self.server.fps
            time.sleep(interval - time.monotonic() % interval)

    def log_message(self, *_arguments):
        pass
