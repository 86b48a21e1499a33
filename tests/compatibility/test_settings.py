"""Settings files that earlier releases wrote open unchanged."""

import json
import shutil

import pytest

from agecam.gui.settings import Settings, get_settings_path
from tests.helpers.environment import DATA_DIRECTORY


def install_settings_file(release):
    get_settings_path().parent.mkdir(parents=True)
    shutil.copy(DATA_DIRECTORY / release / "settings.json", get_settings_path())
    return json.loads(get_settings_path().read_bytes())


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_stored_values_survive_load_and_save(release):
    expected_values = install_settings_file(release)
    settings, warning = Settings.load()
    assert warning is None
    assert settings.save() is None

    saved_values = json.loads(get_settings_path().read_bytes())
    for source_name, expected_log in expected_values.pop("logs", {}).items():
        assert saved_values["logs"][source_name].items() >= expected_log.items()
    assert saved_values.items() >= expected_values.items()


def test_stored_keys_map_to_renamed_fields():
    install_settings_file("0.2.0")
    settings, _ = Settings.load()
    assert settings.include_videos
    assert settings.min_face_size == 40
    assert settings.last_directory == "/srv/shop"
