"""The collection's statistics, which the sidebar shows instead of the Audience panel."""

from typing import TYPE_CHECKING, override

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QHBoxLayout, QWidget

from agecam.analytics.aggregation import AgeGenderHistogram
from agecam.analytics.categories import AGE_BANDS, GENDERS
from agecam.annotators.colors import GENDER_COLORS
from agecam.collection.summary import CollectionSummary
from agecam.gui.widgets.factories import (
    create_hbox,
    create_label,
    create_stat_card,
    create_table,
    create_vbox,
    fill_table,
)
from agecam.gui.widgets.plots import create_swatch

if TYPE_CHECKING:
    from agecam.gui.widgets.charts import BarChart


class SummaryPanel(QWidget):
    """Shows face and file counts, and the distribution of age by gender."""

    def __init__(self) -> None:
        super().__init__()
        self._histogram = AgeGenderHistogram()
        self._chart: BarChart | None = None
        self._chart_layout = create_vbox()
        self.face_count_label = create_label("0", "figure")
        self.low_confidence_count_label = create_label("0", "figure")
        self.corrected_count_label = create_label("0", "figure")
        self.files_label = create_label(wrap=True)
        self.table = create_table("Age", *map(str.capitalize, GENDERS), "All")
        self.table.setAccessibleName("Faces by age and gender")

        counts_row = create_hbox(
            create_stat_card(self.face_count_label, "faces"),
            create_stat_card(self.low_confidence_count_label, "low confidence"),
            create_stat_card(self.corrected_count_label, "corrected"),
        )
        heading_row = create_hbox(create_label("Age by gender", "heading"), None, _create_legend())
        self.setLayout(
            create_vbox(
                counts_row, self.files_label, heading_row, self._chart_layout, self.table, None
            )
        )

    def show_summary(self, summary: CollectionSummary, file_count: int, model_id: str) -> None:
        """Update the panel. `model_id` is empty until the first file has been analyzed."""
        self._histogram = summary.histogram
        self.face_count_label.setText(f"{summary.face_count:,}")
        self.low_confidence_count_label.setText(f"{summary.low_confidence_count:,}")
        self.corrected_count_label.setText(f"{summary.corrected_count:,}")
        lines = [
            f"Files: {file_count:,} ({summary.faceless_file_count:,} without a face, "
            f"{summary.failed_file_count:,} unreadable)",
            f"Marked as not a face: {summary.rejected_count:,}",
        ]
        if model_id:
            lines.append(f"Model: {model_id}")
        self.files_label.setText("\n".join(lines))
        if self.isVisible():
            self._show_histogram()

    @override
    def showEvent(self, event: QShowEvent) -> None:
        """Update the chart and the table, which are skipped while the panel is hidden."""
        self._show_histogram()

    def _show_histogram(self) -> None:
        if self._chart is None:
            from agecam.gui.widgets.charts import BarChart  # deferred: it would slow startup

            self._chart = BarChart()
            self._chart_layout.addWidget(self._chart)
        counts = self._histogram.get_age_counts()
        self._chart.show_counts(AGE_BANDS, counts, len(AGE_BANDS))
        rows = [
            _format_row(band, [counts[gender][index] for gender in GENDERS])
            for index, band in enumerate(AGE_BANDS)
        ]
        rows.append(_format_row("All", [sum(counts[gender]) for gender in GENDERS]))
        fill_table(self.table, rows)


def _create_legend() -> QHBoxLayout:
    layout = create_hbox()
    for gender, color in GENDER_COLORS.items():
        layout.addWidget(create_swatch(color))
        layout.addWidget(create_label(gender))
    return layout


def _format_row(heading: str, counts: list[int]) -> list[str]:
    return [heading, *(f"{count:,}" for count in counts), f"{sum(counts):,}"]
