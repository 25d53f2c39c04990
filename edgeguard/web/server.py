"""The web server's thread. A failure on it does not affect detection."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from tornado.httpserver import HTTPServer
from tornado.iostream import IOStream
from tornado.netutil import bind_sockets
from tornado.web import Application

from edgeguard.backoff import Backoff, ErrorDeduplicator
from edgeguard.config.schema import WebConfig
from edgeguard.web.auth import LOOPBACK_ONLY_WARNING, get_bind_address
from edgeguard.web.urls import format_url

MAX_CONNECTIONS = 64
MAX_HEADER_BYTES = 32_768
MAX_BODY_BYTES = 4096
BLOCKING_THREAD_COUNT = 2
IDLE_TIMEOUT_SECONDS = 30.0

log = logging.getLogger(__name__)


class _BoundedHttpServer(HTTPServer):
    def initialize(self, *arguments: Any, **options: Any) -> None:
        super().initialize(*arguments, **options)
        self._streams: list[IOStream] = []

    def handle_stream(self, stream: IOStream, address: tuple[Any, ...]) -> None:
        """Evict the oldest connection, so that stalled ones cannot lock a new client out. A live client reconnects."""
        self._streams = [open_stream for open_stream in self._streams if not open_stream.closed()] + [stream]
        if len(self._streams) > MAX_CONNECTIONS:
            self._streams.pop(0).close()
        super().handle_stream(stream, address)


class WebServer:
    def __init__(self, web_config: WebConfig, password: str | None, application: Application) -> None:
        self._address, self._port = get_bind_address(web_config, password), web_config.port
        self._application = application
        if self._address != web_config.address:
            log.warning(LOOPBACK_ONLY_WARNING)
        self._event_loop, self._closed = asyncio.new_event_loop(), asyncio.Event()
        self._event_loop.set_default_executor(ThreadPoolExecutor(BLOCKING_THREAD_COUNT, "web job"))
        self._thread = threading.Thread(target=self._run_event_loop, name="web", daemon=True)
        # Tornado would log each malformed request, including text that the client controls.
        logging.getLogger("tornado.general").setLevel(logging.ERROR)

    def start(self) -> None:
        self._thread.start()

    def close(self, timeout_seconds: float) -> None:
        if self._thread.is_alive():
            self._event_loop.call_soon_threadsafe(self._closed.set)
            self._thread.join(timeout_seconds)

    def _run_event_loop(self) -> None:
        with asyncio.Runner(loop_factory=lambda: self._event_loop) as runner:
            runner.run(self._serve_until_closed())

    async def _serve_until_closed(self) -> None:
        server = _BoundedHttpServer(
            self._application,
            max_header_size=MAX_HEADER_BYTES,
            max_body_size=MAX_BODY_BYTES,
            max_buffer_size=4 * MAX_HEADER_BYTES,
            idle_connection_timeout=IDLE_TIMEOUT_SECONDS,
            body_timeout=IDLE_TIMEOUT_SECONDS,
        )
        backoff, errors = Backoff(0.5, 10.0), ErrorDeduplicator()
        # At boot, the address may not be assigned to an interface yet.
        while not self._closed.is_set() and (error := self._bind_sockets(server)):
            if errors.is_new_error(error):
                log.warning("the web UI cannot listen on %s, port %d: %s. Retrying.", self._address, self._port, error)
            backoff.record_failure()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closed.wait(), backoff.delay_seconds)
        await self._closed.wait()
        server.stop()
        await server.close_all_connections()

    def _bind_sockets(self, server: HTTPServer) -> str | None:
        """Return the error, or None once `server` is listening."""
        try:
            sockets = bind_sockets(self._port, self._address)
        except OSError as error:
            return error.strerror or str(error)
        if not sockets:
            return "this machine has no such address"
        server.add_sockets(sockets)
        log.info("the web UI is at %s", format_url(self._address, self._port))
        return None
