"""The Audience panel: visit totals and charts, the counted zone, the log and the report."""

from collections.abc import Callable
from typing import override

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import (
    QComboBox,
    QHBoxLayout,
    QLineEdit,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from agecam.analytics.categories import AGE_BANDS
from agecam.analytics.formatting import MISSING_VALUE, format_duration
from agecam.analytics.summary import VisitSummary
from agecam.analytics.today import TodayTotals
from agecam.analytics.zones import FULL_FRAME_XYWH
from agecam.annotators.colors import GENDER_COLORS
from agecam.gui.actions import WindowActions
from agecam.gui.state import WindowState
from agecam.gui.widgets.charts import BarChart
from agecam.gui.widgets.factories import (
    create_action_button,
    create_action_checkbox,
    create_button,
    create_hbox,
    create_label,
    create_stat_card,
    create_vbox,
)
from agecam.gui.widgets.plots import create_swatch
from agecam.gui.workers import Worker
from agecam.runners.messages import AudienceUpdate

_MAX_FACE_SIZE = 2000
_MAX_NAME_LENGTH = 100
_TIMELINE_LABEL_COUNT = 4
_CAMERA_COMBO_CHARACTERS = 14  # A stream's URL must not widen the panel.


class AudiencePanel(QWidget):
    """Shows today's totals while a live source is logged, and otherwise the in-memory count.

    Attributes:
        audience: The latest in-memory count.
    """

    def __init__(
        self, state: WindowState, actions: WindowActions, start_area_selection: Callable[[], None]
    ) -> None:
        """Create the panel.

        Args:
            state: The window's state.
            actions: The window's actions.
            start_area_selection: Lets the user drag the counted area over the video.
        """
        super().__init__()
        self.audience = AudienceUpdate(0, VisitSummary())
        self._state = state
        self._today_totals: TodayTotals | None = None
        self._camera_names: dict[str, None] = {}  # An ordered set, which outlasts midnight.
        self._today_worker: Worker | None = None
        self._charted_summary: VisitSummary | None = None
        self.setLayout(
            create_vbox(
                self._create_totals_section(),
                self._create_chart_section(),
                self._create_zone_section(start_area_selection),
                self._create_log_section(actions),
                None,
            )
        )

    def update_from_state(self) -> None:
        """Update the controls from the window's state."""
        state = self._state
        if self.name_edit.text() != state.visit_logging.name:  # `setText` moves the cursor.
            self.name_edit.setText(state.visit_logging.name)
        self.name_edit.setEnabled(not state.outputs.visit_log_path)
        if not self._is_showing_today():
            self._today_totals = None
            self._camera_names.clear()

    def show_audience(self, audience: AudienceUpdate) -> None:
        """Display a new count, and reload today's totals."""
        self.audience = audience
        if self.isVisible():
            self._update_display()
            self._request_today_totals()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        self._update_display()
        self._request_today_totals()

    def _create_totals_section(self) -> QVBoxLayout:
        self.period_label = create_label(style="heading")
        self.camera_combo = QComboBox(minimumContentsLength=_CAMERA_COMBO_CHARACTERS)
        self.camera_combo.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.camera_combo.setAccessibleName("Camera whose totals are shown")
        self.camera_combo.currentIndexChanged.connect(self._update_display)
        self._reset_button = create_button("Reset", self._state.session.reset_counts)
        self.error_label = create_label(wrap=True)

        self.face_count_label = create_label("0", "figure")
        self.visit_count_label = create_label("0", "figure")
        self.looked_count_label = create_label("0", "figure")
        self.mean_stay_label = create_label("0", "figure")
        labels_by_caption = {
            "in view": self.face_count_label,
            "visits": self.visit_count_label,
            "looked": self.looked_count_label,
            "mean stay": self.mean_stay_label,
        }
        totals_row = QHBoxLayout()
        for caption, label in labels_by_caption.items():
            totals_row.addWidget(create_stat_card(label, caption))
        heading_row = create_hbox(self.period_label, None, self.camera_combo, self._reset_button)
        return create_vbox(heading_row, totals_row, self.error_label)

    def _create_chart_section(self) -> QVBoxLayout:
        age_heading = create_hbox(create_label("Age", "heading"), None)
        for gender, color in GENDER_COLORS.items():
            age_heading.addWidget(create_swatch(color))
            age_heading.addWidget(create_label(gender, "caption"))
        self._age_chart = BarChart("Visits by age and gender")
        self._timeline_label = create_label(style="heading")
        self._timeline_chart = BarChart("Visits over time")
        return create_vbox(age_heading, self._age_chart, self._timeline_label, self._timeline_chart)

    def _create_zone_section(self, start_area_selection: Callable[[], None]) -> QVBoxLayout:
        state = self._state
        self.min_face_size_spin = QSpinBox(minimum=0, maximum=_MAX_FACE_SIZE, singleStep=10)
        self.min_face_size_spin.setValue(state.settings.min_face_size)
        self.min_face_size_spin.setSuffix(" px")
        self.min_face_size_spin.setKeyboardTracking(False)  # Each change saves the settings.
        self.min_face_size_spin.valueChanged.connect(
            lambda size: state.update_settings(min_face_size=size)
        )
        return create_vbox(
            create_label("Counted faces", "heading"),
            create_hbox(
                create_button("Draw area", start_area_selection),
                create_button("Whole frame", lambda: state.set_area(FULL_FRAME_XYWH)),
            ),
            _create_field_row("Minimum face size", self.min_face_size_spin),
        )

    def _create_log_section(self, actions: WindowActions) -> QVBoxLayout:
        self.name_edit = QLineEdit(placeholderText="e.g. Entrance", maxLength=_MAX_NAME_LENGTH)
        self.name_edit.textEdited.connect(self._state.set_log_name)
        add_camera_button = create_button("Add camera\u2026", actions.new_window.trigger)
        add_camera_button.setToolTip("Open a window for another camera")
        return create_vbox(
            create_label("Log", "heading"),
            _create_field_row("Camera name", self.name_edit),
            create_hbox(
                create_action_button(actions.log_visits), create_action_button(actions.save_report)
            ),
            create_hbox(create_action_checkbox(actions.start_at_login), add_camera_button),
            create_label(
                "Nobody is identified: a person who returns counts again.", "muted", wrap=True
            ),
        )

    def _is_showing_today(self) -> bool:
        is_log_open = self._state.outputs.visit_log_path is not None
        return is_log_open and self._state.visit_logging.is_logging_live_source

    def _request_today_totals(self) -> None:
        if not self._is_showing_today() or (self._today_worker and self._today_worker.is_running):
            return
        self._state.visit_logging.update_other_logs()
        today_counter = self._state.session.today_counter
        self._today_worker = Worker(lambda _context: today_counter.get_totals(), self)
        self._today_worker.succeeded.connect(self._show_today_totals)
        self._today_worker.start()

    def _show_today_totals(self, totals: TodayTotals) -> None:
        if self._is_showing_today():
            self._today_totals = totals
            self._update_camera_choices(totals)
            self._update_display()

    def _update_camera_choices(self, totals: TodayTotals) -> None:
        """List this window's camera, every other camera that has had visits, and their sum."""
        combo = self.camera_combo
        self._camera_names |= dict.fromkeys(totals.cameras)
        names = list(dict.fromkeys([self._state.visit_logging.logged_name, *self._camera_names]))
        choices = [*names, None] if len(names) > 1 else names
        if choices == [combo.itemData(index) for index in range(combo.count())]:
            return
        previous_choice = combo.currentData() if combo.count() else names[0]
        with QSignalBlocker(combo):
            combo.clear()
            for name in choices:
                combo.addItem("All cameras" if name is None else name, name)
            if previous_choice in choices:
                combo.setCurrentIndex(choices.index(previous_choice))

    def _get_displayed_summary(self) -> VisitSummary:
        if self._today_totals is None:
            return self.audience.summary
        camera_name = self.camera_combo.currentData()
        if camera_name is None:
            return self._today_totals.combined
        return self._today_totals.get_camera_summary(camera_name)

    def _update_display(self) -> None:
        totals = self._today_totals
        self.period_label.setText("Today" if totals else "This session")
        self.camera_combo.setVisible(totals is not None and self.camera_combo.count() > 1)
        self._reset_button.setVisible(totals is None)
        self.error_label.setText("\n".join(totals.error_messages) if totals else "")
        self.error_label.setVisible(bool(self.error_label.text()))

        summary = self._get_displayed_summary()
        self.face_count_label.setText(str(self.audience.face_count))
        self.visit_count_label.setText(str(summary.visit_count))
        self.looked_count_label.setText(str(summary.looked_count))
        mean_stay = format_duration(summary.mean_seconds) if summary.visit_count else MISSING_VALUE
        self.mean_stay_label.setText(mean_stay)
        self._update_charts(summary)

    def _update_charts(self, summary: VisitSummary) -> None:
        previous = self._charted_summary
        timeline = summary.timeline
        if previous and (previous.histogram, previous.timeline) == (summary.histogram, timeline):
            return
        self._charted_summary = summary
        self._age_chart.show_counts(AGE_BANDS, summary.get_age_counts(), len(AGE_BANDS))
        self._timeline_chart.show_counts(
            timeline.format_labels(), timeline.get_counts(), _TIMELINE_LABEL_COUNT
        )
        self._timeline_label.setText(f"Visits per {format_duration(timeline.bin_seconds)}")


def _create_field_row(caption: str, field: QWidget) -> QHBoxLayout:
    field.setAccessibleName(caption)
    return create_hbox(create_label(caption), field)
