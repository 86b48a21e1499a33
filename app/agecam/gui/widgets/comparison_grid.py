"""The side-by-side view: one copy of the video for each compared model."""

import itertools
import math
from dataclasses import replace
from typing import override

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QLayout

from agecam.core.transforms import downscale_image
from agecam.gui.comparison import ComparedModel, ModelComparison
from agecam.gui.comparison_controller import ComparisonController
from agecam.gui.state import WindowState
from agecam.gui.widgets.factories import create_label, create_vbox
from agecam.gui.widgets.video_view import VideoView
from agecam.runners.messages import Preview

_TILE_SPACING = 4


class ComparisonTile(VideoView):
    """The video with one model's labels, captioned with its ID and its time per face."""

    def __init__(self, state: WindowState, model: ComparedModel) -> None:
        """Create a tile for `model`."""
        super().__init__(state)
        self._model = model
        self.setAccessibleName(f"Video with the labels of {model.info.id}")
        self.title_label = create_label(model.info.id, "videoLabel")
        layout = create_vbox(None)
        layout.addWidget(self.title_label, alignment=Qt.AlignmentFlag.AlignLeft)
        layout.setContentsMargins(6, 6, 6, 6)
        layout.setSizeConstraint(QLayout.SizeConstraint.SetNoConstraint)
        self.setLayout(layout)

    def show_relabeled_preview(self, preview: Preview | None) -> None:
        """Display a frame with this model's latest labels."""
        model = self._model
        if preview:
            preview = replace(preview, result=model.apply_labels(preview.frame, preview.result))
        self.show_preview(preview)
        if model.ms_per_face is not None:
            self.title_label.setText(f"{model.info.id} \u00b7 {model.ms_per_face:.1f} ms/face")


class ComparisonGrid(QFrame):
    """Arranges the tiles in the number of columns that makes them largest.

    Signals:
        context_menu_requested(global_position, track_id): Forwarded from the tiles.
    """

    context_menu_requested = Signal(object, object)

    def __init__(self, state: WindowState, controller: ComparisonController) -> None:
        """Create an empty grid that follows `controller`."""
        super().__init__()
        self.setObjectName("comparisonGrid")
        self.tiles: list[ComparisonTile] = []
        self._state = state
        self._controller = controller
        self._comparison: ModelComparison | None = None
        controller.updated.connect(self._handle_update)

    def show_preview(self, preview: Preview | None) -> None:
        """Display a frame in every tile."""
        self._arrange_tiles()
        if preview and self.tiles:  # Scale once, instead of once for each tile.
            tile_size = self.tiles[0].size() * self.devicePixelRatioF()
            size_wh = (max(tile_size.width(), 1), max(tile_size.height(), 1))
            preview = replace(preview, image=downscale_image(preview.image, size_wh))
        for tile in self.tiles:
            tile.show_relabeled_preview(preview)

    @override
    def resizeEvent(self, _event: QResizeEvent) -> None:
        """Rearrange the tiles, and scale the frame again."""
        self.show_preview(self._state.preview)

    def _handle_update(self) -> None:
        comparison = self._controller.comparison
        if comparison is not self._comparison:
            self._comparison = comparison
            self._replace_tiles()
        elif self._state.phase == "playing":
            return  # The next frame shows the new labels.
        self.show_preview(self._state.preview)

    def _replace_tiles(self) -> None:
        for tile in self.tiles:
            tile.hide()
            tile.deleteLater()
        models = self._comparison.models.values() if self._comparison else ()
        self.tiles = [ComparisonTile(self._state, model) for model in models]
        for tile in self.tiles:
            tile.setParent(self)
            tile.context_menu_requested.connect(self.context_menu_requested)
            tile.show()
        if self.tiles:
            self.tiles[0].painted.connect(self._state.performance.record_paint)

    def _arrange_tiles(self) -> None:
        if not self.tiles:
            return
        preview = self._state.preview
        frame_width, frame_height = preview.result.size_wh if preview else (16, 9)

        def compute_scale(column_count: int) -> float:
            row_count = math.ceil(len(self.tiles) / column_count)
            cell_width = self.width() / column_count - _TILE_SPACING
            cell_height = self.height() / row_count - _TILE_SPACING
            return min(cell_width / frame_width, cell_height / frame_height)

        column_count = max(range(len(self.tiles), 0, -1), key=compute_scale)
        scale = compute_scale(column_count)
        tile_width = int(frame_width * scale)
        tile_height = int(frame_height * scale)
        step_x = tile_width + _TILE_SPACING
        step_y = tile_height + _TILE_SPACING
        rows = list(itertools.batched(self.tiles, column_count, strict=False))
        top = (self.height() - len(rows) * step_y + _TILE_SPACING) // 2
        for row_index, row in enumerate(rows):
            left = (self.width() - len(row) * step_x + _TILE_SPACING) // 2
            for column_index, tile in enumerate(row):
                x = left + column_index * step_x
                tile.setGeometry(x, top + row_index * step_y, tile_width, tile_height)
