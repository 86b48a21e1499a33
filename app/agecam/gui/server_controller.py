"""The window's commands for the HTTP server of the live page."""

from PySide6.QtGui import QDesktopServices, QGuiApplication

from agecam.gui.state import WindowState
from agecam.runners.messages import Notification
from agecam.sinks.http.access import ServerOptions


class ServerController:
    """Starts and stops the server at the address in the settings, as `--serve` does."""

    def __init__(self, state: WindowState) -> None:
        """Create a controller for the session of `state`."""
        self._state = state

    def set_enabled(self, enabled: bool) -> None:
        """Start or stop the server. `WindowState.outputs` reports the outcome."""
        state = self._state
        if not enabled:
            state.session.stop_server()
            return
        settings = state.settings
        try:
            options = ServerOptions.from_address(
                settings.server_address, video=settings.serve_video
            )
        except ValueError as error:
            state.show_notification(Notification(f"Invalid live page address: {error}."))
            return
        state.session.start_server(options)

    def open_page(self) -> None:
        """Open the live page in the default browser."""
        if url := self._state.outputs.server_url:
            QDesktopServices.openUrl(url)

    def copy_url(self) -> None:
        """Copy the URL of the live page, including its token, to the clipboard."""
        if url := self._state.outputs.server_url:
            QGuiApplication.clipboard().setText(url)
            self._state.show_notification(Notification("Copied the URL.", is_error=False))
