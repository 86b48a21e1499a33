"""The inputs and outputs of a batch run."""

# ruff: noqa: RUF009 (`declare_option` returns a dataclass field)

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from agecam.analytics.zones import FULL_FRAME_XYWH, Zone
from agecam.annotators.blur_selection import BlurSelection
from agecam.annotators.overlay import OverlayStyle
from agecam.annotators.renderer import RenderOptions
from agecam.runners.network_outputs import NetworkConfig
from agecam.runners.options import AnalysisOptions, Flag, declare_option
from agecam.sinks.xmp.naming import SIDECAR_NAMINGS, SidecarNaming
from agecam.sources.source import Source


@dataclass(frozen=True)
class BatchConfig:
    """What a `BatchRunner` reads and writes. A field that has a flag is described by its help text.

    Attributes:
        sources: The inputs, which may include directories.
        options: The model, device and analysis settings.
        overlay_style: The style of boxes and labels.
        blur_selection: The choices from a blur review. `kept_track_ids` takes precedence.
        network: The HTTP and MQTT outputs.
    """

    sources: Sequence[Source]
    options: AnalysisOptions = field(default_factory=AnalysisOptions)
    area_xywh: tuple[float, float, float, float] = declare_option(
        FULL_FRAME_XYWH,
        Flag(
            "--area",
            "count faces only in this area, given in fractions of the frame",
            "X,Y,W,H",
            affects_output=True,
        ),
    )
    min_face_size: int = declare_option(
        0, Flag("--min-face", "omit smaller faces", "PX", affects_output=True)
    )
    table_path: Path | None = declare_option(
        None, Flag("--out", ".csv or .jsonl (default: CSV on standard output)", "FILE")
    )
    visit_log_path: Path | None = declare_option(
        None,
        Flag("--visits", "write a row for each continuous appearance", "FILE", affects_output=True),
    )
    media_path: Path | None = declare_option(
        None,
        Flag(
            "--annotate",
            "write a labeled copy to a video, an image or a directory",
            "PATH",
            affects_output=True,
        ),
    )
    blur: bool = declare_option(
        False, Flag("--blur", "blur the faces instead of labeling them", affects_output=True)
    )
    kept_track_ids: tuple[int, ...] = declare_option(
        (),
        Flag(
            "--keep-tracks",
            "leave these tracks of one video file unblurred",
            "N,N...",
            affects_output=True,
        ),
    )
    force_labels: bool = declare_option(
        False, Flag("--labels", "label the faces even with --blur", affects_output=True)
    )
    mute: bool = declare_option(
        False, Flag("--mute", "omit the audio from the copy", affects_output=True)
    )
    apply_corrections: bool = declare_option(
        True,
        Flag(
            "--no-corrections",
            "give the model's estimates even for faces that you corrected in the window",
            affects_output=True,
        ),
    )
    include_videos: bool = declare_option(
        False, Flag("--videos", "include a directory's videos (implied by --visits and --events)")
    )
    overwrite: bool = declare_option(False, Flag("--overwrite", "replace existing outputs"))
    resume: bool = declare_option(
        False, Flag("--resume", "continue an interrupted run, and retry its failed inputs")
    )
    write_sidecars: bool = declare_option(
        False,
        Flag("--xmp", "write faces and keywords to each image's XMP sidecar", affects_output=True),
    )
    xmp_naming: SidecarNaming | None = declare_option(
        None,
        Flag(
            "--xmp-names",
            "name a new sidecar a.jpg.xmp (digikam, the default) or a.xmp (lightroom)",
            "NAME",
            affects_output=True,
            choices=SIDECAR_NAMINGS,
        ),
    )
    overlay_style: OverlayStyle = field(default_factory=OverlayStyle)
    blur_selection: BlurSelection = field(default_factory=BlurSelection)
    network: NetworkConfig = field(default_factory=NetworkConfig)

    def __post_init__(self) -> None:
        """Apply the default of `xmp_naming`, which is set exactly if sidecars are written."""
        naming = (self.xmp_naming or "digikam") if self.write_sidecars else None
        object.__setattr__(self, "xmp_naming", naming)

    @property
    def zone(self) -> Zone:
        """The faces that get rows, visits and labels."""
        return Zone(self.area_xywh, self.min_face_size)

    @property
    def render_options(self) -> RenderOptions:
        """How the copies and the served frames are rendered."""
        draws_labels = self.force_labels or not self.blur
        selection = self.blur_selection
        if self.kept_track_ids:
            selection = BlurSelection.from_track_ids(self.kept_track_ids)
        return RenderOptions(self.overlay_style if draws_labels else None, self.blur, selection)
