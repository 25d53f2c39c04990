"""The audio clips of alerts, as WAV files named by alert ID, and their retention. Every call may block."""

import io
import logging
import os
import wave
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, Float32Array
from edgeguard.config.schema import ClipsConfig
from edgeguard.errors import StoreError
from edgeguard.storage.database import sync_directory
from edgeguard.storage.history_limits import SECONDS_PER_DAY, UNLIMITED, Limits, Retention, update_retention

log = logging.getLogger(__name__)


class _ClipFile(NamedTuple):
    """The field order is the order in which clips are retained, highest first."""

    is_marked: bool
    modified_unix_seconds: float
    size_bytes: int
    path: Path


def encode_wav(samples: Float32Array) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as writer:
        writer.setparams((1, 2, SAMPLE_RATE_HZ, len(samples), "NONE", ""))
        writer.writeframes(np.rint(samples.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    return buffer.getvalue()


def decode_wav(content: bytes) -> Float32Array:
    """The inverse of `encode_wav`."""
    try:
        with wave.open(io.BytesIO(content)) as reader:
            return np.frombuffer(reader.readframes(reader.getnframes()), np.int16).astype(np.float32) / 32767
    except (wave.Error, EOFError, ValueError):
        raise StoreError("the clip's file is damaged") from None


class ClipStore:
    def __init__(self, state_dir: Path) -> None:
        self.directory = state_dir / "clips"
        self._partial_path = self.directory / "partial"
        self._retention_path = self.directory / "retention.json"
        self._retention: Retention | None = None

    def get_path(self, alert_id: str) -> Path:
        return self.directory / f"{alert_id}.wav"

    def write_clip(self, alert_id: str, samples: Float32Array) -> None:
        self._write_atomically(self.get_path(alert_id), encode_wav(samples))

    def prune_clips(
        self, config: ClipsConfig | None, unix_seconds: float, marked_ids: Collection[str]
    ) -> frozenset[str]:
        """Delete the clips that exceed the age or size limit, and return the IDs of the others.

        If `config` is None, clips are off, and the default limits apply to those that remain.
        """
        # A power cut may have left this file.
        if self._partial_path.exists():
            self._partial_path.unlink()
        clips = self._list_clips(marked_ids)
        if not clips and not self._retention_path.exists():
            return frozenset()
        stored_retention = self._read_retention()
        previous = self._retention or stored_retention
        limits = Limits((config or ClipsConfig()).keep_days, (config or ClipsConfig()).max_megabytes)
        # With clips off and nothing stored, the limits that the remaining clips were recorded under are unknown.
        initial_retention = Retention(limits if config else UNLIMITED)
        self._retention = retention = update_retention(previous or initial_retention, limits, unix_seconds)
        expired_clips = _select_expired_clips(clips, retention.current_limits, unix_seconds)
        for clip in expired_clips:
            clip.path.unlink(missing_ok=True)
        if retention != previous:
            _log_retention_change(previous, retention, clips, len(expired_clips))
        if retention != stored_retention:
            # On a full disk, the clips must still be listed. The next call tries again.
            with suppress(OSError):
                self._write_atomically(self._retention_path, msgspec.json.encode(retention))
        return frozenset(clip.path.stem for clip in set(clips) - expired_clips)

    def _list_clips(self, marked_ids: Collection[str]) -> list[_ClipFile]:
        clips = []
        for path in self.directory.glob("*-*.wav"):
            with suppress(FileNotFoundError):
                status = path.stat()
                clips.append(_ClipFile(path.stem in marked_ids, status.st_mtime, status.st_size, path))
        return clips

    def _read_retention(self) -> Retention | None:
        try:
            return msgspec.json.decode(self._retention_path.read_bytes(), type=Retention)
        except (OSError, msgspec.DecodeError, UnicodeError):
            return None

    def _write_atomically(self, path: Path, content: bytes) -> None:
        self.directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with self._partial_path.open("wb") as stream:
                stream.write(content)
                stream.flush()
                os.fsync(stream.fileno())
            self._partial_path.replace(path)
        finally:
            self._partial_path.unlink(missing_ok=True)
        sync_directory(self.directory)


def _select_expired_clips(clips: Sequence[_ClipFile], limits: Limits, unix_seconds: float) -> set[_ClipFile]:
    """Return the clips older than `keep_days`, and those beyond `max_megabytes`, where marked clips count first."""
    expired_clips, remaining_bytes = set(), limits.max_megabytes * 1e6
    for clip in sorted(clips, reverse=True):
        is_too_old = unix_seconds - clip.modified_unix_seconds > limits.keep_days * SECONDS_PER_DAY
        remaining_bytes -= 0 if is_too_old else clip.size_bytes
        if is_too_old or remaining_bytes < 0:
            expired_clips.add(clip)
    return expired_clips


def _log_retention_change(
    previous: Retention | None, retention: Retention, clips: Sequence[_ClipFile], deleted_count: int
) -> None:
    if limits := retention.pending_limits:
        deadline = retention.pending_until_unix_seconds
        expiring_clips = _select_expired_clips(clips, limits, deadline)
        if count := len(expiring_clips - _select_expired_clips(clips, retention.current_limits, deadline)):
            log.warning(
                "%d of %d clips will be deleted at %s, because the limits are now keep_days: %g and max_megabytes: %g. "
                "To keep them, restore `clips:` in the config before then.",
                *(count, len(clips), f"{datetime.fromtimestamp(deadline):%Y-%m-%d %H:%M}"),
                *(limits.keep_days, limits.max_megabytes),
            )
    elif previous and previous.pending_limits == retention.current_limits and deleted_count:
        log.info("deleted %d clips, because the lower limits of `clips:` have taken effect", deleted_count)
