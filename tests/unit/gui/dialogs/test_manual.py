"""Tests for the offline manual."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QAction, QDesktopServices, QTextCursor
from PySide6.QtWidgets import QApplication

from agecam.gui.dialogs.manual import MANUAL_ROOT, ManualDialog, list_pages

SHORTCUTS_ANCHOR = "keyboard-shortcuts"


def list_all_pages():
    return [page for pages in list_pages().values() for page in pages]


def iterate_blocks(browser):
    document = browser.document()
    return map(document.findBlockByNumber, range(document.blockCount()))


def find_links(browser):
    ranges = [text_range for block in iterate_blocks(browser) for text_range in block.textFormats()]
    return {text_range.format.toCharFormat().anchorHref() for text_range in ranges} - {""}


def find_heading(browser, anchor):
    for block in iterate_blocks(browser):
        if any(anchor in text_range.format.anchorNames() for text_range in block.textFormats()):
            return block
    raise AssertionError(f"{browser.source().toLocalFile()} has no heading #{anchor}")


def is_heading_visible(browser, anchor):
    QApplication.processEvents()
    heading_rect = browser.cursorRect(QTextCursor(find_heading(browser, anchor)))
    return browser.viewport().rect().contains(heading_rect.center())


def test_contents_list_every_page():
    assert set(MANUAL_ROOT.glob("docs/*/*.md")) <= set(list_all_pages())


def test_links_resolve_to_shipped_pages_and_headings(window, monkeypatch):
    window.window_actions.manual.trigger()
    dialog = window.findChild(ManualDialog)
    browser = dialog.browser
    external_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", external_urls.append)
    followed_count = 0
    for page in list_all_pages():
        browser.setSource(QUrl.fromLocalFile(page))
        for link in map(QUrl, find_links(browser)):
            browser.setSource(QUrl.fromLocalFile(page))
            browser.anchorClicked.emit(link)
            if link.isRelative() and link.path().endswith(".md"):
                followed_count += 1
                target_page = (page.parent / link.path()).resolve()
                assert Path(browser.source().toLocalFile()) == target_page
                assert dialog.contents.currentRow() >= 0, (page, link)
                assert not link.hasFragment() or is_heading_visible(browser, link.fragment())
    assert followed_count > 30
    assert all(Path(url.toLocalFile()).exists() for url in external_urls if url.isLocalFile())


def test_shortcuts_page_lists_every_shortcut(window):
    window.window_actions.shortcuts.trigger()
    QApplication.processEvents()
    dialog = window.findChild(ManualDialog)
    browser = dialog.browser
    assert browser.verticalScrollBar().value() > 0
    assert is_heading_visible(browser, SHORTCUTS_ANCHOR)

    start_position = find_heading(browser, SHORTCUTS_ANCHOR).position()
    cells = [block.text() for block in iterate_blocks(browser) if block.position() > start_position]
    listed_keys = {key for cell in cells for key in cell.split(", ")}
    shortcuts = {action.shortcut().toString() for action in window.findChildren(QAction)}
    assert shortcuts - listed_keys <= {""}

    dialog.contents.setCurrentRow(dialog.contents.currentRow() + 1)
    dialog.back_button.click()
    assert is_heading_visible(browser, SHORTCUTS_ANCHOR)
