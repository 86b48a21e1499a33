"""Start, stop and resume the window's visit log. This module does not depend on Qt."""

import hashlib
import io
from collections.abc import Callable
from pathlib import Path
from typing import IO

from agecam.analytics.log_reader import read_log_model
from agecam.core.errors import ModelError, OutputError
from agecam.gui.settings import Settings, VisitLogSettings, get_settings_path
from agecam.inference import registry
from agecam.runners.live import LiveSession
from agecam.runners.messages import Notification
from agecam.sinks.visit_log import validate_visit_log
from agecam.sources.source import Source
from agecam.utils.locks import acquire_lock


def is_being_logged(source_name: str) -> bool:
    """Return whether any window, in any process, is logging the source."""
    lock_file = _lock_source(source_name)
    if lock_file:
        lock_file.close()
    return lock_file is None


def list_remembered_logs() -> list[Path]:
    """Return the logs that resume automatically, including those of other windows."""
    stored_settings, _ = Settings.load()
    return list(dict.fromkeys(Path(log.path) for log in stored_settings.logs.values()))


def _lock_source(source_name: str) -> IO[bytes] | None:
    """Return a file that reserves the source while it is open, or None if it is reserved."""
    digest = hashlib.sha256(source_name.encode(errors="replace")).hexdigest()[:16]
    path = get_settings_path().with_name(f"logging-{digest}.lock")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock_file = path.open("ab")
    except OSError:  # A read-only settings directory must not prevent logging.
        return io.BytesIO()
    if acquire_lock(lock_file):
        return lock_file
    lock_file.close()
    return None


