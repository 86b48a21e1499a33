"""The About dialog: version, credits and licenses."""

from importlib import metadata

from PySide6.QtWidgets import QDialog, QPlainTextEdit, QTabWidget, QWidget

import agecam
from agecam.gui.theme import ASSET_DIRECTORY
from agecam.gui.widgets.factories import create_label, create_vbox

_DISCLAIMER = "Labels are estimates of appearance. Do not use them for decisions about a person."


class AboutDialog(QDialog):
    """Displays the version, the papers and data sets, and the licenses."""

    def __init__(self, parent: QWidget) -> None:
        """Create the dialog."""
        super().__init__(parent)
        self.setWindowTitle("About agecam")
        self.resize(720, 540)
        self.tabs = QTabWidget()
        self.tabs.tabBar().setAccessibleName("Sections")
        credits_text = (ASSET_DIRECTORY / "credits.txt").read_text("utf-8")
        for title, text in (("Credits", credits_text), ("Licenses", _read_licenses())):
            text_view = QPlainTextEdit(text, readOnly=True, tabChangesFocus=True)
            text_view.setAccessibleName(title)
            self.tabs.addTab(text_view, title)
        version_label = create_label(f"agecam {agecam.__version__}", "figure")
        self.setLayout(create_vbox(version_label, create_label(_DISCLAIMER, "muted"), self.tabs))


def _read_licenses() -> str:
    """Return every license in the packaged app, or only agecam's own after a pip install."""
    bundled_path = ASSET_DIRECTORY / "licenses.txt"
    if bundled_path.exists():
        return bundled_path.read_text("utf-8")
    project_license = metadata.distribution("agecam").read_text("licenses/LICENSE") or ""
    return f"Each library was installed with its license. agecam's follows.\n\n{project_license}"
