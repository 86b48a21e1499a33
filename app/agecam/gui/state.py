"""The main window's state and its transitions. This module is independent of Qt.

Widgets hold none of this state: they call `WindowState` methods, and redraw after each change.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from agecam.analytics.zones import Zone
from agecam.core.errors import OutputError
from agecam.gui import autostart
from agecam.gui.performance import PerformanceMonitor
from agecam.gui.prompts import ActionPrompt, create_license_prompt
from agecam.gui.settings import Settings
from agecam.gui.source_selection import get_source_title, remember_source
from agecam.gui.visit_logging import VisitLogController
from agecam.inference import registry
from agecam.runners.batch_config import BatchConfig
from agecam.runners.live import LiveSession, ViewOptions
from agecam.runners.messages import (
    ActiveModel,
    ActiveOutputs,
    ModelListing,
    Notification,
    Preview,
    SessionMessage,
    SourcePhase,
    SourceState,
)
from agecam.runners.options import AnalysisOptions
from agecam.sources.source import DEMO_PATH, Source, SourceType

PanelName = Literal["models", "compare", "performance", "audience", "inspect"]

# The phases before a source's first frame.
STARTING_PHASES = ("opening", "waiting")


class WindowState:
    """Everything that the window displays. Use it from the GUI thread only.

    Attributes:
        source: The open source.
        source_serial: Incremented whenever a source is opened, which restarts the track IDs.
        playback: The source's phase, or None without a source and for a directory.
        preview: The frame to display. While blur is on, this is never an unblurred frame.
        directory_source: The open directory. It stays open while one of its files is displayed.
        directory_config: The directory's analysis. A new object means that it must restart.
        panel: The open side panel.
        selected_track_id: The face that the Inspect and Compare panels follow.
    """

    def __init__(
        self,
        settings: Settings,
        post_message: Callable[[SessionMessage], None],
        on_change: Callable[[], None],
    ) -> None:
        """Start a live session without a source.

        Args:
            settings: The window's settings, which this object modifies and saves.
            post_message: Called on the session's threads. It must forward each message to
                `accept_preview` or `handle_message` on the GUI thread.
            on_change: Called after each change, except for a new preview.
        """
        self.settings = settings
        self._on_change = on_change
        self.performance = PerformanceMonitor()

        def record_and_post(message: SessionMessage) -> None:
            if isinstance(message, Preview):  # Recorded here, since a busy window skips previews.
                self.performance.record_analysis(message)
            post_message(message)

        self.session = LiveSession(record_and_post, settings.model, settings.device)
        self.visit_logging = VisitLogController(self.session, settings, self.show_notification)

        self.source: Source | None = None
        self.source_serial = 0
        self.title = ""
        self.playback: SourceState | None = None
        self.preview: Preview | None = None
        self.loop = False
        self.directory_source: Source | None = None
        self.directory_config: BatchConfig | None = None

        self.active_model: ActiveModel | None = None
        self.catalog = ModelListing()
        self.outputs = ActiveOutputs()

        self.panel: PanelName | None = None
        self.selected_track_id: int | None = None
        self.banner: Notification | ActionPrompt | None = None
        self.full_screen = False
        self.starts_at_login = autostart.is_enabled()
        self._needs_license_check = False

    @property
    def source_type(self) -> SourceType | None:
        """The type of the source. A URL that serves a finite file counts as a video."""
        playback = self.playback
        if playback and playback.source.source_type == "stream" and not playback.is_live:
            return "video"
        return self.source.source_type if self.source else None

    @property
    def is_directory(self) -> bool:
        """Whether the window displays a directory as a collection."""
        return self.source is not None and self.source is self.directory_source

    @property
    def display_name(self) -> str:
        """The user's name for the source, or else its title."""
        return self.visit_logging.name.strip() or self.title

    @property
    def phase(self) -> SourcePhase | None:
        """The playback phase of the source."""
        return self.playback.phase if self.playback else None

    @property
    def zone(self) -> Zone:
        """The area and the minimum size of the faces that count."""
        area_xywh = self.settings.get_area(self.source.name if self.source else "")
        return Zone(area_xywh, self.settings.min_face_size)

    @property
    def is_mirrored(self) -> bool:
        """Whether the video is displayed flipped horizontally."""
        return self.settings.mirror and self.source_type == "camera"

    @property
    def kept_track_ids(self) -> frozenset[int]:
        """The faces that are currently exempt from blur."""
        return self.preview.kept_track_ids if self.preview else frozenset()

    def create_export_config(self) -> BatchConfig:
        """Return a batch configuration for the source, with the window's model, zone and style."""
        sources = [self.source] if self.source else []
        return BatchConfig(
            sources,
            self._create_analysis_options(),
            area_xywh=self.zone.area_xywh,
            min_face_size=self.zone.min_face_size,
            overlay_style=replace(self.settings.overlay_style, show_landmarks=False),
        )

    def open_source(self, address: str, require_live: bool = False) -> None:
        """Open a camera, file, directory or URL in place of the current source.

        Args:
            address: The source, as the command line accepts it.
            require_live: Treat a URL that serves a finite file as an offline camera.
        """
        source = Source.parse(address)
        self.banner = None
        self.directory_source = source if source.source_type == "directory" else None
        if self.directory_source:
            remember_source(source, self.settings)
            self.save_settings()
        self._restart_directory_analysis()
        self._switch_source(source, require_live)

    def open_directory_file(self, path: str) -> None:
        """Display one file of the open directory."""
        self._switch_source(Source.parse(Path(path)))

    def close_source(self) -> None:
        """Close the source. A file that was opened from a directory returns to it."""
        if self.is_directory:
            self.directory_source = None
            self.directory_config = None
        self._switch_source(self.directory_source)

    def toggle_pause(self) -> None:
        """Pause or resume a video."""
        if self.session.capture:
            self.session.capture.set_paused(self.phase == "playing")

    def seek(self, seconds: float, is_relative: bool = False) -> None:
        """Seek to a position in a video, or by an offset if `is_relative`."""
        if capture := self.session.capture:
            capture.seek(capture.position + seconds if is_relative else seconds)

    def set_loop(self, loop: bool) -> None:
        """Set whether a video restarts at its end."""
        self.loop = loop
        self.settings.loop = loop
        if self.session.capture:
            self.session.capture.loop = loop
        self._on_change()

    def set_resolution(self, size_wh: tuple[int, int]) -> None:
        """Set the capture resolution, and reopen the source if it is a camera."""
        self.settings.resolution = list(size_wh)
        self.save_settings()
        if self.source_type == "camera":
            self._switch_source(self.source)

    def set_include_videos(self, include_videos: bool) -> None:
        """Set whether a directory's analysis includes its videos."""
        self.settings.include_videos = include_videos
        self._restart_directory_analysis()
        self.save_settings()
        self._on_change()

    def update_settings(self, **values: object) -> None:
        """Change fields of `Settings` that only affect what is drawn or counted."""
        for field_name, value in values.items():
            setattr(self.settings, field_name, value)
        self._apply_view_options()
        self.save_settings()

    def save_settings(self) -> None:
        """Write the settings file, and display any error."""
        if error_message := self.settings.save():
            self.show_notification(Notification(error_message))

    def set_area(self, area_xywh: tuple[float, ...]) -> None:
        """Set the source's counting area, in fractions of the frame."""
        if self.source:
            self.update_settings(areas=self.settings.areas | {self.source.name: list(area_xywh)})

    def select_track(self, track_id: int) -> None:
        """Select a face, and open the Inspect panel unless models are being compared."""
        self.selected_track_id = track_id
        self.show_panel("compare" if self.panel == "compare" else "inspect")

    def toggle_track_kept(self, track_id: int | None) -> None:
        """Exempt a face from blur, or blur it again. The session can revoke an exemption."""
        if track_id is not None:
            self.session.set_track_kept(track_id, track_id not in self.kept_track_ids)

    def show_panel(self, panel: PanelName | None) -> None:
        """Open one side panel in place of the current one, or none."""
        self.panel = panel
        if panel not in ("inspect", "compare"):
            self.selected_track_id = None
        self._on_change()

    def set_full_screen(self, full_screen: bool) -> None:
        """Enter or exit full screen."""
        self.full_screen = full_screen
        self.visit_logging.remember_full_screen(full_screen)
        self._on_change()

    def show_notification(self, message: Notification | ActionPrompt) -> None:
        """Display a message in the banner. An informational one never replaces an error."""
        is_info = isinstance(message, Notification) and not message.is_error
        if is_info and isinstance(self.banner, Notification) and self.banner.is_error:
            return
        self.banner = message
        self._on_change()

    def dismiss_notification(self) -> None:
        """Hide the banner."""
        self.banner = None
        self._on_change()

    def set_log_name(self, name: str) -> None:
        """Set the user's name for the source."""
        self.visit_logging.name = name
        self._on_change()

    def start_log(self, path: Path) -> None:
        """Start appending the source's visits to `path`."""
        self._needs_license_check = self.visit_logging.start(path)
        self._check_model_license()

    def set_start_at_login(self, enabled: bool) -> None:
        """Create or remove the system's autostart entry."""
        try:
            autostart.set_enabled(enabled)
        except OutputError as error:
            self.show_notification(Notification(str(error)))
        self.reload_start_at_login()

    def reload_start_at_login(self) -> None:
        """Read the autostart entry again, since the system can disable it at any time."""
        self.starts_at_login = autostart.is_enabled()
        self._on_change()

    def close(self) -> None:
        """Stop the session without blocking. `session.join` waits until its files are complete."""
        self.visit_logging.close()
        self.session.close()
        self.settings.save()

    def accept_preview(self, preview: Preview) -> bool:
        """Store `preview`, unless it predates a change of source or the enabling of blur."""
        is_current = self.playback and preview.result.source == self.playback.source.name
        if not is_current or (self.settings.blur and not preview.is_blurred):
            return False
        previous_kept_ids = self.kept_track_ids
        self.preview = preview
        if preview.kept_track_ids != previous_kept_ids:
            self._on_change()
        return True

    def handle_message(self, message: SessionMessage) -> None:
        """Apply a message from the live session."""
        match message:
            case SourceState() if message.source is self.source:
                self._set_playback(message)
            case ActiveModel():
                self._set_active_model(message)
            case ModelListing():
                self.catalog = message
            case ActiveOutputs():
                self.outputs = message
            case Notification():
                self.show_notification(message)
        self._on_change()

    def _set_playback(self, playback: SourceState) -> None:
        was_starting = self.phase in STARTING_PHASES
        self.playback = playback
        has_started = was_starting and playback.phase not in (*STARTING_PHASES, "failed")
        if has_started and not self.directory_source:
            # A camera's name is unknown until the camera is connected.
            self.title = get_source_title(playback.source, self.settings)
            remember_source(playback.source, self.settings)
            self.save_settings()
            self.visit_logging.follow_source(playback.source, self.title, playback.is_live)
        if playback.phase == "failed":
            hint = "Choose another source, or try again."
            text = f"{self.title} cannot be shown: {playback.cause}. {hint}"
            self.show_notification(Notification(text))
            if was_starting:
                self.close_source()
        elif playback.phase == "ended" and playback.cause:
            self.show_notification(Notification(f"{self.title}: {playback.cause}."))

    def _set_active_model(self, active_model: ActiveModel) -> None:
        model = active_model.model
        has_changed = not self.active_model or self.active_model.model.path != model.path
        self.active_model = active_model
        is_registered = registry.list_model_paths().get(model.id) == model.path
        self.settings.model = model.id if is_registered else str(model.path.absolute())
        self.settings.device = active_model.requested_device
        if has_changed:
            self._restart_directory_analysis()
            self.performance.reset()
        self.visit_logging.remember_model(self.settings.model)
        self._check_model_license()

    def _switch_source(self, source: Source | None, require_live: bool = False) -> None:
        self.source = source
        self.source_serial += 1
        self.title = get_source_title(source, self.settings)
        self.preview = None
        self.selected_track_id = None
        self.loop = self.settings.loop or bool(source and source.path == DEMO_PATH)
        self.performance.reset()

        played_source = None if self.is_directory else source
        is_live = bool(played_source and played_source.may_be_live)
        self.playback = None
        if played_source:
            self.playback = SourceState(played_source, "opening", is_live=is_live)
            # A camera with a remembered log may serve a placeholder image while it is offline.
            require_live = require_live or played_source.name in self.settings.logs
        width, height = self.settings.resolution
        self.session.open_source(played_source, (width, height), self.loop, require_live)
        self.visit_logging.follow_source(source, self.title, is_live)
        self._apply_view_options()

    def _apply_view_options(self) -> None:
        settings = self.settings
        if settings.blur and self.preview and not self.preview.is_blurred:
            self.preview = None  # A stalled source sends no frame that would replace it.
        overlay = settings.render_options.overlay
        view = ViewOptions(self.zone, settings.landmarks, settings.blur, served_overlay=overlay)
        self.session.set_view_options(view)
        self._on_change()

    def _restart_directory_analysis(self) -> None:
        self.directory_config = None
        # At startup this waits for the active model, which can differ from the requested one.
        if self.directory_source and self.active_model:
            self.directory_config = BatchConfig(
                [self.directory_source],
                self._create_analysis_options(),
                include_videos=self.settings.include_videos,
            )

    def _create_analysis_options(self) -> AnalysisOptions:
        model = self.active_model.model.path if self.active_model else self.settings.model
        return AnalysisOptions(model, self.settings.device)

    def _check_model_license(self) -> None:
        """After a visit log starts, offer the commercial model in place of a research model."""
        if not (self._needs_license_check and self.active_model):
            return
        if self.visit_logging.is_switching_model:
            return
        self._needs_license_check = False
        model = self.active_model.model
        if not model.metadata.commercial_use:
            self.show_notification(create_license_prompt(model.id, self.session.use_model))
