"""The offline manual: a viewer for the Markdown pages that ship with the app."""

import re
from pathlib import Path
from typing import override

from PySide6.QtCore import QSignalBlocker, QSize, Qt, QUrl
from PySide6.QtGui import (
    QDesktopServices,
    QImage,
    QTextBlock,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextTable,
)
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QTextBrowser, QWidget

from agecam.gui.widgets.factories import create_button, create_hbox, create_vbox
from agecam.inference import registry

# A wheel has README.md, docs/ and models/ in the layout of a checkout, so links work in both.
MANUAL_ROOT = registry.BUNDLED_MODEL_DIRECTORY.parent
START_PAGE = "docs/guide/window.md"
SHORTCUTS_PAGE = f"{START_PAGE}#keyboard-shortcuts"

# Glob patterns in display order. A page is listed at its first match.
_PATTERNS_BY_SECTION = {
    "Guide": (START_PAGE, "docs/guide/*.md"),
    "Reference": ("docs/reference/*.md", "models/README.md"),
    "Development": ("docs/development/*.md", "CONTRIBUTING.md"),
    "Project": ("README.md", "CHANGELOG.md"),
}
_DIALOG_SIZE = QSize(1060, 720)
_SCREEN_MARGIN = QSize(40, 80)
_CONTENTS_WIDTH = 270
_MAX_IMAGE_WIDTH = 640


def show_manual(window: QWidget, page: str) -> None:
    """Open the window's manual at `page`, a URL relative to `MANUAL_ROOT`."""
    dialog = window.findChild(ManualDialog) or ManualDialog(window)
    dialog.show()
    dialog.raise_()
    dialog.activateWindow()
    dialog.browser.setSource(QUrl.fromLocalFile(f"{MANUAL_ROOT}/").resolved(QUrl(page)))


def list_pages() -> dict[str, list[Path]]:
    """Return the manual's pages by section title, in display order."""
    pages_by_section = {}
    for section, patterns in _PATTERNS_BY_SECTION.items():
        paths = [path for pattern in patterns for path in sorted(MANUAL_ROOT.glob(pattern))]
        pages_by_section[section] = list(dict.fromkeys(paths))
    return pages_by_section


class ManualDialog(QDialog):
    """A table of contents beside the current page."""

    def __init__(self, parent: QWidget) -> None:
        """Create the dialog with no page open."""
        super().__init__(parent)
        self.setWindowTitle("agecam manual")
        self.resize(_DIALOG_SIZE.boundedTo(self.screen().availableSize() - _SCREEN_MARGIN))

        self.contents = QListWidget()
        self.contents.setWordWrap(True)
        self.contents.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.contents.setObjectName("contents")
        self.contents.setAccessibleName("Contents")
        self.contents.setFixedWidth(_CONTENTS_WIDTH)
        self._page_by_row: dict[int, Path] = {}
        for section, pages in list_pages().items():
            self._add_section(section, pages)

        self.browser = _MarkdownBrowser()
        self.back_button = create_button("Back", self.browser.backward)
        self.back_button.setEnabled(False)
        self.back_button.setAutoDefault(False)
        self.setLayout(create_hbox(create_vbox(self.contents, self.back_button), self.browser))

        self.contents.currentRowChanged.connect(self._open_row)
        self.browser.sourceChanged.connect(self._select_row)
        self.browser.backwardAvailable.connect(self.back_button.setEnabled)
        self.browser.setFocus()

    def _add_section(self, title: str, pages: list[Path]) -> None:
        heading = QListWidgetItem(title.upper(), self.contents)
        heading.setFlags(Qt.ItemFlag.NoItemFlags)
        heading.setForeground(self.palette().placeholderText())
        for page in pages:
            self._page_by_row[self.contents.count()] = page
            first_line = page.read_text("utf-8").partition("\n")[0]
            self.contents.addItem(first_line.lstrip("# "))

    def _open_row(self, row: int) -> None:
        if page := self._page_by_row.get(row):
            self.browser.setSource(QUrl.fromLocalFile(page))

    def _select_row(self, url: QUrl) -> None:
        row_by_page = {page: row for row, page in self._page_by_row.items()}
        with QSignalBlocker(self.contents):  # Otherwise the page would reopen at its top.
            self.contents.setCurrentRow(row_by_page.get(Path(url.toLocalFile()), -1))


class _MarkdownBrowser(QTextBrowser):
    """Adds the heading anchors and block spacing that Qt's Markdown importer omits."""

    def __init__(self) -> None:
        super().__init__(openLinks=False)
        self.setAccessibleName("Manual page")
        self.document().setDocumentMargin(18)
        self.anchorClicked.connect(self._open_link)
        self.sourceChanged.connect(self._format_page)

    @override
    def loadResource(self, resource_type: int, name: QUrl | str) -> object:
        """Downscale wide images, which Qt would display at full width or without smoothing."""
        content = super().loadResource(resource_type, name)
        if not content or resource_type != QTextDocument.ResourceType.ImageResource.value:
            return content
        image = QImage.fromData(content)
        if image.width() <= _MAX_IMAGE_WIDTH:
            return image
        return image.scaledToWidth(_MAX_IMAGE_WIDTH, Qt.TransformationMode.SmoothTransformation)

    def _open_link(self, link: QUrl) -> None:
        url = self.source().resolved(link)
        if url.isLocalFile() and url.path().endswith(".md"):
            self.setSource(url)
        else:
            QDesktopServices.openUrl(url)

    def _format_page(self, url: QUrl) -> None:
        document = self.document()
        cursor = QTextCursor(document)
        cursor.beginEditBlock()  # One edit block needs one layout pass.
        for block_index in range(document.blockCount()):
            self._format_block(document.findBlockByNumber(block_index))
        for frame in document.rootFrame().childFrames():
            if isinstance(frame, QTextTable):
                _format_table(frame)
        cursor.endEditBlock()
        self.scrollToAnchor(url.fragment())

    def _format_block(self, block: QTextBlock) -> None:
        block_format = block.blockFormat()
        if block_format.headingLevel() > 1:
            block_format.setTopMargin(22)
        if block_format.headingLevel():
            block_format.setBottomMargin(8)
            _add_anchor(block)
        if block_format.hasProperty(QTextFormat.Property.BlockCodeLanguage):
            block_format.setBackground(self.palette().alternateBase())
            block_format.setNonBreakableLines(False)
        QTextCursor(block).setBlockFormat(block_format)


def _format_table(table: QTextTable) -> None:
    table_format = table.format()
    table_format.setCellPadding(5)
    table_format.setTopMargin(8)
    table_format.setBottomMargin(8)
    table.setFormat(table_format)


def _add_anchor(heading: QTextBlock) -> None:
    """Give a heading the anchor name that GitHub generates, which the pages' links use."""
    anchor_name = re.sub(r"[^\w\- ]", "", heading.text().lower()).replace(" ", "-")
    char_format = QTextCharFormat()
    char_format.setAnchor(True)
    char_format.setAnchorNames([anchor_name])
    cursor = QTextCursor(heading)
    cursor.movePosition(QTextCursor.MoveOperation.EndOfBlock, QTextCursor.MoveMode.KeepAnchor)
    cursor.mergeCharFormat(char_format)
