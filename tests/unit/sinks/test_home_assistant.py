"""Topic names."""

import re

from agecam.sinks.home_assistant import CameraTopics


def test_device_ids_are_valid_and_distinct():
    names = ["Door", "camera:0", "入口", "出口", "Café", "Cafè", "+/#", "x" * 60, "x" * 61]
    topics = [CameraTopics.from_names("shop/1", name) for name in names]
    assert topics[0].state == "shop/1/door/state"
    assert len({camera_topics.device_id for camera_topics in topics}) == len(names)
    for camera_topics in topics:
        assert re.fullmatch(r"homeassistant/device/[a-zA-Z0-9_-]+/config", camera_topics.discovery)
        assert re.fullmatch(r"shop/1/[a-z0-9_-]+/state", camera_topics.state)
