"""Classify tracked faces, on a background thread if the model would delay a live source."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter
from typing import NamedTuple

import numpy as np

from agecam.classification.aggregation import MIN_INFERENCE_INTERVAL, PredictionAggregator
from agecam.classification.alignment import LandmarkCache, TrackAligner
from agecam.classification.classifier import FaceClassifier
from agecam.classification.landmarks import Landmarks
from agecam.classification.prediction import Prediction
from agecam.core.geometry import FaceBox
from agecam.core.types import Label
from agecam.detection.detector import FaceDetector
from agecam.tracking.tracker import TrackedFrame
from agecam.utils.timing import StageTimer

# On a live source, a model that takes more milliseconds per face runs in the background.
_MAX_FOREGROUND_MS = 15
# Gain of the moving average of that time, so that one slow call does not change the mode.
_LATENCY_GAIN = 0.25
# Labeled tracks are classified again only while a frame has fewer faces to classify than this.
# The others wait for their next detection, which spreads a crowd's work over several frames.
_MAX_FACES_PER_FRAME = 2
# Frames share a call of the model until it has this many faces. On CUDA each call has a fixed cost.
# On the CPU, one call per frame gives exactly the results of processing frame by frame.
_MIN_FACES_PER_CALL = {"cpu": 1, "cuda": 16}
_WORKER_COUNT = 2


@dataclass(slots=True)
class LabeledFrame:
    """The labels of the visible tracks in one frame.

    Attributes:
        tracked: The frame and its tracks.
        stage_ms: Milliseconds spent on the frame so far, by stage.
        labels: By track ID. A track whose first prediction is still running is absent.
        settled_track_ids: The tracks whose label is stable.
        background_ms: Duration of the background inference that ended since the previous frame.
    """

    tracked: TrackedFrame
    stage_ms: dict[str, float]
    labels: dict[int, Label] = field(default_factory=dict)
    settled_track_ids: set[int] = field(default_factory=set)
    background_ms: float = 0.0


class _Request(NamedTuple):
    """One face to classify, and the aggregator that receives the prediction."""

    image: np.ndarray
    aligned_box: FaceBox
    landmarks: Landmarks
    is_mirrored: bool
    aggregator: PredictionAggregator
    tracked_box: FaceBox
    timestamp: float


class _FramePlan(NamedTuple):
    frame: LabeledFrame
    aggregators: dict[int, PredictionAggregator]
    requests: list[_Request]


class _BackgroundJob(NamedTuple):
    future: Future[list[tuple[Prediction, float]]]
    request: _Request


class TrackClassifier:
    """Maintains one model's labels for the tracks of one video. Call it from one thread.

    Args:
        classifier: The model.
        detector: Aligns the tracked boxes.
        every_frame: Whether to classify every unoccluded detection, ignoring the intervals.
    """

    def __init__(
        self, classifier: FaceClassifier, detector: FaceDetector, every_frame: bool = False
    ) -> None:
        self._model = classifier.model
        self._runtime = classifier.runtime
        self._every_frame = every_frame
        self._aligner = TrackAligner(detector)
        self._landmark_cache = LandmarkCache(classifier.landmark_model)
        self._aggregators: dict[int, PredictionAggregator] = {}
        self._ms_per_face = 1000 * classifier.model.warmup_seconds
        # The executor starts its threads on first use.
        self._executor = ThreadPoolExecutor(_WORKER_COUNT, "classifier")
        self._job: _BackgroundJob | None = None

    def label_frames(self, frames: Sequence[TrackedFrame]) -> list[LabeledFrame]:
        """Label consecutive frames. The model runs on several at once if the schedule allows it.

        Apart from rounding, the labels do not depend on how a video is divided among calls.
        """
        self._collect_job()
        return [frame for batch in self._split_frames(frames) for frame in self._label_batch(batch)]

    def label_live_frame(self, tracked: TrackedFrame) -> LabeledFrame:
        """Label one frame without waiting for a slow model, which answers in a later frame."""
        is_busy = self._job is not None and not self._job.future.done()
        background_ms = 0.0 if is_busy else self._collect_job()
        if is_busy or self._ms_per_face > _MAX_FOREGROUND_MS:
            # One face per job keeps the latency of each label low.
            plan = self._plan_frame(tracked, Counter(), max_face_count=0 if is_busy else 1)
            for request in plan.requests:
                # The caller may draw on the frame, or decode the next one into the same buffer.
                copies = [request._replace(image=request.image.copy())]
                self._job = _BackgroundJob(self._executor.submit(self._predict, copies), request)
            frame = _read_labels(plan)
        else:
            (frame,) = self._label_batch([tracked])
        frame.background_ms = background_ms
        return frame

    def _split_frames(self, frames: Sequence[TrackedFrame]) -> Iterator[list[TrackedFrame]]:
        """Yield runs of frames in which no track's schedule depends on a prediction of the run."""
        batch: list[TrackedFrame] = []
        for tracked in frames:
            elapsed = tracked.time - batch[0].time if batch else 0.0
            if not (self._every_frame or 0 <= elapsed < MIN_INFERENCE_INTERVAL):
                yield batch
                batch = []
            batch.append(tracked)
        yield batch

    def _label_batch(self, frames: Sequence[TrackedFrame]) -> list[LabeledFrame]:
        pending_counts: Counter[int] = Counter()
        plans, new_plans = itertools.tee(self._plan_frame(item, pending_counts) for item in frames)
        # The workers start on the first frames while this thread plans the others.
        map_calls = self._executor.map if len(frames) > 1 else map
        calls = list(map_calls(self._predict, self._group_requests(new_plans)))
        outputs = itertools.chain.from_iterable(calls)
        labeled_frames = []
        for plan in plans:
            for request, (prediction, duration_ms) in zip(plan.requests, outputs, strict=False):
                request.aggregator.add(prediction, request.tracked_box, request.timestamp)
                plan.frame.stage_ms["estimate"] += duration_ms
            labeled_frames.append(_read_labels(plan))
        return labeled_frames

    def _group_requests(self, plans: Iterable[_FramePlan]) -> Iterator[list[_Request]]:
        """Yield the requests of each call of the model, in order."""
        requests: list[_Request] = []
        for plan in plans:
            requests += plan.requests
            if len(requests) >= _MIN_FACES_PER_CALL[self._runtime.device]:
                yield requests
                requests = []
        if requests:
            yield requests

    def _plan_frame(
        self, tracked: TrackedFrame, pending_counts: Counter[int], max_face_count: int | None = None
    ) -> _FramePlan:
        """Advance to a frame, and prepare the model's inputs for the tracks that are due in it.

        Args:
            tracked: The next frame. The state of its expired tracks is discarded.
            pending_counts: Requests per track ID that have no prediction yet. It is updated.
            max_face_count: Limit for the number of requests.
        """
        timer = StageTimer(initial_ms=tracked.stage_ms)
        metadata = self._model.info.metadata
        self._aggregators = {
            track_id: self._aggregators.get(track_id) or PredictionAggregator(metadata)
            for track_id in tracked.active_track_ids
        }
        self._landmark_cache.retain_tracks(self._aggregators.keys())

        requests = []
        if track_ids := self._select_tracks(tracked, pending_counts)[:max_face_count]:
            image = tracked.frame.pixels
            boxes = self._aligner.align_tracks(tracked, track_ids)
            all_landmarks = self._landmark_cache.get_landmarks(image, tracked.boxes, boxes)
            for track_id, landmarks in zip(track_ids, all_landmarks, strict=True):
                aggregator = self._aggregators[track_id]
                # Mirroring every other view gives the accuracy of flip averaging at no cost.
                view_index = aggregator.prediction_count + pending_counts[track_id]
                is_mirrored = view_index % 2 == 1 and not metadata.is_large
                inputs = (image, boxes[track_id], landmarks, is_mirrored)
                requests.append(
                    _Request(*inputs, aggregator, tracked.boxes[track_id], tracked.time)
                )
            pending_counts.update(track_ids)
            timer.end_stage("landmarks")
        return _FramePlan(LabeledFrame(tracked, timer.stage_ms), self._aggregators, requests)

    def _select_tracks(self, tracked: TrackedFrame, pending_counts: Counter[int]) -> list[int]:
        """Return the tracks without a prediction, and then the unoccluded ones that are due."""
        new_ids = []
        due_ids = []
        for track_id, box in tracked.boxes.items():
            aggregator = self._aggregators[track_id]
            is_pending = track_id in pending_counts
            if aggregator.label is None and not is_pending:
                new_ids.append(track_id)
            elif track_id in tracked.unoccluded_track_ids and (
                self._every_frame
                or (not is_pending and aggregator.needs_inference(box, tracked.time))
            ):
                due_ids.append(track_id)
        due_ids.sort(key=lambda track_id: self._aggregators[track_id].prediction_count)
        if self._every_frame:
            return new_ids + due_ids
        return new_ids + due_ids[: max(_MAX_FACES_PER_FRAME - len(new_ids), 0)]

    def _predict(self, requests: Sequence[_Request]) -> list[tuple[Prediction, float]]:
        """Run the model, and return each prediction with its share of the milliseconds."""
        start_time = perf_counter()
        predictions = self._model.predict(
            [request.image for request in requests],
            [request.aligned_box for request in requests],
            [request.landmarks for request in requests],
            is_mirrored=[request.is_mirrored for request in requests],
        )
        ms_per_face = 1000 * (perf_counter() - start_time) / len(requests)
        self._ms_per_face += _LATENCY_GAIN * (ms_per_face - self._ms_per_face)
        return [(prediction, ms_per_face) for prediction in predictions]

    def _collect_job(self) -> float:
        """Wait for the background job, if any, and return its duration in milliseconds."""
        if self._job is None:
            return 0.0
        future, request = self._job
        self._job = None
        ((prediction, duration_ms),) = future.result()
        request.aggregator.add(prediction, request.tracked_box, request.timestamp)
        return duration_ms


def _read_labels(plan: _FramePlan) -> LabeledFrame:
    """Fill the plan's frame with the current labels of its tracks."""
    frame = plan.frame
    for track_id in frame.tracked.boxes:
        aggregator = plan.aggregators[track_id]
        if aggregator.label:
            frame.labels[track_id] = aggregator.label
            if aggregator.is_settled(frame.tracked.time):
                frame.settled_track_ids.add(track_id)
    return frame
