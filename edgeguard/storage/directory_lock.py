"""Prevents two daemons from using one state directory."""

import fcntl
import os
from pathlib import Path

from edgeguard.errors import StoreError


class DirectoryLock:
    """An `flock` on the directory itself. It writes no file, and the kernel releases it when the process dies."""

    def __init__(self, directory: Path) -> None:
        """Create and lock `directory`. Raise StoreError if another daemon holds the lock."""
        self._descriptor: int | None = None
        try:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.release()
            raise StoreError(
                f"state_dir {directory} is in use by another edgeguard daemon. "
                "Stop that daemon, or give this one a different state_dir."
            ) from None
        except OSError:
            # An unusable disk must not stop detection. The store reports it at its first write.
            self.release()

    def is_held_on(self, directory: Path) -> bool:
        """Return True if this lock is held on `directory`, under any of its paths."""
        try:
            return self._descriptor is not None and os.path.samestat(os.fstat(self._descriptor), directory.stat())
        except OSError:
            return False

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
