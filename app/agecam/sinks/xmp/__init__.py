"""XMP sidecars with face regions and keywords, for photo managers such as digiKam."""
