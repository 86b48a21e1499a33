"""How long a camera or a stream may be silent before it is reopened."""

OPEN_TIMEOUT_SECONDS = 20.0  # Until the first frame. Some cameras take 12 s to open.
STALL_TIMEOUT_SECONDS = 3.0  # Between frames.
SEGMENT_TIMEOUT_SECONDS = 30.0  # Between frames of a stream that arrives in segments, such as HLS.
NETWORK_TIMEOUT_SECONDS = 10  # FFmpeg closes a connection that is silent for this long.
