"""Convert per-frame results into visits: one for each continuous appearance of a face."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from agecam.core.geometry import match_greedily
from agecam.core.types import Face, Gender, Result
from agecam.tracking.config import LOST_TRACK_TIMEOUT_SECONDS
from agecam.utils.tables import Cell

# A shorter appearance is more often a false detection than a person.
MIN_VISIT_SECONDS = 0.5
MIN_VISIT_FRAMES = 3
# The largest `FaceBox.yaw` and `FaceBox.pitch` (16 degrees) that face the camera.
# docs/guide/audience.md gives their accuracy.
MAX_FACING_YAW = 0.45
MAX_FACING_PITCH = 0.28
# A shorter total time facing the camera may be a head that is only turning past it.
MIN_ATTENTION_SECONDS = 1.0

_MAX_LIVE_FRAME_SECONDS = 1.0  # A longer interval is a stall, during which nothing is visible.
_MAX_SEEK_DISTANCE = 3.0  # In face sizes: how far a face may move in a skipped part of a video.

# The columns of release 0.1.0. A log that has only these is migrated when it is appended to.
REQUIRED_VISIT_COLUMNS = (
    *("source", "track", "start", "end", "seconds"),
    *("gender", "p_female", "age", "age_low", "age_high"),
    *("model", "started_at"),
)
VISIT_COLUMNS = (*REQUIRED_VISIT_COLUMNS, "seen_seconds", "looked_seconds")

VisitEventKind = Literal["entered", "settled", "left"]


@dataclass(frozen=True, slots=True)
class Visit:
    """One continuous appearance of a face, with the label of its last frame.

    Attributes:
        source: The name of the camera, stream or video.
        track: The track id at the start of the visit.
        start: The time of the first frame, in seconds into the source.
        end: The time of the last frame.
        seconds: The time from `start` to `end`.
        gender: The apparent gender.
        p_female: The calibrated probability that the face appears female.
        age: The median apparent age, in years.
        age_low: The lower bound of the 80% age interval.
        age_high: The upper bound of the 80% age interval.
        model: The id of the model that produced the label.
        started_at: The wall-clock time of the first frame, or None for a video file.
        seen_seconds: The part of `seconds` in which the face was visible.
        looked_seconds: The part of `seen_seconds` in which it faced the camera.
    """

    source: str
    track: int
    start: float
    end: float
    seconds: float
    gender: Gender
    p_female: float
    age: int
    age_low: int
    age_high: int
    model: str
    started_at: datetime | None
    seen_seconds: float
    looked_seconds: float

    def to_dict(self) -> dict[str, Cell]:
        """Return the visit's log row as JSON-serializable values, with `started_at` in ISO 8601."""
        row = {name: getattr(self, name) for name in VISIT_COLUMNS}
        if self.started_at:
            row["started_at"] = self.started_at.isoformat(timespec="seconds")
        return row

    def to_row(self) -> list[Cell]:
        """Return the visit's cells in the order of `VISIT_COLUMNS`."""
        return list(self.to_dict().values())


@dataclass(frozen=True)
class VisitEvent:
    """A visit has started, its label has settled, or it has ended.

    Attributes:
        kind: The type of the event.
        visit: The state of the visit at the time of the event.
        box_xywh: The last box of the face, in pixels.
        size_wh: The size of the frame, in pixels.
    """

    kind: VisitEventKind
    visit: Visit
    box_xywh: tuple[int, int, int, int]
    size_wh: tuple[int, int]

    def to_dict(self) -> dict[str, Cell]:
        """Return the event as `--events` prints it."""
        box = dict(zip(("x", "y", "width", "height"), self.box_xywh, strict=True))
        frame_size = dict(zip(("frame_width", "frame_height"), self.size_wh, strict=True))
        return {"event": self.kind, **self.visit.to_dict(), **box, **frame_size}


def is_facing_camera(face: Face) -> bool:
    """Return whether the head is turned toward the camera, and is not bowed."""
    return face.box.yaw <= MAX_FACING_YAW and face.box.pitch <= MAX_FACING_PITCH


