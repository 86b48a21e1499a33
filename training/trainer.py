"""The optimization loop of one stage."""

import platform
import time
from typing import Any

import numpy as np
import torch
from lightning.fabric import Fabric
from lightning.fabric.loggers.csv_logs import CSVLogger
from torch import Tensor, nn
from tqdm import tqdm

from training import losses
from training.checkpoints import TrainingRun, load_tensors, save_tensors
from training.data.batches import BatchLoader, TrainingBatch
from training.errors import RecipeError
from training.models.mga import Mga
from training.models.precision import create_autocast
from training.models.student import StudentModel
from training.optimizer import MuonAdamW

CHECKPOINT_INTERVAL_SECONDS = 20.0  # The most work that an interruption loses.

_LOG_INTERVAL_STEPS = 50
_MAX_WARMUP_STEPS = 150
_MAX_GRADIENT_NORM = 5.0


class StageTrainer:
    """Trains a student for one stage.

    Step n depends on the seed and on n only, so a resumed run on a CPU reaches the same weights.
    """

    def __init__(
        self,
        fabric: Fabric,
        run: TrainingRun,
        stage_index: int,
        student: StudentModel,
        loader: BatchLoader,
    ) -> None:
        """Prepare `student`, which is on the fabric's device, for the stage at `stage_index`."""
        self._fabric = fabric
        self._run = run
        self._stage_index = stage_index
        self._stage = run.recipe.stages[stage_index]
        self._student = student
        self._loader = loader
        self.resume_path = run.get_checkpoint_path(stage_index).with_suffix(".resume.pt")
        if isinstance(student.net, Mga):
            student.net.initialize_heads(self._stage.name)
        self._freeze_modules()
        self._parameters = [item for item in student.parameters() if item.requires_grad]
        self._optimizer = MuonAdamW(self._parameters, run.recipe.weight_decay)
        self._distributed_student = fabric.setup_module(student, move_to_device=False)

    def train_stage(self, max_minutes: float | None = None) -> dict[str, Any]:
        """Train from the start of the stage, or from its resume file.

        Args:
            max_minutes: If the steps take longer, the schedule follows the elapsed time instead.

        Returns:
            The checkpoint: `model` (a state dict), `sample_count`, `seconds` and `hardware`.
        """
        recipe = self._run.recipe
        samples_per_step = recipe.batch_size * self._fabric.world_size
        step_count = max(self._stage.sample_count // samples_per_step, 1)
        rng = np.random.default_rng([recipe.seed, self._stage_index])
        rows = self._loader.sample_rows(self._stage, step_count * samples_per_step, rng)
        rows = rows.view(step_count, self._fabric.world_size, -1)[:, self._fabric.global_rank]
        step_seeds = rng.integers(2**62, size=step_count) + self._fabric.global_rank
        initial_state = {name: item.clone() for name, item in self._student.state_dict().items()}
        step, elapsed_seconds = self._load_resume_file()

        metrics_logger = CSVLogger(self._run.directory, f"log-{self._stage_index + 1}")
        progress_bar = tqdm(
            desc=f"{recipe.id} {self._stage.name}", total=step_count, initial=step, disable=None
        )
        start_time = time.monotonic() - elapsed_seconds
        saved_seconds = elapsed_seconds
        while (progress := self._get_progress(step / step_count, elapsed_seconds, max_minutes)) < 1:
            torch.manual_seed(int(step_seeds[step]))
            warmup_factor = min((step + 1) / min(step_count / 10, _MAX_WARMUP_STEPS), 1)
            loss = self._run_step(rows[step], progress, warmup_factor)
            step += 1
            elapsed_seconds = time.monotonic() - start_time
            progress_bar.update()
            if step % _LOG_INTERVAL_STEPS == 0:
                metrics_logger.log_metrics({"loss": loss.item(), "seconds": elapsed_seconds}, step)
            if elapsed_seconds - saved_seconds >= CHECKPOINT_INTERVAL_SECONDS:
                self._save_resume_file(step, elapsed_seconds)
                metrics_logger.save()
                saved_seconds = elapsed_seconds
        progress_bar.close()
        metrics_logger.finalize("success")

        state = self._student.state_dict()
        for name, tensor in state.items():
            if tensor.is_floating_point():
                tensor.lerp_(initial_state[name], self._stage.weight_interpolation)
        return {
            "model": state,
            "sample_count": step * samples_per_step,
            "seconds": elapsed_seconds,
            "hardware": _describe_hardware(self._fabric.device),
        }

    def _get_progress(
        self, step_fraction: float, seconds: float, max_minutes: float | None
    ) -> float:
        """Return the finished fraction of the schedule, which is the same in all processes."""
        if max_minutes is None:
            return step_fraction
        return max(step_fraction, self._fabric.broadcast(seconds / 60 / max_minutes))

    def _run_step(self, rows: Tensor, progress: float, warmup_factor: float) -> Tensor:
        for group in self._optimizer.param_groups:
            group["lr"] = self._stage.learning_rate * warmup_factor * (1 - progress)
        crop_sizes = self._stage.crop_sizes
        crop_size = crop_sizes[int(progress * len(crop_sizes))] if crop_sizes else None
        loss = self._compute_loss(self._loader.load_batch(rows, self._stage, crop_size))
        self._optimizer.zero_grad()
        self._fabric.backward(loss)
        nn.utils.clip_grad_norm_(self._parameters, _MAX_GRADIENT_NORM)
        self._optimizer.step()
        return loss.detach()

    def _compute_loss(self, batch: TrainingBatch) -> Tensor:
        stage = self._stage
        with create_autocast(self._fabric.device):
            output, embeddings = self._distributed_student(batch.crops, batch.landmarks, stage.name)
        loss = losses.compute_stage_loss(stage.name, output, batch.labels, stage.loss_weights)
        if stage.name == "dgn":
            return loss
        targets = batch.teacher_targets
        age_loss = losses.compute_age_cross_entropy(output.age_logits, targets.age_probabilities)
        embedding_loss = losses.compute_embedding_loss(embeddings, targets.embeddings)
        loss = loss + stage.age_distillation_weight * age_loss
        return loss + stage.embedding_distillation_weight * embedding_loss

    def _freeze_modules(self) -> None:
        """Disable the gradients and the batch statistics of the modules that are not trained."""
        student = self._student.train().requires_grad_(True)
        names = [f"net.appearance.net.{name}" for name in self._run.recipe.frozen_modules]
        if self._stage.name == "large":
            names = ["net.mobile"]
        if self._stage.name == "experts":
            names = [""]
        for name in names:
            try:
                student.get_submodule(name).eval().requires_grad_(False)
            except AttributeError as error:
                raise RecipeError(f"Invalid frozen_modules: there is no module {name}.") from error
        if self._stage.name == "experts":
            student.get_submodule("net.experts").requires_grad_(True)

    def _load_resume_file(self) -> tuple[int, float]:
        """Restore the student and the optimizer. Return the finished steps and their seconds."""
        if not self.resume_path.exists():
            return 0, 0.0
        state = load_tensors(self.resume_path)
        self._student.load_state_dict(state["model"])
        self._optimizer.load_state_dict(state["optimizer"])
        return state["step"], state["seconds"]

    def _save_resume_file(self, step: int, seconds: float) -> None:
        if self._fabric.is_global_zero:
            state = {"model": self._student.state_dict(), "optimizer": self._optimizer.state_dict()}
            save_tensors(self.resume_path, state | {"step": step, "seconds": seconds})


def _describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    return f"{torch.get_num_threads()} {platform.machine()} CPU core(s)"
