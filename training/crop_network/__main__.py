"""Train the crop network and export it to ONNX. An interrupted run resumes from its checkpoint.

python -m training.crop_network FAIRFACE_WIDE_VAL PET_IMAGES models/faces/crop-network.onnx
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import torch

from agecam.detection.crop_network import CROP_SIZE
from agecam.inference.runtime import InferenceRuntime
from agecam.inference.session import create_session
from training.crop_network.data import FacePatches, NegativePatches, PatchCutter
from training.crop_network.model import (
    CropNetwork,
    compute_animal_loss,
    compute_contrastive_loss,
    compute_face_loss,
    compute_pose_loss,
)
from training.crop_network.sampling import PET_COUNT, BatchSampler
from training.crop_network.whitening import add_whitening

_LEARNING_RATE = 2.5e-3
_WEIGHT_DECAY = 0.05
_LOSS_WEIGHTS = (2.0, 2.0, 2.0, 0.7)  # Contrastive, face, animal and pose.
_CHECKPOINT_INTERVAL = 200
_MAX_EXPORT_ERROR = 1e-3
_PROPERTIES = {
    "license": "CC BY-SA 4.0",
    "training_data": (
        "FairFace (Kärkkäinen and Joo, CC BY 4.0) and Oxford-IIIT Pet (Parkhi, Vedaldi, Zisserman "
        "and Jawahar, CC BY-SA 4.0). The backbone is timm's MobileNetV4 (Apache-2.0), pretrained "
        "on ImageNet."
    ),
}


def load_patches[Patches: (FacePatches, NegativePatches)](
    cache_path: Path, patches_type: type[Patches], cut_patches: Callable[[], Patches]
) -> Patches:
    """Read patches from `cache_path`, cutting them first if that file does not exist."""
    if not cache_path.exists():
        partial_path = cache_path.with_suffix(".partial.npz")
        np.savez(partial_path, **cut_patches()._asdict())
        partial_path.replace(cache_path)
    return patches_type(**np.load(cache_path))


def compute_losses(network: CropNetwork, sampler: BatchSampler, step: int) -> torch.Tensor:
    """Return the losses of one batch, and update the embeddings of `sampler`."""
    batch = sampler.sample_batch(step)
    embeddings, face_logits, animal_logits, poses = network(batch.crops)
    face_count = len(batch.poses)
    first_views, second_views = embeddings[:face_count].chunk(2)
    sampler.embeddings[batch.person_indices] = (first_views + second_views).detach().numpy() / 2
    contrastive_loss = compute_contrastive_loss(first_views, second_views)
    face_loss = compute_face_loss(face_logits[:face_count], face_logits[face_count:])
    is_pet = torch.zeros(len(animal_logits), dtype=torch.bool)
    is_pet[face_count : face_count + PET_COUNT] = True
    animal_loss = compute_animal_loss(animal_logits[is_pet], animal_logits[~is_pet])
    pose_loss = compute_pose_loss(poses[:face_count], batch.poses)
    return torch.stack([contrastive_loss, face_loss, animal_loss, pose_loss])


def train_network(sampler: BatchSampler, step_count: int, checkpoint_path: Path) -> CropNetwork:
    """Train for `step_count` batches, printing the mean losses at each checkpoint."""
    torch.manual_seed(0)
    network = CropNetwork().train()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=_WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _LEARNING_RATE, total_steps=step_count, pct_start=0.02, anneal_strategy="linear"
    )
    if checkpoint_path.exists():
        network_state, optimizer_state, schedule_state = torch.load(checkpoint_path)
        network.load_state_dict(network_state)
        optimizer.load_state_dict(optimizer_state)
        schedule.load_state_dict(schedule_state)

    recent_losses = []
    for step in range(schedule.last_epoch + 1, step_count + 1):
        optimizer.zero_grad()
        losses = compute_losses(network, sampler, step)
        (losses @ torch.tensor(_LOSS_WEIGHTS)).backward()
        optimizer.step()
        schedule.step()
        recent_losses.append(losses.tolist())
        if step % _CHECKPOINT_INTERVAL == 0 or step == step_count:
            message = "step {}: contrastive {:.3f}, face {:.3f}, animal {:.3f}, pose {:.3f}"
            print(message.format(step, *np.mean(recent_losses, axis=0)), flush=True)
            recent_losses.clear()
            partial_path = checkpoint_path.with_suffix(".partial")
            states = [network.state_dict(), optimizer.state_dict(), schedule.state_dict()]
            torch.save(states, partial_path)
            partial_path.replace(checkpoint_path)
    return network.eval()


def export_network(network: CropNetwork, path: Path) -> None:
    """Write the ONNX file with its license, and check it against PyTorch.

    Raises:
        ValueError: If the outputs differ.
    """
    crops = torch.randint(256, (2, CROP_SIZE, CROP_SIZE, 3), dtype=torch.uint8)
    program = torch.onnx.export(
        network,
        (crops,),
        input_names=["bgr"],
        output_names=["embeddings", "face_logits", "animal_logits", "poses"],
        dynamic_shapes=[{0: "batch"}],
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:
        del node.metadata_props[:]  # They hold stack traces with local paths.
    onnx.helper.set_model_props(model, _PROPERTIES)
    onnx.save(model, path)

    actual_outputs = create_session(path).run(None, {"bgr": crops.numpy()})
    for actual, expected in zip(actual_outputs, network(crops), strict=True):
        error = np.abs(actual - expected.detach().numpy()).max()
        if error > _MAX_EXPORT_ERROR:
            raise ValueError(f"{path} differs from PyTorch by {error}; limit {_MAX_EXPORT_ERROR}")


def main() -> None:
    """Parse the arguments, then prepare, train and export."""
    parser = argparse.ArgumentParser("python -m training.crop_network", description=__doc__)
    parser.add_argument("fairface", type=Path, help="val directory of FairFace with margin 1.25")
    parser.add_argument("pets", type=Path, help="images directory of Oxford-IIIT Pet")
    parser.add_argument("output", type=Path, help="ONNX file to write")
    parser.add_argument("--steps", type=int, default=7600, help="number of training batches")
    parser.add_argument("--work", type=Path, default=Path("work"), help="directory for caches")
    arguments = parser.parse_args()

    work_directory = arguments.work / "crop-network"
    work_directory.mkdir(parents=True, exist_ok=True)
    cutter = PatchCutter(InferenceRuntime("cpu"))
    cut_faces = partial(cutter.cut_faces, arguments.fairface)
    cut_pets = partial(cutter.cut_pets, arguments.pets)
    cut_clutter = partial(cutter.cut_clutter, arguments.fairface)
    faces = load_patches(work_directory / "faces.npz", FacePatches, cut_faces)
    pets = load_patches(work_directory / "pets.npz", NegativePatches, cut_pets)
    clutter = load_patches(work_directory / "clutter.npz", NegativePatches, cut_clutter)
    sampler = BatchSampler(faces, pets, clutter)
    network = train_network(sampler, arguments.steps, work_directory / "checkpoint.pt")
    add_whitening(network, faces, pets.patches)
    export_network(network, arguments.output)


if __name__ == "__main__":
    main()