class _ActiveVisit:
    """The mutable state of a visit in progress."""

    def __init__(self, result: Result, face: Face) -> None:
        self.face = face
        self.deadline = 0.0  # The visit ends if its face has not reappeared by this time.
        self.has_entered = False
        self.last_frame_seconds = 0.0  # The duration of the last frame that showed the face.
        self._track_id = face.track
        self._first_result = result
        self._last_result = result
        self._has_settled = False
        self._frame_count = 0
        self._seen_seconds = 0.0
        self._looked_seconds = 0.0

    def update(self, result: Result, face: Face) -> list[VisitEvent]:
        """Record a frame that shows the face, and return the events that it causes."""
        # A frame's duration counts only once the face reappears: a visit ends at its last frame.
        self._seen_seconds += self.last_frame_seconds
        if is_facing_camera(self.face):
            self._looked_seconds += self.last_frame_seconds
        self.last_frame_seconds = 0.0
        self.face = face
        timeout_seconds = result.track_timeout or LOST_TRACK_TIMEOUT_SECONDS
        self.deadline = (result.time or 0.0) + timeout_seconds
        self._last_result = result
        self._frame_count += 1

        events = []
        is_long_enough = (
            self._seen_seconds >= MIN_VISIT_SECONDS and self._frame_count >= MIN_VISIT_FRAMES
        )
        if is_long_enough and not self.has_entered:
            self.has_entered = True
            events.append(self.make_event("entered"))
        if self.has_entered and face.settled and not self._has_settled:
            self._has_settled = True
            events.append(self.make_event("settled"))
        return events

    def has_compatible_label(self, face: Face) -> bool:
        """Return whether `face` could be the same person, by gender and age interval."""
        genders_conflict = {face.gender, self.face.gender} == {"female", "male"}
        ages_overlap = face.age_low <= self.face.age_high and self.face.age_low <= face.age_high
        return ages_overlap and not genders_conflict

    def make_event(self, kind: VisitEventKind) -> VisitEvent:
        """Return an event with the current state."""
        box_xywh = (self.face.x, self.face.y, self.face.width, self.face.height)
        return VisitEvent(kind, self.to_visit(), box_xywh, self._last_result.size_wh)

    def to_visit(self) -> Visit:
        """Return an immutable copy of the current state."""
        start = round(self._first_result.time or 0.0, 3)
        end = round(self._last_result.time or 0.0, 3)
        seconds = round(end - start, 3)
        return Visit(
            source=self._first_result.source,
            track=self._track_id,
            start=start,
            end=end,
            seconds=seconds,
            gender=self.face.gender,
            p_female=round(self.face.p_female, 4),
            age=self.face.age,
            age_low=self.face.age_low,
            age_high=self.face.age_high,
            model=self._last_result.model,
            started_at=self._first_result.clock,
            seen_seconds=min(round(self._seen_seconds, 3), seconds),
            looked_seconds=min(round(self._looked_seconds, 3), seconds),
        )


class VisitCounter:
    """Turns a sequence of results into visit events. Not thread-safe."""

    def __init__(self) -> None:
        """Create a counter without visits."""
        self._visits_by_track: dict[int, _ActiveVisit] = {}
        self._visible_visits: list[_ActiveVisit] = []
        self._pre_seek_tracks: set[int] = set()  # Active at the last seek, and not seen since.
        self._source = ""
        self._time = 0.0

    def update(self, result: Result) -> list[VisitEvent]:
        """Process the next frame and return its events. Still images and errors have none."""
        if result.time is None or result.error:
            return []
        events = []
        if result.source != self._source or result.time < self._time:
            events += self.finish()

        frame_seconds = result.time - self._time
        if result.clock:
            frame_seconds = min(frame_seconds, _MAX_LIVE_FRAME_SECONDS)
        for visit in self._visible_visits:
            visit.last_frame_seconds = frame_seconds
        self._source = result.source
        self._time = result.time

        events += self._end_visits(self._find_expired_tracks())
        if self._pre_seek_tracks:
            self._match_after_seek(result.faces)

        self._visible_visits = []
        for face in result.faces:
            if face.track not in self._visits_by_track:
                self._visits_by_track[face.track] = _ActiveVisit(result, face)
            visit = self._visits_by_track[face.track]
            events += visit.update(result, face)
            self._visible_visits.append(visit)
        return events

    def skip_to(self, time: float) -> None:
        """Announce a forward seek to `time` seconds.

        The tracker assigns new ids after a seek, so visits continue by position and label.
        """
        for visit in self._visits_by_track.values():
            visit.deadline += time - self._time
        self._time = time
        self._visible_visits = []
        self._pre_seek_tracks = set(self._visits_by_track)

    def get_active_visits(self) -> list[Visit]:
        """Return the current state of the visits in progress."""
        return [visit.to_visit() for visit in self._visits_by_track.values() if visit.has_entered]

    def finish(self) -> list[VisitEvent]:
        """End every visit at the last frame that showed its face."""
        return self._end_visits(list(self._visits_by_track))

    def _find_expired_tracks(self) -> list[int]:
        visits = self._visits_by_track
        return [track_id for track_id, visit in visits.items() if self._time > visit.deadline]

    def _match_after_seek(self, faces: tuple[Face, ...]) -> None:
        """Continue the visits from before a seek on the new tracks of the same faces."""
        self._pre_seek_tracks -= {face.track for face in faces}
        candidates = []
        for face in faces:
            # A new track's first label is noisy, so it may match until it becomes a visit itself.
            new_visit = self._visits_by_track.get(face.track)
            if new_visit and new_visit.has_entered:
                continue
            for track_id in self._pre_seek_tracks:
                visit = self._visits_by_track[track_id]
                distance = face.box.compute_distance(visit.face.box)
                if distance <= _MAX_SEEK_DISTANCE and visit.has_compatible_label(face):
                    candidates.append((distance, track_id, face.track))

        for old_track_id, new_track_id in match_greedily(candidates).items():
            self._pre_seek_tracks.remove(old_track_id)
            self._visits_by_track[new_track_id] = self._visits_by_track.pop(old_track_id)

    def _end_visits(self, track_ids: list[int]) -> list[VisitEvent]:
        self._pre_seek_tracks.difference_update(track_ids)
        visits = [self._visits_by_track.pop(track_id) for track_id in track_ids]
        return [visit.make_event("left") for visit in visits if visit.has_entered]
