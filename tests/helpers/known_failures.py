"""The one list of inputs on which the shipped models are known to be wrong.

Each entry is a strict expected failure, so its test fails as soon as a model gets it right.
"""

import pytest

KNOWN_MODEL_FAILURES = {
    "hopper_gender": "the default model labels the portrait of Grace Hopper as male",
    "black_masks": "1 of 7 black-masked faces in a dark photo is blurred but gets no label",
    "infant_as_adult": "1 of FairFace's 89 test infants is labeled an adult; 1% allows none",
}


def mark_known_failure(name):
    """Return the pytest marker for an entry of `KNOWN_MODEL_FAILURES`."""
    return pytest.mark.xfail(reason=KNOWN_MODEL_FAILURES[name], raises=AssertionError, strict=True)
