"""The review step before a blurred video is exported."""
