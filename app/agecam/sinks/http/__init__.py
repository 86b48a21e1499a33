"""The `--serve` output: a live page, an MJPEG stream and a JSON API."""
