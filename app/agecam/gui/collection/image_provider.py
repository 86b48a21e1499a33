"""Load thumbnails and previews in the background, and cache the thumbnails as pixmaps."""

from collections import OrderedDict

import numpy as np
from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QPixmap

from agecam.collection.entries import AnalyzedFile, Entry
from agecam.gui.collection.thumbnails import load_preview, load_thumbnails
from agecam.gui.widgets.factories import convert_to_qimage
from agecam.gui.workers import Worker

_MAX_CACHED_THUMBNAIL_COUNT = 1500  # 55 MB, and more than a 4K screen shows
_MAX_PENDING_FILE_COUNT = 600  # Older requests have scrolled out of view.


class ImageProvider(QObject):
    """Decodes one file at a time: the preview first, then the most recently requested thumbnails.

    Use it only on the GUI thread.
    """

    thumbnails_loaded = Signal()
    preview_loaded = Signal(object)  # ImagePreview

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._thumbnails: OrderedDict[Entry, QPixmap] = OrderedDict()
        self._pending_thumbnails: OrderedDict[AnalyzedFile, set[Entry]] = OrderedDict()
        self._pending_preview: AnalyzedFile | None = None
        self._loading_entries: set[Entry] = set()
        self._worker: Worker | None = None

    def get_thumbnail(self, entry: Entry) -> QPixmap | None:
        """Return the thumbnail, or request it and return None. It is null if loading failed."""
        if entry in self._thumbnails:
            self._thumbnails.move_to_end(entry)
            return self._thumbnails[entry]
        if entry.prediction and entry not in self._loading_entries:
            self._pending_thumbnails.setdefault(entry.file, set()).add(entry)
            self._pending_thumbnails.move_to_end(entry.file)
            if len(self._pending_thumbnails) > _MAX_PENDING_FILE_COUNT:
                self._pending_thumbnails.popitem(last=False)
            self._start_next_request()
        return None

    def request_preview(self, file: AnalyzedFile) -> None:
        """Emit `preview_loaded` for `file`, unless another preview is requested first."""
        self._pending_preview = file
        self._start_next_request()

    def clear(self) -> None:
        """Discard the cached thumbnails and the pending requests."""
        self._thumbnails.clear()
        self._pending_thumbnails.clear()
        self._pending_preview = None

    def _start_next_request(self) -> None:
        if self._worker is not None:
            return
        if preview_file := self._pending_preview:
            self._pending_preview = None
            self._worker = Worker(lambda _: load_preview(preview_file), self)
            self._worker.succeeded.connect(self.preview_loaded)
        elif self._pending_thumbnails:
            file, entries = self._pending_thumbnails.popitem()
            self._loading_entries = entries
            self._worker = Worker(lambda _: load_thumbnails(file, entries), self)
            self._worker.succeeded.connect(self._store_thumbnails)
        else:
            return
        self._worker.finished.connect(self._on_worker_finished)
        self._worker.start()

    def _store_thumbnails(self, images: dict[Entry, np.ndarray | None]) -> None:
        for entry, image in images.items():
            pixmap = QPixmap() if image is None else QPixmap.fromImage(convert_to_qimage(image))
            self._thumbnails[entry] = pixmap
        while len(self._thumbnails) > _MAX_CACHED_THUMBNAIL_COUNT:
            self._thumbnails.popitem(last=False)
        self.thumbnails_loaded.emit()

    def _on_worker_finished(self) -> None:
        self._worker = None
        self._loading_entries = set()
        self._start_next_request()
