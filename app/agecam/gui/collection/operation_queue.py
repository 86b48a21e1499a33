"""Run the operations on a `Library` in order, the long ones in the background."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from agecam.core.errors import AgecamError
from agecam.gui.workers import Worker


@dataclass(frozen=True)
class _Operation:
    function: Callable[[], object]
    is_slow: Callable[[], bool]


class OperationQueue(QObject):
    """Serializes access to a library. Use it only on the GUI thread.

    A quick operation runs synchronously if the queue is idle. A slow one runs on a worker, and
    later operations wait for it, so keys pressed in the meantime take effect in order.
    """

    succeeded = Signal(object)  # the operation's return value
    failed = Signal(str)
    busy_changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._pending: deque[_Operation] = deque()
        self._worker: Worker | None = None

    @property
    def is_busy(self) -> bool:
        """Whether an operation is running in the background."""
        return self._worker is not None

    def submit_operation(
        self, function: Callable[[], object], is_slow: Callable[[], bool] = lambda: False
    ) -> None:
        """Run `function` after all earlier operations.

        Args:
            function: May use widgets only if it is not slow.
            is_slow: Called just before `function`; returns whether to run it in the background.
        """
        self._pending.append(_Operation(function, is_slow))
        self._run_pending_operations()

    def flush(self) -> None:
        """Block until all operations have run, so that closing the window loses no edit."""
        if self._worker is not None:
            self._worker.wait()
        while self._pending:
            self._run_synchronously(self._pending.popleft())

    def _run_pending_operations(self) -> None:
        while self._pending and self._worker is None:
            operation = self._pending.popleft()
            if operation.is_slow():
                self._run_in_background(operation)
            else:
                self._run_synchronously(operation)

    def _run_synchronously(self, operation: _Operation) -> None:
        try:
            value = operation.function()
        except AgecamError as error:
            self.failed.emit(str(error))
        else:
            self.succeeded.emit(value)

    def _run_in_background(self, operation: _Operation) -> None:
        self._worker = Worker(lambda _: operation.function(), self)
        self._worker.succeeded.connect(self.succeeded)
        self._worker.failed.connect(self.failed)
        self._worker.finished.connect(self._on_worker_finished)
        self._worker.start()
        self.busy_changed.emit()

    def _on_worker_finished(self) -> None:
        self._worker = None
        self._run_pending_operations()
        self.busy_changed.emit()
