"""Listing, resolving and adding models."""

import shutil

import pytest

import agecam
from agecam.inference import registry
from tests.helpers.scenes import make_two_face_frame


def install_large_model(source_path):
    """Install `source_path` as both files of a built mga-large."""
    path = registry.get_user_model_directory() / "mga-large.onnx"
    path.parent.mkdir(parents=True)
    shutil.copy(source_path, path)
    shutil.copy(source_path, path.with_suffix(".int8"))
    return path


def test_added_model_gets_unused_id():
    bundled_path = registry.resolve_model_path("tiny")
    assert registry.add_model(bundled_path).id == "tiny-2"
    assert registry.add_model(bundled_path).id == "tiny-3"
    assert registry.resolve_model_path("tiny") == bundled_path
    assert agecam.Pipeline("tiny-2").process(make_two_face_frame()).model == "tiny-2"


def test_invalid_file_does_not_hide_other_models():
    expected = registry.list_models()
    directory = registry.get_user_model_directory()
    directory.mkdir(parents=True)
    (directory / "bad.onnx").write_bytes(b"x")
    assert registry.list_models() == expected


def test_unknown_model_error_lists_ids():
    with pytest.raises(agecam.ModelError, match=r"'huge'.*mga-mobile.*tiny"):
        registry.resolve_model_path("huge")


def test_outdated_build_warns_once_and_is_offered_for_download(run_cli, video_path):
    install_large_model(registry.resolve_model_path("tiny"))
    result = run_cli("analyze", video_path, "--model", "mga-large")
    assert result.exit_code == 0
    assert result.stderr.count("`agecam models --get mga-large`") == 1
    assert [model.id for model in registry.list_downloadable_models()] == ["mga-large"]
    assert "outdated" in run_cli("models").stdout


def test_current_build_is_not_outdated(run_cli, caplog):
    path = install_large_model(registry.list_partial_model_paths()["mga-large"])
    assert registry.resolve_model_path("mga-large") == path
    assert not caplog.records
    assert not registry.list_downloadable_models()
    assert run_cli("models", "--get", "mga-large").exit_code == 0
