"""Write the files in this directory. Run it with agecam 0.2.0, from that release's checkout.

    python make.py OUTPUT_DIRECTORY

In every image, the left face is corrected to male, 7. In a.png, the right face is also rejected.
"""

import os
import shutil
import sys
from pathlib import Path

import pillow_heif
from PIL import Image

output_directory = Path(sys.argv[1]).resolve()
photo_directory = output_directory / "photos"
photo_directory.mkdir(parents=True)
os.environ["XDG_DATA_HOME"] = os.environ["XDG_CACHE_HOME"] = str(output_directory / "home")

from tests.photos import library_of  # noqa: E402
from tests.scenes import COLLINS, HOPPER, scene  # noqa: E402

from agecam.cli import main  # noqa: E402
from agecam.collection import edits  # noqa: E402
from agecam.collection.store import store_path  # noqa: E402

pixels = scene((COLLINS, 60, 52, 40), (HOPPER, 180, 56, 44), size=(240, 120))
image = Image.fromarray(pixels[..., ::-1])
image.save(photo_directory / "a.jpg")
image.save(photo_directory / "a.png")
image.save(photo_directory / "a.webp")
image.save(photo_directory / "a.avif")
image.save(photo_directory / "a.tif", compression="tiff_adobe_deflate")
pillow_heif.from_pillow(image).save(photo_directory / "a.heic")
image.save(photo_directory / "trailer.jpg", quality=80)
with (photo_directory / "trailer.jpg").open("ab") as file:
    file.write(b"data that a phone appends after the image")

library, entries = library_of(photo_directory)
left_entries = [entry for entry in entries if entry.face.x < 120]
rejected_entries = [e for e in entries if e.face.x >= 120 and e.source.endswith(".png")]
library.correct(left_entries, edits.set_gender("male"))
library.correct(left_entries, edits.set_age(30))
library.correct(left_entries, edits.set_age(7))
library.correct(rejected_entries, edits.toggle_not_a_face(rejected_entries))
main(["analyze", str(photo_directory / "a.jpg"), "--xmp"])
shutil.copy(store_path(), output_directory)
shutil.rmtree(output_directory / "home")
