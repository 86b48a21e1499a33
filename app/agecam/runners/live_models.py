"""Model and device selection for a live session."""

from collections.abc import Callable
from pathlib import Path

from agecam.core.errors import AgecamError
from agecam.inference import cuda, registry
from agecam.inference.runtime import get_cpu_count
from agecam.pipeline import Pipeline
from agecam.runners.messages import ActiveModel, ModelListing, Notification, SessionMessage

# The networks are too small to gain from more threads.
_MAX_THREAD_COUNT = 2
# Most cores are left to capture, drawing and the user's other programs.
_CORES_PER_THREAD = 4


class ModelManager:
    """Loads and reconfigures the pipeline, and reports the model in use. Analysis thread only.

    Args:
        post_message: Receives `ActiveModel`, `ModelListing` and `Notification` messages.

    Attributes:
        pipeline: None until `load_pipeline` succeeds.
    """

    def __init__(self, post_message: Callable[[SessionMessage], None]) -> None:
        self.pipeline: Pipeline | None = None
        self._post_message = post_message
        self._models: list[registry.ModelInfo] = []
        self._reported_device = ""

    def load_pipeline(self, model: str, device: str) -> None:
        """Load `model` on `device`, falling back to the automatic device and the default model."""
        thread_count = min(max(get_cpu_count() // _CORES_PER_THREAD, 1), _MAX_THREAD_COUNT)
        candidates = [(model, device), (model, "auto"), (registry.DEFAULT_MODEL, "auto")]
        for candidate_model, candidate_device in dict.fromkeys(candidates):
            try:
                self.pipeline = Pipeline(candidate_model, candidate_device, thread_count)
            except AgecamError as error:
                self._post_message(Notification(str(error)))
            else:
                self.post_active_model()
                return

    def use_model(self, model: str) -> None:
        """Switch to `model`. If that raises, the current model stays in use."""
        if self.pipeline is None:
            return
        if not all(listed_model.path.exists() for listed_model in self._models):
            self.refresh_models()
        self.pipeline.use_model(model)
        if self.pipeline.model not in self._models:  # It has just been downloaded.
            self.refresh_models()

    def use_device(self, device: str) -> None:
        """Switch to `device`. If that raises, the current device stays in use."""
        if self.pipeline:
            self.pipeline.use_device(device)

    def add_model(self, path: Path) -> None:
        """Install the model file at `path`, and switch to it."""
        if self.pipeline is None:
            return
        self.pipeline.use_model(path)  # Proves that the file runs, before it is copied.
        self.pipeline.use_model(registry.add_model(path).path)
        self.refresh_models()

    def refresh_models(self) -> None:
        """Scan the model directories, and post a `ModelListing`."""
        self._models = registry.list_models()
        downloadable_models = tuple(registry.list_downloadable_models())
        self._post_message(ModelListing(tuple(self._models), downloadable_models))

    def report_device_fallback(self) -> None:
        """Notify the user if CUDA has failed since the device was last reported."""
        if self.pipeline and self.pipeline.device != self._reported_device:
            reason = self.pipeline.cuda_unavailable_reason
            self._post_message(Notification(f"{reason}. Continuing on the CPU."))
            self.post_active_model()

    def post_active_model(self) -> None:
        """Post an `ActiveModel` for the current model and device."""
        pipeline = self.pipeline
        if pipeline is None:
            return
        self._reported_device = pipeline.device
        # On a computer without an NVIDIA GPU, running on the CPU needs no explanation.
        is_reason_relevant = pipeline.requested_device != "cpu" and cuda.has_nvidia_gpu()
        reason = pipeline.cuda_unavailable_reason if is_reason_relevant else None
        self._post_message(
            ActiveModel(pipeline.model, pipeline.requested_device, pipeline.device, reason)
        )
