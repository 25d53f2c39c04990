"""The blocking read that a component makes once, when it is created."""

import logging
from typing import TypeVar

from edgeguard.errors import StoreError
from edgeguard.storage.database import decode_records
from edgeguard.storage.state_store import StateStore

READ_TIMEOUT_SECONDS = 2.0

T = TypeVar("T")

log = logging.getLogger(__name__)


def read_stored_values(store: StateStore, kind: str, value_type: type[T]) -> dict[str, T]:
    """Return the values of all `kind` records by key, or an empty dict if the read fails or times out."""
    try:
        return decode_records(store.read_records(kind).result(READ_TIMEOUT_SECONDS), value_type)
    except (StoreError, TimeoutError) as error:
        reason = str(error) or f"the read timed out after {READ_TIMEOUT_SECONDS:g} s"
        log.warning("starting without the stored %s records: %s", kind, reason)
        return {}
