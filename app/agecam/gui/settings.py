"""Persistent window settings, stored as one JSON file that several windows can share."""

import contextlib
import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import platformdirs
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, field_validator

from agecam.analytics.zones import FULL_FRAME_XYWH
from agecam.annotators.overlay import OverlayStyle
from agecam.annotators.renderer import RenderOptions
from agecam.inference.registry import DEFAULT_MODEL
from agecam.inference.runtime import DEVICES
from agecam.sources.cameras import DEFAULT_RESOLUTION, RESOLUTIONS
from agecam.utils.atomic import write_atomically
from agecam.utils.locks import acquire_lock
from agecam.utils.redaction import redact_url, strip_redaction_tag

Theme = Literal["system", "light", "dark"]
# x, y, width and height, as fractions of the frame.
StoredArea = Annotated[list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=4, max_length=4)]

THEMES: tuple[Theme, ...] = get_args(Theme)
MAX_RECENT_SOURCES = 8

# Fields keyed by source name. Concurrent windows merge these entry by entry.
_PER_SOURCE_FIELDS = ("areas", "logs", "source_geometries")

logger = logging.getLogger(__name__)


def get_settings_path() -> Path:
    """Return the path of the settings file, which may not exist yet."""
    return platformdirs.user_config_path("agecam", appauthor=False) / "settings.json"


class VisitLogSettings(BaseModel, strict=True, frozen=True):
    """A visit log that resumes whenever its source is opened, until the user stops it.

    Attributes:
        path: Absolute path of the log file.
        name: The user's name for the source.
        camera: Device name, if the source is a camera.
        full_screen: Whether the window is restored in full screen.
        model: Id or path of the model that writes this log. Empty if unknown.
    """

    path: str
    name: str = ""
    camera: str = ""
    full_screen: bool = False
    model: str = ""


