"""The format of state.sqlite, and its migrations.

A migration uses plain JSON objects and literal keys, so that a later change to a struct cannot alter it.
"""

import msgspec

from edgeguard.storage.database import FileFormat

FORMAT_1_DESTINATION = "mqtt"
"""The only destination that format 1 had."""


def migrate_to_format_2(kind: str, key: str, value: bytes) -> tuple[str, bytes]:
    """Replace an alert record's `start_delivered` flag with a `destination` and a delivery `state`."""
    if kind != "alert":
        return key, value
    record = msgspec.json.decode(value, type=dict[str, object])
    if "destination" in record:
        return key, value
    state = "confirmed" if record.pop("start_delivered", False) is True else "pending"
    return key, msgspec.json.encode(record | {"destination": FORMAT_1_DESTINATION, "state": state})


STATE_FORMAT = FileFormat("state.sqlite", (migrate_to_format_2,))
