"""Notifications that offer an action. This module is independent of Qt."""

from collections.abc import Callable
from dataclasses import dataclass

from agecam.inference.registry import COMMERCIAL_MODEL_ID


@dataclass(frozen=True)
class ActionPrompt:
    """A notification with a button. It stays until it is accepted or dismissed."""

    text: str
    action_text: str
    on_accept: Callable[[], object]


def create_license_prompt(model_id: str, use_model: Callable[[str], object]) -> ActionPrompt:
    """Return the offer to replace the research model `model_id` with the commercial one."""
    return ActionPrompt(
        f"The model {model_id} is for non-commercial research only. "
        f"A shop, a museum or any other business should use {COMMERCIAL_MODEL_ID}.",
        f"Use {COMMERCIAL_MODEL_ID}",
        lambda: use_model(COMMERCIAL_MODEL_ID),
    )
