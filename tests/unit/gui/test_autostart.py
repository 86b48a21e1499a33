"""Tests for the start-at-login entries."""

import plistlib

import pytest

from agecam.gui import autostart
from tests.helpers.environment import linux_only


@linux_only
@pytest.mark.parametrize("disabling_line", ["Hidden=true", "X-GNOME-Autostart-enabled=false"])
def test_entry_disabled_by_desktop_can_be_enabled_again(disabling_line):
    autostart.set_enabled(True)
    assert autostart.is_enabled()
    with autostart.get_entry_path().open("a") as entry_file:
        entry_file.write(f"{disabling_line}\n")
    assert not autostart.is_enabled()

    autostart.set_enabled(True)
    assert autostart.is_enabled()
    autostart.set_enabled(False)
    assert not autostart.get_entry_path().exists()


@pytest.mark.parametrize(
    ("entry", "expected"),
    [(b"[Desktop Entry]\nHidden=false\nName[fr]=100%\n", True), (b"", False), (b"\xff", False)],
)
def test_desktop_entry_parsing(entry, expected):
    assert autostart.is_desktop_entry_enabled(entry) == expected


@pytest.mark.parametrize(("first_byte", "expected"), [(2, True), (3, False), (6, True), (7, False)])
def test_windows_approval_value(first_byte, expected):
    assert autostart.is_startup_approved(bytes([first_byte]) + bytes(11)) == expected


def test_launch_agent_is_not_throttled():
    assert plistlib.loads(autostart.build_launch_agent(["agecam"]))["ProcessType"] == "Interactive"
