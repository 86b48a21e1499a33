"""The data behind the review of a video's blur: its faces, doubtful moments and saved choices."""

import bisect
import hashlib
import logging
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
import platformdirs
from pydantic import TypeAdapter, ValidationError

from agecam.annotators.blur import DILATION_SECONDS
from agecam.annotators.blur_planner import BlurPlanner
from agecam.annotators.blur_selection import BlurSelection, SegmentId, TimedBox
from agecam.annotators.track_segments import SplitReason, TrackObservation, TrackSegmenter
from agecam.core.errors import make_write_error
from agecam.core.geometry import FaceBox
from agecam.core.transforms import crop_face
from agecam.core.types import Frame, Result
from agecam.utils.atomic import write_atomically

THUMBNAIL_SIZE = 96
_THUMBNAIL_CROP_SCALE = 1.6
_THUMBNAIL_MIN_GAIN = 1.2  # A thumbnail is replaced only by a view that is this much better.
_EDGE_MARGIN = 1.0  # A face within this many face sizes of an edge may be entering or leaving.

_SELECTION_ADAPTER = TypeAdapter(BlurSelection)

logger = logging.getLogger(__name__)

# "appears" and "disappears" mean away from the frame's edges, where the face may have been
# visible but undetected, and so not blurred.
type MomentReason = Literal["appears", "disappears"] | SplitReason


@dataclass(frozen=True)
class ReviewSegment:
    """A part of a track that the user can keep visible.

    Attributes:
        segment_id: The value for `BlurSelection.kept_segments`.
        start_time: Time of its first frame, in seconds.
        end_time: Time of its last frame, in seconds.
        thumbnail: The best view of the face, unblurred, as uint8 BGR with sides `THUMBNAIL_SIZE`.
            It must stay in memory: no output may contain it.
        thumbnail_quality: The size of the face in that view, in pixels, reduced for yaw.
    """

    segment_id: SegmentId
    start_time: float
    end_time: float
    thumbnail: np.ndarray = field(repr=False, compare=False)
    thumbnail_quality: float = field(repr=False, compare=False)


@dataclass(frozen=True)
class DoubtfulMoment:
    """A frame that the user should check, at `time` seconds, and the face at `box` in it."""

    frame_index: int
    time: float
    track_id: int
    box: FaceBox
    reason: MomentReason


