"""Wait for asynchronous events."""

import time

TIMEOUT_MS = 30_000  # generous, because it elapses only when a test fails
POLL_INTERVAL_SECONDS = 0.02


def wait_until(condition):
    """Poll until `condition()` is truthy. With a window, use the `qt_wait_until` fixture."""
    deadline = time.monotonic() + TIMEOUT_MS / 1000
    while not condition():
        assert time.monotonic() < deadline, f"condition still false after {TIMEOUT_MS} ms"
        time.sleep(POLL_INTERVAL_SECONDS)
