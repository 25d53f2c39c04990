"""Values that come from the host and not from the config file: the device ID and the passwords."""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from edgeguard.config.schema import Config, MqttConfig, WebConfig
from edgeguard.errors import ConfigError

MQTT_CREDENTIAL_NAME = "mqtt-password"
WEB_CREDENTIAL_NAME = "page-password"
MAX_PASSWORD_LENGTH = 4096
DEVICE_ID_FILE_NAME = "device-id.json"

# Clones of one SD card have the same machine ID, but different board serial numbers.
_IDENTITY_FILES = (Path("/etc/machine-id"), Path("/sys/firmware/devicetree/base/serial-number"))


class DeviceIdRecord(msgspec.Struct, frozen=True):
    """The content of DEVICE_ID_FILE_NAME in `state_dir`."""

    device_id: Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{1,32}\Z")]
    host_fingerprint: str = ""
    """Empty in a container and after a restore. The ID is then valid on any host."""


def get_device_id(config: Config) -> str:
    """Return `config.device_id`, else the stored ID, else a hash that is stable and needs no writable disk."""
    if config.device_id:
        return config.device_id
    if record := read_device_id_record(config.state_dir):
        fingerprint = get_host_fingerprint()
        # A clone of an SD card must not take over the MQTT session and the entities of its original.
        if not (fingerprint and record.host_fingerprint) or fingerprint == record.host_fingerprint:
            return record.device_id
    identity = _read_host_identity() or socket.gethostname().encode()
    return hashlib.sha256(b"edgeguard" + identity + os.fsencode(config.state_dir)).hexdigest()[:12]


def read_device_id_record(state_dir: Path) -> DeviceIdRecord | None:
    try:
        return msgspec.json.decode((state_dir / DEVICE_ID_FILE_NAME).read_bytes(), type=DeviceIdRecord)
    except (OSError, msgspec.DecodeError, UnicodeError):
        return None


def get_host_fingerprint() -> str:
    """Return a hash of the machine ID and the board's serial number, or an empty string if the host has neither."""
    identity = _read_host_identity()
    return hashlib.sha256(b"edgeguard host" + identity).hexdigest()[:16] if identity else ""


def _read_host_identity() -> bytes:
    identity = b""
    for file in _IDENTITY_FILES:
        with suppress(OSError):
            identity += file.read_bytes()
    return identity


def read_mqtt_password(mqtt: MqttConfig) -> str | None:
    return _resolve_password(mqtt, MQTT_CREDENTIAL_NAME, "the MQTT password")


def read_web_password(page: WebConfig) -> str | None:
    return _resolve_password(page, WEB_CREDENTIAL_NAME, "the web UI password") or None


def _resolve_password(section: MqttConfig | WebConfig, credential_name: str, description: str) -> str | None:
    """Prefer a non-empty systemd credential, because `section.password_file` may be readable only by root."""
    if directory := os.environ.get("CREDENTIALS_DIRECTORY"):
        credential_file = Path(directory, credential_name)
        if os.path.exists(credential_file) and (password := _read_password(credential_file, description)):
            return password
    return _read_password(section.password_file, description) if section.password_file else section.password


def _read_password(file: Path, description: str) -> str:
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return stream.readline(MAX_PASSWORD_LENGTH).rstrip("\n")
    except OSError as error:
        raise ConfigError(f"cannot read {description} from {file}: {error.strerror}.") from None
    except UnicodeError:
        raise ConfigError(f"cannot read {description} from {file}: save it as UTF-8.") from None
