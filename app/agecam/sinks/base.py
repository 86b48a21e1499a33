"""The interface that every output implements."""

from typing import Protocol

from agecam.core.types import Frame, Result


class Sink(Protocol):
    """A consumer of analyzed frames. Call it from one thread only."""

    def write(self, frame: Frame | None, result: Result) -> None:
        """Consume one result.

        Args:
            frame: The analyzed frame, or None if `result.error` is set.
            result: The faces in `frame`.

        Raises:
            OutputError: The output cannot be written.
        """

    def close(self) -> None:
        """Flush and release the output. Called after both successful and failed runs.

        Raises:
            OutputError: Buffered data cannot be written.
        """
