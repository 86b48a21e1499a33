"""Factory functions for the widgets and layouts that panels and dialogs share."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QAction, QImage
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QHeaderView,
    QLabel,
    QLayout,
    QPushButton,
    QSizePolicy,
    QStyledItemDelegate,
    QTableWidget,
    QTableWidgetItem,
    QToolButton,
    QVBoxLayout,
    QWidget,
)

from agecam.gui.theme import set_icon

# None adds stretchable space.
type LayoutItem = QWidget | QLayout | None

TOOL_ICON_SIZE = QSize(20, 20)
# Displayed in place of a value that has not been measured.
NO_VALUE = "\u2013"

_TABLE_ROW_PADDING = 8


def create_label(text: str = "", style: str = "", wrap: bool = False) -> QLabel:
    """Create a plain-text label, so that a file named `<b>x.jpg` is not rendered as HTML.

    Args:
        text: The initial text.
        style: An object name that `style.qss` selects, such as `heading` or `muted`.
        wrap: Whether long text wraps.
    """
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setObjectName(style)
    label.setWordWrap(wrap)
    return label


def create_button(text: str, on_click: Callable[[], object], primary: bool = False) -> QPushButton:
    """Create a push button. A `primary` button has the accent color."""
    button = QPushButton(text)
    button.setObjectName("primary" if primary else "")
    button.clicked.connect(lambda: on_click())
    return button


def create_action_button(action: QAction) -> QPushButton:
    """Create a push button that triggers `action` and follows its text and enabled state."""
    button = create_button(action.text(), action.trigger)

    def copy_action_state() -> None:
        button.setText(action.text())
        button.setEnabled(action.isEnabled())

    action.changed.connect(copy_action_state)
    copy_action_state()
    return button


def create_action_checkbox(action: QAction) -> QCheckBox:
    """Create a checkbox that toggles `action` and follows its checked and enabled state."""
    checkbox = QCheckBox(action.text())
    checkbox.setChecked(action.isChecked())
    checkbox.setEnabled(action.isEnabled())
    checkbox.clicked.connect(action.trigger)
    action.toggled.connect(checkbox.setChecked)
    action.enabledChanged.connect(checkbox.setEnabled)
    return checkbox


def create_tool_button(action: QAction) -> QToolButton:
    """Create an icon-only button for `action`."""
    button = QToolButton()
    button.setIconSize(TOOL_ICON_SIZE)
    button.setDefaultAction(action)
    return button


def create_close_button(on_click: Callable[[], object], name: str = "Close") -> QToolButton:
    """Create an icon-only close button whose tooltip and accessible name are `name`."""
    button = QToolButton()
    set_icon(button, "x")
    button.setToolTip(name)
    button.setAccessibleName(name)
    button.clicked.connect(lambda: on_click())
    return button


def create_disclosure_button(text: str, content: QWidget) -> QToolButton:
    """Create a toggle button that shows and hides `content`, which starts hidden."""
    button = QToolButton()
    button.setText(text)
    button.setObjectName("compact")
    if text:
        button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)

    def set_expanded(is_expanded: bool) -> None:
        content.setVisible(is_expanded)
        set_icon(button, "chevron-down" if is_expanded else "chevron-right")

    button.clicked.connect(lambda: set_expanded(content.isHidden()))
    set_expanded(False)
    return button


def create_combo_box(name: str, text_by_value: Mapping[str, str] | None = None) -> QComboBox:
    """Create a combo box with an accessible name. Each item's data is its key."""
    combo_box = QComboBox()
    combo_box.setAccessibleName(name)
    combo_box.setItemDelegate(QStyledItemDelegate(combo_box))  # The default ignores style sheets.
    for value, text in (text_by_value or {}).items():
        combo_box.addItem(text, value)
    return combo_box


def create_card(layout: QLayout) -> QFrame:
    """Create a rounded, bordered frame around `layout`."""
    card = QFrame()
    card.setObjectName("card")
    card.setLayout(layout)
    return card


def create_stat_card(value_label: QLabel, caption: str) -> QFrame:
    """Create a card with a large value above a small caption."""
    layout = create_vbox(value_label, create_label(caption, "caption"))
    layout.setContentsMargins(10, 6, 6, 7)
    layout.setSpacing(0)
    card = create_card(layout)
    card.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
    return card


def create_container(*items: LayoutItem) -> QWidget:
    """Create a widget without margins that stacks `items`, to show or hide them together."""
    layout = create_vbox(*items)
    layout.setContentsMargins(0, 0, 0, 0)
    container = QWidget()
    container.setLayout(layout)
    return container


def create_hbox(*items: LayoutItem) -> QHBoxLayout:
    """Create a horizontal layout of `items`."""
    return _add_items(QHBoxLayout(), items)


def create_vbox(*items: LayoutItem) -> QVBoxLayout:
    """Create a vertical layout of `items`."""
    return _add_items(QVBoxLayout(), items)


def create_table(*headings: str) -> QTableWidget:
    """Create a small read-only table for `fill_table`. Its accessible name lists the headings."""
    table = QTableWidget(0, len(headings))
    table.setAccessibleName(f"Table of {', '.join(headings)}")
    table.setHorizontalHeaderLabels(headings)
    table.setShowGrid(False)
    table.setWordWrap(False)
    table.setTabKeyNavigation(False)
    table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
    table.setSelectionMode(QTableWidget.SelectionMode.NoSelection)
    table.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    table.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    table.verticalHeader().hide()
    table.verticalHeader().setDefaultSectionSize(table.fontMetrics().height() + _TABLE_ROW_PADDING)
    header = table.horizontalHeader()
    header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
    header.setStretchLastSection(True)
    header.setDefaultAlignment(Qt.AlignmentFlag.AlignLeft | Qt.AlignmentFlag.AlignVCenter)
    return table


def fill_table(table: QTableWidget, rows: Sequence[Sequence[str]]) -> None:
    """Replace the table's contents, and resize it to show every row."""
    table.setRowCount(len(rows))
    for row_index, cells in enumerate(rows):
        for column_index, text in enumerate(cells):
            table.setItem(row_index, column_index, QTableWidgetItem(text))
    content_height = table.horizontalHeader().sizeHint().height() + table.verticalHeader().length()
    table.setFixedHeight(content_height + 2 * table.frameWidth())


def set_style_property(widget: QWidget, name: str, value: bool) -> None:
    """Set a property that `style.qss` selects on, and restyle the widget if it changed."""
    if widget.property(name) != value:
        widget.setProperty(name, value)
        widget.style().polish(widget)


def escape_mnemonics(text: str) -> str:
    """Escape `&`, which marks a mnemonic in the text of menus and buttons."""
    return text.replace("&", "&&")


def convert_to_qimage(bgr: np.ndarray) -> QImage:
    """Wrap a contiguous uint8 array of shape (height, width, 3), sharing its memory."""
    height, width = bgr.shape[:2]
    return QImage(bgr.data, width, height, bgr.strides[0], QImage.Format.Format_BGR888)


def _add_items[Layout: QBoxLayout](layout: Layout, items: Sequence[LayoutItem]) -> Layout:
    for item in items:
        if item is None:
            layout.addStretch()
        elif isinstance(item, QLayout):
            layout.addLayout(item)
        else:
            layout.addWidget(item)
    return layout