class Settings(BaseModel):
    """The user's preferences and history. An alias is the key in the settings file."""

    model_config = ConfigDict(strict=True, validate_by_name=True, serialize_by_alias=True)

    model: str = DEFAULT_MODEL
    device: Annotated[str, Field(pattern=f"^({'|'.join(DEVICES)})$")] = "auto"
    compared_models: list[str] = []

    # The camera is stored by name, because indices change when other cameras are connected.
    camera: str = ""
    camera_index: int = 0  # Distinguishes cameras that have the same name.
    resolution: list[int] = list(DEFAULT_RESOLUTION)
    mirror: bool = True
    loop: bool = False
    include_videos: Annotated[bool, Field(alias="folder_videos")] = False

    theme: Theme = "system"
    box_style: Literal["rounded", "corners"] = "rounded"
    show_age_range: bool = True
    show_fps_overlay: bool = False
    landmarks: bool = False
    blur: bool = False
    label_blurred: bool = False

    min_face_size: Annotated[int, Field(alias="smallest_face", ge=0, le=2000)] = 0
    opening_hours: str = ""
    areas: dict[str, StoredArea] = {}
    logs: dict[str, VisitLogSettings] = {}
    server_address: str = "8765"  # [HOST:]PORT, as for --serve.
    serve_video: bool = False  # As --serve-video.

    recent: list[str] = []
    last_directory: Annotated[str, Field(alias="folder")] = ""
    geometry: str = ""  # QWidget.saveGeometry() in Base64.
    source_geometries: dict[str, str] = {}  # The same, for each source that has a visit log.

    # The values at the last load or save. `save` writes only the differences from these.
    _baseline: dict[str, Any] = PrivateAttr()

    def model_post_init(self, _context: object) -> None:
        """Record the initial values as the baseline for `save`."""
        self._baseline = self.model_dump()

    @field_validator("resolution")
    @classmethod
    def _validate_resolution(cls, size_wh: list[int]) -> list[int]:
        if tuple(size_wh) not in RESOLUTIONS:
            raise ValueError(f"resolution must be one of {RESOLUTIONS}; got {size_wh}")
        return size_wh

    # Files written by 0.1.0 can contain URLs with credentials, so both are redacted on load.
    @field_validator("recent")
    @classmethod
    def _redact_recent_sources(cls, source_names: list[str]) -> list[str]:
        return [_redact_source_name(name) for name in source_names]

    @field_validator("areas")
    @classmethod
    def _redact_area_keys(cls, areas: dict[str, StoredArea]) -> dict[str, StoredArea]:
        return {_redact_source_name(name): area for name, area in areas.items()}

    @property
    def draws_labels(self) -> bool:
        """Whether to draw boxes and labels."""
        return self.label_blurred or not self.blur

    @property
    def draws_landmarks(self) -> bool:
        """Whether to draw the face mesh, which would reveal the shape of a blurred face."""
        return self.landmarks and not self.blur

    def add_recent_source(self, source_name: str) -> None:
        """Move or insert `source_name` at the start of the recent sources."""
        other_names = [name for name in self.recent if name != source_name]
        self.recent = [source_name, *other_names][:MAX_RECENT_SOURCES]

    @property
    def overlay_style(self) -> OverlayStyle:
        """The style of the boxes and labels."""
        return OverlayStyle(self.box_style, self.show_age_range, self.draws_landmarks)

    @property
    def render_options(self) -> RenderOptions:
        """How snapshots, recordings and the HTTP server render a frame."""
        return RenderOptions(self.overlay_style if self.draws_labels else None, self.blur)

    def get_area(self, source_name: str) -> tuple[float, float, float, float]:
        """Return the counting area of a source as x, y, width, height in frame fractions."""
        area = self.areas.get(source_name) or self.areas.get(strip_redaction_tag(source_name))
        x, y, width, height = area or FULL_FRAME_XYWH
        return x, y, width, height

    def find_log_key(self, source_name: str, camera_name: str = "") -> str | None:
        """Return the key in `logs` that belongs to a source, or None.

        Args:
            source_name: The source's current name, such as `camera:0`.
            camera_name: The device name of a camera. It takes precedence over the index.
        """
        if log := self.logs.get(source_name):
            is_other_camera = camera_name and log.camera and log.camera != camera_name
            if not is_other_camera:
                return source_name
        if not camera_name:
            return None
        return next((key for key, log in self.logs.items() if log.camera == camera_name), None)

    def save(self) -> str | None:
        """Merge this instance's changes into the file, so that windows do not undo each other.

        Returns:
            None on success, or an error message. After an error the file is unchanged, and the
            next call writes the pending changes.
        """
        path = get_settings_path()
        current_values = self.model_dump()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.with_suffix(".lock").open("a") as lock_file:
                acquire_lock(lock_file, wait=True)
                stored_settings, _ = self.load()
                stored_values = stored_settings.model_dump()
                _write_json(path, _merge_changes(self._baseline, current_values, stored_values))
        except OSError as error:
            error_message = f"Cannot save the settings to {path}: {error.strerror}."
            logger.warning("%s", error_message)
            return error_message
        self._baseline = current_values
        return None

    @classmethod
    def load(cls) -> tuple[Self, str | None]:
        """Read the settings file. Invalid values revert to their defaults.

        Returns:
            The settings, and a warning if the file was invalid. The original of an invalid file
            is kept with the suffix `.damaged`.
        """
        path = get_settings_path()
        valid_values = {}
        try:
            stored_values = dict(json.loads(path.read_bytes()))
            return cls.model_validate(stored_values), None
        except FileNotFoundError, NotADirectoryError:
            return cls(), None
        except ValidationError as error:
            invalid_keys = {details["loc"][0] for details in error.errors()}
            valid_values = {key: stored_values[key] for key in stored_values.keys() - invalid_keys}
        except OSError, ValueError, TypeError:
            pass

        backup_path = path.with_suffix(".damaged")
        with contextlib.suppress(OSError):
            # Copy before replacing: on a full disk, the original stays the only complete version.
            write_atomically(backup_path, path.read_bytes())
            _write_json(path, valid_values)
        warning = (
            "Some settings were damaged and were reset to their defaults. "
            f"The previous file is {backup_path}."
        )
        return cls.model_validate(valid_values), warning


def _redact_source_name(source_name: str) -> str:
    return redact_url(source_name) if "://" in source_name else source_name


def _write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_atomically(path, json.dumps(values, indent=2).encode())


def _merge_changes(
    baseline: Mapping[str, Any], current: Mapping[str, Any], stored: Mapping[str, Any]
) -> dict[str, Any]:
    """Apply the changes from `baseline` to `current` on top of `stored` (a three-way merge)."""
    merged = _merge_mapping(baseline, current, stored)
    for field in _PER_SOURCE_FIELDS:
        merged[field] = _merge_mapping(baseline[field], current[field], stored[field])
    if current["recent"] and current["recent"] != baseline["recent"]:
        added_by_others = [name for name in stored["recent"] if name not in baseline["recent"]]
        newest_first = [current["recent"][0], *added_by_others, *current["recent"]]
        merged["recent"] = list(dict.fromkeys(newest_first))[:MAX_RECENT_SOURCES]
    return merged


def _merge_mapping(
    baseline: Mapping[str, Any], current: Mapping[str, Any], stored: Mapping[str, Any]
) -> dict[str, Any]:
    deleted_keys = baseline.keys() - current.keys()
    retained = {key: value for key, value in stored.items() if key not in deleted_keys}
    changed = {key: value for key, value in current.items() if value != baseline.get(key)}
    return retained | changed
