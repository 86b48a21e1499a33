"""XMP sidecars from the command line, verified with exiftool."""

import os

import numpy as np
import pillow_heif
import pytest
from lxml import etree
from PIL import ExifTags, Image

from agecam.collection import edits
from agecam.collection.store import get_database_path
from tests.helpers.collection import (
    invert_orientation,
    load_library,
    read_xmp_tags,
    requires_exiftool,
    run_exiftool,
    write_album,
    write_oriented_image,
)
from tests.helpers.environment import linux_only
from tests.helpers.media import write_image
from tests.helpers.scenes import COLLINS, make_frame, make_two_face_frame

EXPORT_ARGV = ("analyze", "photos", "--xmp")

# Serialized as Lightroom does: with attributes, and with structs inside rdf:Description.
FOREIGN_XMP = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="Another program">
 <rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
  <!-- a comment -->
  <rdf:Description rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/"
    xmlns:odd="http://example.org/odd/" xmp:Rating="4" odd:Note="two&#xA;lines &amp; Été">
   <odd:Nested rdf:parseType="Resource"><odd:Spaces>  kept  </odd:Spaces></odd:Nested>
  </rdf:Description>
  <rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"
    xmlns:lr="http://ns.adobe.com/lightroom/1.0/"
    xmlns:r="http://www.metadataworkinggroup.com/schemas/regions/"
    xmlns:stDim="http://ns.adobe.com/xap/1.0/sType/Dimensions#"
    xmlns:stArea="http://ns.adobe.com/xmp/sType/Area#">
  <dc:subject><rdf:Bag><rdf:li>Paris</rdf:li><rdf:li>Apparently male</rdf:li></rdf:Bag></dc:subject>
   <lr:hierarchicalSubject><rdf:Bag><rdf:li>Places|Paris</rdf:li></rdf:Bag></lr:hierarchicalSubject>
   <r:Regions rdf:parseType="Resource">
    <r:AppliedToDimensions stDim:w="640" stDim:h="360" stDim:unit="pixel"/>
    <r:RegionList><rdf:Bag>
     <rdf:li><rdf:Description r:Name="Eileen" r:Type="Face">
      <r:Area stArea:x="0.27" stArea:y="0.36" stArea:w="0.11" stArea:h="0.24"/>
     </rdf:Description></rdf:li>
     <rdf:li><rdf:Description r:Name="Rex" r:Type="Pet">
      <r:Area stArea:x="0.5" stArea:y="0.9" stArea:w="0.1" stArea:h="0.1"/>
     </rdf:Description></rdf:li>
    </rdf:Bag></r:RegionList>
   </r:Regions>
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>
<?xpacket end="w"?>"""


@pytest.fixture
def image_path(working_directory):
    return write_album(working_directory / "photos", 1) / "00.jpg"


@pytest.fixture
def sidecar_path(image_path):
    return image_path.with_name("00.jpg.xmp")


@pytest.fixture
def corrected_sidecar_path(run_cli, image_path, sidecar_path):
    """A sidecar in which both faces are corrected to male, 7."""
    correct_all_faces(image_path, edits.set_gender("male"), edits.set_age(7))
    run_cli(*EXPORT_ARGV)
    return sidecar_path


def correct_all_faces(image_path, *edit_functions):
    library, entries = load_library(image_path.parent)
    for edit_function in edit_functions:
        library.correct_entries(entries, edit_function)


def switch_user():
    """Leave no stored corrections, as under another account."""
    get_database_path().unlink()


def read_texts(path, *local_names):
    tags = [f"{{*}}{name}" for name in local_names]
    return [element.text for element in etree.parse(path).iter(*tags)]


def list_file_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_sidecar_has_unnamed_regions_and_image_is_unchanged(run_cli, image_path, sidecar_path):
    write_image(image_path.with_name("wall.jpg"), make_frame())
    original_state = (image_path.read_bytes(), image_path.stat().st_mtime_ns)
    assert run_cli(*EXPORT_ARGV).exit_code == 0
    assert (image_path.read_bytes(), image_path.stat().st_mtime_ns) == original_state
    assert list_file_names(image_path.parent) == ["00.jpg", "00.jpg.xmp", "wall.jpg"]
    assert read_texts(sidecar_path, "Type") == ["Face", "Face"]
    assert read_texts(sidecar_path, "Name", "PersonDisplayName", "PersonInImage") == []


@requires_exiftool
def test_regions_and_keywords_include_corrections(run_cli, image_path, sidecar_path):
    library, entries = load_library(image_path.parent)
    library.correct_entries(entries[:1], edits.set_gender("male"))
    library.correct_entries(entries[:1], edits.set_age(34))
    library.correct_entries(entries[1:], edits.toggle_not_a_face(entries[1:]))
    run_cli(*EXPORT_ARGV)
    tags = read_xmp_tags(sidecar_path)
    keywords = ["Apparent age 30-39", "Apparently male"]
    assert tags["Subject"] == keywords
    assert tags["HierarchicalSubject"] == [f"agecam|{keyword}" for keyword in keywords]
    assert tags["TagsList"] == [f"agecam/{keyword}" for keyword in keywords]
    (region,) = tags["RegionInfo"]["RegionList"]
    assert region["Description"] == "Apparent gender male, apparent age 34"
    assert "gender+age" in region["Extensions"].values()
    assert run_exiftool("-validate", "-s3", sidecar_path).strip() == b"OK"


def test_corrected_regions_survive_other_user(run_cli, corrected_sidecar_path):
    expected = corrected_sidecar_path.read_bytes()
    switch_user()
    assert run_cli(*EXPORT_ARGV).exit_code == 0
    assert corrected_sidecar_path.read_bytes() == expected


def test_corrected_regions_survive_no_corrections_flag(run_cli, corrected_sidecar_path):
    expected = corrected_sidecar_path.read_bytes()
    assert run_cli(*EXPORT_ARGV, "--no-corrections").exit_code == 0
    assert corrected_sidecar_path.read_bytes() == expected


@pytest.mark.parametrize("people", [[], [(COLLINS, 170, 130, 90)]], ids=["no face", "one face"])
def test_corrected_regions_survive_missed_detection(
    run_cli, image_path, corrected_sidecar_path, people
):
    write_image(image_path, make_frame(*people))
    assert run_cli(*EXPORT_ARGV).exit_code == 0
    assert read_texts(corrected_sidecar_path, "Age") == ["7", "7"]
    assert len(read_texts(corrected_sidecar_path, "Rectangle")) == 2
    assert "Apparent age 0-12" in read_texts(corrected_sidecar_path, "li")


def test_corrections_of_two_users_are_merged(run_cli, image_path, corrected_sidecar_path):
    switch_user()
    correct_all_faces(image_path, edits.set_age(50))
    run_cli(*EXPORT_ARGV)
    labels = read_texts(corrected_sidecar_path, "Gender", "Age", "Corrected")
    assert labels == ["male", "50", "gender+age"] * 2


def test_undone_edit_keeps_correction_of_other_user(run_cli, image_path, corrected_sidecar_path):
    expected = corrected_sidecar_path.read_bytes()
    switch_user()
    library, entries = load_library(image_path.parent)
    library.correct_entries(entries, edits.set_age(50))
    library.undo()
    run_cli(*EXPORT_ARGV)
    assert corrected_sidecar_path.read_bytes() == expected


def test_reset_removes_correction_from_sidecar(run_cli, image_path, corrected_sidecar_path):
    correct_all_faces(image_path, edits.set_age(50), edits.reset_labels)
    run_cli(*EXPORT_ARGV)
    assert read_texts(corrected_sidecar_path, "Type", "Corrected") == ["Face", "Face"]


@requires_exiftool
@pytest.mark.parametrize(
    ("suffix", "orientation"),
    [
        *(("jpg", orientation) for orientation in range(1, 9)),
        *(("png", 6), ("webp", 8), ("tif", 6), ("avif", 6)),
    ],
)
def test_area_is_relative_to_stored_image(run_cli, working_directory, suffix, orientation):
    path = working_directory / f"a.{suffix}"
    write_oriented_image(path, make_two_face_frame(), orientation)
    rows = run_cli("analyze", path, "--xmp").rows
    tags = read_xmp_tags(f"{path}.xmp")
    mwg_regions = tags["RegionInfo"]["RegionList"]
    microsoft_regions = tags["RegionInfoMP"]["Regions"]
    assert len(rows) == 2
    for row, mwg_region, microsoft_region in zip(rows, mwg_regions, microsoft_regions, strict=True):
        x, y, width, height = (int(row[name]) for name in ("x", "y", "width", "height"))
        mask = np.zeros((360, 640), np.uint8)
        mask[y : y + height, x : x + width] = 255
        stored_mask = invert_orientation(Image.fromarray(mask), orientation)
        left, top, right, bottom = np.divide(stored_mask.getbbox(), stored_mask.size * 2)

        expected_dimensions = {"W": stored_mask.width, "H": stored_mask.height, "Unit": "pixel"}
        assert tags["RegionInfo"]["AppliedToDimensions"] == expected_dimensions
        expected_area = {
            "X": (left + right) / 2,
            "Y": (top + bottom) / 2,
            "W": right - left,
            "H": bottom - top,
            "Unit": "normalized",
        }
        assert mwg_region["Area"] == pytest.approx(expected_area, abs=1e-5)
        rectangle = [float(value) for value in microsoft_region["Rectangle"].split(",")]
        assert rectangle == pytest.approx([left, top, right - left, bottom - top], abs=1e-5)


def serialize_orientation(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif.tobytes()


@pytest.mark.parametrize("has_container_rotation", [True, False], ids=["irot", "EXIF only"])
def test_rotated_heic_has_same_areas_as_jpeg(run_cli, working_directory, has_container_rotation):
    jpeg_path = write_oriented_image(working_directory / "a.jpg", make_two_face_frame(), 6)
    heic_path = working_directory / "a.heic"
    with Image.open(jpeg_path) as image:
        heif_file = pillow_heif.from_bytes("RGB", image.size, image.tobytes())
    if has_container_rotation:  # The encoder derives the container's rotation from the EXIF tag.
        heif_file.save(heic_path, exif=serialize_orientation(6))
    else:
        heif_file.save(heic_path, exif=serialize_orientation(1))
        data = heic_path.read_bytes()
        heic_path.write_bytes(data.replace(serialize_orientation(1), serialize_orientation(6)))
    run_cli("analyze", "a.jpg", "a.heic", "--xmp")
    expected = [float(text) for text in read_texts("a.jpg.xmp", *"xywh")]
    actual = [float(text) for text in read_texts("a.heic.xmp", *"xywh")]
    assert len(expected) == 10
    assert actual == pytest.approx(expected, abs=0.02)


@requires_exiftool
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_foreign_sidecar_content_is_preserved(run_cli, image_path, sidecar_path, encoding):
    sidecar_path.write_text(FOREIGN_XMP, "utf-8")
    original_tags = read_xmp_tags(sidecar_path)
    sidecar_path.write_text(FOREIGN_XMP, encoding)
    library, entries = load_library(image_path.parent)
    library.correct_entries(entries, edits.set_gender("male"))
    assert run_cli(*EXPORT_ARGV).exit_code == 0

    tags = read_xmp_tags(sidecar_path)
    new_region = tags["RegionInfo"]["RegionList"].pop()  # The named face gets no second region.
    assert new_region["Area"]["X"] > 0.6
    assert "Name" not in new_region
    for name, expected in original_tags.items():
        actual = tags[name][: len(expected)] if isinstance(expected, list) else tags[name]
        assert actual == expected
    assert "TagsList" not in tags  # digiKam would read only that list, and lose Places|Paris.
    assert "<!-- a comment -->" in sidecar_path.read_text("utf-8")
    assert "  kept  " in sidecar_path.read_text("utf-8")

    library.correct_entries(entries, edits.toggle_not_a_face(entries))
    run_cli(*EXPORT_ARGV)
    tags = read_xmp_tags(sidecar_path)
    assert not tags.pop("RegionInfoMP")["Regions"]
    assert tags == original_tags


@requires_exiftool
def test_second_export_replaces_only_generated_content(run_cli, image_path, sidecar_path):
    run_cli(*EXPORT_ARGV)
    os.utime(sidecar_path, (0, 0))
    run_cli(*EXPORT_ARGV)
    assert sidecar_path.stat().st_mtime == 0
    run_exiftool("-overwrite_original", "-Rating=5", "-Subject+=Rome", sidecar_path)
    correct_all_faces(image_path, edits.set_gender("male"), edits.set_age(7))
    run_cli(*EXPORT_ARGV, "--model", "tiny")
    tags = read_xmp_tags(sidecar_path)
    assert tags["Rating"] == 5
    assert tags["Subject"] == ["Rome", "Apparent age 0-12", "Apparently male"]
    assert len(tags["RegionInfo"]["RegionList"]) == len(tags["RegionInfoMP"]["Regions"]) == 2
    assert b"mga-mobile" not in sidecar_path.read_bytes()


def test_generated_region_is_kept_once_named(run_cli, sidecar_path):
    run_cli(*EXPORT_ARGV)
    type_field = "<mwg-rs:Type>Face</mwg-rs:Type>"
    name_field = "<mwg-rs:Name>Ann</mwg-rs:Name>"
    text = sidecar_path.read_text("utf-8").replace(type_field, type_field + name_field, 1)
    sidecar_path.write_text(text, "utf-8")
    run_cli(*EXPORT_ARGV, "--model", "tiny")
    assert read_texts(sidecar_path, "Name", "Model") == ["Ann", "mga-mobile", "tiny"]


@requires_exiftool
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_new_sidecar_copies_embedded_metadata(run_cli, working_directory, suffix):
    path = write_oriented_image(working_directory / f"a.{suffix}", make_two_face_frame(), 1)
    keyword_option = "-IPTC:Keywords=Paris" if suffix == "jpg" else "-XMP:Subject=Paris"
    run_exiftool("-overwrite_original", "-XMP:Rating=3", "-EXIF:Artist=Ann", keyword_option, path)
    run_cli("analyze", path, "--xmp")
    tags = read_xmp_tags(f"{path}.xmp")
    assert (tags["Rating"], tags["Creator"], tags["Subject"][0]) == (3, ["Ann"], "Paris")
    assert "HierarchicalSubject" not in tags  # digiKam would read only that list.


@pytest.mark.parametrize(
    "content",
    [
        "",
        FOREIGN_XMP[:700],
        "<html/>",
        FOREIGN_XMP.replace("<x:xmpmeta", '<!DOCTYPE x [<!ENTITY e SYSTEM "00.jpg">]><x:xmpmeta'),
        FOREIGN_XMP.replace("<rdf:Bag><rdf:li>Places|Paris</rdf:li></rdf:Bag>", "")
        .replace("<dc:subject><rdf:Bag>", "<dc:subject><rdf:Other>")
        .replace("</rdf:Bag></dc:subject>", "</rdf:Other></dc:subject>"),
    ],
    ids=["empty", "truncated", "not XMP", "entity", "not array"],
)
def test_invalid_sidecar_is_reported_and_unchanged(run_cli, image_path, sidecar_path, content):
    write_album(image_path.parent, 2)
    sidecar_path.write_bytes(content.encode())
    result = run_cli(*EXPORT_ARGV, "--overwrite")
    assert result.exit_code == 1
    assert len(result.rows) == 4
    assert "00.jpg.xmp was not updated" in result.stderr
    assert sidecar_path.read_bytes() == content.encode()
    assert list_file_names(image_path.parent) == ["00.jpg", "00.jpg.xmp", "01.jpg", "01.jpg.xmp"]


def test_full_disk_preserves_sidecar(run_cli, image_path, sidecar_path, monkeypatch):
    def raise_disk_full(_descriptor):
        raise OSError(28, "No space left on device")

    sidecar_path.write_bytes(FOREIGN_XMP.encode())
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    assert run_cli(*EXPORT_ARGV).exit_code == 1
    assert sidecar_path.read_bytes() == FOREIGN_XMP.encode()
    assert list_file_names(image_path.parent) == ["00.jpg", "00.jpg.xmp"]


@linux_only
def test_symlinked_sidecar_cannot_overwrite_image(run_cli, image_path, sidecar_path):
    sidecar_path.symlink_to(image_path)
    expected = image_path.read_bytes()
    assert run_cli(*EXPORT_ARGV).exit_code == 1
    assert image_path.read_bytes() == expected


@pytest.mark.parametrize(
    ("naming", "existing_names", "expected_name", "inherits_content"),
    [
        ("digikam", [], "00.jpg.xmp", False),
        ("digikam", ["00.xmp"], "00.jpg.xmp", True),
        ("digikam", ["00.xmp", "00.jpg.xmp"], "00.jpg.xmp", True),
        ("digikam", ["00.CR2", "00.xmp"], "00.jpg.xmp", False),
        ("lightroom", [], "00.xmp", False),
        ("lightroom", ["00.XMP"], "00.XMP", True),
        ("lightroom", ["00.jpg.xmp"], "00.xmp", True),
        ("lightroom", ["00.xmp", "00.jpg.xmp"], "00.xmp", True),
        ("lightroom", ["00.CR2", "00.xmp"], "00.jpg.xmp", False),
    ],
)
def test_sidecar_name(run_cli, image_path, naming, existing_names, expected_name, inherits_content):
    for name in existing_names:
        image_path.with_name(name).write_bytes(FOREIGN_XMP.encode())
    assert run_cli(*EXPORT_ARGV, "--xmp-names", naming).exit_code == 0
    (written_path,) = (p for p in image_path.parent.iterdir() if b"agecam" in p.read_bytes())
    assert written_path.name == expected_name
    assert (b"Eileen" in written_path.read_bytes()) == inherits_content
