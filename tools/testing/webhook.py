"""An HTTP server on a free loopback port, which records requests and can fail as real servers do."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from tools.testing.polling import find_free_port, wait_until


@dataclass(frozen=True)
class ReceivedRequest:
    method: str
    path: str
    headers: Message
    payload: dict[str, Any]
    received_at: float
    """By `time.monotonic`."""


class WebhookServer:
    def __init__(self) -> None:
        self.port = find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.requests: list[ReceivedRequest] = []
        self.accepted_payloads: list[dict[str, Any]] = []
        """The payloads that were answered with a 2xx status."""
        self.get_status: Callable[[ReceivedRequest], int | None] = lambda _: 200
        """Selects the answer, and may block. None closes the connection without one."""
        self.response_headers: dict[str, str] = {}
        self._stopped = threading.Event()
        self._server: ThreadingHTTPServer | None = None

    def start(self) -> "WebhookServer":
        self._stopped = threading.Event()
        self._server = _Server(("127.0.0.1", self.port), self._create_handler_type())
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def stop(self) -> None:
        self._stopped.set()
        if server := self._server:
            self._server = None
            server.shutdown()
            server.server_close()

    def block_until_stopped(self, _request: ReceivedRequest) -> None:
        """For `get_status`: accept each request, and never answer."""
        self._stopped.wait()

    def list_accepted_ids(self) -> list[str]:
        return [payload["id"] for payload in list(self.accepted_payloads)]

    def wait_for_payload(self, **fields: object) -> dict[str, Any]:
        """Return the first accepted payload that has all of `fields`."""
        return wait_until(
            lambda: next((payload for payload in list(self.accepted_payloads) if payload | fields == payload), None),
            f"a request with {fields}",
        )

    def _create_handler_type(self) -> type[BaseHTTPRequestHandler]:
        owner = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                # A client that is killed can leave an incomplete request.
                with suppress(OSError, json.JSONDecodeError):
                    body_bytes = int(self.headers.get("Content-Length", 0))
                    payload = json.loads(self.rfile.read(body_bytes)) if self.command == "POST" else {}
                    self._answer_request(
                        ReceivedRequest(self.command, self.path, self.headers, payload, time.monotonic())
                    )

            do_GET = do_POST

            def log_message(self, *_: object) -> None:
                pass

            def _answer_request(self, request: ReceivedRequest) -> None:
                owner.requests.append(request)
                if status := owner.get_status(request):
                    if status < 300:
                        owner.accepted_payloads.append(request.payload)
                    self.send_response(status)
                    for name, value in {"Content-Length": "0", **owner.response_headers}.items():
                        self.send_header(name, value)
                    self.end_headers()

        return Handler


class _Server(ThreadingHTTPServer):
    request_queue_size = 64
