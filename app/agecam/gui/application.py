"""Start the Qt application, open its windows, and shut them down cleanly."""

import functools
import logging
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import TracebackType

from PySide6.QtCore import QPoint, QTimer
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QApplication

from agecam.gui.main_window import MainWindow
from agecam.gui.prompts import ActionPrompt
from agecam.gui.settings import Settings, VisitLogSettings
from agecam.gui.source_selection import select_startup_camera
from agecam.gui.theme import APP_ICON_PATH, apply_theme
from agecam.gui.visit_logging import is_being_logged
from agecam.runners.messages import Notification
from agecam.runners.network_outputs import NetworkConfig
from agecam.sources import cameras
from agecam.sources.source import Source
from agecam.utils.concurrency import get_stop_signals
from agecam.utils.redaction import REDACTED
from agecam.utils.tables import has_dated_rows

_SIGNAL_CHECK_INTERVAL_MS = 500
_NEW_WINDOW_OFFSET = QPoint(40, 40)

logger = logging.getLogger(__name__)

# Qt does not own top-level widgets, and closed windows must still be joined at exit.
_windows: list[MainWindow] = []


@dataclass(frozen=True)
class LaunchOptions:
    """Command-line options, which override the saved settings."""

    model: str | None = None
    device: str | None = None
    visit_log_path: Path | None = None
    camera_name: str = ""
    full_screen: bool = False
    network: NetworkConfig = field(default_factory=NetworkConfig)
    on_server_started: Callable[[str], None] | None = None  # Receives the live page's URL.


def run_application(source: str | None, options: LaunchOptions) -> int:
    """Run the event loop until the last window closes, and return the exit status."""
    application = QApplication(["agecam"])
    application.setDesktopFileName("agecam")
    application.setWindowIcon(QIcon(str(APP_ICON_PATH)))
    application.setStyle("Fusion")
    first_window, *_ = open_windows(source, options)
    application.styleHints().colorSchemeChanged.connect(
        lambda: apply_theme(first_window.settings.theme)
    )
    # At a logout on Windows `exec` may never return, so the cleanup cannot follow it.
    application.aboutToQuit.connect(_close_windows)
    sys.excepthook = _report_uncaught_exception
    _install_signal_handlers(application)
    return application.exec()


def open_windows(source: str | None, options: LaunchOptions) -> list[MainWindow]:
    """Open the startup windows: at least one, and one for each visit log that can resume.

    No log resumes if `source` or `options.visit_log_path` is given.
    """
    resumable_logs = {} if source or options.visit_log_path else _find_resumable_logs()
    windows = [
        open_window(address, replace(options, full_screen=options.full_screen or log.full_screen))
        for address, log in resumable_logs.items()
        if REDACTED not in address
    ]
    windows = windows or [open_window(source, options)]
    if options.network.server:  # One address can serve only one window.
        if options.on_server_started:
            windows[0].server_started.connect(options.on_server_started)
        windows[0].state.session.start_server(options.network.server)
    for address, log in resumable_logs.items():
        if REDACTED in address:
            _prompt_password(windows[0], address, log)
    return windows


def open_window(source: str | None = None, options: LaunchOptions | None = None) -> MainWindow:
    """Open one window on `source`, or else on the last camera or the start page."""
    options = options or LaunchOptions()
    settings, settings_warning = Settings.load()
    settings.model = options.model or settings.model
    settings.device = options.device or settings.device
    window = _create_window(settings)
    window.restore_geometry(Source.parse(source).name if source else "")
    window.show()

    state = window.state
    state.visit_logging.model_override = options.model
    log_path = options.visit_log_path
    if source:
        state.open_source(source, require_live=bool(log_path and has_dated_rows(log_path)))
    elif camera := select_startup_camera(settings):
        state.open_source(camera.source)
    if options.camera_name:
        state.set_log_name(options.camera_name)
    if log_path:
        state.start_log(log_path)
    elif options.camera_name and state.visit_logging.log:  # A resumed log takes the new name.
        state.start_log(Path(state.visit_logging.log.path))
    if options.network.broker:
        camera_name = state.visit_logging.name or state.visit_logging.logged_name
        state.session.set_mqtt(options.network.broker, camera_name)
    if options.full_screen:
        state.set_full_screen(True)
    if settings_warning:
        state.show_notification(Notification(settings_warning))
    return window


def open_additional_window(existing_window: MainWindow) -> MainWindow:
    """Open a window on the start page, beside `existing_window`, for another source."""
    existing_window.state.save_settings()
    settings, _ = Settings.load()
    window = _create_window(settings)
    window.resize(existing_window.normalGeometry().size())
    window.move(existing_window.pos() + _NEW_WINDOW_OFFSET)
    window.show()
    return window


def _create_window(settings: Settings) -> MainWindow:
    window = MainWindow(settings)
    window.window_actions.new_window.triggered.connect(lambda: open_additional_window(window))
    window.destroyed.connect(lambda: _windows.remove(window))
    _windows.append(window)
    return window


def _close_windows() -> None:
    for window in _windows:
        window.close()
    for window in _windows:
        window.join()


def _find_resumable_logs() -> dict[str, VisitLogSettings]:
    """Return the remembered logs that no other process writes, by current source address."""
    settings, _ = Settings.load()
    logs = {_resolve_log_source(key, log): log for key, log in settings.logs.items()}
    return {address: log for address, log in logs.items() if not is_being_logged(address)}


def _resolve_log_source(stored_address: str, log: VisitLogSettings) -> str:
    """Return the current address of a log's source, since a camera's index can change."""
    addresses = [camera.source for camera in cameras.list_cameras() if camera.name == log.camera]
    return addresses[0] if addresses and stored_address not in addresses else stored_address


def _prompt_password(window: MainWindow, redacted_url: str, log: VisitLogSettings) -> None:
    text = (
        f"The log of {log.name or redacted_url} cannot resume without the stream's password, "
        "which is never stored."
    )
    prompt_url = functools.partial(window.source_menu.prompt_stream_url, redacted_url)
    window.state.show_notification(ActionPrompt(text, "Enter password\u2026", prompt_url))


def _report_uncaught_exception(
    error_type: type[BaseException], error: BaseException, traceback: TracebackType | None
) -> None:
    logger.error("Uncaught exception on the GUI thread", exc_info=(error_type, error, traceback))
    if window := next((window for window in _windows if window.isVisible()), None):
        window.state.show_notification(Notification.from_unexpected_error(error))


def _install_signal_handlers(application: QApplication) -> None:
    for signal_number in get_stop_signals():
        signal.signal(signal_number, lambda *_: QTimer.singleShot(0, application.closeAllWindows))
    # Python runs a signal handler only while it executes bytecode, which an idle Qt loop does not.
    wakeup_timer = QTimer(application, interval=_SIGNAL_CHECK_INTERVAL_MS)
    wakeup_timer.timeout.connect(lambda: None)
    wakeup_timer.start()
