"""The latest analyzed frame, shared between the analysis thread and the server's event loop."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass

import cv2

from agecam.annotators.renderer import FrameRenderer, RenderOptions
from agecam.core.types import Frame, Result

_JPEG_QUALITY = 85
# A client that falls this many events behind is disconnected.
_MAX_QUEUED_EVENTS = 1000

type EventQueue = asyncio.Queue[Mapping[str, object]]


@dataclass(frozen=True, eq=False)
class FeedFrame:
    """A frame, with the render options that were in force when it was analyzed."""

    frame: Frame
    result: Result
    render_options: RenderOptions
    fps: float


class LiveFeed:
    """Encodes frames on demand and once for all viewers, and fans out events.

    Any thread may assign `latest`. Call the methods on the event loop only.

    Attributes:
        latest: The latest frame, or None while the source delivers none.
        viewer_count: The number of open video streams.
        encoded_frame_count: The number of JPEGs encoded so far.
    """

    def __init__(self) -> None:
        self.latest: FeedFrame | None = None
        self.viewer_count = 0
        self.encoded_frame_count = 0
        self.event_queues: set[EventQueue] = set()
        self._frame_event = asyncio.Event()
        self._encoder_lock = asyncio.Lock()
        self._encoded: tuple[FeedFrame, bytes] | None = None
        self._renderer: FrameRenderer | None = None
        self._render_options: RenderOptions | None = None

    def notify_viewers(self) -> None:
        """Wake every task that is in `wait_for_change`."""
        self._frame_event.set()
        self._frame_event.clear()

    async def wait_for_change(self, previous: FeedFrame | None) -> None:
        """Return once `latest` is no longer `previous`."""
        while self.latest is previous:
            await self._frame_event.wait()

    async def get_jpeg(self, feed_frame: FeedFrame) -> bytes:
        """Return `feed_frame` as a JPEG, encoding it only if no other viewer has."""
        # Shielded, so that a viewer that disconnects cannot release the lock in mid-encode.
        return await asyncio.shield(self._encode_once(feed_frame))

    def create_event_queue(self) -> EventQueue:
        """Subscribe to events. Unsubscribe by removing the queue from `event_queues`."""
        queue: EventQueue = asyncio.Queue(_MAX_QUEUED_EVENTS)
        self.event_queues.add(queue)
        return queue

    def publish_event(self, event: Mapping[str, object]) -> None:
        """Queue `event` for each subscriber, and shut down any queue that is full."""
        for queue in list(self.event_queues):
            try:
                queue.put_nowait(event)
            except asyncio.QueueFull:
                self.event_queues.discard(queue)
                queue.shutdown(immediate=True)

    async def _encode_once(self, feed_frame: FeedFrame) -> bytes:
        async with self._encoder_lock:
            if self._encoded is None or self._encoded[0] is not feed_frame:
                self._encoded = feed_frame, await asyncio.to_thread(self._encode_jpeg, feed_frame)
                self.encoded_frame_count += 1
            return self._encoded[1]

    def _encode_jpeg(self, feed_frame: FeedFrame) -> bytes:
        if self._renderer is None or self._render_options != feed_frame.render_options:
            self._render_options = feed_frame.render_options
            self._renderer = FrameRenderer(feed_frame.render_options)
        image = self._renderer.render(feed_frame.frame, feed_frame.result)
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        return jpeg.tobytes()
