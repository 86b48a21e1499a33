"""Camera names and the camera permission on macOS."""

import threading

from agecam.core.errors import UnavailableError

_POLL_INTERVAL_SECONDS = 0.02


def list_devices() -> list[tuple[str, str]]:
    """Return the name and the unique ID of each camera, in the order of OpenCV's indices.

    cv2-enumerate-cameras queries other device types than OpenCV does, so its indices can differ.
    """
    from AVFoundation import AVCaptureDevice, AVMediaTypeMuxed, AVMediaTypeVideo

    devices = [
        (str(device.localizedName()), str(device.uniqueID()))
        for media_type in (AVMediaTypeVideo, AVMediaTypeMuxed)
        for device in AVCaptureDevice.devicesWithMediaType_(media_type)
    ]
    return sorted(devices, key=lambda device: device[1])


def request_permission(stop: threading.Event) -> None:
    """Block until the user grants camera access or `stop` is set. No camera is turned on.

    OpenCV also requests access, but fails without waiting for the answer. macOS prompts only once,
    and afterward repeats the stored answer.

    Raises:
        UnavailableError: Access is denied.
    """
    from AVFoundation import AVCaptureDevice, AVMediaTypeVideo

    answers: list[bool] = []
    AVCaptureDevice.requestAccessForMediaType_completionHandler_(
        AVMediaTypeVideo, lambda is_granted: answers.append(is_granted)
    )
    while not answers:
        if stop.wait(_POLL_INTERVAL_SECONDS):
            return
    if not answers[0]:
        raise UnavailableError(
            "macOS denies camera access; allow agecam, or its terminal, in "
            "System Settings > Privacy & Security > Camera"
        )
