"""Assigns each destination its outbox, so that a corrected URL receives the alerts that waited for the wrong one."""

import logging
from collections.abc import Mapping, Sequence

from edgeguard.config.notify import NotifyConfig
from edgeguard.storage.outbox_reader import OutboxReader
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.startup_read import read_stored_values
from edgeguard.storage.state_store import StateStore

OUTBOX_NAME_KIND = "outbox"

log = logging.getLogger(__name__)


class OutboxNames:
    def __init__(self, store: StateStore) -> None:
        self._store = store
        self._display_names = read_stored_values(store, OUTBOX_NAME_KIND, str)
        """By outbox name: the display name of the destination that has that outbox."""

    def assign_outboxes(self, destinations: Sequence[NotifyConfig]) -> dict[str, NotifyConfig]:
        """Return `destinations` by outbox name. This changes nothing.

        If exactly one destination is new and one is gone, the new one takes over that outbox.
        """
        known_names = {display_name: name for name, display_name in self._display_names.items()}
        display_names = {destination.display_name for destination in destinations}
        added, removed = display_names - known_names.keys(), known_names.keys() - display_names
        if len(added) == len(removed) == 1:
            known_names[added.pop()] = known_names[removed.pop()]
        for display_name in sorted(added):
            name = display_name
            while name in known_names.values():
                name += "+"
            known_names[display_name] = name
        return {known_names[destination.display_name]: destination for destination in destinations}

    def save_assignment(self, destinations: Mapping[str, NotifyConfig], store: StateStore) -> None:
        """Store the result of `assign_outboxes`, and log what happens to the alerts of a destination that is gone."""
        display_names = {name: destination.display_name for name, destination in destinations.items()}
        for name in self._display_names.keys() | display_names.keys():
            previous, current = self._display_names.get(name), display_names.get(name)
            if previous != current or store is not self._store:
                store.put_record(OUTBOX_NAME_KIND, name, current)
            if previous and current is None:
                _log_abandoned_alerts(name, previous, store)
            elif previous and previous != current:
                log.info("%s replaces %s, and receives any alerts that waited for it", current, previous)
        self._store, self._display_names = store, display_names


def _log_abandoned_alerts(outbox_name: str, display_name: str, store: StateStore) -> None:
    """Count on the store's thread, and return at once."""
    reader = OutboxReader(outbox_name, store, lambda callback: callback())

    def count_records(records: list[OutboxRecord]) -> None:
        for record in records:
            reader.count_unloaded_record(record)

    def read_next_page() -> None:
        if reader.is_first_pass:
            reader.request_page(count_records, read_next_page)
        elif reader.unloaded_count:
            log.warning(
                "%s is no longer configured, so its %d waiting alerts are not sent", display_name, reader.unloaded_count
            )

    read_next_page()
