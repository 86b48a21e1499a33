"""The Performance panel: live graphs of frame rates, latency and time per stage."""

from collections.abc import Mapping, Sequence

import numpy as np
from PySide6.QtWidgets import QFrame, QGridLayout, QLabel, QWidget

from agecam.gui.actions import WindowActions
from agecam.gui.performance import BACKGROUND_STAGE, HISTORY_SECONDS, PerformanceSample
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import (
    NO_VALUE,
    create_action_checkbox,
    create_hbox,
    create_label,
    create_stat_card,
    create_vbox,
)
from agecam.gui.widgets.plots import SERIES_COLORS, PlotView, create_swatch

# By key of `PerformanceSample.stage_ms`, from the bottom of the stack to the top.
_STAGE_TITLES = {
    "search": "Detect",
    "follow": "Track",
    "landmarks": "Landmarks",
    "estimate": "Classify",
    BACKGROUND_STAGE: "Background",
}
_MIN_PLOT_HEIGHT = 72
_LEGEND_COLUMN_COUNT = 3


class GraphCard(QFrame):
    """A titled time series plot, whose legend shows the latest value of each series."""

    def __init__(self, title: str, series_names: Sequence[str], is_stacked: bool = False) -> None:
        """Create a card with one color for each of `series_names`."""
        super().__init__()
        self.setObjectName("card")
        self._is_stacked = is_stacked
        self._colors = dict(zip(series_names, SERIES_COLORS, strict=False))
        self._plot = PlotView(f"Graph of {title}", _MIN_PLOT_HEIGHT)
        self.legend_labels: dict[str, QLabel] = {}
        legend = QGridLayout()
        legend.setVerticalSpacing(1)
        for index, (name, color) in enumerate(self._colors.items()):
            self.legend_labels[name] = create_label(name, "caption")
            entry = create_hbox(create_swatch(color), self.legend_labels[name])
            entry.setSpacing(4)
            row, column = divmod(index, _LEGEND_COLUMN_COUNT)
            legend.addLayout(entry, row, column)
            legend.setColumnStretch(column, 1)
        layout = create_vbox(create_label(title, "heading"), legend, self._plot)
        layout.setStretchFactor(self._plot, 1)
        layout.setContentsMargins(10, 8, 10, 4)
        layout.setSpacing(3)
        self.setLayout(layout)

    def set_legend_value(self, series_name: str, text: str) -> None:
        """Display `text` after the name of a series."""
        self.legend_labels[series_name].setText(f"{series_name} {text}")

    def set_series(self, times: Sequence[float], values: Mapping[str, Sequence[float]]) -> None:
        """Display each named series at `times`, in seconds relative to now."""
        for name, series in values.items():
            self.set_legend_value(name, f"{series[-1]:.1f}" if series else NO_VALUE)
        values_by_color = {self._colors[name]: series for name, series in values.items()}
        heights = np.array(list(values.values()))
        if self._is_stacked:
            heights = heights.sum(axis=0)
            self._plot.set_stacked_areas(times, values_by_color)
        else:
            self._plot.set_lines(
                {
                    color: list(zip(times, series, strict=True))
                    for color, series in values_by_color.items()
                }
            )
        self._plot.fit_time_axis(min(times, default=0), HISTORY_SECONDS)
        self._plot.set_y_axis(0, heights.max(initial=0))


class PerformancePanel(QWidget):
    """Displays the history of `WindowState.performance`."""

    def __init__(self, state: WindowState, actions: WindowActions) -> None:
        """Create the panel."""
        super().__init__()
        self._state = state
        self.max_fps_label = create_label(NO_VALUE, "figure")
        self.cpu_label = create_label(NO_VALUE, "figure")
        self.memory_label = create_label(NO_VALUE, "figure")
        self.max_fps_label.setToolTip(
            "The rate at which this computer could analyze this footage with this model, "
            "without decoding and display"
        )
        self.fps_card = GraphCard("Frame rate (FPS)", ("Source", "Analyzed", "Displayed"))
        self.latency_card = GraphCard("Latency (ms)", ("Capture to screen",))
        self.stage_card = GraphCard(
            "Time per frame (ms)", list(_STAGE_TITLES.values()), is_stacked=True
        )
        stat_row = create_hbox(
            create_stat_card(self.max_fps_label, "Maximum FPS"),
            create_stat_card(self.cpu_label, "CPU, of one core"),
            create_stat_card(self.memory_label, "Memory"),
        )
        layout = create_vbox(stat_row)
        for card in (self.fps_card, self.latency_card, self.stage_card):
            layout.addWidget(card, stretch=1)
        layout.addWidget(create_action_checkbox(actions.fps_overlay))
        self.setLayout(layout)

    def update_from_state(self) -> None:
        """Display the latest samples, if the panel is open."""
        if self._state.panel != "performance" or self._state.full_screen:
            return
        monitor = self._state.performance
        samples = list(monitor.history)
        max_fps = monitor.compute_max_fps()
        self.max_fps_label.setText(f"{max_fps:.0f}" if max_fps else NO_VALUE)
        self.cpu_label.setText(f"{samples[-1].cpu_percent:.0f}%" if samples else NO_VALUE)
        self.memory_label.setText(f"{samples[-1].memory_mb:.0f} MB" if samples else NO_VALUE)
        self._update_graphs(samples)

    def _update_graphs(self, samples: Sequence[PerformanceSample]) -> None:
        times = [sample.timestamp - samples[-1].timestamp for sample in samples]
        rates = {
            "Source": [sample.source_fps for sample in samples],
            "Analyzed": [sample.analyzed_fps for sample in samples],
            "Displayed": [sample.displayed_fps for sample in samples],
        }
        self.fps_card.set_series(times, rates)

        latency_by_time = {
            time: sample.latency_ms
            for time, sample in zip(times, samples, strict=True)
            if sample.latency_ms is not None
        }
        latencies = {"Capture to screen": list(latency_by_time.values())}
        self.latency_card.set_series(list(latency_by_time), latencies)

        stage_times = {
            title: [sample.stage_ms.get(stage, 0.0) for sample in samples]
            for stage, title in _STAGE_TITLES.items()
        }
        self.stage_card.set_series(times, stage_times)
        for stage, mean_ms in self._state.performance.compute_stage_means().items():
            self.stage_card.set_legend_value(_STAGE_TITLES[stage], f"{mean_ms:.2f}")
