"""The collection's Export button and its prompts."""

from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import QMenu, QMessageBox, QPushButton

from agecam.gui.dialogs.files import TABLE_FILE_TYPES, prompt_save_path
from agecam.sinks.xmp.naming import SidecarNaming

_NAMING_LABELS: dict[SidecarNaming, str] = {
    "digikam": "digiKam: a.jpg.xmp",
    "lightroom": "Lightroom: a.xmp",
}
_SIDECAR_HELP_TEXT = (
    "A sidecar holds the image's face regions, and keywords for gender and age. The images are not "
    "modified. An existing sidecar keeps everything that other programs have stored in it.\n\n"
    "Choose the file name that your photo manager reads. Lightroom ignores sidecars of JPEG, PNG "
    "and TIFF files; the manual explains how to embed them."
)


class ExportButton(QPushButton):
    """A menu button that asks for the details of a table or sidecar export.

    Attributes:
        default_directory: Where the save dialog starts.
    """

    table_requested = Signal(object)  # a Path that the user has agreed to replace
    sidecars_requested = Signal(str)  # SidecarNaming

    def __init__(self) -> None:
        super().__init__("Export")
        self.default_directory = Path()
        self.setObjectName("primary")
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        menu = QMenu(self)
        self.table_action = menu.addAction("Face table\u2026", self._prompt_table_path)
        self.sidecars_action = menu.addAction("XMP sidecars\u2026", self._prompt_sidecar_naming)
        self.setMenu(menu)

    def _prompt_table_path(self) -> None:
        suggested_path = self.default_directory / "faces.csv"
        if path := prompt_save_path(self, "Export face table", suggested_path, TABLE_FILE_TYPES):
            self.table_requested.emit(path)

    def _prompt_sidecar_naming(self) -> None:
        dialog = QMessageBox(self.window())
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.setWindowTitle("agecam")
        dialog.setText("Write an XMP sidecar next to each image that has a face?")
        dialog.setInformativeText(_SIDECAR_HELP_TEXT)
        for naming, label in _NAMING_LABELS.items():
            button = dialog.addButton(label, QMessageBox.ButtonRole.AcceptRole)
            button.clicked.connect(lambda *_, naming=naming: self.sidecars_requested.emit(naming))
        dialog.addButton(QMessageBox.StandardButton.Cancel)
        dialog.open()
