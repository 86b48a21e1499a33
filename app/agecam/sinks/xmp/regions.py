"""Read and write face regions.

The regions have no name, because a photo manager would learn a name as a person. digiKam stops
reading the MWG list at the first unnamed region. Generated regions therefore come last, and are
repeated in Microsoft's list, from which digiKam does read them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from agecam.collection.corrections import LABEL_FIELDS, Correction
from agecam.collection.normalized_box import NormalizedBox, is_transposed, match_by_iou
from agecam.core.types import Face, Gender, Label, Result
from agecam.sinks.xmp.packet import (
    Element,
    XmpPacket,
    add_struct,
    ensure_array_field,
    find_field,
    get_field_text,
    has_field,
    list_array_items,
    remove_element,
)

_MWG_STRUCT = "mwg-rs:Regions"
_MWG_LIST = "mwg-rs:RegionList"
_MWG_DIMENSIONS = "mwg-rs:AppliedToDimensions"
_MWG_AREA_FIELDS = ("stArea:x", "stArea:y", "stArea:w", "stArea:h")
_MICROSOFT_STRUCT = "MP:RegionInfo"
_MICROSOFT_LIST = "MPRI:Regions"

# Another program's box for the same face can be much tighter or looser than the detector's.
_MIN_SAME_FACE_IOU = 0.2
_MIN_SAME_FACE_CONTAINMENT = 0.6
_MIN_DUPLICATE_IOU = 0.99  # between an MWG region and its copy in Microsoft's list


@dataclass(frozen=True)
class _CorrectedRegion:
    """A region with corrected labels that agecam wrote earlier."""

    box: NormalizedBox
    correction: Correction
    label: Label
    element: Element


def update_regions(packet: XmpPacket, result: Result, orientation: int) -> list[Label]:
    """Replace the regions that agecam wrote earlier with those for `result`.

    A corrected label in the packet may come from another user or computer. It is kept unless
    `result` shows that this user has overridden or withdrawn it, or has rejected the face. A face
    that another program has marked, or that the user has named, gets no second region.

    Args:
        packet: Modified in place.
        result: The corrected result for the image.
        orientation: The image's EXIF orientation, 1 to 8.

    Returns:
        The labels of all faces, including corrected regions that the detector did not find.
    """
    faces = [*result.faces, *result.rejected_faces]
    boxes = [NormalizedBox.from_face(face, result.size_wh, orientation) for face in faces]
    generated = [element for element in _list_mwg_regions(packet) if _is_generated(element)]
    corrected_regions = list(filter(None, map(_parse_corrected_region, generated)))
    matches = match_by_iou(boxes, [region.box for region in corrected_regions])

    outdated = [element for element in generated if not _get_extension(element, "Corrected")]
    outdated.extend(corrected_regions[index].element for index in matches.values())
    _remove_regions(packet, outdated)

    occupied_boxes = _list_face_boxes(packet)
    labels: list[Label] = []
    new_regions = []
    for index, face in enumerate(result.faces):
        if index in matches:
            face = _inherit_correction(face, corrected_regions[matches[index]].correction)
        labels.append(face)
        replaces_corrected_region = index in matches and bool(face.corrected)
        is_marked = any(_is_same_face(boxes[index], box) for box in occupied_boxes)
        if replaces_corrected_region or not is_marked:
            new_regions.append((face, boxes[index]))
    if new_regions:
        _set_dimensions(packet, result.size_wh, orientation)
        _add_regions(packet, new_regions, result.model)

    for index, region in enumerate(corrected_regions):
        if index not in matches.values():
            labels.append(region.label)
    return labels


def _inherit_correction(face: Face, sidecar_correction: Correction) -> Face:
    """Apply the sidecar's corrected labels that this user has neither overridden nor withdrawn."""
    values = {}
    for name in LABEL_FIELDS:
        sidecar_value = getattr(sidecar_correction, name)
        if name in face.corrected.split("+"):
            values[name] = getattr(face, name)
        elif (name, sidecar_value) not in face.withdrawn_labels:
            values[name] = sidecar_value
    return Correction(**values).apply_to_face(face)


def _remove_regions(packet: XmpPacket, mwg_regions: Sequence[Element]) -> None:
    """Remove `mwg_regions` and their unnamed copies in Microsoft's list."""
    boxes = list(filter(None, map(_parse_mwg_box, mwg_regions)))
    for element in mwg_regions:
        remove_element(element)
    for element in _list_microsoft_regions(packet):
        microsoft_box = _parse_microsoft_box(element)
        if microsoft_box is None or get_field_text(element, "MPReg:PersonDisplayName"):
            continue
        if any(microsoft_box.compute_iou(box) > _MIN_DUPLICATE_IOU for box in boxes):
            remove_element(element)


def _set_dimensions(packet: XmpPacket, size_wh: tuple[int, int], orientation: int) -> None:
    width, height = reversed(size_wh) if is_transposed(orientation) else size_wh
    fields = {"stDim:w": str(width), "stDim:h": str(height), "stDim:unit": "pixel"}
    mwg_struct = packet.ensure_struct(_MWG_STRUCT)
    dimensions = find_field(mwg_struct, _MWG_DIMENSIONS)
    is_outdated = any(get_field_text(dimensions, name) != text for name, text in fields.items())
    if is_outdated and not _list_mwg_regions(packet):  # Existing regions refer to the old value.
        remove_element(dimensions)
    if not has_field(mwg_struct, _MWG_DIMENSIONS):
        add_struct(mwg_struct, _MWG_DIMENSIONS, fields)


