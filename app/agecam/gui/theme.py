"""The light and dark themes: palette, style sheet and icons. Use from the GUI thread only."""

import functools
import zipfile
from dataclasses import asdict, dataclass
from importlib import resources
from pathlib import Path
from string import Template

from PySide6.QtCore import QDir, Qt
from PySide6.QtGui import QAction, QColor, QIcon, QPainter, QPalette, QPixmap
from PySide6.QtSvg import QSvgRenderer
from PySide6.QtWidgets import QAbstractButton, QApplication

from agecam.gui.settings import Theme

ASSET_DIRECTORY = Path(__file__).parents[1] / "assets"
APP_ICON_PATH = ASSET_DIRECTORY / "icon.svg"
BACKDROP_COLOR = "#0d0f12"

# Icons are 16 or 20 logical pixels wide. These sizes are exact at scale factors of 1 and 2.
_ICON_SIZES = (16, 20, 32, 40, 64)
_ICON_NAME_PROPERTY = "iconName"
_THEME_NAME_PROPERTY = "themeName"


@dataclass(frozen=True, kw_only=True)
class ThemeColors:
    """The colors of one theme, as `#rrggbb`. Each field is a placeholder in `style.qss`."""

    window: str
    panel: str
    hover: str
    selection: str
    border: str
    text: str
    muted: str
    disabled: str
    accent: str
    link: str
    success: str
    success_background: str
    warning: str
    warning_background: str
    error_background: str
    error: str = "#d1242f"
    backdrop: str = BACKDROP_COLOR


LIGHT_COLORS = ThemeColors(
    window="#f4f5f7",
    panel="#ffffff",
    hover="#eceff3",
    selection="#e1edfb",
    border="#d7dce2",
    text="#1c2128",
    muted="#5b6572",
    disabled="#a5adb8",
    accent="#0b6bcb",
    link="#0a5fb4",
    success="#116329",
    success_background="#dcf5e3",
    warning="#7a4d00",
    warning_background="#fdf0d0",
    error_background="#fdebec",
)
DARK_COLORS = ThemeColors(
    window="#16191e",
    panel="#1f232a",
    hover="#2b3039",
    selection="#1e3350",
    border="#363c47",
    text="#e8ebef",
    muted="#9ba5b1",
    disabled="#5f6875",
    accent="#2673d6",
    link="#79b8f9",
    success="#7ddc9a",
    success_background="#1b3526",
    warning="#f0c06a",
    warning_background="#3a3019",
    error_background="#3d2024",
)


def get_theme_colors() -> ThemeColors:
    """Return the colors of the theme that was last applied."""
    is_dark = _get_application().property(_THEME_NAME_PROPERTY) == "dark"
    return DARK_COLORS if is_dark else LIGHT_COLORS


def apply_theme(theme: Theme) -> None:
    """Restyle every window of the application, unless the theme is already active."""
    application = _get_application()
    if theme == "system":
        is_dark = application.styleHints().colorScheme() == Qt.ColorScheme.Dark
        theme = "dark" if is_dark else "light"
    if application.property(_THEME_NAME_PROPERTY) == theme:
        return
    application.setProperty(_THEME_NAME_PROPERTY, theme)

    colors = get_theme_colors()
    QDir.setSearchPaths("assets", [str(ASSET_DIRECTORY)])
    style_template = Template((ASSET_DIRECTORY / "style.qss").read_text("utf-8"))
    application.setPalette(_create_palette(colors))
    application.setStyleSheet(style_template.substitute(asdict(colors)))
    for window in application.topLevelWidgets():
        targets: list[QAction | QAbstractButton] = [
            *window.findChildren(QAction),
            *window.findChildren(QAbstractButton),
        ]
        for target in targets:
            if icon_name := target.property(_ICON_NAME_PROPERTY):
                set_icon(target, icon_name)


def set_icon(target: QAction | QAbstractButton, icon_name: str) -> None:
    """Give `target` a Lucide icon, such as `"play"`, that follows changes of theme."""
    target.setProperty(_ICON_NAME_PROPERTY, icon_name)
    target.setIcon(_create_icon(icon_name, get_theme_colors()))


def _get_application() -> QApplication:
    application = QApplication.instance()
    if not isinstance(application, QApplication):
        raise RuntimeError(f"a theme requires a QApplication; got {application!r}")
    return application


def _create_palette(colors: ThemeColors) -> QPalette:
    role = QPalette.ColorRole
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
    color_by_role = {
        **dict.fromkeys(text_roles, colors.text),
        role.Base: colors.panel,
        role.ToolTipBase: colors.panel,
        role.AlternateBase: colors.window,
        role.PlaceholderText: colors.muted,
        role.Highlight: colors.accent,
        role.Accent: colors.accent,
        role.HighlightedText: "white",
        role.Link: colors.link,
    }
    palette = QPalette(QColor(colors.panel), QColor(colors.window))
    for color_role, color in color_by_role.items():
        palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, QColor(colors.disabled))
    return palette


@functools.cache
def _open_icon_archive() -> zipfile.ZipFile:
    return zipfile.ZipFile(str(resources.files("lucide") / "lucide.zip"))


@functools.cache
def _create_icon(icon_name: str, colors: ThemeColors) -> QIcon:
    svg = _open_icon_archive().read(f"{icon_name}.svg")
    icon = QIcon()
    for mode, state, color in (
        (QIcon.Mode.Normal, QIcon.State.Off, colors.muted),
        (QIcon.Mode.Normal, QIcon.State.On, colors.link),
        (QIcon.Mode.Disabled, QIcon.State.Off, colors.disabled),
    ):
        renderer = QSvgRenderer(svg.replace(b"currentColor", color.encode()))
        for size in _ICON_SIZES:
            pixmap = QPixmap(size, size)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                renderer.render(painter)
            icon.addPixmap(pixmap, mode, state)
    return icon
