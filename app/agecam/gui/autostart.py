"""Start at login. The operating system's entry is the only record of this setting."""

import configparser
import contextlib
import plistlib
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from agecam.core.errors import make_write_error
from agecam.utils.atomic import write_atomically

_ENTRY_NAME = "agecam"


def get_launch_command() -> list[str]:
    """Return the argv that opens the window. Without arguments, it resumes its visit logs."""
    if getattr(sys, "frozen", False):
        return [sys.executable]
    interpreter = Path(sys.executable)
    if sys.platform == "win32":
        interpreter = interpreter.with_name("pythonw.exe")  # It opens no console.
    return [str(interpreter), "-m", "agecam"]


def build_desktop_entry(argv: Sequence[str]) -> bytes:
    """Return a freedesktop.org autostart entry that runs `argv`."""
    # The specification escapes twice: each argument, and then the whole string value.
    escaped_arguments = (re.sub(r'(["`$\\])', r"\\\1", argument) for argument in argv)
    command_line = " ".join(f'"{argument}"' for argument in escaped_arguments)
    exec_value = command_line.replace("\\", "\\\\").replace("%", "%%")
    return f"[Desktop Entry]\nType=Application\nName={_ENTRY_NAME}\nExec={exec_value}\n".encode()


def build_launch_agent(argv: Sequence[str]) -> bytes:
    """Return a launchd property list that runs `argv` at login."""
    return plistlib.dumps(
        {
            "Label": _ENTRY_NAME,
            "ProgramArguments": list(argv),
            "RunAtLoad": True,
            "ProcessType": "Interactive",  # Otherwise launchd throttles CPU and I/O.
        }
    )


def is_desktop_entry_enabled(entry: bytes) -> bool:
    """Return whether a desktop environment would start an autostart entry."""
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(entry.decode(errors="replace"))
        section = parser["Desktop Entry"]
    except configparser.Error, KeyError:
        return False
    return section.get("Hidden") != "true" and section.get("X-GNOME-Autostart-enabled") != "false"


def is_startup_approved(registry_value: bytes | None) -> bool:
    """Interpret a Windows `StartupApproved` value, whose first byte is odd when disabled."""
    return not registry_value or registry_value[0] % 2 == 0


def set_enabled(enabled: bool) -> None:
    """Create or remove the entry. Creating it also reverts a disabling by the system.

    Raises:
        OutputError: The entry cannot be written or removed.
    """
    try:
        if enabled:
            _create_entry()
        else:
            _remove_entry()
    except OSError as error:
        raise make_write_error("The start-at-login entry", error) from error


if sys.platform == "win32":
    import winreg

    _RUN_KEY = r"Software\Microsoft\Windows\CurrentVersion\Run"
    # Task Manager and Settings disable an entry here, and leave its Run value unchanged.
    _APPROVAL_KEY = r"Software\Microsoft\Windows\CurrentVersion\Explorer\StartupApproved\Run"

    def is_enabled() -> bool:
        """Return whether the system will start the app at login."""
        has_entry = bool(_read_registry_value(_RUN_KEY))
        approval = _read_registry_value(_APPROVAL_KEY)
        return has_entry and is_startup_approved(approval if isinstance(approval, bytes) else None)

    def _create_entry() -> None:
        command_line = subprocess.list2cmdline(get_launch_command())
        with winreg.CreateKey(winreg.HKEY_CURRENT_USER, _RUN_KEY) as key:
            winreg.SetValueEx(key, _ENTRY_NAME, 0, winreg.REG_SZ, command_line)
        _delete_registry_value(_APPROVAL_KEY)

    def _remove_entry() -> None:
        _delete_registry_value(_RUN_KEY)
        _delete_registry_value(_APPROVAL_KEY)

    def _read_registry_value(key_path: str) -> object:
        try:
            with winreg.OpenKey(winreg.HKEY_CURRENT_USER, key_path) as key:
                return winreg.QueryValueEx(key, _ENTRY_NAME)[0]
        except OSError:
            return None

    def _delete_registry_value(key_path: str) -> None:
        with (
            contextlib.suppress(FileNotFoundError),
            winreg.OpenKey(winreg.HKEY_CURRENT_USER, key_path, 0, winreg.KEY_SET_VALUE) as key,
        ):
            winreg.DeleteValue(key, _ENTRY_NAME)

else:

    def get_entry_path() -> Path:
        """Return the path of the launch agent (macOS) or the desktop entry (Linux)."""
        if sys.platform == "darwin":
            return Path.home() / "Library" / "LaunchAgents" / f"{_ENTRY_NAME}.plist"
        config_directory = platformdirs.user_config_path("agecam").parent
        return config_directory / "autostart" / f"{_ENTRY_NAME}.desktop"

    def is_enabled() -> bool:
        """Return whether the system will start the app at login."""
        with contextlib.suppress(OSError):
            entry = get_entry_path().read_bytes()
            return sys.platform == "darwin" or is_desktop_entry_enabled(entry)
        return False

    def _create_entry() -> None:
        build_entry = build_launch_agent if sys.platform == "darwin" else build_desktop_entry
        entry_path = get_entry_path()
        entry_path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(entry_path, build_entry(get_launch_command()))

    def _remove_entry() -> None:
        get_entry_path().unlink(missing_ok=True)