def _add_regions(
    packet: XmpPacket, regions: Sequence[tuple[Face, NormalizedBox]], model: str
) -> None:
    mwg_list = ensure_array_field(packet.ensure_struct(_MWG_STRUCT), _MWG_LIST)
    microsoft_list = ensure_array_field(packet.ensure_struct(_MICROSOFT_STRUCT), _MICROSOFT_LIST)
    for face, box in regions:
        _add_mwg_region(mwg_list, face, box, model)
        left, top, _, _ = box.xyxy
        rectangle = ", ".join(
            f"{max(value, 0):.6f}" for value in (left, top, box.width, box.height)
        )
        add_struct(microsoft_list, "rdf:li", {"MPReg:Rectangle": rectangle})


def _add_mwg_region(mwg_list: Element, face: Face, box: NormalizedBox, model: str) -> None:
    description = f"Apparent gender {face.gender}, apparent age {face.age}"
    fields = {"mwg-rs:Type": "Face", "mwg-rs:Description": description}
    region = add_struct(mwg_list, "rdf:li", fields)
    area = {name: f"{value:.6f}" for name, value in zip(_MWG_AREA_FIELDS, box, strict=True)}
    add_struct(region, "mwg-rs:Area", area | {"stArea:unit": "normalized"})
    extensions = {
        "agecam:Model": model if model.isprintable() else ascii(model),
        "agecam:Gender": face.gender,
        "agecam:PFemale": f"{face.p_female:.4f}",
        "agecam:Age": str(face.age),
        "agecam:AgeLow": str(face.age_low),
        "agecam:AgeHigh": str(face.age_high),
    }
    if face.corrected:
        extensions["agecam:Corrected"] = face.corrected
    add_struct(region, "mwg-rs:Extensions", extensions)


def _list_mwg_regions(packet: XmpPacket) -> list[Element]:
    return list_array_items(find_field(packet.find_property(_MWG_STRUCT), _MWG_LIST))


def _list_microsoft_regions(packet: XmpPacket) -> list[Element]:
    return list_array_items(find_field(packet.find_property(_MICROSOFT_STRUCT), _MICROSOFT_LIST))


def _list_face_boxes(packet: XmpPacket) -> list[NormalizedBox]:
    boxes = [_parse_microsoft_box(element) for element in _list_microsoft_regions(packet)]
    boxes.extend(
        _parse_mwg_box(element)
        for element in _list_mwg_regions(packet)
        if get_field_text(element, "mwg-rs:Type") in ("Face", "")
    )
    return list(filter(None, boxes))


def _get_extension(mwg_region: Element, name: str) -> str:
    return get_field_text(find_field(mwg_region, "mwg-rs:Extensions"), f"agecam:{name}")


def _is_generated(mwg_region: Element) -> bool:
    """Return whether agecam wrote the region, and the user has not named it since."""
    has_name = bool(get_field_text(mwg_region, "mwg-rs:Name"))
    return bool(_get_extension(mwg_region, "Model")) and not has_name


def _is_same_face(box: NormalizedBox, other: NormalizedBox) -> bool:
    return (
        box.compute_iou(other) >= _MIN_SAME_FACE_IOU
        and box.compute_containment(other) >= _MIN_SAME_FACE_CONTAINMENT
    )


def _parse_corrected_region(element: Element) -> _CorrectedRegion | None:
    """Return None if the region is not corrected, or if it is invalid and must stay as it is."""
    corrected_fields = _get_extension(element, "Corrected").split("+")
    box = _parse_mwg_box(element)
    if box is None or corrected_fields == [""]:
        return None
    try:
        label = Label(
            gender=cast(Gender, _get_extension(element, "Gender")),  # validated by `Correction`
            p_female=float(_get_extension(element, "PFemale")),
            age=int(_get_extension(element, "Age")),
            age_low=int(_get_extension(element, "AgeLow")),
            age_high=int(_get_extension(element, "AgeHigh")),
        )
        correction = Correction(
            gender=label.gender if "gender" in corrected_fields else None,
            age=label.age if "age" in corrected_fields else None,
        )
    except ValueError:
        return None
    return _CorrectedRegion(box, correction, label, element)


def _parse_mwg_box(element: Element) -> NormalizedBox | None:
    area = find_field(element, "mwg-rs:Area")
    try:
        return NormalizedBox(*(float(get_field_text(area, name)) for name in _MWG_AREA_FIELDS))
    except ValueError:  # a point or a circle
        return None


def _parse_microsoft_box(element: Element) -> NormalizedBox | None:
    try:
        left, top, width, height = map(float, get_field_text(element, "MPReg:Rectangle").split(","))
    except ValueError:  # a name without a rectangle
        return None
    return NormalizedBox(left + width / 2, top + height / 2, width, height)
