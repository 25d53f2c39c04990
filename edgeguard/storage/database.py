"""A SQLite file of JSON records by kind and key, with migrations and corruption recovery. Every call may block."""

import heapq
import logging
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias, TypeVar

import msgspec

from edgeguard.errors import StoreError
from edgeguard.storage.salvage import Row, read_format_version, salvage_rows

MAX_ALERT_RECORDS = 100_000

# The record kinds of state.sqlite.
ALERT_KIND, SETTING_KIND, DEVICE_KIND, ENTITIES_KIND = "alert", "setting", "device", "entities"

Changes: TypeAlias = Mapping[tuple[str, str], bytes | None]
"""Maps (kind, key) to the new JSON value, or to None to delete the record."""

Migration: TypeAlias = Callable[[str, str, bytes], tuple[str, bytes]]
"""Converts a record's (kind, key, value) to its (key, value) in the next format version.

It must return an already converted record unchanged, because a corrupt file header loses the version.
"""

_SCHEMA_STATEMENTS = (
    """CREATE TABLE IF NOT EXISTS records (
    number INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL,
    UNIQUE (kind, key)
)""",
    "CREATE INDEX IF NOT EXISTS records_in_order ON records (kind, number)",
)

# The SQL is constant, so the generic SQLITE_ERROR means that the stored schema or header has changed.
_CORRUPTION_ERROR_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)

T = TypeVar("T")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FileFormat:
    file_name: str
    migrations: tuple[Migration, ...] = ()
    """`migrations[0]` converts version 1 to version 2, and so on."""
    index_statements: tuple[str, ...] = ()
    """They create and fill the tables that triggers derive from `records`, in a new, migrated or rebuilt file.

    The tables must be WITHOUT ROWID, so that `salvage_rows` cannot mistake their pages for those of `records`.
    """

    @property
    def version(self) -> int:
        """The version that this release writes, as SQLite's `user_version`."""
        return len(self.migrations) + 1

    def migrate_row(self, row: Row, stored_version: int) -> Row:
        """Convert `row` to the current version. An invalid value is returned as it is, for `decode_records` to skip."""
        key, value = row.key, row.value
        with suppress(ValueError, TypeError, LookupError, msgspec.DecodeError):
            for migration in self.migrations[stored_version - 1 :]:
                key, value = migration(row.kind, key, value)
        return Row(row.row_id, row.kind, key, value)


class Record(NamedTuple):
    row_id: int
    """The row ID. It increases with each insert, and an update keeps it."""
    key: str
    value: bytes


def decode_records(records: Iterable[Record], value_type: type[T]) -> dict[str, T]:
    """Return the values of `records` by key. Log and skip any that is not a valid `value_type`."""
    values = {}
    for record in records:
        try:
            values[record.key] = msgspec.json.decode(record.value, type=value_type)
        except (msgspec.DecodeError, UnicodeError, TypeError):
            log.warning("skipping a damaged record (row %d) in the state directory", record.row_id)
    return values


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class _CorruptionError(StoreError):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


