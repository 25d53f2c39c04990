"""Asks Home Assistant's Supervisor for the MQTT broker."""

import http.client
import os
import socket
import time
from contextlib import closing

import msgspec

from edgeguard.errors import ConfigError

TIMEOUT_SECONDS = 10.0
RETRY_INTERVAL_SECONDS = 5.0
TCP_ADDRESS = "supervisor"


class Broker(msgspec.Struct, frozen=True):
    host: str
    port: int
    ssl: bool = False
    username: str | None = None
    password: str | None = None


class _Response(msgspec.Struct):
    data: Broker


def wait_for_broker() -> Broker:
    """Block until the broker's add-on has started. Raise ConfigError if the Supervisor denies access."""
    previous_cause = None
    while True:
        try:
            status_code, body = _request_mqtt_service()
            if status_code == 200:
                return msgspec.json.decode(body, type=_Response).data
            if status_code in (401, 403):
                raise ConfigError(f"the Supervisor denies access to its MQTT service (HTTP {status_code}).")
            cause = f"the Supervisor has no MQTT service (HTTP {status_code}). Start the Mosquitto broker add-on"
        except (OSError, http.client.HTTPException, msgspec.DecodeError) as error:
            cause = f"the Supervisor gives no valid response ({type(error).__name__})"
        if cause != previous_cause:
            print(
                f"NOT LISTENING YET: {cause}. To run without it, set `mqtt:` in edgeguard.yaml. Retrying.", flush=True
            )
        previous_cause = cause
        time.sleep(RETRY_INTERVAL_SECONDS)


def _request_mqtt_service() -> tuple[int, bytes]:
    """A current Supervisor identifies an add-on by its Unix socket, and an older one by a token over TCP."""
    with closing(http.client.HTTPConnection(TCP_ADDRESS, timeout=TIMEOUT_SECONDS)) as connection:
        headers = {}
        if socket_path := os.environ.get("SUPERVISOR_SOCKET"):
            connection.sock = socket.socket(socket.AF_UNIX)
            connection.sock.settimeout(TIMEOUT_SECONDS)
            connection.sock.connect(socket_path)
        else:
            headers["Authorization"] = f"Bearer {os.environ.get('SUPERVISOR_TOKEN', '')}"
        connection.request("GET", "/services/mqtt", headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
