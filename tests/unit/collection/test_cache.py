"""The result cache, used through a directory scan."""

from contextlib import closing
from dataclasses import replace

import pytest
from PIL import Image

from agecam.collection.cache import ResultCache, get_cache_path
from agecam.collection.entries import AnalyzedFile
from agecam.collection.query import Query
from agecam.core.types import Result
from agecam.gui.collection import scan
from tests.helpers.collection import load_library


@pytest.fixture
def analyzed_names(monkeypatch):
    """The names of the files that scans have passed to the model."""
    names = []
    runner_class = scan.BatchRunner

    def create_runner(config, stop_event):
        names.extend(source.path.name for source in config.sources)
        return runner_class(config, stop_event)

    monkeypatch.setattr(scan, "BatchRunner", create_runner)
    return names


def load_faces(directory):
    entries = Query().sort_entries(load_library(directory)[1])
    return [entry.face and replace(entry.face, box=None) for entry in entries]


def test_only_changed_images_are_analyzed_again(album, analyzed_names):
    first_faces = load_faces(album)
    Image.new("RGB", (64, 64)).save(album / "01.jpg")
    analyzed_names.clear()
    assert load_faces(album) == [*first_faces[:2], None, *first_faces[4:]]
    assert analyzed_names == ["01.jpg"]


def test_corrupt_cache_is_rebuilt(album, analyzed_names):
    get_cache_path().parent.mkdir(parents=True)
    get_cache_path().write_text("not a database " * 100)
    assert load_faces(album) == load_faces(album)
    analyzed_names.clear()
    assert len(load_faces(album)) == 6
    assert analyzed_names == []


def test_least_recently_used_scan_is_evicted():
    file = AnalyzedFile(0, Result("a.jpg", 0, None, "tiny"))
    for index in range(21):
        with closing(ResultCache(f"scan {index}")) as cache:
            cache.put_file(file, "signature")
    with closing(ResultCache("scan 1")) as cache:
        assert cache.get_file("a.jpg", "signature", 0).result == file.result
    with closing(ResultCache("scan 0")) as cache:
        assert cache.get_file("a.jpg", "signature", 0) is None
