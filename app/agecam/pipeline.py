"""The life of a frame: detect, track, classify.

A video frame goes through `Tracker.update` and then `Pipeline.classify_tracks`. A still image goes
through `Pipeline.process_stills`. Both end in `Pipeline._build_result`.
"""

import os
from collections.abc import Generator, Iterable, Sequence
from dataclasses import replace
from operator import attrgetter
from pathlib import Path

import numpy as np
from PIL import Image

from agecam.classification.classifier import FaceClassifier
from agecam.classification.model import ModelDiagnostics
from agecam.classification.track_classifier import LabeledFrame, TrackClassifier
from agecam.core.errors import SourceError
from agecam.core.geometry import FaceBox
from agecam.core.types import Face, Frame, Result
from agecam.detection.detector import FaceDetector
from agecam.inference.registry import DEFAULT_MODEL, ModelInfo
from agecam.tracking.config import TrackerConfig
from agecam.tracking.tracker import TrackedFrame, Tracker
from agecam.utils.images import convert_pil_image, read_image
from agecam.utils.redaction import is_url_like, redact_url
from agecam.utils.timing import StageTimer

# An array must be uint8 BGR with shape (height, width, 3). Bytes are an encoded image file.
ImageLike = np.ndarray | Frame | Image.Image | bytes | str | os.PathLike[str]


