"""The rotating log file for warnings and errors. It contains no images and no credentials."""

import contextlib
import logging
from logging.handlers import RotatingFileHandler
from pathlib import Path

import platformdirs

from agecam.utils.redaction import redact_text

_MAX_FILE_BYTES = 1_000_000
_BACKUP_COUNT = 3
_RECORD_FORMAT = "%(asctime)s %(threadName)s %(levelname)s %(message)s"


def get_log_path() -> Path:
    """Return the path of the current log file, which may not exist yet."""
    return platformdirs.user_log_path("agecam", appauthor=False) / "agecam.log"


def configure_logging(*extra_handlers: logging.Handler) -> None:
    """Send the `agecam` logger's warnings to the log file, replacing its previous handlers.

    Args:
        extra_handlers: Handlers that also receive its records, from level INFO.
    """
    file_handler = _LazyFileHandler(
        get_log_path(),
        maxBytes=_MAX_FILE_BYTES,
        backupCount=_BACKUP_COUNT,
        encoding="utf-8",
        delay=True,
    )
    file_handler.setLevel(logging.WARNING)
    file_handler.setFormatter(_RedactingFormatter(_RECORD_FORMAT))

    logger = logging.getLogger("agecam")
    logger.setLevel(logging.INFO)
    for previous_handler in logger.handlers:
        previous_handler.close()
    logger.handlers = [file_handler, *extra_handlers]
    logging.raiseExceptions = False


class _RedactingFormatter(logging.Formatter):
    """Removes credentials from the URLs in a record, including its traceback."""

    def format(self, record: logging.LogRecord) -> str:
        """Format `record`, and redact each line."""
        return "\n".join(redact_text(line) for line in super().format(record).splitlines())


class _LazyFileHandler(RotatingFileHandler):
    """Creates its directory at the first record, and ignores disk errors."""

    def emit(self, record: logging.LogRecord) -> None:
        """Append `record` to the file."""
        with contextlib.suppress(OSError):
            Path(self.baseFilename).parent.mkdir(parents=True, exist_ok=True)
            super().emit(record)
