"""Lets a rollback undo a database migration.

A new release converts a database to its own format, which the old release refuses to open. Without the backup, a
rollback would strand the queued alerts, the overrides and the marks.
"""

from contextlib import ExitStack
from pathlib import Path

from .machine import Machine

DATABASE_NAMES = ("state.sqlite", "history.sqlite")

_USER_VERSION_OFFSET = 60
"""The position of `PRAGMA user_version`, a 4-byte integer, in a SQLite file's header."""


def back_up_databases(machine: Machine, rollback: ExitStack) -> None:
    """Copy the databases of the stopped daemon, and register their restoration on `rollback`.

    The copies are made as the service's user, because root should not write in a directory that the service controls.
    """
    for database in _list_databases(machine):
        _remove_backup(machine, database)
        rollback.callback(_remove_backup, machine, database)
        # After a crash, a database is consistent only together with its journal.
        for file in filter(Path.exists, _list_files(database)):
            machine.run_as_service_user("cp", "--preserve=mode", file, _get_backup_path(file))
            machine.run_as_service_user("sync", _get_backup_path(file))
        rollback.callback(_restore_if_migrated, machine, database)


def remove_backups(machine: Machine) -> None:
    for database in _list_databases(machine):
        _remove_backup(machine, database)


def _restore_if_migrated(machine: Machine, database: Path) -> None:
    """A database whose format is unchanged is kept, because it may hold alerts that are newer than the backup."""
    if _read_format_version(database) == _read_format_version(_get_backup_path(database)):
        return
    # The journal goes first, so that the new release's is never applied to the restored database.
    for file in _list_files(database):
        if _get_backup_path(file).exists():
            machine.run_as_service_user("mv", _get_backup_path(file), file)
        else:
            machine.run_as_service_user("rm", "--force", file)


def _remove_backup(machine: Machine, database: Path) -> None:
    machine.try_as_service_user("rm", "--force", *map(_get_backup_path, _list_files(database)))


def _list_databases(machine: Machine) -> list[Path]:
    """Include those that do not exist yet: the old release could not open one that the new release has created."""
    return [machine.state_directory / name for name in DATABASE_NAMES]


def _list_files(database: Path) -> tuple[Path, Path]:
    return database.with_name(f"{database.name}-journal"), database


def _get_backup_path(file: Path) -> Path:
    return file.with_name(f"{file.name}.before-upgrade")


def _read_format_version(database: Path) -> bytes | None:
    try:
        with database.open("rb") as stream:
            stream.seek(_USER_VERSION_OFFSET)
            return stream.read(4)
    except FileNotFoundError:
        return None
