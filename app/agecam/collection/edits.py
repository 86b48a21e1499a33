"""The editing commands. Each is a function from an entry to the fields that it changes."""

from collections.abc import Callable, Sequence

from agecam.collection.corrections import MAX_AGE, FieldValues
from agecam.collection.entries import Entry
from agecam.core.types import Gender

type EditFunction = Callable[[Entry], FieldValues]

_MAX_DIGIT_INTERVAL_MS = 2000


def set_gender(gender: Gender) -> EditFunction:
    """Return an edit that sets the gender."""
    return lambda _: {"gender": gender, "not_a_face": False}


def set_age(age: int) -> EditFunction:
    """Return an edit that sets the age in years."""
    return lambda _: {"age": age, "not_a_face": False}


def toggle_not_a_face(entries: Sequence[Entry]) -> EditFunction:
    """Return an edit that rejects all `entries`, or restores them if all are already rejected."""
    are_all_rejected = all(entry.correction.not_a_face for entry in entries if entry.is_correctable)
    return lambda _: {"not_a_face": not are_all_rejected}


def confirm_labels(entry: Entry) -> FieldValues:
    """Store the displayed gender and age as corrections."""
    if entry.face is None:
        return {}
    return {"gender": entry.face.gender, "age": entry.face.age}


def reset_labels(entry: Entry) -> FieldValues:
    """Restore the model's prediction."""
    return {"gender": None, "age": None, "not_a_face": False}


class AgeInput:
    """Combines digits typed in quick succession into one age, without a confirming key.

    Attributes:
        edit_id: Identifies the number being typed. The edits for its digits form one undo step.
    """

    def __init__(self) -> None:
        self.edit_id = 0
        self._age = 0
        self._last_digit_time_ms = 0

    def reset(self) -> None:
        """Make the next digit start a new number."""
        self.edit_id += 1
        self._age = 0

    def add_digit(self, digit: int, time_ms: int) -> int:
        """Return the age after `digit`, which starts a new number if late or above `MAX_AGE`."""
        is_late = time_ms - self._last_digit_time_ms > _MAX_DIGIT_INTERVAL_MS
        if is_late or 10 * self._age + digit > MAX_AGE:
            self.reset()
        self._age = 10 * self._age + digit
        self._last_digit_time_ms = time_ms
        return self._age
