"""Statistics of several models on the same tracks. This module is independent of Qt."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agecam.core.types import Frame, Gender, Label, Result
from agecam.gui.classifiers import ModelLabels, create_faces, get_track_boxes
from agecam.inference.registry import ModelInfo

MIN_MODEL_COUNT = 2
MAX_MODEL_COUNT = 5
# Models disagree on age when their estimates span more than this.
MAX_AGREEING_AGE_SPREAD = 5
AGE_HISTORY_SECONDS = 30

_TIMING_SAMPLE_COUNT = 15


@dataclass(frozen=True)
class KnownAttributes:
    """The real age and gender of a face, as far as the user has entered them."""

    age: int | None = None
    gender: Gender | None = None

    def format_error(self, label: Label) -> str:
        """Return the age error and a mark for the gender, such as `+3 y ✓`, where known."""
        parts = []
        if self.age is not None:
            parts.append(f"{label.age - self.age:+d} y")
        if self.gender and label.gender == "uncertain":
            parts.append("?")
        elif self.gender:
            parts.append("✓" if label.gender == self.gender else "✗")
        return " ".join(parts)


@dataclass
class ComparedModel:
    """The latest output and the history of one model.

    Attributes:
        info: The model.
        labels: The latest label of each track, by track ID.
        error: Why the model cannot be loaded, or "".
        age_history: Source time in seconds, and the age of each track at that time.
    """

    info: ModelInfo
    labels: dict[int, Label] = field(default_factory=dict)
    error: str = ""
    age_history: deque[tuple[float, dict[int, int]]] = field(default_factory=deque)
    timings_ms: deque[float] = field(default_factory=lambda: deque(maxlen=_TIMING_SAMPLE_COUNT))

    @property
    def ms_per_face(self) -> float | None:
        """The shortest recent time per face, which other threads affect least, or None."""
        return min(self.timings_ms, default=None)

    def add_output(self, output: ModelLabels, timestamp: float) -> None:
        """Record the model's output for the frame at `timestamp`."""
        self.labels = dict(output.labels)
        self.error = output.error
        if output.ms_per_face is not None:
            self.timings_ms.append(output.ms_per_face)
        history = self.age_history
        if history and timestamp < history[-1][0]:  # The video has looped, or the user has sought.
            history.clear()
        history.append(
            (timestamp, {track_id: label.age for track_id, label in self.labels.items()})
        )
        while timestamp - history[0][0] > AGE_HISTORY_SECONDS:
            history.popleft()

    def get_age_series(self, track_id: int) -> list[tuple[float, int]]:
        """Return the recent (source time, age) pairs of one track."""
        return [(time, ages[track_id]) for time, ages in self.age_history if track_id in ages]

    def apply_labels(self, frame: Frame, result: Result) -> Result:
        """Return `result` with this model's labels in place of the pipeline's."""
        boxes = get_track_boxes(result)
        pending = {track_id: box for track_id, box in boxes.items() if track_id not in self.labels}
        return replace(
            result,
            model=self.info.id,
            faces=tuple(create_faces(frame, boxes, self.labels)),
            unlabelled=tuple(pending.values()),
            unlabelled_track_ids=tuple(pending),
        )


class ModelComparison:
    """Accumulates the outputs of several models for one source.

    Attributes:
        models: The compared models by path, in display order.
        sample_count: Number of (face, frame) pairs for which every working model had a label.
        gender_disagreement_count: Samples whose gender labels were not all equal.
        age_disagreement_count: Samples whose ages spanned more than `MAX_AGREEING_AGE_SPREAD`.
    """

    def __init__(self, models: Iterable[ModelInfo]) -> None:
        """Start a comparison of `models` with no samples."""
        self.models: dict[Path, ComparedModel] = {
            model.path: ComparedModel(model) for model in models
        }
        self.sample_count = 0
        self.gender_disagreement_count = 0
        self.age_disagreement_count = 0

    def add_outputs(self, outputs: Sequence[ModelLabels], timestamp: float) -> None:
        """Record the outputs of some models for one frame, and count the disagreements."""
        for output in outputs:
            self.models[output.model_path].add_output(output, timestamp)
        label_maps = [model.labels for model in self.models.values() if not model.error]
        if len(label_maps) < MIN_MODEL_COUNT:
            return
        for track_id in set.intersection(*map(set, label_maps)):
            labels = [label_map[track_id] for label_map in label_maps]
            ages = [label.age for label in labels]
            self.sample_count += 1
            self.gender_disagreement_count += len({label.gender for label in labels}) > 1
            self.age_disagreement_count += max(ages) - min(ages) > MAX_AGREEING_AGE_SPREAD
