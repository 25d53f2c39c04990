"""Atomic file changes. Each one can register its inverse on a `rollback` stack."""

import os
import stat
from contextlib import ExitStack
from pathlib import Path


def write_file(file: Path, content: bytes, mode: int, rollback: ExitStack | None = None) -> None:
    if rollback and file.exists():
        rollback.callback(write_file, file, file.read_bytes(), stat.S_IMODE(file.stat().st_mode))
    elif rollback:
        rollback.callback(file.unlink, missing_ok=True)
    temporary_path = _prepare_temporary_path(file)
    with open(os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())
    temporary_path.replace(file)


def write_symlink(link: Path, target: Path, rollback: ExitStack | None = None) -> None:
    if rollback and link.is_symlink():
        rollback.callback(write_symlink, link, link.readlink())
    elif rollback:
        rollback.callback(link.unlink, missing_ok=True)
    temporary_path = _prepare_temporary_path(link)
    temporary_path.symlink_to(target)
    temporary_path.replace(link)


def _prepare_temporary_path(path: Path) -> Path:
    """Return an unused path in the directory of `path`, which is created if necessary."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.new")
    temporary_path.unlink(missing_ok=True)
    return temporary_path
