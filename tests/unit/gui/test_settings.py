"""The window's settings survive an upgrade, a second window and corruption."""

import json

import pytest

from agecam.gui.settings import Settings, get_settings_path
from agecam.utils.redaction import redact_url

SETTINGS_0_1_0 = {
    "model": "tiny",
    "device": "cpu",
    "theme": "dark",
    "camera": "Desk",
    "camera_index": 2,
    "resolution": [640, 480],
    "mirror": False,
    "loop": True,
    "landmarks": True,
    "blur": True,
    "smallest_face": 60,
    "areas": {"camera:2": [0.0, 0.25, 1, 0.5]},
    "recent": ["/a/b.mp4"],
    "folder": "/a",
    "geometry": "AdnQywAD",
}


def write_settings(content):
    get_settings_path().parent.mkdir(parents=True)
    get_settings_path().write_bytes(content)


def test_0_1_0_settings_load_unchanged():
    write_settings(json.dumps(SETTINGS_0_1_0).encode())
    settings, error_message = Settings.load()
    assert settings.model_dump(by_alias=True).items() >= SETTINGS_0_1_0.items()
    assert error_message is None


def test_0_1_0_urls_are_redacted_and_keep_their_area():
    stored_urls = {
        "areas": {"http://***@cam/v?token=***&zone=door": [0, 0, 0.5, 0.5]},
        "recent": ["http://cam/v?psw=hunter2"],
    }
    write_settings(json.dumps(SETTINGS_0_1_0 | stored_urls).encode())
    settings, _ = Settings.load()
    settings.save()
    source_name = redact_url("http://me:x@cam/v?token=abc&zone=door")
    assert settings.get_area(source_name) == (0, 0, 0.5, 0.5)
    assert "hunter2" not in get_settings_path().read_text()


def test_concurrent_windows_merge_settings():
    first, _ = Settings.load()
    second, _ = Settings.load()
    first.theme = "dark"
    first.areas["camera:0"] = [0, 0, 0.5, 1]
    first.add_recent_source("a.mp4")
    second.loop = True
    second.areas["camera:1"] = [0.5, 0, 0.5, 1]
    second.add_recent_source("b.mp4")
    for settings in (first, second, first):
        settings.save()

    merged, _ = Settings.load()

    assert (merged.theme, merged.loop, merged.recent) == ("dark", True, ["b.mp4", "a.mp4"])
    assert merged.areas == first.areas | second.areas


@pytest.mark.parametrize(
    "content", [b"{", b"\xff\x00", b"[1]", b'{"theme": 3, "loop": true}', b'{"areas": {"a": [1]}}']
)
def test_corrupt_settings_fall_back_to_defaults(content):
    write_settings(content)
    settings, error_message = Settings.load()
    assert settings == Settings(loop=b"loop" in content)
    assert "damaged" in error_message
    assert get_settings_path().with_suffix(".damaged").read_bytes() == content
