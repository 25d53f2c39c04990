"""Writes a private file so that a crash or a power cut leaves either the old content or the new."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgeguard.storage.database import sync_directory


@contextmanager
def open_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a new file with mode 0600, for reading and writing. It replaces `path` unless the caller raises."""
    descriptor, temporary_name = tempfile.mkstemp(prefix=".partial-", dir=path.parent)
    try:
        with open(descriptor, "w+b") as stream:
            yield stream
            stream.flush()
            os.fsync(descriptor)
        os.replace(temporary_name, path)
    finally:
        Path(temporary_name).unlink(missing_ok=True)
    sync_directory(path.parent)
