"""Stores the device ID in `state_dir`, so that it survives a new path and a new container. Every call may block."""

import logging
import re
from contextlib import suppress
from pathlib import Path

import msgspec

from edgeguard.config.credentials import (
    DEVICE_ID_FILE_NAME,
    DeviceIdRecord,
    get_device_id,
    get_host_fingerprint,
    read_device_id_record,
)
from edgeguard.config.schema import Config
from edgeguard.errors import StoreError
from edgeguard.storage.atomic_file import open_atomically
from edgeguard.storage.database import DEVICE_KIND, Database
from edgeguard.storage.state_format import STATE_FORMAT

_DISCOVERY_TOPIC = re.compile(r"/device/edgeguard_([0-9a-f]{12})_[^/]+/config$")

log = logging.getLogger(__name__)


def find_device_id(config: Config) -> str:
    """As `get_device_id`, but also recover the ID of a release that stored it only in its discovery topics."""
    if not (config.device_id or read_device_id_record(config.state_dir)):
        with suppress(StoreError):
            for record in reversed(Database(config.state_dir, STATE_FORMAT).read_records(DEVICE_KIND)):
                if match := _DISCOVERY_TOPIC.search(record.key):
                    return match[1]
    return get_device_id(config)


def persist_device_id(config: Config) -> str:
    """Return the device ID. Unless the config sets it, store it together with this host's fingerprint."""
    device_id = find_device_id(config)
    old_record = read_device_id_record(config.state_dir)
    record = DeviceIdRecord(device_id, get_host_fingerprint())
    if config.device_id or record == old_record:
        return device_id
    if old_record and old_record.device_id != device_id:
        log.warning(
            "state_dir was copied from another machine, so the device ID changes from %s to %s. "
            "If this machine replaces that one, put `device_id: %s` in the config",
            *(old_record.device_id, device_id, old_record.device_id),
        )
    # The state store reports an unwritable disk.
    with suppress(OSError):
        write_device_id_record(config.state_dir, record)
    return device_id


def write_device_id_record(directory: Path, record: DeviceIdRecord) -> None:
    with open_atomically(directory / DEVICE_ID_FILE_NAME) as stream:
        stream.write(msgspec.json.encode(record))
