"""Restores a backup. It is extracted and checked in full before anything in the state directory is moved."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from edgeguard.backup.archive import CONFIG_NAME, DIRECTORY_NAMES, ArchiveReader, BackupError, is_database_path
from edgeguard.backup.contents import Contents, count_contents
from edgeguard.backup.databases import check_database, list_databases
from edgeguard.config.credentials import DEVICE_ID_FILE_NAME
from edgeguard.errors import StoreError
from edgeguard.storage.database import ALERT_KIND, Database, sync_directory
from edgeguard.storage.device_id import write_device_id_record
from edgeguard.storage.directory_lock import DirectoryLock
from edgeguard.storage.state_format import STATE_FORMAT

RESTORED_CONFIG_NAME = "restored-config.yaml"


@dataclass(frozen=True)
class RestoreResult:
    contents: Contents
    previous_directory: Path | None
    """Holds the files that were replaced, if there were any."""


def restore_backup(file: Path, state_dir: Path) -> RestoreResult:
    """Raise BackupError or StoreError, with the state unchanged, unless `file` is restored whole."""
    try:
        with file.open("rb") as stream, ExitStack() as cleanup:
            reader = ArchiveReader(stream, file)
            state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
            cleanup.callback(_lock_directory(state_dir).release)
            if reader.total_bytes > (free_bytes := shutil.disk_usage(state_dir).free):
                raise BackupError(
                    f"{file} needs {reader.total_bytes:,} bytes, but {state_dir} has {free_bytes:,} free."
                )
            cleanup.enter_context(_act_as_owner(state_dir))
            staging = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix=".restore-", dir=state_dir)))
            contents = _stage_files(reader, file, staging)
            _replace_outbox(staging, state_dir)
            os.sync()
            return RestoreResult(contents, _swap_files(staging, state_dir))
    except OSError as error:
        raise BackupError(f"cannot restore {file} to {state_dir}: {error.strerror}.") from None


def _lock_directory(state_dir: Path) -> DirectoryLock:
    try:
        return DirectoryLock(state_dir)
    except StoreError:
        raise BackupError(f"a daemon is running with state_dir {state_dir}. Stop it, and then restore.") from None


@contextmanager
def _act_as_owner(directory: Path) -> Iterator[None]:
    """Under root, take the IDs of the owner of `directory`, so that the service can use the files created in it."""
    status, group_id = directory.stat(), os.getegid()
    with ExitStack() as cleanup:
        if os.geteuid() == 0:
            os.setegid(status.st_gid)
            cleanup.callback(os.setegid, group_id)
            os.seteuid(status.st_uid)
            cleanup.callback(os.seteuid, 0)
        yield


def _stage_files(reader: ArchiveReader, file: Path, staging: Path) -> Contents:
    reader.extract_files(staging)
    for database in list_databases(staging):
        check_database(database, f"{database.name} in {file}")
    if (staging / CONFIG_NAME).exists():
        (staging / CONFIG_NAME).rename(staging / RESTORED_CONFIG_NAME)
    write_device_id_record(staging, reader.manifest.identity)
    try:
        return count_contents(reader.manifest, staging)
    except StoreError as error:
        raise BackupError(f"cannot restore {file}: {str(error).replace(f'{staging}/', '')}.") from None


def _replace_outbox(staging: Path, state_dir: Path) -> None:
    """Drop the backup's queued alerts, which were probably delivered after it was made. Keep this machine's."""
    database = Database(staging, STATE_FORMAT)
    changes: dict[tuple[str, str], bytes | None] = {
        (ALERT_KIND, record.key): None for record in database.read_records(ALERT_KIND)
    }
    for record in Database(state_dir, STATE_FORMAT).read_records(ALERT_KIND):
        changes[ALERT_KIND, record.key] = record.value
    if changes:
        database.write_changes(changes)


def _swap_files(staging: Path, state_dir: Path) -> Path | None:
    """Move the current state to a new subdirectory, and the staged files in. On any error, undo both."""
    old_paths = [path for path in state_dir.iterdir() if _is_replaced(path.name)]
    previous_directory = None
    with ExitStack() as rollback:
        moves = [(path, state_dir / path.name) for path in staging.iterdir()]
        if old_paths:
            prefix = time.strftime("before-restore-%Y%m%d-%H%M%S-")
            previous_directory = Path(tempfile.mkdtemp(prefix=prefix, dir=state_dir))
            rollback.callback(previous_directory.rmdir)
            moves = [(path, previous_directory / path.name) for path in old_paths] + moves
        for source, destination in moves:
            source.rename(destination)
            rollback.callback(destination.rename, source)
        sync_directory(state_dir)
        rollback.pop_all()
    return previous_directory


def _is_replaced(name: str) -> bool:
    """A journal moves with its database, because SQLite would apply it to the restored one."""
    database_name = name.removesuffix("-journal").removesuffix("-wal").removesuffix("-shm")
    return is_database_path(database_name) or name in (*DIRECTORY_NAMES, DEVICE_ID_FILE_NAME, RESTORED_CONFIG_NAME)
