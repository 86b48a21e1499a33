"""The commands and menus that open a source."""

import functools
import os

from PySide6.QtGui import QAction, QCursor
from PySide6.QtWidgets import QFileDialog, QInputDialog, QMenu, QWidget

from agecam.gui.source_selection import find_preferred_camera
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import escape_mnemonics
from agecam.runners.messages import Notification
from agecam.sources import cameras
from agecam.sources.source import VIDEO_SUFFIXES, Source
from agecam.utils.images import IMAGE_SUFFIXES
from agecam.utils.redaction import REDACTED, strip_redaction_tag


class SourceMenu(QMenu):
    """The toolbar's menu: the connected cameras, followed by `open_actions`.

    Attributes:
        open_actions: The commands for sources other than cameras, shared with the File menu.
        camera_menu: A menu of the connected cameras alone.
    """

    def __init__(self, window: QWidget, state: WindowState) -> None:
        """Create the menu, and register its shortcuts with `window`."""
        super().__init__("Source", window)
        self._window = window
        self._state = state
        self._camera_actions: list[QAction] = []

        self.camera_menu = QMenu("Open &camera", window)
        self.recent_menu = QMenu("Open &recent", window)
        self._camera_separator = self.addSeparator()
        self.open_actions = [
            self.addAction("Open video or image\u2026", "Ctrl+O", self.prompt_file),
            self.addAction("Open directory\u2026", "Ctrl+Shift+O", self.prompt_directory),
            self.addAction("Open stream\u2026", "Ctrl+U", self.prompt_stream_url),
            self.addMenu(self.recent_menu),
            self.addAction("Play demo", "Ctrl+D", self.open_demo),
        ]
        window.addActions(self.open_actions)  # Keeps the shortcuts active in full screen.
        self.addSeparator()
        self.include_videos_action = self.addAction("Include videos in directories")
        self.include_videos_action.setCheckable(True)

        self.include_videos_action.triggered.connect(state.set_include_videos)
        self.aboutToShow.connect(self._update_camera_actions)
        self.camera_menu.aboutToShow.connect(self._update_camera_actions)
        self.recent_menu.aboutToShow.connect(self._update_recent_menu)

    def update_from_state(self) -> None:
        """Update from the window's state."""
        self.include_videos_action.setChecked(self._state.settings.include_videos)

    def open_demo(self) -> None:
        """Play the bundled demo clip."""
        self._state.open_source("demo")

    def open_preferred_camera(self) -> None:
        """Open the last camera or its closest match, or report that there is none."""
        if camera := find_preferred_camera(self._state.settings):
            self._state.open_source(camera.source)
        else:
            message = "No camera was found. Connect one and try again, or play the demo."
            self._state.show_notification(Notification(message))

    def prompt_camera(self) -> None:
        """Offer the connected cameras, or open the only one."""
        if len(cameras.list_cameras()) > 1:
            self.camera_menu.popup(QCursor.pos())
        else:
            self.open_preferred_camera()

    def prompt_file(self) -> None:
        """Ask for a video or an image, and open it."""
        settings = self._state.settings
        patterns = " ".join(f"*{suffix}" for suffix in sorted(IMAGE_SUFFIXES | VIDEO_SUFFIXES))
        file_name, _ = QFileDialog.getOpenFileName(
            self._window,
            "Open video or image",
            settings.last_directory,
            f"Videos and images ({patterns});;All files (*)",
            options=QFileDialog.Option.HideNameFilterDetails,  # The patterns widen the dialog.
        )
        if file_name:
            settings.last_directory = os.path.dirname(file_name)
            self._state.open_source(file_name)

    def prompt_directory(self) -> None:
        """Ask for a directory, and open it as a collection."""
        directory = QFileDialog.getExistingDirectory(
            self._window, "Open directory", self._state.settings.last_directory
        )
        if directory:
            self._state.open_source(directory)

    def prompt_stream_url(self, redacted_url: str = "") -> None:
        """Ask for a stream's URL, and open it.

        Args:
            redacted_url: A stored URL for the user to complete with credentials.
        """
        prompt = "URL, such as rtsp://user:password@camera/live. The password is not stored."
        if redacted_url:
            prompt = f"Passwords are never stored. Replace {REDACTED} with user:password."
        url, is_accepted = QInputDialog.getText(
            self._window, "Open stream", prompt, text=strip_redaction_tag(redacted_url)
        )
        if not is_accepted:
            return
        if "://" in url:
            self._state.open_source(url.strip())
        else:
            message = "A stream URL must start with a scheme, such as rtsp:// or http://."
            self._state.show_notification(Notification(message))

    def _update_camera_actions(self) -> None:
        for action in self._camera_actions:
            action.setVisible(False)
            action.deleteLater()
        self._camera_actions = list(map(self._create_camera_action, cameras.list_cameras()))
        if not self._camera_actions:
            self._camera_actions = [QAction("No camera found", self, enabled=False)]
        self.insertActions(self._camera_separator, self._camera_actions)
        self.camera_menu.addActions(self._camera_actions)

    def _create_camera_action(self, camera: cameras.Camera) -> QAction:
        action = QAction(escape_mnemonics(camera.name), self)
        action.triggered.connect(lambda: self._state.open_source(camera.source))
        return action

    def _update_recent_menu(self) -> None:
        recent_sources = self._state.settings.recent
        self.recent_menu.clear()
        for source_name in recent_sources:
            open_source = functools.partial(self._open_recent_source, source_name)
            self.recent_menu.addAction(escape_mnemonics(source_name), open_source)
        self.recent_menu.addSeparator()
        clear_action = self.recent_menu.addAction("Clear list", recent_sources.clear)
        clear_action.setEnabled(bool(recent_sources))

    def _open_recent_source(self, source_name: str) -> None:
        needs_password = REDACTED in source_name and not Source.parse(source_name).path
        if needs_password:
            self.prompt_stream_url(source_name)
        else:
            self._state.open_source(source_name)
