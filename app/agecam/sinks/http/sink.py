"""The sink that runs the HTTP server on a background thread."""

import asyncio
import threading
from collections.abc import Mapping
from concurrent.futures import Future

from agecam.analytics.today import TodayCounter
from agecam.annotators.renderer import RenderOptions
from agecam.core.errors import PreflightError
from agecam.core.types import Frame, Result
from agecam.sinks.face_table import FACE_COLUMNS, build_face_rows
from agecam.sinks.http.access import ServerOptions
from agecam.sinks.http.feed import FeedFrame, LiveFeed
from agecam.sinks.http.server import LiveServer
from agecam.utils.fps_meter import FpsMeter


class HttpSink:
    """Publishes the latest frame, its faces, today's totals and events over HTTP.

    Call it from one thread. Only the constructor and `close` block: rendering and encoding run on
    the server's threads, and only while a client asks for video.

    Args:
        options: The address and the access rules.
        render_options: The overlay and blur of the served frames. With blur, `write` needs results
            whose `blur_regions` are final.
        today_counter: The source of today's totals.

    Attributes:
        url: The address of the live page, including the token.
        feed: The state that the server reads.
        is_paused: Whether the latest frame is that of a paused or ended video.

    Raises:
        PreflightError: The address cannot be bound.
    """

    def __init__(
        self, options: ServerOptions, render_options: RenderOptions, today_counter: TodayCounter
    ) -> None:
        self.feed = LiveFeed()
        self.is_paused = False
        self._options = options
        self._render_options = render_options
        self._today_counter = today_counter
        self._fps_meter = FpsMeter()
        self._stop_event = asyncio.Event()
        startup: Future[tuple[asyncio.AbstractEventLoop, int]] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run_server(startup)), name="agecam-http", daemon=True
        )
        self._thread.start()
        try:
            self._loop, port = startup.result()
        except (OSError, ValueError) as error:  # A malformed host name is a ValueError.
            cause = getattr(error, "strerror", None) or error
            raise PreflightError(
                f"Cannot serve on {options.host}:{options.port}: {cause}. "
                "Choose another host or port."
            ) from error
        self.url = options.format_url(port)

    def set_render_options(self, render_options: RenderOptions) -> None:
        """Change the overlay or the blur. Enabling blur withdraws the unblurred frame at once."""
        if render_options.blur and not self._render_options.blur:
            self.clear_frame()
        self._render_options = render_options

    def write(self, frame: Frame | None, result: Result) -> None:
        """Replace the latest frame."""
        if frame is None:
            self.clear_frame()
            return
        self._fps_meter.record_frame()
        self.feed.latest = FeedFrame(frame, result, self._render_options, self._fps_meter.fps)
        if self.feed.viewer_count:
            self._loop.call_soon_threadsafe(self.feed.notify_viewers)

    def clear_frame(self) -> None:
        """Report the source as offline until the next `write`."""
        self.feed.latest = None
        self._fps_meter = FpsMeter()

    def publish_event(self, event: Mapping[str, object]) -> None:
        """Send a JSON-serializable event to the clients of `/api/events`."""
        self._loop.call_soon_threadsafe(self.feed.publish_event, event)

    def close(self) -> None:
        """Disconnect all clients, and release the port."""
        if self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._stop_event.set)
            self._thread.join()

    async def _run_server(self, startup: Future[tuple[asyncio.AbstractEventLoop, int]]) -> None:
        try:
            async with LiveServer(self._options, self.feed, self._build_stats).listen() as port:
                startup.set_result((asyncio.get_running_loop(), port))
                await self._stop_event.wait()
        except Exception as error:
            if startup.done():
                raise
            startup.set_exception(error)

    def _build_stats(self) -> dict[str, object]:
        totals = self._today_counter.get_totals()
        latest = self.feed.latest
        rows = build_face_rows(latest.result) if latest and latest.result.faces else []
        return {
            "source": latest.result.source if latest else None,
            "is_online": latest is not None,
            "is_paused": latest is not None and self.is_paused,
            "has_video": self._options.serves_video,
            "fps": round(latest.fps, 1) if latest and not self.is_paused else 0.0,
            "faces": [dict(zip(FACE_COLUMNS, row, strict=True)) for row in rows],
            "visits_today": totals.combined.visit_count,
            "today": totals.to_dict(),
        }