class Pipeline:
    """Detects, tracks and labels faces.

    Call it from one thread at a time, with a video's frames in order.

    Args:
        model: Model ID, or path of an ONNX file.
        device: "auto", "cpu" or "cuda".
        threads: CPU threads per network.
        every_frame: Detect and classify on every video frame instead of on a schedule.
        cropped: Treat each still image as a crop of exactly one face.
        landmarks: Compute the 68 landmarks on every video frame. Still images always have them.
        for_blurring: Add a high-recall search of every frame to `Result.blur_regions`.

    Raises:
        ModelError: If the model is unknown or invalid.
        DeviceError: If the device is unknown or unavailable.
    """

    def __init__(
        self,
        model: str | Path = DEFAULT_MODEL,
        device: str = "auto",
        threads: int = 1,
        *,
        every_frame: bool = False,
        cropped: bool = False,
        landmarks: bool = False,
        for_blurring: bool = False,
    ) -> None:
        self._every_frame = every_frame
        self._cropped = cropped
        self._landmarks = landmarks
        self._for_blurring = for_blurring
        self._inspection_classifiers: dict[Path, FaceClassifier] = {}
        classifier = FaceClassifier.load(model, device, threads)
        self._detector = FaceDetector(classifier.runtime)
        self._tracker = Tracker(self._detector, TrackerConfig(every_frame=every_frame))
        self._set_classifier(classifier)

    @property
    def model(self) -> ModelInfo:
        """The age and gender model in use."""
        return self._classifier.model_info

    @property
    def device(self) -> str:
        """The device in use: "cuda" or "cpu"."""
        return self._classifier.runtime.device

    @property
    def requested_device(self) -> str:
        """The `device` argument, which may be "auto"."""
        return self._classifier.runtime.requested_device

    @property
    def cuda_unavailable_reason(self) -> str | None:
        """Why the CPU is in use, or None if CUDA is."""
        return self._classifier.runtime.cuda_unavailable_reason

    def process(
        self,
        frame: ImageLike,
        *,
        landmarks: bool = False,
        for_blurring: bool = False,
        live: bool = False,
        keep_frame: bool = False,
    ) -> Result:
        """Label the faces in one image or video frame.

        Args:
            frame: A `Frame` with a `time` is tracked as video. Anything else is a still image.
            landmarks: Enable that option for this frame.
            for_blurring: Enable that option for this frame.
            live: Do not wait for a slow model. A face is in `Result.unlabelled` until it answers.
            keep_frame: Return a copy of the image in `Result.pixels`.

        Raises:
            SourceError: If `frame` is a path or bytes that cannot be decoded as an image.
            TypeError: If `frame` has an unsupported type.
            ValueError: If the array has the wrong dtype or shape.
        """
        frame = to_frame(frame)
        self._classifier.runtime.is_live = live
        if frame.time is None:
            (result,) = self.process_stills([frame], for_blurring=for_blurring)
        else:
            tracked = self._tracker.update(frame)
            (result,) = self.classify_tracks(
                [tracked], landmarks=landmarks, for_blurring=for_blurring, live=live
            )
        # Callers often decode every frame into the same buffer, hence the copy.
        return replace(result, pixels=frame.pixels.copy()) if keep_frame else result

    def track_frames(self, frames: Iterable[Frame]) -> Generator[TrackedFrame, None, None]:
        """Run the first half of `process` on a whole video, with a new tracker.

        Tracking does not depend on classification, so another thread may run this generator ahead
        of `classify_tracks`.
        """
        tracker = Tracker(self._detector, self._tracker.config)
        return (tracker.update(frame) for frame in frames)

    def classify_tracks(
        self,
        frames: Sequence[TrackedFrame],
        *,
        landmarks: bool = False,
        for_blurring: bool = False,
        live: bool = False,
    ) -> list[Result]:
        """Run the second half of `process`, which documents the options, on consecutive frames.

        Unless `live` is set, the frames are classified in parallel, or on CUDA as one batch.
        """
        self._classifier.runtime.is_live = live
        if live:
            labeled_frames = list(map(self._track_classifier.label_live_frame, frames))
        else:
            labeled_frames = self._track_classifier.label_frames(frames)
        landmarks = landmarks or self._landmarks
        results = [self._build_video_result(labeled, landmarks) for labeled in labeled_frames]
        if for_blurring or self._for_blurring:
            return list(map(self.add_blur_regions, (tracked.frame for tracked in frames), results))
        return results

    def process_stills(
        self, frames: Sequence[Frame], *, for_blurring: bool = False
    ) -> list[Result]:
        """Label the faces in still images. Several threads may call this at once.

        The faces of all images go through the networks as one batch.

        Raises:
            ValueError: If an array has the wrong dtype or shape.
        """
        for frame in frames:
            frame.validate()
        timer = StageTimer(frame_count=len(frames))
        detections = self._detect_in_stills(frames)
        timer.end_stage("search")
        images = [frame.pixels for frame, boxes in detections for _ in boxes]
        all_boxes = [box for _, boxes in detections for box in boxes]
        predictions = iter(self._classifier.predict(images, all_boxes, flip_tta=True, timer=timer))

        results = []
        for frame, boxes in detections:
            faces = []
            for track_id in range(1, len(boxes) + 1):
                box, landmarks, prediction = next(predictions)
                label = self._classifier.to_label(prediction)
                face = Face.from_label(
                    frame, track_id, label, box, settled=True, landmarks=landmarks.points
                )
                faces.append(face)
            result = self._build_result(frame, faces, timer)
            if for_blurring or self._for_blurring:
                result = self.add_blur_regions(frame, result)
            results.append(result)
        return results

    def add_blur_regions(self, frame: Frame, result: Result) -> Result:
        """Return `result` with the search of `for_blurring`. Several threads may call at once."""
        timer = StageTimer(initial_ms=result.stage_ms)
        boxes = self._detector.detect_blur_regions(frame)
        regions = (*result.blur_regions, *(box.scale_by(frame.downscale_factor) for box in boxes))
        timer.end_stage("search")
        return replace(result, blur_regions=regions, for_blurring=True, stage_ms=timer.stage_ms)

    def inspect_face(
        self, image: np.ndarray, box: FaceBox, model_paths: Sequence[Path]
    ) -> list[ModelDiagnostics]:
        """Run each model on one face. The models stay loaded until a call omits them.

        Raises:
            ModelError: If one of the files is not a valid model.
        """
        loaded = self._inspection_classifiers | {self.model.path: self._classifier}
        self._inspection_classifiers = {
            path: loaded.get(path) or self._classifier.with_model(path) for path in model_paths
        }
        classifiers = self._inspection_classifiers.values()
        return [classifier.inspect_face(image, box) for classifier in classifiers]

    def use_model(self, model: str | Path) -> None:
        """Switch to another model. Tracks continue, and their labels are predicted again.

        Raises:
            ModelError: If the model is unknown or invalid. The current model stays in use.
        """
        self._set_classifier(self._classifier.with_model(model))

    def use_device(self, device: str) -> None:
        """Switch to another device. Tracks continue, and their labels are predicted again.

        Raises:
            DeviceError: If the device is unknown or unavailable. The current one stays in use.
        """
        thread_count = self._classifier.runtime.thread_count
        classifier = FaceClassifier.load(self.model.path, device, thread_count)
        self._detector = FaceDetector(classifier.runtime)
        self._tracker.detector = self._detector
        self._set_classifier(classifier)

    def reset(self) -> None:
        """End every track, and restart the track IDs at 1."""
        self._tracker.reset()
        self._discard_labels()

    def _set_classifier(self, classifier: FaceClassifier) -> None:
        self._classifier = classifier
        self._inspection_classifiers = {}
        self._discard_labels()

    def _discard_labels(self) -> None:
        self._track_classifier = TrackClassifier(
            self._classifier, self._detector, self._every_frame
        )

    def _detect_in_stills(self, frames: Sequence[Frame]) -> list[tuple[Frame, list[FaceBox]]]:
        """Return each image's faces from left to right, and the frame that their boxes refer to."""
        if self._cropped:
            boxes = self._detector.detect_central_faces([frame.pixels for frame in frames])
            return [(frame, [box]) for frame, box in zip(frames, boxes, strict=True)]
        detections = self._detector.detect_in_stills(frames)
        return [(frame, sorted(boxes, key=attrgetter("x"))) for frame, boxes in detections]

    def _build_video_result(self, labeled: LabeledFrame, landmarks: bool) -> Result:
        tracked = labeled.tracked
        frame = tracked.frame
        timer = StageTimer(initial_ms=labeled.stage_ms)
        points_by_track = {}
        if landmarks:
            boxes = list(tracked.boxes.values())
            all_landmarks = self._classifier.landmark_model.predict(frame.pixels, boxes)
            for track_id, face_landmarks in zip(tracked.boxes, all_landmarks, strict=True):
                points_by_track[track_id] = face_landmarks.points
            timer.end_stage("landmarks")

        faces = []
        unlabeled_boxes = {}
        for track_id, box in tracked.boxes.items():
            if label := labeled.labels.get(track_id):
                settled = track_id in labeled.settled_track_ids
                points = points_by_track.get(track_id)
                faces.append(Face.from_label(frame, track_id, label, box, settled, points))
            else:
                unlabeled_boxes[track_id] = box
        return self._build_result(
            frame,
            faces,
            timer,
            unlabeled_boxes=unlabeled_boxes,
            uncertain_track_ids=tracked.uncertain_track_ids,
            track_timeout=tracked.track_timeout,
            background_ms=labeled.background_ms,
        )

    def _build_result(
        self,
        frame: Frame,
        faces: list[Face],
        timer: StageTimer,
        *,
        unlabeled_boxes: dict[int, FaceBox] | None = None,
        uncertain_track_ids: frozenset[int] = frozenset(),
        track_timeout: float | None = None,
        background_ms: float = 0.0,
    ) -> Result:
        unlabeled_boxes = unlabeled_boxes or {}
        return Result(
            source=frame.source,
            frame=frame.index,
            time=frame.time,
            model=self.model.id,
            faces=tuple(faces),
            size_wh=frame.size_wh,
            clock=frame.clock,
            unlabelled=tuple(unlabeled_boxes.values()),
            unlabelled_track_ids=tuple(unlabeled_boxes),
            uncertain_track_ids=uncertain_track_ids,
            track_timeout=track_timeout,
            blur_regions=(*(face.box for face in faces), *unlabeled_boxes.values()),
            stage_ms=timer.stage_ms,
            background_ms=background_ms,
        )


