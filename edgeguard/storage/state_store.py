"""A write-behind store. One thread does all disk I/O, so that no caller blocks for longer than its own timeout."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from functools import partial

import msgspec

from edgeguard.errors import StoreError
from edgeguard.storage.database import ALERT_KIND, Changes, Database, Record
from edgeguard.storage.recovery_log import RecoveryLog

WRITE_RETRY_SECONDS = 30.0
MAX_PENDING_CHANGES = 10_000
RECOVERY_LOG_TIMEOUT_FRACTION = 0.3
"""The part of a flush's timeout that is reserved for the recovery log."""
INTEGRITY_CHECK_IDLE_SECONDS = 0.5
"""The check reads the entire file, so it starts only after this much idle time, behind the reads at startup."""

log = logging.getLogger(__name__)


class StateStore:
    def __init__(self, database: Database, recovery_log: RecoveryLog | None = None) -> None:
        """Only the process that holds the directory's lock may pass a `recovery_log`."""
        self._database, self._recovery_log = database, recovery_log
        self._logged_keys: set[str] = set()
        """The alert records in the recovery log."""
        self._last_append: Future[None] | None = None
        self._condition = threading.Condition()
        self._pending_changes: dict[tuple[str, str], bytes | None] = {}
        self._pending_reads: deque[tuple[Future[list[Record]], Callable[[], list[Record]]]] = deque()
        self._requested_write_count = self._attempted_write_count = 0
        self._has_flush_timed_out = self._has_write_failed = self._is_closed = False
        threading.Thread(target=self._run_io_loop, name="store", daemon=True).start()

    def put_record(self, kind: str, key: str, value: object, is_deferred: bool = False) -> None:
        """Queue `value` to be written as JSON, or delete the record if it is None. Queued changes are batched.

        With `is_deferred`, the change does not wake the I/O thread, and is written with the next read or write.
        """
        with self._condition:
            self._pending_changes[kind, key] = None if value is None else msgspec.json.encode(value)
            if len(self._pending_changes) > MAX_PENDING_CHANGES:
                del self._pending_changes[next(iter(self._pending_changes))]
            if not is_deferred:
                self._request_write()

    def flush(self, timeout_seconds: float) -> None:
        """Wait for the requested writes, or else for the recovery log to have their alerts.

        After a timeout of either, do not wait for it again until it has caught up.
        """
        log_timeout_seconds = timeout_seconds * RECOVERY_LOG_TIMEOUT_FRACTION
        with self._condition:
            if not self._has_flush_timed_out:
                commit_timeout_seconds = timeout_seconds - log_timeout_seconds
                self._has_flush_timed_out = not self._condition.wait_for(self._is_flushed, commit_timeout_seconds)
            is_log_idle = self._last_append is None or self._last_append.done()
            append = None if self._is_flushed() else self._log_pending_alerts()
        if append and is_log_idle:
            wait([append], log_timeout_seconds)

    def read_records(self, kind: str, after_row_id: int = 0, limit: int = -1) -> Future[list[Record]]:
        """Queue a read of the database, which runs after the pending changes are written."""
        future: Future[list[Record]] = Future()
        with self._condition:
            self._pending_reads.append((future, partial(self._database.read_records, kind, after_row_id, limit)))
            self._condition.notify_all()
        return future

    def close(self, timeout_seconds: float) -> None:
        with self._condition:
            self._is_closed = True
            self._request_write()
            self._condition.wait_for(self._is_flushed, timeout_seconds)

    def _request_write(self) -> None:
        self._requested_write_count += 1
        self._condition.notify_all()

    def _is_flushed(self) -> bool:
        return self._attempted_write_count == self._requested_write_count

    def _log_pending_alerts(self) -> Future[None] | None:
        values = {
            key: value
            for (kind, key), value in self._pending_changes.items()
            if kind == ALERT_KIND and value and key not in self._logged_keys
        }
        if not (self._recovery_log and values) or len(self._logged_keys) >= MAX_PENDING_CHANGES:
            return None
        self._logged_keys.update(values)
        self._last_append = self._recovery_log.append_values(values)
        return self._last_append

    def _restore_logged_alerts(self) -> None:
        if self._recovery_log and (values := self._recovery_log.read_values()):
            with self._condition:
                self._logged_keys.update(values)
                for key, value in values.items():
                    self._pending_changes.setdefault((ALERT_KIND, key), value)
                self._request_write()

    def _run_io_loop(self) -> None:
        self._restore_logged_alerts()
        is_closed = False
        while not is_closed:
            with self._condition:
                has_request = self._condition.wait_for(
                    lambda: not self._is_flushed() or self._pending_reads, self._get_idle_timeout()
                )
                changes, write_count = dict(self._pending_changes), self._requested_write_count
                reads, self._pending_reads, is_closed = self._pending_reads, deque(), self._is_closed
            if not has_request and self._database.needs_integrity_check:
                self._repair_damage()
            self._complete_write(changes if changes and self._write_changes(changes) else {}, write_count)
            for future, read_records in reads:
                try:
                    future.set_result(read_records())
                except StoreError as error:
                    future.set_exception(error)

    def _get_idle_timeout(self) -> float | None:
        if self._database.needs_integrity_check:
            return INTEGRITY_CHECK_IDLE_SECONDS
        return WRITE_RETRY_SECONDS if self._pending_changes else None

    def _complete_write(self, written_changes: Changes, write_count: int) -> None:
        with self._condition:
            for key, value in written_changes.items():
                # A record that changed again during the write stays pending.
                if key in self._pending_changes and self._pending_changes[key] == value:
                    del self._pending_changes[key]
            is_log_needed = any((ALERT_KIND, key) in self._pending_changes for key in self._logged_keys)
            if self._recovery_log and self._logged_keys and not is_log_needed:
                self._logged_keys.clear()
                self._recovery_log.delete_file()
            self._attempted_write_count = write_count
            self._has_flush_timed_out &= not self._is_flushed()
            self._condition.notify_all()

    def _repair_damage(self) -> None:
        try:
            self._database.repair_damage()
        except StoreError as error:
            log.warning("cannot check or repair %s", error)

    def _write_changes(self, changes: Changes) -> bool:
        try:
            self._database.write_changes(changes)
        except StoreError as error:
            if not self._has_write_failed:
                log.warning("cannot write %s. Alerts are still sent, but nothing will survive a restart.", error)
            self._has_write_failed = True
            return False
        if self._has_write_failed:
            log.info("%s is writable again", self._database.path)
        self._has_write_failed = False
        return True
