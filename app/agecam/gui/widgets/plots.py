"""Small, non-interactive plots for the side panels, drawn by pyqtgraph."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QFont, QPixmap
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from agecam.analytics.formatting import compute_axis_ticks
from agecam.gui.widgets.factories import create_vbox

# These have enough contrast in both themes, and differ in lightness as well as in hue.
SERIES_COLORS = ("#3b8eea", "#2fae78", "#e8912d", "#b072e8", "#e5587a")
NEUTRAL_COLOR = "#7d8896"

_AXIS_FONT_POINT_SIZE = 8
_LEFT_AXIS_WIDTH = 28
_GRID_ALPHA = 0.18
_FILL_ALPHA = 170
_LINE_WIDTH = 2
_SWATCH_SIZE = 8
_TIME_AXIS_STEP_SECONDS = 10


def create_swatch_pixmap(color: str) -> QPixmap:
    """Create a small colored square."""
    pixmap = QPixmap(_SWATCH_SIZE, _SWATCH_SIZE)
    pixmap.fill(QColor(color))
    return pixmap


def create_swatch(color: str) -> QLabel:
    """Create a label with a small colored square, for a legend."""
    swatch = QLabel()
    swatch.setPixmap(create_swatch_pixmap(color))
    swatch.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Preferred)
    return swatch


class PlotView(QWidget):
    """A plot that imports pyqtgraph when it first receives data, to keep startup fast."""

    def __init__(self, name: str, min_height: int) -> None:
        """Create an empty plot whose accessible name is `name`."""
        super().__init__()
        self.setAccessibleName(name)
        self.setMinimumHeight(min_height)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._layout = create_vbox()
        self._layout.setContentsMargins(0, 0, 0, 0)
        self.setLayout(self._layout)
        self._curves: dict[str, Any] = {}

    def set_lines(self, points_by_color: Mapping[str, Sequence[tuple[float, float]]]) -> None:
        """Display one line of (x, y) points for each color, and clear any other lines."""
        for color in {**self._curves, **points_by_color}:
            points = np.reshape(points_by_color.get(color, ()), (-1, 2))
            symbol = "o" if len(points) == 1 else None  # A single point has no line.
            self._get_curve(color).setData(points[:, 0], points[:, 1], symbol=symbol)

    def set_stacked_areas(
        self, x: Sequence[float], heights_by_color: Mapping[str, Sequence[float]]
    ) -> None:
        """Display filled areas on top of each other, the first at the bottom."""
        totals = np.cumsum(list(heights_by_color.values()), axis=0)
        for index, (color, total) in enumerate(zip(heights_by_color, totals, strict=True)):
            curve = self._get_curve(color)
            curve.setData(x, total, fillLevel=0, fillBrush=color, pen=None, symbol=None)
            curve.setZValue(-index)

    def set_distribution(self, probabilities: np.ndarray, low: int, high: int) -> None:
        """Display probabilities by integer value, and highlight the values `low` to `high`."""
        values = np.arange(len(probabilities))
        for color, selection in (
            (NEUTRAL_COLOR, slice(None)),
            (SERIES_COLORS[0], slice(low, high + 1)),
        ):
            fill_color = QColor(color)
            fill_color.setAlpha(_FILL_ALPHA)
            self._get_curve(color).setData(
                values[selection],
                probabilities[selection],
                fillLevel=0,
                fillBrush=fill_color,
                pen=None,
                symbol=None,
            )
        self._plot.hideAxis("left")
        self._plot.setYRange(0, float(probabilities.max()), padding=0.05)

    def set_x_axis(self, low: float, high: float, ticks: Mapping[float, str]) -> None:
        """Set the horizontal range, and the labels at some positions."""
        self._plot.setXRange(low, high, padding=0.06)  # The padding leaves room for end labels.
        self._plot.getAxis("bottom").setTicks([list(ticks.items())])

    def fit_time_axis(self, oldest_time: float, max_duration: int) -> int:
        """Set a horizontal range that ends at 0 (now) and grows in steps to include `oldest_time`.

        Returns:
            The length of the range in seconds, at most `max_duration`.
        """
        step_count = max(math.ceil(-oldest_time / _TIME_AXIS_STEP_SECONDS), 1)
        duration = min(step_count * _TIME_AXIS_STEP_SECONDS, max_duration)
        ticks = {-seconds: f"-{seconds:g} s" for seconds in (duration, duration / 2)}
        self.set_x_axis(-duration, 0, {**ticks, 0: "now"})
        return duration

    def set_y_axis(self, low: int, high: float) -> None:
        """Set the vertical range from `low` to a round number at or above `high`."""
        ticks = [low + offset for offset in compute_axis_ticks(high - low)]
        self._plot.setYRange(low, ticks[-1], padding=0.12)
        self._plot.getAxis("left").setTicks([[(tick, str(tick)) for tick in ticks]])

    def _get_curve(self, color: str) -> Any:
        if color not in self._curves:
            pen = {"color": color, "width": _LINE_WIDTH * self.devicePixelRatioF()}
            self._curves[color] = self._plot.plot(
                pen=pen, antialias=True, symbolBrush=color, symbolPen=None, symbolSize=7
            )
        return self._curves[color]

    @functools.cached_property
    def _plot(self) -> Any:
        import pyqtgraph

        plot = pyqtgraph.PlotWidget(background=None, enableMenu=False)
        plot.setStyleSheet("background: transparent")
        plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        plot.setMouseEnabled(x=False, y=False)
        plot.hideButtons()
        plot.showGrid(y=True, alpha=_GRID_ALPHA)
        tick_font = QFont(self.font())
        tick_font.setPointSize(_AXIS_FONT_POINT_SIZE)
        for side in ("left", "bottom"):
            axis = plot.getAxis(side)
            axis.setPen(pyqtgraph.mkPen(None))
            axis.setTickPen(NEUTRAL_COLOR)
            axis.setTextPen(NEUTRAL_COLOR)
            axis.setStyle(tickFont=tick_font, tickLength=0)
        plot.getAxis("left").setWidth(_LEFT_AXIS_WIDTH)
        self._layout.addWidget(plot)
        return plot