class Database:
    """Opens a new connection for each call, so that it recovers as soon as the disk does.

    Reads never create, migrate or repair the file. Root can therefore inspect it without locking the service out, and
    a newer release can do so while an older daemon runs.
    """

    def __init__(self, state_dir: Path, file_format: FileFormat) -> None:
        self._format = file_format
        self.path = state_dir.absolute() / file_format.file_name
        self.corrupt_path = self.path.with_suffix(".corrupt")
        """Where the damaged file is kept after a rebuild."""
        self.needs_integrity_check = True
        """True until `repair_damage` has run, and again after a read has found corruption."""
        self._has_logged_damage = False

    def read_records(self, kind: str, after_row_id: int = 0, limit: int = -1) -> list[Record]:
        """Return up to `limit` records of `kind` whose row ID is greater than `after_row_id`, oldest first."""
        try:
            rows = self._select_rows(kind, "number > ? ORDER BY number LIMIT ?", after_row_id, limit)
        except _CorruptionError as error:
            rows = self._select_intact_rows(error, lambda row: row.kind == kind and row.row_id > after_row_id, limit)
        return [Record(row.row_id, row.key, row.value) for row in rows]

    def find_record(self, kind: str, key: str) -> list[Record]:
        """Return a list of the one record with `key`, or an empty list. Not for a kind whose keys are migrated."""
        try:
            rows = self._select_rows(kind, "key = ?", key)
        except _CorruptionError as error:
            rows = self._select_intact_rows(error, lambda row: (row.kind, row.key) == (kind, key), limit=1)
        return [Record(row.row_id, row.key, row.value) for row in rows]

    def run_queries(self, read: Callable[[sqlite3.Connection], T]) -> T:
        """Return `read(connection)`. If the file is absent, older or corrupt, `connection` is to a temporary copy."""
        try:
            with self._translate_errors():
                if not self.path.exists():
                    return self._query_copy([], read)
                with _open_connection(self.path, "rw") as connection:
                    if (version := self._read_version(connection)) == self._format.version:
                        return read(connection)
                    rows = map(Row._make, connection.execute("SELECT * FROM records") if version else [])
                    return self._query_copy((self._format.migrate_row(row, version) for row in rows), read)
        except _CorruptionError as error:
            self._report_damage(error)
            with self._translate_errors():
                return self._query_copy(self._salvage_rows(), read)

    def write_changes(self, changes: Changes) -> None:
        """Apply `changes` in one transaction. Create, migrate or rebuild the file first if necessary."""
        try:
            self._commit_changes(changes)
        except _CorruptionError as error:
            self._rebuild_file(error.reason)
            self._commit_changes(changes)

    def find_damage(self) -> str | None:
        """Read the entire file, and return a description of its corruption, if any."""
        try:
            with self._translate_errors():
                if not self.path.exists():
                    return None
                with _open_connection(self.path, "rw") as connection:
                    if not self._read_version(connection):
                        return None
                    if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
                        return "SQLite's integrity check failed"
                    # SQLite has no checksums, so it cannot detect that a value's last overflow page is zeroed.
                    query = "SELECT 1 FROM records WHERE instr(CAST(value AS BLOB), x'00')"
                    return "a record is partly zeroed" if connection.execute(query).fetchone() else None
        except _CorruptionError as error:
            return error.reason

    def repair_damage(self) -> None:
        """Rebuild the file if it is corrupt. This also finds damage in pages that no query has read yet."""
        self.needs_integrity_check = False
        if reason := self.find_damage():
            self._rebuild_file(reason)

    def _select_rows(self, kind: str, condition: str, *parameters: str | int) -> list[Row]:
        with self._translate_errors():
            if not self.path.exists():
                return []
            with _open_connection(self.path, "rw") as connection:
                if not (version := self._read_version(connection)):
                    return []
                query = f"SELECT * FROM records WHERE kind = ? AND {condition}"
                rows = connection.execute(query, (kind, *parameters)).fetchall()
        return [self._format.migrate_row(Row(*row), version) for row in rows]

    def _query_copy(self, rows: Iterable[Row], read: Callable[[sqlite3.Connection], T]) -> T:
        # An empty name is a private database, which stays in memory until it exceeds the page cache.
        with closing(sqlite3.connect("")) as connection:
            for statement in (*_SCHEMA_STATEMENTS, *self._format.index_statements):
                connection.execute(statement)
            connection.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)", rows)
            return read(connection)

    def _report_damage(self, error: _CorruptionError) -> None:
        if not self._has_logged_damage:
            log.warning("%s is damaged (%s). Reading the records that are intact.", self.path, error.reason)
        self.needs_integrity_check = self._has_logged_damage = True

    def _select_intact_rows(self, error: _CorruptionError, predicate: Callable[[Row], bool], limit: int) -> list[Row]:
        self._report_damage(error)
        with self._translate_errors():
            rows = filter(predicate, self._salvage_rows())
            return sorted(rows) if limit < 0 else heapq.nsmallest(limit, rows)

    def _salvage_rows(self) -> Iterator[Row]:
        version = self._validate_version(read_format_version(self.path) or 1)
        return (self._format.migrate_row(row, version) for row in salvage_rows(self.path))

    def _rebuild_file(self, reason: str) -> None:
        """Copy the intact records to a new file, with their row IDs, and move the damaged file to `corrupt_path`."""
        rebuilt_path = self.path.with_suffix(".rebuilt")
        with self._translate_errors():
            rows, file_status = self._salvage_rows(), self.path.stat()
            rebuilt_path.unlink(missing_ok=True)
            try:
                with self._begin_transaction(rebuilt_path) as connection:
                    insert = connection.executemany("INSERT OR IGNORE INTO records VALUES (?, ?, ?, ?)", rows)
                # If root runs `edgeguard marks add`, the file must still belong to the service's user.
                with suppress(PermissionError):
                    os.chown(rebuilt_path, file_status.st_uid, file_status.st_gid)
                self.path.replace(self.corrupt_path)
                rebuilt_path.replace(self.path)
            finally:
                rebuilt_path.unlink(missing_ok=True)
            sync_directory(self.path.parent)
        self._has_logged_damage = False
        log.error(
            "%s was damaged (%s), and is rebuilt from its %d intact records. Any others are lost. "
            "The damaged file is now %s. Check the SD card or disk.",
            *(self.path, reason, insert.rowcount, self.corrupt_path.name),
        )

    def _commit_changes(self, changes: Changes) -> None:
        with self._translate_errors():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._begin_transaction(self.path) as connection:
                deleted_keys = [key for key, value in changes.items() if value is None]
                connection.executemany("DELETE FROM records WHERE kind = ? AND key = ?", deleted_keys)
                for (kind, key), value in changes.items():
                    if value is not None:
                        _put_record(connection, kind, key, value)

    @contextmanager
    def _begin_transaction(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Yield a connection to `path` at the current format version. Commit unless the caller raises."""
        with _open_connection(path, "rwc") as connection, connection:
            # Deleting the journal is the commit. Only EXTRA syncs that deletion, so that a power cut cannot undo it.
            connection.execute("PRAGMA synchronous = EXTRA")
            connection.execute("BEGIN IMMEDIATE")
            if (version := self._read_version(connection)) < self._format.version:
                for statement in _SCHEMA_STATEMENTS:
                    connection.execute(statement)
                # Updating the current row during a scan is safe in SQLite, and keeps a large backlog out of memory.
                for row in map(Row._make, connection.execute("SELECT * FROM records ORDER BY number")):
                    if (migrated_row := self._format.migrate_row(row, max(version, 1))) != row:
                        statement = "UPDATE OR REPLACE records SET key = ?, value = ? WHERE number = ?"
                        connection.execute(statement, (migrated_row.key, migrated_row.value, row.row_id))
                for statement in self._format.index_statements:
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {self._format.version}")
            yield connection

    def _read_version(self, connection: sqlite3.Connection) -> int:
        """Return the file's format version, which is 0 before the schema is created."""
        return self._validate_version(connection.execute("PRAGMA user_version").fetchone()[0])

    def _validate_version(self, version: int) -> int:
        if version > self._format.version:
            raise StoreError(
                f"{self.path} was written by a newer edgeguard: its format version is {version}, and this release "
                f"reads up to {self._format.version}. Upgrade, or remove the file"
            )
        return version

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF in _CORRUPTION_ERROR_CODES:
                raise _CorruptionError(self.path, str(error)) from None
            raise StoreError(f"{self.path}: {error}") from None
        except UnicodeDecodeError:
            raise _CorruptionError(self.path, "a key or the schema is not valid UTF-8") from None
        except OSError as error:
            raise StoreError(f"{self.path}: {error.strerror}") from None


def _open_connection(path: Path, mode: Literal["rw", "rwc"]) -> closing[sqlite3.Connection]:
    """Even a reader needs write access, to roll back the journal after a crash. Only "rwc" creates the file."""
    connection = sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True)
    # For invalid UTF-8, the default factory raises an error that cannot be told from an I/O error.
    connection.text_factory = bytes.decode
    return closing(connection)


def _put_record(connection: sqlite3.Connection, kind: str, key: str, value: bytes) -> None:
    # An upsert would consume a row ID on each update, and MAX_ALERT_RECORDS is enforced by row ID.
    if not connection.execute("UPDATE records SET value = ? WHERE kind = ? AND key = ?", (value, kind, key)).rowcount:
        insert = connection.execute("INSERT INTO records (kind, key, value) VALUES (?, ?, ?)", (kind, key, value))
        max_expired_row_id = (insert.lastrowid or 0) - MAX_ALERT_RECORDS
        connection.execute("DELETE FROM records WHERE kind = ? AND number <= ?", (ALERT_KIND, max_expired_row_id))
