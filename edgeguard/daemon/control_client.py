"""Sends a request to the control socket of a running daemon."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from edgeguard.errors import EdgeguardError
from edgeguard.schemas.control import ControlRequest, ControlResponse

SOCKET_NAME = "control.sock"
RESPONSE_TIMEOUT_SECONDS = 10.0
MAX_RESPONSE_BYTES = 4_000_000

T = TypeVar("T")


class ControlError(EdgeguardError):
    """The daemon refused a request on its control socket, or did not answer it."""


class DaemonNotRunningError(ControlError):
    """No process listens on the control socket."""


@contextmanager
def open_socket_path(directory: Path, socket_name: str) -> Iterator[str]:
    """Yield a short path to the socket, because a Unix socket's address is limited to 107 bytes."""
    descriptor = os.open(directory, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{descriptor}/{socket_name}"
    finally:
        os.close(descriptor)


def send_request(
    state_dir: Path, name: str, response_type: type[T], arguments: object = None, socket_name: str = SOCKET_NAME
) -> T:
    """Return the result of the daemon's handler `name` for `arguments`, or raise ControlError."""
    request = msgspec.json.encode(ControlRequest(name, msgspec.Raw(msgspec.json.encode(arguments))))
    try:
        with socket.socket(socket.AF_UNIX) as connection, open_socket_path(state_dir, socket_name) as path:
            connection.settimeout(RESPONSE_TIMEOUT_SECONDS)
            connection.connect(path)
            connection.sendall(request + b"\n")
            with connection.makefile("rb") as stream:
                response = msgspec.json.decode(stream.read(MAX_RESPONSE_BYTES), type=ControlResponse)
        if response.error:
            raise ControlError(response.error)
        return msgspec.json.decode(response.result, type=response_type)
    except (FileNotFoundError, NotADirectoryError, ConnectionRefusedError):
        raise DaemonNotRunningError(
            f"No daemon is running with state_dir {state_dir}. Start it, or pass its config with -c."
        ) from None
    except PermissionError:
        raise ControlError(f"No permission to use {state_dir}. Run this as the daemon's user, or with sudo.") from None
    except TimeoutError:
        raise ControlError(f"The daemon did not answer within {RESPONSE_TIMEOUT_SECONDS:g} s.") from None
    except OSError as error:
        raise ControlError(f"Cannot reach the daemon at {state_dir / socket_name}: {error.strerror}.") from None
    except msgspec.DecodeError:
        raise ControlError("The daemon's answer is invalid. If edgeguard was upgraded, restart the daemon.") from None
