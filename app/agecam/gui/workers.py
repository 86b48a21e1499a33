"""Background work on Qt's thread pool, with results delivered as signals on the GUI thread."""

import atexit
import functools
import logging
import threading
import time
from collections.abc import Callable
from typing import Any, Literal

from PySide6.QtCore import QObject, Qt, QThreadPool, QTimer, Signal

from agecam.core.errors import AgecamError
from agecam.runners.messages import Notification

type SignalName = Literal["progressed", "published", "succeeded", "failed"]

# Workers run for minutes (exports) or block on I/O (downloads). A limit of one thread per core
# would queue short jobs behind them.
_MAX_THREAD_COUNT = 32
_MIN_PROGRESS_INTERVAL_SECONDS = 0.05

logger = logging.getLogger(__name__)


class WorkerContext:
    """The Qt-free interface between a worker's function and the GUI thread.

    Attributes:
        stop_event: Set when the worker is canceled. The function should then return early.
        done_event: Set when the function has returned or raised.
    """

    def __init__(self, dispatcher: _Dispatcher) -> None:
        """Create a context that posts its events through `dispatcher`."""
        self.stop_event = threading.Event()
        self.done_event = threading.Event()
        self._dispatcher = dispatcher
        self._last_progress_time = 0.0

    def report_progress(self, completed: int, total: int) -> None:
        """Emit `Worker.progressed`, at a limited rate. `total` is 0 while it is unknown."""
        now = time.monotonic()
        if completed == total or now - self._last_progress_time >= _MIN_PROGRESS_INTERVAL_SECONDS:
            self._last_progress_time = now
            self._post_signal("progressed", completed, total)

    def publish(self, item: object) -> None:
        """Emit `Worker.published` with a partial result, which must not be modified afterward."""
        self._post_signal("published", item)

    def run_function(self, function: Callable[[WorkerContext], object]) -> None:
        """Call `function` on the current thread, and post its return value or its error."""
        try:
            self._post_signal("succeeded", function(self))
        except AgecamError as error:
            self._post_signal("failed", str(error))
        except Exception as error:
            logger.exception("Background worker failed")
            self._post_signal("failed", Notification.from_unexpected_error(error).text)
        finally:
            self.done_event.set()

    def _post_signal(self, signal_name: SignalName, *arguments: object) -> None:
        self._dispatcher.posted.emit(self, signal_name, arguments)


class Worker(QObject):
    """Runs one function in the background. Create and use it on the GUI thread.

    All signals are emitted on the GUI thread, in order. Destroying the parent cancels the worker
    and discards its pending signals. The Qt object is deleted after `finished`; the methods and
    properties below remain valid.

    Signals:
        progressed(completed, total): The function called `WorkerContext.report_progress`.
        published(item): The function called `WorkerContext.publish`.
        succeeded(value): The function returned `value`, possibly early after `cancel`.
        failed(message): The function raised. `message` is suitable for display.
        finished(): Follows either `succeeded` or `failed`.
    """

    progressed = Signal(object, object)  # Python integers: a byte count can exceed 32 bits.
    published = Signal(object)
    succeeded = Signal(object)
    failed = Signal(str)
    finished = Signal()

    def __init__(self, function: Callable[[WorkerContext], object], parent: QObject) -> None:
        """Prepare a call of `function(context)`, which must not access any Qt object."""
        super().__init__(parent)
        self._function = function
        self._context = WorkerContext(_get_dispatcher())
        self._is_started = False
        self._is_finished = False

    @property
    def is_running(self) -> bool:
        """Whether the worker has started and has not yet emitted its outcome."""
        return self._is_started and not self._is_finished

    @property
    def is_canceled(self) -> bool:
        """Whether `cancel` was called."""
        return self._context.stop_event.is_set()

    def start(self) -> None:
        """Start the function. Connect the signals first."""
        self._is_started = True
        _get_dispatcher().start_worker(self, self._context, self._function)

    def cancel(self) -> None:
        """Ask the function to stop, without waiting for it."""
        self._context.stop_event.set()

    def wait(self) -> None:
        """Block until the function has ended. Its signals still need the event loop."""
        if self._is_started:
            self._context.done_event.wait()

    def emit_signal(self, signal_name: SignalName, arguments: tuple[object, ...]) -> None:
        """Emit a signal that the function's thread posted. Only the dispatcher calls this."""
        is_outcome = signal_name in ("succeeded", "failed")
        if is_outcome:
            self._is_finished = True
        getattr(self, signal_name).emit(*arguments)
        if is_outcome:
            self.finished.emit()
            self.deleteLater()


