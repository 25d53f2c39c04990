"""Keeps the clips that await delivery to one destination, and no others."""

import logging
import shutil
import threading
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

SPOOL_DIRECTORY_NAME = "outbox-clips"
MAX_CLIPS_ON_DISK = 100
MAX_CLIPS_IN_MEMORY = 8

log = logging.getLogger(__name__)


class ClipSpool:
    """A thread of its own writes the files, so that a slow disk delays no notification. Only `read_clip` blocks."""

    def __init__(self, state_dir: Path, destination_name: str) -> None:
        self._directory = state_dir / SPOOL_DIRECTORY_NAME / destination_name
        self._unwritten_clips: dict[str, bytes] = {}
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(max_workers=1, thread_name_prefix="clip spool")
        self._has_write_failed = False

    def add_clip(self, clip_id: str, wav_bytes: bytes) -> None:
        with self._lock:
            self._unwritten_clips[clip_id] = wav_bytes
            if len(self._unwritten_clips) > MAX_CLIPS_IN_MEMORY:
                del self._unwritten_clips[next(iter(self._unwritten_clips))]
        self._writer.submit(self._write_clip, clip_id)

    def read_clip(self, clip_id: str) -> bytes | None:
        """Return None if the clip has been evicted. Thread-safe."""
        with suppress(OSError):
            return self._unwritten_clips.get(clip_id) or self._get_path(clip_id).read_bytes()
        return None

    def delete_clip(self, clip_id: str) -> None:
        with self._lock:
            self._unwritten_clips.pop(clip_id, None)
        self._writer.submit(self._get_path(clip_id).unlink, missing_ok=True)

    def close(self) -> None:
        self._writer.shutdown(wait=False)

    def _get_path(self, clip_id: str) -> Path:
        return self._directory / f"{clip_id}.wav"

    def _write_clip(self, clip_id: str) -> None:
        if not (wav_bytes := self._unwritten_clips.get(clip_id)):
            return
        try:
            self._directory.parent.mkdir(mode=0o700, exist_ok=True)
            self._directory.mkdir(exist_ok=True)
            self._get_path(clip_id).write_bytes(wav_bytes)
            for path in sorted(self._directory.iterdir(), key=lambda path: path.stat().st_mtime)[:-MAX_CLIPS_ON_DISK]:
                path.unlink()
        except OSError as error:
            if not self._has_write_failed:
                log.warning("cannot write to %s (%s), so clips wait only in memory", self._directory, error.strerror)
            self._has_write_failed = True
        else:
            with self._lock:
                self._unwritten_clips.pop(clip_id, None)


def delete_obsolete_spools(state_dir: Path, destination_names: Collection[str]) -> None:
    """Delete the waiting clips of every destination that is not in `destination_names`."""
    with suppress(OSError):
        for directory in (state_dir / SPOOL_DIRECTORY_NAME).iterdir():
            if directory.name not in destination_names:
                shutil.rmtree(directory, ignore_errors=True)
