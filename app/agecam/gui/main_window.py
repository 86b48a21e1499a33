"""The main window. It lays out the widgets, and refreshes them when the state changes."""

from pathlib import Path
from typing import override

from PySide6.QtCore import QByteArray, QEvent, QSize, Qt, QTimer, Signal
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QKeyEvent
from PySide6.QtWidgets import QAbstractButton, QComboBox, QMainWindow

from agecam.gui.actions import WindowActions
from agecam.gui.comparison_controller import ComparisonController
from agecam.gui.dialogs.preferences import PreferencesDialog
from agecam.gui.menus import populate_menu_bar
from agecam.gui.panels.audience import AudiencePanel
from agecam.gui.panels.compare import ComparePanel
from agecam.gui.panels.inspector import InspectorPanel
from agecam.gui.panels.models import ModelsPanel
from agecam.gui.panels.performance import PerformancePanel
from agecam.gui.panels.sidebar import Sidebar
from agecam.gui.performance import SAMPLE_INTERVAL_SECONDS
from agecam.gui.settings import Settings
from agecam.gui.signal_relay import SignalRelay
from agecam.gui.state import WindowState
from agecam.gui.theme import apply_theme
from agecam.gui.widgets.source_menu import SourceMenu
from agecam.gui.widgets.status_bar import StatusBar
from agecam.gui.widgets.toolbar import NavigationBar, ToolBar
from agecam.gui.widgets.viewer import Viewer
from agecam.gui.workers import cancel_workers, wait_for_workers
from agecam.runners.messages import ActiveOutputs, AudienceUpdate, Preview, SessionMessage

_DEFAULT_SIZE = QSize(1280, 760)
# Room for the title bar and the frame on a small screen.
_SCREEN_MARGIN = QSize(40, 60)
_LOG_RETRY_INTERVAL_MS = 30_000
_GEOMETRY_SAVE_DELAY_MS = 2000


