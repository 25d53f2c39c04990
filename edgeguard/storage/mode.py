"""The stored mode."""

from edgeguard.config.hours import DEFAULT_MODE, MODES, Mode
from edgeguard.storage.startup_read import read_stored_values
from edgeguard.storage.state_store import StateStore

MODE_KIND, MODE_KEY = "mode", "current"


def read_mode(store: StateStore) -> Mode:
    stored_mode = read_stored_values(store, MODE_KIND, str).get(MODE_KEY)
    return next((mode for mode in MODES if mode == stored_mode), DEFAULT_MODE)


def save_mode(store: StateStore, mode: Mode) -> None:
    store.put_record(MODE_KIND, MODE_KEY, mode)
