"""The metadata that every age and gender model carries in its ONNX file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agecam.core.errors import ModelError
from agecam.core.transforms import FACE_CROP_SCALE

SCHEMA_VERSION = 2

_PROPERTY_KEY = "agecam"
_LEGACY_RESEARCH_LICENSE_PHRASES = ("non-commercial", "noncommercial", "research only")

InputSize = Annotated[int, Field(ge=16, le=1024)]
CropScale = Annotated[float, Field(ge=0.5, le=4)]


class ModelMetadata(BaseModel):
    """Preprocessing, license and scores of a model. The aliases are the stored JSON keys.

    Attributes:
        title: Name of the architecture, for display.
        crop_size: Width and height of the `crops` input, in pixels.
        crop_scale: Width of the image region in `crops`, in face sizes. Schema version 1
            supports only the default.
        head_size: Width and height of the `heads` input in pixels, or None without that input.
        head_scale: Width of the image region in `heads`, in face sizes.
        parameter_count: Number of parameters, for display only.
        is_large: The model is too slow for frequent inference or for flip augmentation, and its
            INT8 variant must run one face at a time.
        training_data: Names of the training sets.
        license: License terms, for display only.
        commercial_use: Whether the terms of the weights allow commercial use.
        gender_threshold: Minimum probability for a gender label other than "uncertain".
        provenance: Recipe, hardware and duration of the training run.
        scores: Metrics by test list name and stored key, such as "gender" (accuracy in percent)
            and "age_error" (mean absolute error in years).
        schema_version: Version of the input, output and metadata contract.
    """

    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)

    title: str
    crop_size: InputSize
    crop_scale: Annotated[CropScale, Field(alias="crop_span")] = FACE_CROP_SCALE
    head_size: InputSize | None = None
    head_scale: Annotated[CropScale, Field(alias="head_span")] = 2.2
    parameter_count: Annotated[int, Field(alias="parameters")]
    is_large: bool = False
    training_data: Annotated[str, Field(alias="data")]
    license: Annotated[str, Field(alias="terms")]
    commercial_use: bool = False
    gender_threshold: Annotated[float, Field(alias="commit_at", ge=0.5, le=1)]
    provenance: Annotated[str, Field(alias="made")] = ""
    scores: Mapping[str, Mapping[str, float]] = {}
    schema_version: Annotated[int, Field(alias="contract")] = SCHEMA_VERSION

    @classmethod
    def from_onnx_properties(cls, properties: Mapping[str, str], path: Path) -> Self:
        """Parse the custom metadata of an ONNX file.

        Args:
            properties: The file's `metadata_props`.
            path: The file's path, for error messages.

        Raises:
            ModelError: The metadata is missing, invalid or of a newer schema version.
        """
        prefix = f"Invalid model {path}: expected agecam's metadata, as its training exports it"
        try:
            stored_fields = json.loads(properties[_PROPERTY_KEY])
            version = int(stored_fields["contract"])
        except (KeyError, TypeError, ValueError) as error:
            raise ModelError(f"{prefix}; got no valid {_PROPERTY_KEY!r} property.") from error
        if version > SCHEMA_VERSION:
            raise ModelError(
                f"Model {path} requires a newer agecam: its schema version is {version}, and "
                f"this release supports up to {SCHEMA_VERSION}."
            )

        try:
            metadata = cls.model_validate(stored_fields)
        except ValidationError as error:
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"]))
            raise ModelError(f"{prefix}; {location}: {detail['msg']}.") from error
        return metadata.model_copy(update=_migrate_legacy_fields(metadata))

    def to_onnx_properties(self) -> dict[str, str]:
        """Return the entries to store in an ONNX file's `metadata_props`."""
        return {_PROPERTY_KEY: self.model_dump_json()}

    @property
    def gender_accuracy(self) -> float | None:
        """Gender accuracy on FairFace in percent, or None if it was not measured."""
        return self.scores.get("fairface", {}).get("gender")

    @property
    def age_mae(self) -> float | None:
        """Mean absolute age error on UTKFace in years, or None if it was not measured."""
        return self.scores.get("utkface", {}).get("age_error")

    def format_accuracy(self) -> str:
        """Return `gender_accuracy` and `age_mae` as one line of text."""
        parts = []
        if self.gender_accuracy is not None:
            parts.append(f"{self.gender_accuracy:.1f}% gender on FairFace")
        if self.age_mae is not None:
            parts.append(f"{self.age_mae:.1f} years age error on UTKFace")
        return ", ".join(parts) or "not measured"


def _migrate_legacy_fields(metadata: ModelMetadata) -> dict[str, bool]:
    """Return values for the fields that a file from release 0.2.0 or earlier lacks."""
    fields = {}
    if "is_large" not in metadata.model_fields_set:
        fields["is_large"] = metadata.head_size is not None
    if "commercial_use" not in metadata.model_fields_set:
        license_text = metadata.license.lower()
        fields["commercial_use"] = not any(
            phrase in license_text for phrase in _LEGACY_RESEARCH_LICENSE_PHRASES
        )
    return fields
