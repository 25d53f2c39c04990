"""Writes a backup of a state directory. It takes no lock on the directory, so the daemon may be running."""

import tempfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from edgeguard import __version__
from edgeguard.backup import archive
from edgeguard.backup.archive import ArchiveReader, BackupError, Manifest
from edgeguard.backup.contents import Contents, count_contents
from edgeguard.backup.databases import copy_database, list_databases
from edgeguard.config.credentials import DeviceIdRecord
from edgeguard.config.schema import Config
from edgeguard.storage.atomic_file import open_atomically
from edgeguard.storage.device_id import find_device_id

_AUDIO_SUFFIXES = (".flac", ".wav")


def create_backup(config: Config, config_file: Path | None, file: Path) -> Contents:
    """Write `file`, which may replace only an earlier backup. Raise BackupError or StoreError."""
    try:
        if not config.state_dir.is_dir():
            raise BackupError(f"state_dir {config.state_dir} does not exist. Pass the daemon's config with -c.")
        databases = list_databases(config.state_dir)
        _check_destination(file)
        # Not in /tmp, which is in RAM on a Raspberry Pi.
        with tempfile.TemporaryDirectory(prefix=".backup-", dir=file.parent) as directory_name:
            snapshots = Path(directory_name)
            for database in databases:
                copy_database(database, snapshots / database.name)
            sources = {database.name: snapshots / database.name for database in databases}
            sources |= dict(_list_data_files(config.state_dir))
            if config_file:
                sources[archive.CONFIG_NAME] = config_file
            return count_contents(_write_archive(config, sources, file), snapshots)
    except OSError as error:
        raise BackupError(f"cannot back up {config.state_dir} to {file}: {error.strerror}.") from None


def _check_destination(file: Path) -> None:
    if not file.exists() or (file.is_file() and not file.stat().st_size):
        return
    if file.is_file():
        with suppress(BackupError), file.open("rb") as stream:
            ArchiveReader(stream, file)
            return
    raise BackupError(f"{file} exists and is not an edgeguard backup. Name another file, or remove it.")


def _list_data_files(state_dir: Path) -> Iterator[tuple[str, Path]]:
    for directory_name in archive.DIRECTORY_NAMES:
        for path in sorted((state_dir / directory_name).rglob("*")):
            name = path.relative_to(state_dir).as_posix()
            if archive.is_data_path(name) and path.is_file() and not path.is_symlink():
                yield name, path


def _write_archive(config: Config, sources: dict[str, Path], file: Path) -> Manifest:
    modified_times: dict[str, float] = {}
    with open_atomically(file) as stream:
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as writer:
            for name, path in sources.items():
                # The daemon may have deleted an expired clip since it was listed.
                with suppress(FileNotFoundError):
                    modified_time = max(path.stat().st_mtime, 0.0)
                    writer.write(path, name, zipfile.ZIP_STORED if path.suffix in _AUDIO_SUFFIXES else None)
                    modified_times[name] = modified_time
            identity, slugs = DeviceIdRecord(find_device_id(config)), tuple(place.slug for place in config.places)
            manifest = Manifest(archive.FORMAT_VERSION, __version__, time.time(), identity, slugs, modified_times)
            writer.writestr(archive.MANIFEST_NAME, msgspec.json.encode(manifest))
        # A backup that `restore` would refuse must not replace one that it accepts.
        ArchiveReader(stream, file)
    return manifest