class MainWindow(QMainWindow):
    """One window, with its own source, live session and copy of the settings.

    Signals:
        state_changed(): The widgets were updated from `state`.
        server_started(url): The live page is available at `url`.
    """

    state_changed = Signal()
    server_started = Signal(str)

    def __init__(self, settings: Settings) -> None:
        """Create a hidden window without a source."""
        super().__init__()
        apply_theme(settings.theme)
        self.settings = settings
        self._applied_theme = settings.theme
        self._applied_full_screen = False
        self._relay = SignalRelay(self)
        self.state = WindowState(settings, self._relay.post_message, self._update_widgets)
        self._create_widgets()
        self._create_timers()
        self.setAcceptDrops(True)
        self.resize(_DEFAULT_SIZE.boundedTo(self.screen().availableSize() - _SCREEN_MARGIN))

        self._relay.message_received.connect(self._dispatch_message)
        self.window_actions.preferences.triggered.connect(self._open_preferences)
        self._update_widgets()

    def open_source(self, address: str) -> None:
        """Open a camera, file, directory or URL."""
        self.state.open_source(address)

    def restore_geometry(self, source_name: str = "") -> None:
        """Move to the position that was saved for a logged source, or else for any window."""
        geometry = self.settings.source_geometries.get(source_name, self.settings.geometry)
        self.restoreGeometry(QByteArray.fromBase64(geometry.encode()))
        self._apply_full_screen(self.state.full_screen)  # The geometry includes that flag.

    def join(self) -> None:
        """After `close`, block until the window's threads have completed their files."""
        wait_for_workers(self)
        self.state.session.join()

    @override
    def event(self, event: QEvent) -> bool:
        """Resolve the conflict over the Space key, and track the window's geometry."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            # Space operates a focused control, instead of pausing the video.
            is_control = isinstance(self.focusWidget(), QAbstractButton | QComboBox)
            if is_control and event.key() == Qt.Key.Key_Space:
                event.accept()
                return True
        # A logging window may never be closed normally, so its geometry is saved as it changes.
        is_geometry_change = event.type() in (QEvent.Type.Move, QEvent.Type.Resize)
        if is_geometry_change and self.isVisible() and self.state.visit_logging.log:
            self._geometry_timer.start()
        return super().event(event)

    @override
    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        """Accept files and URLs."""
        event.setAccepted(event.mimeData().hasUrls())

    @override
    def dropEvent(self, event: QDropEvent) -> None:
        """Add a dropped model, or open any other dropped item as the source."""
        url = event.mimeData().urls()[0]
        address = url.toLocalFile() or url.toString()
        if address.endswith(".onnx"):
            self.state.session.add_model(Path(address))
        else:
            self.open_source(address)

    @override
    def closeEvent(self, event: QCloseEvent) -> None:
        """Stop all work without waiting for it, since waiting would freeze the other windows."""
        self._relay.blockSignals(True)
        self._geometry_timer.stop()
        self._sample_timer.stop()
        self._save_geometry()
        cancel_workers(self)
        self.viewer.collection_page.shut_down()
        self.state.close()
        event.accept()

    def _create_widgets(self) -> None:
        state = self.state
        self.source_menu = SourceMenu(self, state)
        self.window_actions = actions = WindowActions(self, state)
        self.comparison_controller = ComparisonController(self, state)
        populate_menu_bar(self.menuBar(), state, actions, self.source_menu)

        self.toolbar = ToolBar(state, actions, self.source_menu)
        self.navigation_bar = NavigationBar(actions)
        self.status_bar = StatusBar(state)
        self.viewer = Viewer(state, actions, self.source_menu, self.comparison_controller)
        self.models_panel = ModelsPanel(state, actions)
        self.compare_panel = ComparePanel(state, self.comparison_controller)
        self.performance_panel = PerformancePanel(state, actions)
        self.inspector_panel = InspectorPanel(state, actions)
        self.audience_panel = AudiencePanel(state, actions, self.viewer.start_area_selection)
        panels = {
            "models": self.models_panel,
            "compare": self.compare_panel,
            "performance": self.performance_panel,
            "audience": self.audience_panel,
            "summary": self.viewer.collection_page.summary_panel,
            "inspect": self.inspector_panel,
        }
        self.sidebar = Sidebar(state, panels)

        self.addToolBar(self.toolbar)
        self.setCentralWidget(self.viewer)
        self.addDockWidget(Qt.DockWidgetArea.RightDockWidgetArea, self.sidebar)
        self.addToolBar(Qt.ToolBarArea.RightToolBarArea, self.navigation_bar)
        self.setStatusBar(self.status_bar)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)

    def _create_timers(self) -> None:
        log_retry_timer = QTimer(self, interval=_LOG_RETRY_INTERVAL_MS)
        log_retry_timer.timeout.connect(self.state.visit_logging.retry)
        log_retry_timer.start()
        self._sample_timer = QTimer(self, interval=round(1000 * SAMPLE_INTERVAL_SECONDS))
        self._sample_timer.timeout.connect(self._sample_performance)
        self._geometry_timer = QTimer(self, singleShot=True, interval=_GEOMETRY_SAVE_DELAY_MS)
        self._geometry_timer.timeout.connect(self._save_geometry)

    def _dispatch_message(self, message: SessionMessage) -> None:
        """Send frequent messages straight to their widgets, without refreshing the window."""
        match message:
            case Preview():
                if self.state.accept_preview(message):
                    self.viewer.show_preview(message)
                    self.comparison_controller.submit_preview(message)
                    self.inspector_panel.submit_preview(message)
            case AudienceUpdate():
                self.audience_panel.show_audience(message)
            case ActiveOutputs(server_url=str(url)) if url != self.state.outputs.server_url:
                self.state.handle_message(message)
                self.server_started.emit(url)
            case _:
                self.state.handle_message(message)

    def _update_widgets(self) -> None:
        state = self.state
        name = state.display_name
        self.setWindowTitle(f"{name} \u2013 agecam" if name else "agecam")
        if self._applied_theme != self.settings.theme:
            self._applied_theme = self.settings.theme
            apply_theme(self._applied_theme)
        if state.phase != "playing":
            self._sample_timer.stop()
        elif not self._sample_timer.isActive():
            state.performance.start_interval()
            self._sample_timer.start()

        for component in (
            self.window_actions,
            self.source_menu,
            self.comparison_controller,
            self.toolbar,
            self.viewer,
            self.status_bar,
            self.sidebar,
            self.models_panel,
            self.compare_panel,
            self.performance_panel,
            self.audience_panel,
            self.inspector_panel,
        ):
            component.update_from_state()
        if self._applied_full_screen != state.full_screen:  # After the sidebar has been hidden.
            self._apply_full_screen(state.full_screen)
        self.state_changed.emit()

    def _sample_performance(self) -> None:
        self.state.performance.take_sample()
        self.status_bar.update_from_state()
        self.viewer.update_fps_overlay()
        self.performance_panel.update_from_state()

    def _apply_full_screen(self, full_screen: bool) -> None:
        self._applied_full_screen = full_screen
        for bar in (self.menuBar(), self.toolbar, self.navigation_bar, self.status_bar):
            bar.setVisible(not full_screen)
        full_screen_flag = Qt.WindowState.WindowFullScreen
        other_flags = self.windowState() & ~full_screen_flag
        self.setWindowState(other_flags | full_screen_flag if full_screen else other_flags)

    def _save_geometry(self) -> None:
        settings = self.settings
        settings.geometry = bytes(self.saveGeometry().toBase64().data()).decode()
        source = self.state.source
        if source and source.name in settings.logs:
            settings.source_geometries[source.name] = settings.geometry
        settings.save()

    def _open_preferences(self) -> None:
        self.state.reload_start_at_login()
        dialog = PreferencesDialog(self, self.state, self.window_actions, self.source_menu)
        self.state_changed.connect(dialog.update_from_state)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()