class CoalescingWorker(QObject):
    """Runs one function at a time. Of those submitted meanwhile, only the newest is kept.

    Signals:
        succeeded(value): A function returned `value`.
        failed(message): A function raised.
    """

    succeeded = Signal(object)
    failed = Signal(str)

    def __init__(self, parent: QObject, min_interval_ms: int) -> None:
        """Create an idle worker that starts at most one function every `min_interval_ms`."""
        super().__init__(parent)
        self._pending_function: Callable[[], object] | None = None
        self._worker: Worker | None = None
        self._cooldown_timer = QTimer(self, singleShot=True, interval=min_interval_ms)
        self._cooldown_timer.timeout.connect(self._start_if_idle)

    def submit(self, function: Callable[[], object]) -> None:
        """Run `function` as soon as possible, unless a newer one replaces it first."""
        self._pending_function = function
        self._start_if_idle()

    def cancel(self) -> None:
        """Drop the pending function."""
        self._pending_function = None

    def discard(self) -> None:
        """Drop the pending function and the running one's result, and delete this object."""
        self.cancel()
        self.blockSignals(True)
        self.deleteLater()

    def _start_if_idle(self) -> None:
        function = self._pending_function
        is_busy = self._cooldown_timer.isActive() or (self._worker and self._worker.is_running)
        if function is None or is_busy:
            return
        self._pending_function = None
        self._cooldown_timer.start()
        self._worker = Worker(lambda _context: function(), self)
        self._worker.succeeded.connect(self.succeeded)
        self._worker.failed.connect(self.failed)
        self._worker.finished.connect(self._start_if_idle)
        self._worker.start()


class _Dispatcher(QObject):
    """Owns the thread pool, and routes posted events to workers that still exist.

    Pool threads hold a reference to this long-lived object only. A `Worker` can therefore be
    destroyed with its parent at any time.
    """

    posted = Signal(object, str, object)

    def __init__(self) -> None:
        super().__init__()
        self._thread_pool = QThreadPool(self, maxThreadCount=_MAX_THREAD_COUNT)
        self._workers: dict[WorkerContext, Worker] = {}
        self.posted.connect(self._deliver_event, Qt.ConnectionType.QueuedConnection)
        # The interpreter must not shut down during an inference or a file write.
        atexit.register(self._stop_workers)

    def start_worker(
        self, worker: Worker, context: WorkerContext, function: Callable[[WorkerContext], object]
    ) -> None:
        """Run `function` on the pool, and route the events of `context` to `worker`."""
        self._workers[context] = worker
        worker.destroyed.connect(lambda: self._remove_worker(context))
        self._thread_pool.start(lambda: context.run_function(function))

    def _deliver_event(
        self, context: WorkerContext, signal_name: SignalName, arguments: tuple[Any, ...]
    ) -> None:
        if worker := self._workers.get(context):
            worker.emit_signal(signal_name, arguments)

    def _remove_worker(self, context: WorkerContext) -> None:
        self._workers.pop(context, None)
        if not context.done_event.is_set():
            context.stop_event.set()

    def _stop_workers(self) -> None:
        for context in self._workers:
            context.stop_event.set()
        self._thread_pool.waitForDone()


@functools.cache
def _get_dispatcher() -> _Dispatcher:
    return _Dispatcher()


def cancel_workers(owner: QObject) -> None:
    """Cancel every worker that is a descendant of `owner`."""
    for coalescing_worker in owner.findChildren(CoalescingWorker):
        coalescing_worker.cancel()
    for worker in owner.findChildren(Worker):
        worker.cancel()


def wait_for_workers(owner: QObject) -> None:
    """Block until every worker that is a descendant of `owner` has ended."""
    for worker in owner.findChildren(Worker):
        worker.wait()
