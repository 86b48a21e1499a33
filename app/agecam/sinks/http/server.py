"""The aiohttp application: routes, access checks and connection limits.

Everything here runs on the event loop of `HttpSink`'s thread.
"""

import asyncio
import contextlib
import json
from collections.abc import AsyncGenerator, Callable, Mapping
from importlib import resources

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from agecam.sinks.http.access import ServerOptions
from agecam.sinks.http.feed import FeedFrame, LiveFeed

MAX_CONNECTION_COUNT = 64
# Lower than the above, so that the page and the statistics stay reachable at this limit.
MAX_STREAM_COUNT = 32
# A connection that sends no request for this long is closed.
IDLE_TIMEOUT_SECONDS = 10.0
# A client that accepts no data for this long is disconnected.
WRITE_TIMEOUT_SECONDS = 15.0
# An idle stream repeats its frame or sends a comment, so that clients do not time out.
_KEEPALIVE_SECONDS = 1.0
# Streams never finish, so there is no point in waiting for them at shutdown.
_SHUTDOWN_TIMEOUT_SECONDS = 0.05

_BOUNDARY = "agecam-frame"
_SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "connect-src 'self'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
# File name and content type, by route.
_STATIC_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}
# The page loads these without its token. They contain no data.
_PUBLIC_ROUTES = ("/page.css", "/page.js")


