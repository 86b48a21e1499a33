"""The face table: one row for each face in each frame."""

from collections.abc import Callable
from pathlib import Path

from agecam.core.types import Face, Frame, Result
from agecam.sinks.files import IfExists
from agecam.sinks.table_writer import Row, TableWriter

_FRAME_COLUMNS = ("source", "frame", "time")
_BOX_COLUMNS = ("track", "x", "y", "width", "height")
_LABEL_COLUMNS = ("gender", "p_female", "age", "age_low", "age_high")
_STATUS_COLUMNS = ("model", "status", "clock")

# The columns of release 0.1.0. A table that has only these is migrated when it is appended to.
REQUIRED_FACE_COLUMNS = (*_FRAME_COLUMNS, *_BOX_COLUMNS, *_LABEL_COLUMNS, *_STATUS_COLUMNS)
FACE_COLUMNS = (*REQUIRED_FACE_COLUMNS, "corrected")

_EMPTY_FACE_CELLS = (None,) * (len(_BOX_COLUMNS) + len(_LABEL_COLUMNS))


def build_face_rows(result: Result) -> list[Row]:
    """Return the rows of `result`, in the order of `FACE_COLUMNS`.

    An error, or a still image without faces, gives one row with empty face cells. A video frame
    without faces gives no row.
    """
    frame_cells = (result.source, result.frame, round(result.time or 0.0, 3))
    timestamp = result.clock.isoformat(timespec="milliseconds") if result.clock else None
    status_cells = (result.model, result.status, timestamp)
    if result.error or (result.time is None and not result.faces):
        corrected = "not_a_face" if result.rejected_faces else None
        return [(*frame_cells, *_EMPTY_FACE_CELLS, *status_cells, corrected)]
    return [
        (*frame_cells, *_build_face_cells(face), *status_cells, face.corrected or None)
        for face in result.faces
    ]


def _build_face_cells(face: Face) -> Row:
    box_cells = (face.track, face.x, face.y, face.width, face.height)
    label_cells = (face.gender, round(face.p_female, 4), face.age, face.age_low, face.age_high)
    return box_cells + label_cells


class FaceTableSink:
    """Writes the face table. Not thread-safe."""

    def __init__(
        self,
        path: Path | None,
        if_exists: IfExists,
        filter_result: Callable[[Result], Result | None] | None = None,
    ) -> None:
        """Open the table.

        Args:
            path: A `.csv` or `.jsonl` file, or None for CSV on standard output.
            if_exists: The policy for an existing file.
            filter_result: Returns the part of a result to write, or None to write nothing.

        Raises:
            OutputError: The file cannot be opened.
        """
        self._writer = TableWriter(
            path, FACE_COLUMNS, if_exists, required_columns=REQUIRED_FACE_COLUMNS
        )
        self._filter_result = filter_result

    def write(self, frame: Frame | None, result: Result) -> None:
        """Write the rows of `result`."""
        filtered_result = self._filter_result(result) if self._filter_result else result
        if filtered_result:
            self._writer.write_rows(build_face_rows(filtered_result))

    def close(self) -> None:
        """Flush and close the table."""
        self._writer.close()
