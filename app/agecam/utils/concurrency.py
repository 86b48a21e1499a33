"""Background threads with bounded buffers and prompt cancellation."""

from __future__ import annotations

import atexit
import math
import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress

_POLL_INTERVAL_SECONDS = 0.05  # How often a waiting consumer checks its stop event.
_EXIT_TIMEOUT_SECONDS = 0.3  # How long interpreter shutdown waits for all threads together.
_stop_callbacks: dict[threading.Thread, Callable[[], None]] = {}


def start_thread(name: str, work: Callable[[], None], stop: Callable[[], None]) -> threading.Thread:
    """Start a daemon thread that is asked to stop when the interpreter exits.

    Args:
        name: Suffix of the thread's name.
        work: The function to run.
        stop: Makes `work` return. A thread that stays blocked does not delay the exit.
    """

    def run_work() -> None:
        try:
            work()
        finally:
            del _stop_callbacks[thread]

    thread = threading.Thread(target=run_work, name=f"agecam-{name}", daemon=True)
    _stop_callbacks[thread] = stop
    thread.start()
    return thread


@atexit.register
def _stop_threads() -> None:
    """Stop all threads, because one that returns from OpenCV during shutdown aborts the process."""
    stop_callbacks = _stop_callbacks.copy()
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    for stop in stop_callbacks.values():
        stop()
    for thread in stop_callbacks:
        thread.join(max(deadline - time.monotonic(), 0))


def get_stop_signals() -> list[signal.Signals]:
    """Return the signals that request a graceful shutdown.

    These are SIGINT, SIGTERM and, unless ignored as under `nohup`, SIGHUP or Windows' SIGBREAK.
    """
    hangup_signals = [
        number
        for number in signal.Signals
        if number.name in ("SIGHUP", "SIGBREAK") and signal.getsignal(number) != signal.SIG_IGN
    ]
    return [signal.SIGINT, signal.SIGTERM, *hangup_signals]


def prefetch_items[T](
    items: Generator[T],
    buffer_size: int,
    stop: threading.Event,
    first_timeout_seconds: float = math.inf,
    next_timeout_seconds: float = math.inf,
) -> Generator[T]:
    """Run a generator on its own thread, and yield its items.

    The generator is also closed on that thread. If it blocks, the thread is abandoned.

    Args:
        items: The producer. Its exceptions are raised in the consumer.
        buffer_size: Maximum number of items produced ahead of the consumer.
        stop: Ends the iteration when it is set.
        first_timeout_seconds: Maximum wait for the first item.
        next_timeout_seconds: Maximum wait for each later item.

    Raises:
        TimeoutError: An item did not arrive in time.
    """
    # An item is wrapped in a tuple to distinguish it from an exception and from None, the end.
    messages: queue.SimpleQueue[tuple[T] | Exception | None] = queue.SimpleQueue()
    free_slots: queue.SimpleQueue[None] = queue.SimpleQueue()  # Faster than threading.Semaphore.
    canceled = threading.Event()

    def produce_items() -> None:
        try:
            with closing(items):
                for item_count, item in enumerate(items, 1):
                    messages.put((item,))
                    if item_count >= buffer_size:
                        free_slots.get()
                    if canceled.is_set():
                        break
            messages.put(None)
        except Exception as error:
            messages.put(error)

    def cancel_producer() -> None:
        canceled.set()
        free_slots.put(None)

    start_thread("reader", produce_items, cancel_producer)
    try:
        timeout_seconds = first_timeout_seconds
        waited_seconds = 0.0
        while not stop.is_set():
            try:
                message = messages.get(timeout=_POLL_INTERVAL_SECONDS)
            except queue.Empty:
                waited_seconds += _POLL_INTERVAL_SECONDS
                if waited_seconds > timeout_seconds:
                    raise TimeoutError(f"no item arrived within {timeout_seconds} s") from None
                continue
            if message is None:
                return
            if isinstance(message, Exception):
                raise message
            free_slots.put(None)
            timeout_seconds = next_timeout_seconds
            waited_seconds = 0.0
            yield message[0]
    finally:
        cancel_producer()


def iterate_without_preempting[T](items: Generator[T]) -> Generator[T]:
    """Yield `items`, on a thread that from then on does not interrupt others when it wakes up.

    This suits the producer of `prefetch_items`, which its consumer wakes for every item. Threads
    that it starts inherit the policy. It has an effect only on Linux.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may forbid it.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    yield from items


def map_in_parallel[T, R](
    function: Callable[[T], R], items: Generator[T], worker_count: int
) -> Generator[R]:
    """Yield `function(item)` in order, computed by threads that run ahead, and close `items`.

    If `items` raises an exception, the pending results are yielded first, unlike `Executor.map`.
    """
    futures: deque[Future[R]] = deque()
    with closing(items), ThreadPoolExecutor(worker_count, "agecam-map") as executor:
        try:
            for item in items:
                futures.append(executor.submit(function, item))
                if len(futures) > worker_count:
                    yield futures.popleft().result()
        except Exception:
            yield from (future.result() for future in futures)
            raise
        yield from (future.result() for future in futures)


def batch_items[T](items: Generator[T], batch_size: int) -> Generator[list[T]]:
    """Yield lists of up to `batch_size` items, and close `items`.

    If `items` raises an exception, the incomplete batch is yielded first.
    """
    batch: list[T] = []
    with closing(items):
        try:
            for item in items:
                batch.append(item)
                if len(batch) == batch_size:
                    yield batch
                    batch = []
        except Exception:
            if batch:
                yield batch
            raise
    if batch:
        yield batch


def call_interruptibly[T](work: Callable[[], T], stop: threading.Event) -> T | None:
    """Run a blocking call on its own thread. Return its result, or None once `stop` is set."""

    def yield_result() -> Generator[T]:
        yield work()

    with closing(prefetch_items(yield_result(), 1, stop)) as results:
        return next(results, None)
