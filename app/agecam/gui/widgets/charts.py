"""The bar chart of counts, stacked by gender, that the side panels share."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from agecam.annotators.colors import GENDER_COLORS
from agecam.core.types import Gender
from agecam.gui.widgets.plots import PlotView

_CHART_HEIGHT = 92  # The Audience panel has two charts, and must fit a screen 768 px high.
_BAR_WIDTH = 0.8


class BarChart(PlotView):
    """A non-interactive chart whose bars are stacked by gender."""

    def __init__(self, name: str = "Counts by age and gender") -> None:
        """Create an empty chart whose accessible name is `name`."""
        super().__init__(name, _CHART_HEIGHT)
        self.setFixedHeight(_CHART_HEIGHT)
        self._bars_by_gender: dict[Gender, Any] = {}

    def show_counts(
        self, labels: Sequence[str], counts: Mapping[Gender, Sequence[int]], max_label_count: int
    ) -> None:
        """Show one bar for each label.

        Args:
            labels: The name of each bar.
            counts: For each gender, its count in each bar.
            max_label_count: The largest number of labels to draw. They are evenly spaced.
        """
        totals = np.zeros(len(labels))
        for gender, heights in counts.items():
            self._get_bars(gender).setOpts(
                x=np.arange(len(labels)), y0=totals, height=np.array(heights)
            )
            totals = totals + heights

        label_stride = math.ceil(len(labels) / max_label_count)
        ticks = {float(index): labels[index] for index in range(0, len(labels), label_stride)}
        margin = 0.3 * label_stride  # pyqtgraph omits a label that extends past the axis.
        self.set_x_axis(-margin, len(labels) - 1 + margin, ticks)
        self.set_y_axis(0, float(totals.max()))

    def _get_bars(self, gender: Gender) -> Any:
        import pyqtgraph  # Deferred, as in `PlotView`.

        if gender not in self._bars_by_gender:
            self._bars_by_gender[gender] = pyqtgraph.BarGraphItem(
                x=[0],
                height=[0],
                width=_BAR_WIDTH,
                brush=GENDER_COLORS[gender],
                pen=pyqtgraph.mkPen(None),
            )
            self._plot.addItem(self._bars_by_gender[gender])
        return self._bars_by_gender[gender]