class LiveServer:
    """Serves a `LiveFeed` over HTTP.

    Args:
        options: The address and the access rules.
        feed: The frames and events to serve.
        get_stats: Returns the body of `/api/stats`. It runs on a worker thread, so it may block.
    """

    def __init__(
        self, options: ServerOptions, feed: LiveFeed, get_stats: Callable[[], Mapping[str, object]]
    ) -> None:
        self._options = options
        self._feed = feed
        self._get_stats = get_stats
        self._stream_count = 0
        self._unused_connections: set[web.RequestHandler] = set()

    @contextlib.asynccontextmanager
    async def listen(self) -> AsyncGenerator[int]:
        """Accept connections for the duration of the context, and yield the bound port.

        Raises:
            OSError: The address cannot be bound.
        """
        runner = web.AppRunner(
            self._create_application(),
            access_log=None,  # It would record the token.
            handler_cancellation=True,
            keepalive_timeout=IDLE_TIMEOUT_SECONDS,
            shutdown_timeout=_SHUTDOWN_TIMEOUT_SECONDS,
        )
        await runner.setup()
        server = runner.server
        assert server is not None
        try:
            listener = await asyncio.get_running_loop().create_server(
                lambda: self._accept_connection(server), self._options.host, self._options.port
            )
            with contextlib.closing(listener):
                yield listener.sockets[0].getsockname()[1]
            listener.abort_clients()
        finally:
            await runner.cleanup()

    def _create_application(self) -> web.Application:
        application = web.Application(middlewares=[self._check_access])
        application.on_response_prepare.append(_add_security_headers)
        application.add_routes(web.get(route, _serve_static_file) for route in _STATIC_FILES)
        application.add_routes(
            [
                web.get("/stream.mjpg", self._serve_stream, allow_head=False),
                web.get("/snapshot.jpg", self._serve_snapshot),
                web.get("/api/events", self._serve_events, allow_head=False),
                web.get("/api/stats", self._serve_stats),
            ]
        )
        return application

    def _accept_connection(self, server: web.Server) -> asyncio.Protocol:
        if len(server.connections) >= MAX_CONNECTION_COUNT:
            return _RejectedConnection()
        connection = server()
        # aiohttp starts its own idle timer only after the first request.
        self._unused_connections.add(connection)
        loop = asyncio.get_running_loop()
        loop.call_later(IDLE_TIMEOUT_SECONDS, self._close_if_unused, connection)
        return connection

    def _close_if_unused(self, connection: web.RequestHandler) -> None:
        if connection in self._unused_connections:
            self._unused_connections.remove(connection)
            connection.force_close()

    @web.middleware
    async def _check_access(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        self._unused_connections.discard(request.protocol)
        if not self._options.is_host_allowed(request.headers.get(hdrs.HOST, "")):
            raise web.HTTPForbidden(text="The Host header must name the computer that runs agecam.")
        bearer_token = request.headers.get(hdrs.AUTHORIZATION, "").removeprefix("Bearer ")
        token = request.query.get("token", bearer_token)
        if request.path not in _PUBLIC_ROUTES and not self._options.is_token_valid(token):
            raise web.HTTPUnauthorized(
                text="The token is missing or wrong. Add ?token=TOKEN to the URL.",
                headers={hdrs.WWW_AUTHENTICATE: "Bearer"},
            )
        return await handler(request)

    async def _serve_stats(self, _request: web.Request) -> web.Response:
        return web.json_response(await asyncio.to_thread(self._get_stats))

    async def _serve_snapshot(self, _request: web.Request) -> web.Response:
        self._require_video()
        feed_frame = self._feed.latest
        if feed_frame is None:
            raise web.HTTPServiceUnavailable(text="The source delivers no frames at present.")
        return web.Response(body=await self._feed.get_jpeg(feed_frame), content_type="image/jpeg")

    async def _serve_stream(self, request: web.Request) -> web.StreamResponse:
        self._require_video()
        content_type = f"multipart/x-mixed-replace; boundary={_BOUNDARY}"
        response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: content_type})
        self._feed.viewer_count += 1
        try:
            async with self._open_stream(request, response):
                await _write_with_timeout(response, f"--{_BOUNDARY}\r\n".encode())
                await self._send_frames(response)
        finally:
            self._feed.viewer_count -= 1
        return response

    async def _send_frames(self, response: web.StreamResponse) -> None:
        """Send the latest frame whenever the client is ready, so that a slow one skips frames."""
        feed_frame: FeedFrame | None = None
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_KEEPALIVE_SECONDS):
                    await self._feed.wait_for_change(feed_frame)
            feed_frame = self._feed.latest
            if feed_frame is None:
                continue
            jpeg = await self._feed.get_jpeg(feed_frame)
            header = f"Content-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n".encode()
            # The boundary follows at once, because browsers show a part only after it.
            trailer = f"\r\n--{_BOUNDARY}\r\n".encode()
            await _write_with_timeout(response, b"".join((header, jpeg, trailer)))

    async def _serve_events(self, request: web.Request) -> web.StreamResponse:
        response = web.StreamResponse(headers={hdrs.CONTENT_TYPE: "text/event-stream"})
        queue = self._feed.create_event_queue()
        try:
            async with self._open_stream(request, response):
                while True:
                    try:
                        async with asyncio.timeout(_KEEPALIVE_SECONDS):
                            message = f"data: {json.dumps(await queue.get())}\n\n"
                    except TimeoutError:
                        message = ": keepalive\n\n"
                    await _write_with_timeout(response, message.encode())
        finally:
            self._feed.event_queues.discard(queue)
        return response

    @contextlib.asynccontextmanager
    async def _open_stream(
        self, request: web.Request, response: web.StreamResponse
    ) -> AsyncGenerator[None]:
        """Start an endless response, and drop its connection if the client stalls or leaves."""
        if self._stream_count >= MAX_STREAM_COUNT:
            raise web.HTTPServiceUnavailable(text=f"{MAX_STREAM_COUNT} streams are already open.")
        self._stream_count += 1
        try:
            await response.prepare(request)
            yield
        except TimeoutError, ConnectionError, asyncio.QueueShutDown:
            if request.transport:
                request.transport.abort()
        finally:
            self._stream_count -= 1

    def _require_video(self) -> None:
        if not self._options.serves_video:
            raise web.HTTPForbidden(text="On this address, video needs --serve-video.")


class _RejectedConnection(asyncio.Protocol):
    """Closes a connection that exceeds `MAX_CONNECTION_COUNT`."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        """Close the connection at once."""
        transport.close()


async def _serve_static_file(request: web.Request) -> web.Response:
    file_name, content_type = _STATIC_FILES[request.path]
    text = resources.files("agecam.sinks.http").joinpath(file_name).read_text("utf-8")
    return web.Response(text=text, content_type=content_type)


async def _add_security_headers(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_SECURITY_HEADERS)


async def _write_with_timeout(response: web.StreamResponse, data: bytes) -> None:
    async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
        await response.write(data)
