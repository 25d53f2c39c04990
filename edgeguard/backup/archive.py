"""The backup format: a ZIP file with a manifest. Reading one checks its paths and sizes before any data."""

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, BinaryIO

import msgspec

from edgeguard.config.credentials import DeviceIdRecord
from edgeguard.errors import EdgeguardError

FORMAT_VERSION = 1
MANIFEST_NAME = "edgeguard-backup.json"
CONFIG_NAME = "edgeguard.yaml"
DIRECTORY_NAMES = ("clips", "sounds")

MAX_FILE_COUNT = 100_000
MAX_TOTAL_BYTES = 16_000_000_000
MAX_DATABASE_BYTES = 2_000_000_000
MAX_OTHER_FILE_BYTES = 32_000_000
MAX_COMPRESSION_RATIO = 200

# No component starts with a dot, so that neither `..` nor a temporary file matches.
_COMPONENT = r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}"
_DATABASE_PATH = re.compile(r"[a-z][a-z0-9_-]{0,63}\.sqlite")
_DATA_PATH = re.compile(rf"({'|'.join(DIRECTORY_NAMES)})(/{_COMPONENT}){{1,3}}")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError, ValueError, OverflowError)
_ENCRYPTED_FLAG = 1

_Slug = Annotated[str, msgspec.Meta(pattern=r"\A[a-z0-9_]+\Z")]
_UnixSeconds = Annotated[float, msgspec.Meta(ge=0, le=2**35)]


class BackupError(EdgeguardError):
    """A backup cannot be written, or cannot be restored."""


class _FormatHeader(msgspec.Struct):
    format: int


class Manifest(msgspec.Struct, frozen=True):
    format: int
    edgeguard_version: str
    created_unix_seconds: _UnixSeconds
    identity: DeviceIdRecord
    place_slugs: tuple[_Slug, ...]
    modified_unix_seconds_by_path: dict[str, _UnixSeconds]
    """Every other member of the archive. A clip's age is its mtime, and ZIP's own timestamps have no time zone."""


def is_database_path(path: str) -> bool:
    return bool(_DATABASE_PATH.fullmatch(path))


def is_data_path(path: str) -> bool:
    """Return True if `path`, relative to `state_dir`, is a valid name for a clip or a file of a custom sound."""
    return bool(_DATA_PATH.fullmatch(path))


class ArchiveReader:
    def __init__(self, stream: BinaryIO, file: Path) -> None:
        """Raise BackupError unless `stream` is a backup within the limits. `file` is its name in errors."""
        self._file = file
        with self._translate_errors():
            self._archive = zipfile.ZipFile(stream)
            members = self._archive.infolist()
            self.total_bytes = sum(member.file_size for member in members)
            if MANIFEST_NAME not in self._archive.namelist():
                raise BackupError(f"{file} is not an edgeguard backup: it has no {MANIFEST_NAME}.")
            self._check_sizes(members, archive_bytes=stream.seek(0, os.SEEK_END))
            self._check_members(members)
            self.manifest = self._read_manifest()
        if sorted(self._archive.namelist()) != sorted([MANIFEST_NAME, *self.manifest.modified_unix_seconds_by_path]):
            raise BackupError(f"{file} is damaged: its files differ from those that {MANIFEST_NAME} lists.")

    def extract_files(self, directory: Path) -> None:
        """Write every member as a private regular file. zipfile verifies its CRC, and stops at its declared size."""
        for name, modified_unix_seconds in self.manifest.modified_unix_seconds_by_path.items():
            path = directory / name
            for parent in reversed(Path(name).parents):
                (directory / parent).mkdir(mode=0o700, exist_ok=True)
            path.touch(mode=0o600, exist_ok=False)
            with self._translate_errors(), self._archive.open(name) as source, path.open("wb") as destination:
                shutil.copyfileobj(source, destination)
            os.utime(path, (modified_unix_seconds, modified_unix_seconds))

    def _check_sizes(self, members: list[zipfile.ZipInfo], archive_bytes: int) -> None:
        if len(members) > MAX_FILE_COUNT:
            raise BackupError(f"{self._file} has {len(members):,} files, but the limit is {MAX_FILE_COUNT:,}.")
        max_total_bytes = min(MAX_TOTAL_BYTES, MAX_OTHER_FILE_BYTES + MAX_COMPRESSION_RATIO * archive_bytes)
        if self.total_bytes > max_total_bytes:
            raise BackupError(
                f"{self._file} expands to {self.total_bytes:,} bytes, but the limit for its size is "
                f"{max_total_bytes:,}."
            )

    def _check_members(self, members: list[zipfile.ZipInfo]) -> None:
        for member in members:
            name = member.filename
            if not (name in (MANIFEST_NAME, CONFIG_NAME) or is_database_path(name) or is_data_path(name)):
                raise BackupError(f"{self._file} contains {name[:100]!r}, which is not a path that a backup may have.")
            max_bytes = MAX_DATABASE_BYTES if is_database_path(name) else MAX_OTHER_FILE_BYTES
            if member.file_size > max_bytes:
                raise BackupError(
                    f"{self._file}: {name} has {member.file_size:,} bytes, but the limit is {max_bytes:,}."
                )
            # zipfile decompresses the other methods with no bound on memory.
            is_supported = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if not is_supported or member.flag_bits & _ENCRYPTED_FLAG or member.header_offset < 0:
                raise BackupError(f"{self._file}: {name} is damaged, encrypted, or not compressed with deflate.")

    def _read_manifest(self) -> Manifest:
        with self._archive.open(MANIFEST_NAME) as stream:
            content = stream.read(MAX_OTHER_FILE_BYTES)
        try:
            if (version := msgspec.json.decode(content, type=_FormatHeader).format) > FORMAT_VERSION:
                raise BackupError(
                    f"{self._file} has format {version}, and this release reads up to {FORMAT_VERSION}. "
                    "Upgrade edgeguard."
                )
            return msgspec.json.decode(content, type=Manifest)
        except (msgspec.DecodeError, RecursionError):
            raise BackupError(f"{self._file} is damaged: {MANIFEST_NAME} is invalid.") from None

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except _ZIP_ERRORS as error:
            raise BackupError(f"{self._file} is damaged, or is not an edgeguard backup: {error}.") from None
