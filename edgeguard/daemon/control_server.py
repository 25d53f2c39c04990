"""Answers the command line on a Unix socket in `state_dir`: one line of JSON in, one JSON value out."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

import msgspec

from edgeguard.daemon.control_client import SOCKET_NAME, open_socket_path
from edgeguard.errors import EdgeguardError
from edgeguard.schemas.control import ControlRequest, ControlResponse

MAX_REQUEST_BYTES = 65_536
CLIENT_TIMEOUT_SECONDS = 2.0
ACCEPT_RETRY_SECONDS = 1.0

ControlHandler: TypeAlias = Callable[[bytes], object]
"""Takes a request's arguments as JSON, and returns its result or raises EdgeguardError. Runs on the server's thread."""

log = logging.getLogger(__name__)


class ControlServer:
    """Only the daemon's user and root can connect. The caller ensures that no other process uses `socket_name`."""

    def __init__(self, directory: Path, handlers: Mapping[str, ControlHandler], socket_name: str = SOCKET_NAME) -> None:
        """If `directory` is unwritable, log that and serve nothing, because detection must continue."""
        self._path, self._handlers = directory / socket_name, handlers
        self._closed = threading.Event()
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            with open_socket_path(directory, socket_name) as short_path:
                self._path.unlink(missing_ok=True)
                self._listener.bind(short_path)
                os.chmod(short_path, 0o600)
            self._listener.listen()
        except OSError as error:
            log.warning(
                "cannot create %s (%s), so the command line cannot reach the daemon", self._path, error.strerror
            )
            self.close()
        else:
            threading.Thread(target=self._accept_connections, name="control", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            # Unlike `close`, this interrupts `accept` on the other thread.
            self._listener.shutdown(socket.SHUT_RDWR)
            self._path.unlink()
        self._listener.close()

    def _accept_connections(self) -> None:
        while not self._closed.is_set():
            try:
                connection, _ = self._listener.accept()
            except OSError:
                self._closed.wait(ACCEPT_RETRY_SECONDS)
                continue
            with suppress(OSError), connection, connection.makefile("rb") as stream:
                connection.settimeout(CLIENT_TIMEOUT_SECONDS)
                connection.sendall(msgspec.json.encode(self._build_response(stream.readline(MAX_REQUEST_BYTES))))

    def _build_response(self, line: bytes) -> ControlResponse:
        try:
            request = msgspec.json.decode(line, type=ControlRequest)
            if handler := self._handlers.get(request.name):
                return ControlResponse(msgspec.Raw(msgspec.json.encode(handler(bytes(request.arguments)))))
            message = "The daemon does not support this request. If edgeguard was upgraded, restart the daemon."
        except EdgeguardError as error:
            message = str(error)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            message = f"The request is invalid, or longer than {MAX_REQUEST_BYTES} bytes."
        except Exception:
            log.exception("a request on %s failed. This is a bug.", self._path)
            message = "The request failed. See the daemon's log."
        return ControlResponse(msgspec.Raw(b"null"), message)
