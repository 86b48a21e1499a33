"""The rule for facing the camera, against model-labelled heads."""

from benchmarks.evaluate_attention import predict_labelled_heads
from tests.helpers.environment import SHARED_DIRECTORY, requires_shared


@requires_shared
def test_facing_rule_agrees_with_labels():
    predictions = predict_labelled_heads(SHARED_DIRECTORY / "clips")
    assert sum(predictions["facing"]) > 0.75 * len(predictions["facing"]) > 40
    assert sum(predictions["aside"]) < 0.25 * len(predictions["aside"])
    assert sum(predictions["down"]) < len(predictions["down"]) / 2
