"""Check whether the window can open, before Qt aborts with a misleading message."""

import ctypes
import importlib
import os
import sys

# The Debian package of each library. Qt's own message names xcb-cursor, whichever is missing.
_X11_PACKAGE_BY_LIBRARY = {
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def get_gui_unavailable_reason() -> str | None:
    """Return why the window cannot open and how to fix that, or None if it can."""
    has_other_platform = os.getenv("QT_QPA_PLATFORM") or os.getenv("WAYLAND_DISPLAY")
    if sys.platform == "linux" and not has_other_platform:
        if not os.getenv("DISPLAY"):
            return "There is no display for the window. Without one, use `agecam analyze`."
        if missing_packages := _list_missing_x11_packages():
            package_names = " ".join(missing_packages)
            return f"The window needs system libraries: sudo apt install {package_names}"
    try:
        importlib.import_module("PySide6.QtWidgets")
    except ImportError as error:
        return f"Qt cannot be loaded ({error}). Install the system libraries that the README names."
    return None


def _list_missing_x11_packages() -> list[str]:
    missing_packages = []
    for library, package in _X11_PACKAGE_BY_LIBRARY.items():
        try:
            ctypes.CDLL(library)
        except OSError:
            missing_packages.append(package)
    return missing_packages
