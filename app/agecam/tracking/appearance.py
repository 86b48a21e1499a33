"""The recent appearance of one track. It exists only in memory, and ends with the track."""

import numpy as np

from agecam.detection.crop_network import CropFeatures
from agecam.tracking.config import TrackerConfig

_MAX_GALLERY_SIZE = 8
# An embedding that is closer than this to a stored one adds no information.
_MIN_NOVELTY = 0.12


class TrackAppearance:
    """A gallery of one track's most recent distinct embeddings, each a unit vector.

    A view is clear if the face is unoccluded, inside the frame and apart from other faces. In any
    other view, the embedding partly describes the occluder.

    Attributes:
        has_clear_view: Whether the gallery has received a clear view.
    """

    def __init__(self, features: CropFeatures, timestamp: float, config: TrackerConfig) -> None:
        self.has_clear_view = False
        self._config = config
        self._gallery = features.embedding[None]
        self._gallery_updated_at = timestamp
        self._last_features = features
        self._embedded_at = timestamp
        self._change = 0.0

    def compute_distance(self, embedding: np.ndarray) -> float:
        """Return the cosine distance, from 0 to 2, to the nearest embedding in the gallery."""
        return 1 - float((self._gallery @ embedding).max())

    def get_cached_features(self, correlation: float, timestamp: float) -> CropFeatures | None:
        """Return the last features, unless the template's `correlation` shows a change."""
        is_unchanged = self._change + 1 - correlation < self._config.max_appearance_change
        is_recent = timestamp - self._embedded_at < self._config.max_embedding_age
        return self._last_features if is_unchanged and is_recent else None

    def record_detection(
        self, features: CropFeatures, correlation: float, timestamp: float
    ) -> None:
        """Cache new `features`, or accumulate the change since the cached ones."""
        if features is self._last_features:
            self._change += 1 - correlation
        else:
            self._last_features = features
            self._embedded_at = timestamp
            self._change = 0.0

    def add_view(self, embedding: np.ndarray, is_clear: bool, timestamp: float) -> None:
        """Add `embedding` to the gallery if it is new and reliable, dropping the oldest."""
        config = self._config
        if timestamp - self._gallery_updated_at < config.appearance_update_interval:
            return
        distance = self.compute_distance(embedding)
        if self.has_clear_view and not is_clear and distance > config.max_gallery_distance:
            return
        self.has_clear_view |= is_clear
        self._gallery_updated_at = timestamp
        if distance > _MIN_NOVELTY:
            retained = self._gallery[: _MAX_GALLERY_SIZE - 1]
            self._gallery = np.concatenate([embedding[None], retained])