def to_frame(image: object) -> Frame:
    """Convert any `ImageLike` to a frame, decoding it if necessary.

    Raises:
        SourceError: If `image` is a path or bytes that cannot be decoded as an image.
        TypeError: If `image` has an unsupported type.
    """
    if isinstance(image, Frame):
        return image
    if isinstance(image, np.ndarray):
        return Frame(image)
    if isinstance(image, Image.Image):
        return convert_pil_image(image)
    if isinstance(image, bytes):
        return read_image(image)
    if isinstance(image, str | os.PathLike):
        return _read_image_file(os.fspath(image))
    raise make_image_type_error(image)


def make_image_type_error(value: object) -> TypeError:
    """Return the error for a `value` that is not `ImageLike`."""
    expected = "a path, encoded bytes, a PIL image, a uint8 BGR array or an agecam.Frame"
    return TypeError(f"image must be {expected}, not {type(value).__name__}")


def _read_image_file(path: str) -> Frame:
    hint = "For a video, camera, stream or directory, use agecam.analyze."
    if is_url_like(path) and not os.path.lexists(path):
        raise SourceError(f"{redact_url(path)}: expected an image file, got a URL. {hint}")
    try:
        return read_image(Path(path), path)
    except SourceError as error:
        raise SourceError(f"{path}: {error}. {hint}") from error
