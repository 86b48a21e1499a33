"""ICC profiles for tests."""

from PIL import ImageCms


def make_swapped_profile():
    """Return sRGB with the red and blue primaries exchanged, so that ignoring it is visible."""
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return srgb.replace(b"rXYZ", b"_XYZ").replace(b"bXYZ", b"rXYZ").replace(b"_XYZ", b"bXYZ")
