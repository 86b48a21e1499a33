"""The window's snapshot and recording commands."""

from PySide6.QtWidgets import QWidget

from agecam.gui.dialogs.files import IMAGE_FILE_TYPES, VIDEO_FILE_TYPES, prompt_output_path
from agecam.gui.state import WindowState


class RecordingController:
    """Saves what the window displays as an image or a video."""

    def __init__(self, window: QWidget, state: WindowState) -> None:
        """Create a controller whose dialogs belong to `window`."""
        self._window = window
        self._state = state

    def save_snapshot(self) -> None:
        """Ask for a path, and save the frame that was displayed when the dialog opened."""
        state = self._state
        preview = state.preview
        if preview is None:
            return
        if path := prompt_output_path(self._window, state, "Save snapshot", IMAGE_FILE_TYPES):
            state.session.save_snapshot(
                path, (preview.frame, preview.result), state.settings.render_options
            )

    def toggle_recording(self) -> None:
        """Stop the current recording, or ask for a path and start one."""
        state = self._state
        if state.outputs.recording_path:
            state.session.set_recording(None, state.settings.render_options)
        elif path := prompt_output_path(self._window, state, "Record to", VIDEO_FILE_TYPES):
            state.session.set_recording(path, state.settings.render_options)