class BlurReview:
    """Collects the analysis of one video file, so that choices can be previewed without another.

    Add every frame from one thread. After that, any thread may call the other methods.

    Attributes:
        results: The result for each frame, without landmarks or pixels.
        doubtful_moments: In order of time.
    """

    def __init__(self) -> None:
        """Start with no frames."""
        self.results: list[Result] = []
        self.doubtful_moments: list[DoubtfulMoment] = []
        self._segmenter = TrackSegmenter()
        self._observations: list[list[TrackObservation]] = []  # Parallel to `results`.
        self._segments: dict[SegmentId, ReviewSegment] = {}
        self._analysis_hash = hashlib.sha256()

    @property
    def segments(self) -> list[ReviewSegment]:
        """All segments, ordered by track and then by time."""
        return [self._segments[segment_id] for segment_id in sorted(self._segments)]

    def add_frame(self, frame: Frame, result: Result) -> None:
        """Add the next frame, with its result from a `for_blurring` analysis, before dilation."""
        if self.results:
            self._add_visibility_changes(self.results[-1], result)
        else:
            self._analysis_hash.update(ascii(result.size_wh).encode())

        faces = tuple(replace(face, landmarks=None) for face in result.faces)
        result = replace(result, faces=faces, pixels=None, stage_ms={})
        observations = self._segmenter.update(result)
        self.results.append(result)
        self._observations.append(observations)
        for observation in observations:
            face = observation.face
            if observation.split_reason:
                self._add_moment(result, face.track, face.box, observation.split_reason)
            self._extend_segment(observation, frame, _get_time(result))
            position = (result.frame, observation.segment_id, face.x, face.y)
            self._analysis_hash.update(ascii(position).encode())

    def plan_frame_regions(self, selection: BlurSelection, frame_index: int) -> tuple[FaceBox, ...]:
        """Return the regions that an export with `selection` blurs in one frame."""
        # Only frames within the dilation radius matter. Twice that covers its rounding tolerance.
        time = _get_time(self.results[frame_index])
        start = bisect.bisect_left(self.results, time - 2 * DILATION_SECONDS, key=_get_time)
        stop = bisect.bisect_right(self.results, time + 2 * DILATION_SECONDS, key=_get_time)
        planner = BlurPlanner[None](selection)
        planned = []
        for index in range(start, stop):
            planned += planner.add_segmented_frame(
                None, self.results[index], self._observations[index]
            )
        planned += planner.flush()
        _, result = planned[frame_index - start]
        return result.blur_regions

    def save_selection(self, selection: BlurSelection) -> None:
        """Store the choices for this video: numbers only, and no image.

        Raises:
            OutputError: The file cannot be written.
        """
        path = self._get_selection_path()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _SELECTION_ADAPTER.dump_json(selection))
        except OSError as error:
            raise make_write_error(path, error) from error

    def load_selection(self) -> BlurSelection:
        """Return the stored choices or, if there are none that can be read, blur every face."""
        return _read_selection(self._get_selection_path())

    def _get_selection_path(self) -> Path:
        """Return a path that depends on the tracks themselves.

        If an edit to the video or an upgrade changes them, earlier choices could refer to other
        people, so they must not be found.
        """
        prefix = _get_file_prefix(self.results[0].source)
        return _get_review_directory() / f"{prefix}-{self._analysis_hash.hexdigest()[:32]}.json"

    def _extend_segment(self, observation: TrackObservation, frame: Frame, time: float) -> None:
        segment_id = observation.segment_id
        if segment_id is None:
            return
        box = observation.face.box
        quality = box.size * box.compute_visible_fraction(*frame.size_wh) * (1 - box.yaw)
        segment = self._segments.get(segment_id)
        if segment and quality <= _THUMBNAIL_MIN_GAIN * segment.thumbnail_quality:
            self._segments[segment_id] = replace(segment, end_time=time)
            return
        thumbnail = crop_face(frame.pixels, box, THUMBNAIL_SIZE, _THUMBNAIL_CROP_SCALE)
        start_time = segment.start_time if segment else time
        self._segments[segment_id] = ReviewSegment(segment_id, start_time, time, thumbnail, quality)

    def _add_visibility_changes(self, previous: Result, current: Result) -> None:
        previous_boxes = {face.track: face.box for face in previous.faces}
        current_boxes = {face.track: face.box for face in current.faces}
        for track_id, box in previous_boxes.items():
            if track_id not in current_boxes and not _is_near_edge(box, previous.size_wh):
                self._add_moment(current, track_id, box, "disappears")
        for track_id, box in current_boxes.items():
            if track_id not in previous_boxes and not _is_near_edge(box, current.size_wh):
                self._add_moment(current, track_id, box, "appears")

    def _add_moment(
        self, result: Result, track_id: int, box: FaceBox, reason: MomentReason
    ) -> None:
        moment = DoubtfulMoment(result.frame, _get_time(result), track_id, box, reason)
        self.doubtful_moments.append(moment)


def load_added_boxes(source_name: str) -> tuple[TimedBox, ...]:
    """Return the boxes that add blur in a video's latest saved review. They need no analysis."""
    paths = _get_review_directory().glob(f"{_get_file_prefix(source_name)}-*.json")
    latest_path = max(paths, key=os.path.getmtime, default=None)
    return _read_selection(latest_path).added_boxes if latest_path else ()


def _get_review_directory() -> Path:
    return platformdirs.user_data_path("agecam", appauthor=False) / "blur-reviews"


def _get_file_prefix(source_name: str) -> str:
    """Identify a video by its file name and size, so that it may be moved."""
    byte_count = os.path.getsize(source_name) if os.path.isfile(source_name) else 0
    return hashlib.sha256(ascii((Path(source_name).name, byte_count)).encode()).hexdigest()[:16]


def _read_selection(path: Path) -> BlurSelection:
    try:
        return _SELECTION_ADAPTER.validate_json(path.read_bytes())
    except FileNotFoundError:
        pass
    except (OSError, ValidationError) as error:
        logger.warning("The blur review in %s cannot be read: %s", path, error)
    return BlurSelection()


def _get_time(result: Result) -> float:
    return result.time or 0.0


def _is_near_edge(box: FaceBox, size_wh: tuple[int, int]) -> bool:
    width, height = size_wh
    return min(box.x, box.y, width - box.x, height - box.y) < _EDGE_MARGIN * box.size
