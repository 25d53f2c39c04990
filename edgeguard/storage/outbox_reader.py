"""Reads one destination's stored records back a page at a time, and counts those that are not in memory."""

from collections.abc import Callable
from concurrent.futures import Future

from edgeguard.events import Timestamp
from edgeguard.storage.database import ALERT_KIND, Record, decode_records
from edgeguard.storage.outbox_record import OutboxRecord, get_key_destination
from edgeguard.storage.state_store import StateStore

PAGE_SIZE = 100


class OutboxReader:
    """The first pass reads the whole store, so that the count is complete and no critical alert is left on disk."""

    def __init__(self, destination: str, store: StateStore, post: Callable[[Callable[[], None]], None]) -> None:
        self.is_first_pass = True
        self.unloaded_count = 0
        """The undelivered records that are only on disk."""
        self.oldest_unloaded_at: Timestamp | None = None
        self._destination, self._store, self._post = destination, store, post
        self._cursor: int | None = 0
        """The ID of the last row read, or None if the disk has no unread rows."""
        self._is_reading = self.has_skipped_records = False

    @property
    def has_unread_rows(self) -> bool:
        return self._cursor is not None or self.has_skipped_records

    def request_page(self, load_records: Callable[[list[OutboxRecord]], None], on_loaded: Callable[[], None]) -> None:
        """Read the next page, if there is one and no read is in progress. Neither callback follows a failed read."""
        if self._is_reading:
            return
        if self.has_skipped_records and not self.is_first_pass:
            self._cursor, self.has_skipped_records = 0, False
        if self._cursor is None:
            return

        def handle_page(page: Future[list[Record]]) -> None:
            self._is_reading = False
            if page.exception():
                return
            rows = page.result()
            own_rows = (row for row in rows if get_key_destination(row.key) == self._destination)
            load_records(list(decode_records(own_rows, OutboxRecord).values()))
            self._cursor = rows[-1].row_id if len(rows) == PAGE_SIZE else None
            self.is_first_pass &= self._cursor is not None
            if not self.has_unread_rows:
                self.unloaded_count, self.oldest_unloaded_at = 0, None
            on_loaded()

        self._is_reading = True
        future = self._store.read_records(ALERT_KIND, self._cursor, PAGE_SIZE)
        future.add_done_callback(lambda page: self._post(lambda: handle_page(page)))

    def count_unloaded_record(self, record: OutboxRecord) -> None:
        """`record` stays on disk, so a later pass must read it."""
        self.has_skipped_records = True
        if record.is_undelivered:
            self.unloaded_count += 1
            self.oldest_unloaded_at = self.oldest_unloaded_at or record.last_detected_at

    def count_loaded_record(self, record: OutboxRecord) -> None:
        if not self.is_first_pass and record.is_undelivered and self.unloaded_count:
            self.unloaded_count -= 1
            # Rows are read oldest first, so no remaining one is older.
            self.oldest_unloaded_at = record.last_detected_at if self.unloaded_count else None
