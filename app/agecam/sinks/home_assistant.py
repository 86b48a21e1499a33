"""The MQTT topics of a camera, and its Home Assistant device discovery message."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any, Self

from agecam.analytics.categories import GENDERS

_DISCOVERY_PREFIX = "homeassistant"
_MAX_SLUG_LENGTH = 48


@dataclass(frozen=True)
class CameraTopics:
    """The topics of one camera.

    Attributes:
        device_id: Identifies the camera in Home Assistant. It matches `[a-zA-Z0-9_-]+`.
        availability: `online` while the camera delivers frames, and otherwise `offline`.
        state: The faces in view and today's totals, as JSON.
        visit: One JSON message for each visit that ends.
        discovery: The Home Assistant discovery message.
    """

    device_id: str
    availability: str
    state: str
    visit: str
    discovery: str

    @classmethod
    def from_names(cls, topic_prefix: str, camera_name: str) -> Self:
        """Return the topics below `topic_prefix` for the camera called `camera_name`."""
        camera_id = _make_slug(camera_name)
        device_id = f"{_make_slug(topic_prefix)}_{camera_id}"
        return cls(
            device_id=device_id,
            availability=f"{topic_prefix}/{camera_id}/availability",
            state=f"{topic_prefix}/{camera_id}/state",
            visit=f"{topic_prefix}/{camera_id}/visit",
            discovery=f"{_DISCOVERY_PREFIX}/device/{device_id}/config",
        )


def build_discovery_message(topics: CameraTopics, camera_name: str) -> dict[str, Any]:
    """Return the message that creates one device, with all its entities, in Home Assistant."""
    components = {
        "faces": _build_sensor("Faces in view", "face_count", state_class="measurement"),
        "occupancy": {
            "platform": "binary_sensor",
            "name": "Occupancy",
            "device_class": "occupancy",
            "value_template": "{{ 'ON' if value_json.face_count else 'OFF' }}",
        },
        "visits_today": _build_daily_counter("Visits today", "today.visits"),
        "looked_today": _build_daily_counter("Looked today", "today.looked"),
        "mean_stay_today": _build_sensor(
            "Mean stay today",
            "today.mean_seconds",
            state_class="measurement",
            device_class="duration",
            unit_of_measurement="s",
        ),
        "visit": {
            "platform": "event",
            "name": "Visit",
            "state_topic": topics.visit,
            "event_types": ["left"],
        },
    }
    for gender in GENDERS:
        components[f"{gender}_today"] = _build_daily_counter(
            f"{gender.capitalize()} visits today", f"today.by_gender.{gender}"
        )
    for key, component in components.items():
        component["unique_id"] = f"{topics.device_id}_{key}"
        component.setdefault("state_topic", topics.state)
    return {
        "device": {"identifiers": [topics.device_id], "name": camera_name, "model": "agecam"},
        "origin": {"name": "agecam"},
        "availability_topic": topics.availability,
        "components": components,
    }


def _build_sensor(name: str, state_key: str, **options: str) -> dict[str, Any]:
    value_template = "{{ value_json." + state_key + " }}"
    return {"platform": "sensor", "name": name, "value_template": value_template, **options}


def _build_daily_counter(name: str, state_key: str) -> dict[str, Any]:
    # With this state class, Home Assistant takes the drop to zero at midnight for a new cycle.
    return _build_sensor(
        name, state_key, state_class="total_increasing", unit_of_measurement="visits"
    )


def _make_slug(name: str) -> str:
    """Convert `name` to one topic level. A hash replaces whatever cannot be represented."""
    slug = re.sub(r"[^a-z0-9-]+", "_", name.lower()).strip("_")[:_MAX_SLUG_LENGTH]
    if slug and name.isascii() and len(name) <= _MAX_SLUG_LENGTH:
        return slug
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
    return f"{slug}_{digest}".lstrip("_")
