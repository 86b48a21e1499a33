"""A time limit for a run."""

import threading
from collections.abc import Generator
from contextlib import contextmanager


@contextmanager
def stop_after_timeout(stop_event: threading.Event, seconds: float | None) -> Generator[None]:
    """Set `stop_event` if the context is still open after `seconds`. None means no limit."""
    if seconds is None:
        yield
        return
    timer = threading.Timer(seconds, stop_event.set)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
