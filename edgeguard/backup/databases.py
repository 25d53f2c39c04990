"""Copies and checks the SQLite files of a state directory."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from edgeguard.backup.archive import BackupError, is_database_path
from edgeguard.storage.database import Database

LOCK_TIMEOUT_SECONDS = 30.0


def list_databases(directory: Path) -> list[Path]:
    return sorted(path for path in directory.iterdir() if is_database_path(path.name) and path.is_file())


def copy_database(source: Path, destination: Path) -> None:
    """Copy one committed state of `source`. A writer waits only while its pages are copied."""
    with _connect(source, source) as source_connection, closing(sqlite3.connect(destination)) as connection:
        connection.execute("PRAGMA synchronous = OFF")
        # Unlike the backup API, which retries forever, this read gives up on a lock after LOCK_TIMEOUT_SECONDS.
        source_connection.executescript("BEGIN; SELECT count(*) FROM sqlite_master")
        source_connection.backup(connection)
        source_connection.rollback()
        # Free pages hold deleted records.
        connection.executescript("PRAGMA journal_mode = DELETE; VACUUM")
    check_database(destination, source)


def check_database(path: Path, display_name: object) -> None:
    with _connect(path, display_name) as connection:
        if connection.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
            raise BackupError(f"{display_name} is damaged: SQLite's integrity check failed.")


def count_records(database: Database, kind: str) -> int:
    """Raise StoreError if a newer release has written `database`."""
    if not database.read_records(kind, limit=1):
        return 0
    with _connect(database.path, database.path.name) as connection:
        return int(connection.execute("SELECT count(*) FROM records WHERE kind = ?", (kind,)).fetchone()[0])


@contextmanager
def _connect(path: Path, display_name: object) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{path.absolute().as_uri()}?mode=rw"
        with closing(sqlite3.connect(uri, uri=True, timeout=LOCK_TIMEOUT_SECONDS)) as connection:
            yield connection
    except (sqlite3.Error, UnicodeError) as error:
        raise BackupError(f"cannot read or copy {display_name}: {error}.") from None
