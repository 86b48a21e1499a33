"""Keyboard commands of the collection editor."""

from typing import override

from PySide6.QtCore import QEvent, QObject, Qt, Signal
from PySide6.QtGui import QKeyEvent, QKeySequence

_COMMANDS_BY_KEY: dict[int, str] = {
    Qt.Key.Key_F: "female",
    Qt.Key.Key_M: "male",
    Qt.Key.Key_U: "uncertain",
    Qt.Key.Key_C: "confirm",
    Qt.Key.Key_X: "not_a_face",
    Qt.Key.Key_Delete: "not_a_face",
    Qt.Key.Key_R: "reset",
    Qt.Key.Key_G: "switch_view",
    Qt.Key.Key_O: "open",
    Qt.Key.Key_Left: "previous",
    Qt.Key.Key_Right: "next",
    Qt.Key.Key_Return: "next",
    Qt.Key.Key_Enter: "next",
}
_AUTO_REPEAT_COMMANDS = ("previous", "next", "undo", "redo")

_Modifier = Qt.KeyboardModifier
_CONTROL_SHIFT = _Modifier.ControlModifier | _Modifier.ShiftModifier
_SHORTCUT_MODIFIERS = _Modifier.ControlModifier | _Modifier.AltModifier | _Modifier.MetaModifier


class KeyFilter(QObject):
    """An event filter that turns keys into commands, overriding the window's shortcuts."""

    command_triggered = Signal(str)
    digit_typed = Signal(int, object)  # the digit, and the event's timestamp in milliseconds

    @override
    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Consume the events of command keys and digits."""
        if not isinstance(event, QKeyEvent):
            return False
        command = _get_command(event)
        if not command:
            return False
        is_press = event.type() == QEvent.Type.KeyPress
        if is_press and (command in _AUTO_REPEAT_COMMANDS or not event.isAutoRepeat()):
            if command.isdecimal():
                self.digit_typed.emit(int(command), event.timestamp())
            else:
                self.command_triggered.emit(command)
        event.accept()  # Accepting a ShortcutOverride event suppresses the window's shortcut.
        return True


def _get_command(event: QKeyEvent) -> str:
    """Return a command name, a digit, or "" if the editor does not handle the key."""
    modifiers = event.modifiers()
    if event.matches(QKeySequence.StandardKey.Undo):
        return "undo"
    is_control_shift_z = modifiers == _CONTROL_SHIFT and event.key() == Qt.Key.Key_Z
    if event.matches(QKeySequence.StandardKey.Redo) or is_control_shift_z:
        return "redo"
    if modifiers & _SHORTCUT_MODIFIERS:
        return ""
    if len(event.text()) == 1 and event.text().isdecimal():  # Some layouts need Shift for digits.
        return event.text()
    if modifiers & _Modifier.ShiftModifier and event.key() in (Qt.Key.Key_Left, Qt.Key.Key_Right):
        return ""  # The view extends the selection.
    return _COMMANDS_BY_KEY.get(event.key(), "")