class VisitLogController:
    """Keeps the visit log in step with the displayed source. Only the GUI thread may call it.

    The log of a live source is stored in the settings. It resumes, with its own model, whenever
    that source is displayed, until the user stops it.

    Attributes:
        log: The current log, if any.
        name: The user's name for the source, in the current or the next log.
        model_override: A model given on the command line. It replaces the log's own model.
    """

    def __init__(
        self, session: LiveSession, settings: Settings, notify: Callable[[Notification], None]
    ) -> None:
        """Create a controller without a source or a log.

        Args:
            session: The session that writes the log.
            settings: The window's settings.
            notify: Displays a notification.
        """
        self.log: VisitLogSettings | None = None
        self.name = ""
        self.model_override: str | None = None
        self._session = session
        self._settings = settings
        self._notify = notify
        self._source: Source | None = None
        self._title = ""
        self._is_live = False
        self._lock_file: IO[bytes] | None = None
        self._active_model = ""
        self._requested_model = ""

    @property
    def is_switching_model(self) -> bool:
        """Whether the log is waiting for its model to load."""
        return bool(self._requested_model)

    @property
    def is_logging_live_source(self) -> bool:
        """Whether there is a log, and its rows are dated."""
        return self.log is not None and self._is_live

    @property
    def logged_name(self) -> str:
        """The name that the current source has in the log's rows."""
        if self.log and self.log.name:
            return self.log.name
        return self._source.name if self._source else ""

    def follow_source(self, source: Source | None, title: str, is_live: bool) -> None:
        """Close the log of the previous source, and resume the remembered log of `source`."""
        if source == self._source:
            if self.is_logging_live_source and not is_live:  # The URL is a file after all.
                self._store_log(None)
            self._title = title
            self._is_live = is_live
            return

        if self.log:
            outcome = "waits until it is shown again" if self._is_live else "has ended"
            self._show_information(f"The log of {self.log.name or self._title} {outcome}.")
        self._activate_log(None)
        self._source = source
        self._title = title
        self._is_live = is_live
        self.name = ""
        if source:
            self._resume_log(source)

    def start(self, path: Path) -> bool:
        """Append the source's visits to `path`. On failure, notify the user and return False."""
        try:
            validate_visit_log(path)
        except OutputError as error:
            self._notify(Notification(str(error)))
            return False
        if not self._source:
            self._notify(Notification("Choose a camera first, and then log its visits."))
            return False

        log_path = str(path.absolute())
        log = VisitLogSettings(
            path=log_path,
            name=self.name.strip(),
            camera=self._get_device_name(),
            model=self.log.model if self.log and self.log.path == log_path else "",
        )
        is_started = self._activate_log(log)
        if is_started:
            self._store_log(self.log if self._is_live else None)
        return is_started

    def stop(self) -> None:
        """Close the log and remove it from the settings."""
        self._activate_log(None)
        self._store_log(None)

    def retry(self) -> None:
        """Open the log if that has not succeeded yet: its disk may be mounted after login."""
        self._requested_model = ""
        if self.log:
            self._open_log(self.log)

    def update_other_logs(self) -> None:
        """Include the logs of all other cameras in today's totals."""
        paths = list_remembered_logs() if self.is_logging_live_source else []
        self._session.today_counter.set_other_logs(paths)

    def remember_model(self, model: str) -> None:
        """Record that `model`, an id or a path, is now active. A user's switch changes the log."""
        was_switched = self._active_model not in ("", model)
        self._active_model = model
        if was_switched:
            self.model_override = None
        if self.log is None:
            return
        if self._requested_model:
            if model == self._requested_model:
                self.retry()
        elif was_switched or not self.log.model:
            self._update_log(model=model)

    def remember_full_screen(self, is_full_screen: bool) -> None:
        """Record whether the log's window is restored in full screen."""
        self._update_log(full_screen=is_full_screen)

    def close(self) -> None:
        """Release the source. Unlike `stop`, this lets the log resume at the next start."""
        self.log = None
        self._unlock_source()

    def _get_device_name(self) -> str:
        """Return a camera's device name. It is empty for other sources and unnamed cameras."""
        if self._source and self._source.source_type == "camera":
            return "" if self._title == self._source.name else self._title
        return ""

    def _resume_log(self, source: Source) -> None:
        logs = self._settings.logs
        key = self._settings.find_log_key(source.name, self._get_device_name())
        if key and self._is_live:
            stored_log = logs[key]
            # The camera may have another index now, and an older entry has no model.
            if self._activate_log(stored_log) and (key != source.name or self.log != stored_log):
                del logs[key]
                self._store_log(self.log)
        elif other_log := logs.get(source.name):
            self._notify(
                Notification(
                    f"Nothing is added to {other_log.path}: the log is of the camera "
                    f"{other_log.camera}, and this is {self._title}."
                )
            )

    def _activate_log(self, log: VisitLogSettings | None) -> bool:
        """Make `log` the current log, unless another window is logging the source."""
        self._unlock_source()
        self._requested_model = ""
        if log and self._source and self._is_live:
            self._lock_file = _lock_source(self._source.name)
            if not self._lock_file:
                self._show_information(f"Another window is logging {log.name or self._title}.")
                log = None

        self.log = log
        if log:
            self.name = log.name
            self.log = log.model_copy(update={"model": self._select_model(log)})
            self._request_model(self.log)
        if self.log and not self._requested_model:
            self._open_log(self.log)
        else:
            self._session.set_visit_log(None)
        return log is not None

    def _open_log(self, log: VisitLogSettings) -> None:
        self._session.set_visit_log(Path(log.path), log.name)
        self.update_other_logs()

    def _select_model(self, log: VisitLogSettings) -> str:
        """Return the model of `log`, or "" if it adopts the first model that becomes active."""
        if self.model_override:
            return self._active_model
        return log.model or read_log_model(Path(log.path), self.logged_name) or self._active_model

    def _request_model(self, log: VisitLogSettings) -> None:
        """Load the model of `log` unless it is active. The log opens once it has loaded."""
        if log.model in ("", self._active_model):
            return
        try:
            registry.resolve_model_path(log.model)
        except ModelError as error:
            self._notify(
                Notification(
                    f"The log {Path(log.path).name} was written with {log.model}, but continues "
                    f"with the current model. {error}"
                )
            )
            return
        if self._active_model:
            self._show_information(f"Switching to {log.model}, the model of this log.")
        if self._active_model or log.model != self._settings.model:
            self._requested_model = log.model
            self._session.use_model(log.model)

    def _update_log(self, **values: object) -> None:
        if self.log:
            self.log = self.log.model_copy(update=values)
            if self._is_live:
                self._store_log(self.log)

    def _store_log(self, log: VisitLogSettings | None) -> None:
        if self._source:
            self._settings.logs.pop(self._source.name, None)
            if log:
                self._settings.logs[self._source.name] = log
            self._settings.save()

    def _unlock_source(self) -> None:
        if self._lock_file:
            self._lock_file.close()
        self._lock_file = None

    def _show_information(self, text: str) -> None:
        self._notify(Notification(text, is_error=False))
