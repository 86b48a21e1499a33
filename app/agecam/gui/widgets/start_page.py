"""The page that the window displays while no source is open."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QLabel, QWidget

from agecam.gui.theme import APP_ICON_PATH, set_icon
from agecam.gui.widgets.factories import create_button, create_hbox, create_label, create_vbox
from agecam.gui.widgets.source_menu import SourceMenu

_LOGO_SIZE = 96


class StartPage(QWidget):
    """The logo, and one button for each type of source."""

    def __init__(self, source_menu: SourceMenu) -> None:
        """Create buttons that run the commands of `source_menu`."""
        super().__init__()
        logo = QLabel()
        logo.setPixmap(QIcon(str(APP_ICON_PATH)).pixmap(_LOGO_SIZE))
        header_labels = (
            logo,
            create_label("agecam", "title"),
            create_label("Apparent gender and age for every face, live."),
        )
        footer_labels = (
            create_label("Or drop a video, an image or a directory here.", "muted"),
            create_label("Analysis runs on this computer, and nobody is identified.", "muted"),
        )
        for label in (*header_labels, *footer_labels):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)

        self.demo_button = create_button("Play demo", source_menu.open_demo, primary=True)
        source_row = create_hbox(None)
        for text, icon_name, on_click in (
            ("Camera", "webcam", source_menu.prompt_camera),
            ("File\u2026", "file-image", source_menu.prompt_file),
            ("Directory\u2026", "folder-open", source_menu.prompt_directory),
            ("Stream\u2026", "cctv", source_menu.prompt_stream_url),
        ):
            button = create_button(text, on_click)
            set_icon(button, icon_name)
            source_row.addWidget(button)
        source_row.addStretch()
        source_row.setContentsMargins(0, 6, 0, 16)
        demo_row = create_hbox(None, self.demo_button, None)
        demo_row.setContentsMargins(0, 18, 0, 0)

        layout = create_vbox(None, *header_labels, demo_row, source_row, *footer_labels, None)
        layout.setSpacing(8)
        self.setLayout(layout)
