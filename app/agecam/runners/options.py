"""Analysis options, and the declaration that ties a field to its command-line flag.

A field declared with `declare_option` is the only definition of that option: `agecam analyze`
builds its parser from it, and `--resume` compares it with the journal.
"""

from collections.abc import Iterator
from dataclasses import Field, dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

from agecam.inference.registry import DEFAULT_MODEL

# The networks are too small to gain from more threads.
MAX_DEFAULT_THREAD_COUNT = 8


@dataclass(frozen=True)
class Flag:
    """The command-line form of an option.

    Attributes:
        name: The flag, such as "--cropped".
        help_text: Its line in `--help`.
        metavar: The kind of value that it takes, or None for a switch that inverts the default.
        affects_output: Whether `--resume` must refuse a change to it.
        choices: The allowed values of a "NAME".
    """

    name: str
    help_text: str
    metavar: Literal["N", "N,N...", "PX", "X,Y,W,H", "NAME", "FILE", "PATH"] | None = None
    affects_output: bool = False
    choices: tuple[str, ...] | None = None


def declare_option[T](default: T, flag: Flag) -> T:
    """Return a dataclass field that has the value `default` and is set by `flag`."""
    return field(default=default, metadata={"flag": flag})


def iterate_options(options_type: type[Any]) -> Iterator[tuple[Field[Any], Flag]]:
    """Yield each field of the dataclass `options_type` that has a flag, with that flag."""
    for option in fields(options_type):
        if "flag" in option.metadata:
            yield option, option.metadata["flag"]


@dataclass(frozen=True)
class AnalysisOptions:
    """How sources are read and analyzed. A field that has a flag is described by its help text.

    Attributes:
        model: A model id, or the path of an ONNX file.
        device: "auto", "cpu" or "cuda".
        landmarks: Compute landmarks for video frames too.
        for_blurring: Fill `Result.blur_regions` from a high-recall search of every frame.
        decode_full_size: Never decode an image at reduced size, because it will be rendered.
        decode_audio: Decode a video's audio too, for its annotated copy.
        require_live: Treat a URL that serves a finite video as unavailable.
    """

    model: str | Path = DEFAULT_MODEL
    device: str = "auto"
    threads: int | None = declare_option(
        None,
        Flag("--threads", f"cores to use (default: all, up to {MAX_DEFAULT_THREAD_COUNT})", "N"),
    )
    cropped: bool = declare_option(
        False, Flag("--cropped", "each image is one face, as in a dataset", affects_output=True)
    )
    every_frame: bool = declare_option(
        False, Flag("--every-frame", "detect and classify on every frame", affects_output=True)
    )
    wait: bool = declare_option(
        False, Flag("--wait", "wait for a camera or stream that is unavailable at the start")
    )
    landmarks: bool = False
    for_blurring: bool = False
    decode_full_size: bool = False
    decode_audio: bool = False
    require_live: bool = False
