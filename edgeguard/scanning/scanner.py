"""Scans a file of any kind: audio, video or an image."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from edgeguard.errors import ModelError, SourceError
from edgeguard.events import Effect
from edgeguard.scanning.audio import read_audio_events
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.sources.ffmpeg import find_video_track, open_file

if TYPE_CHECKING:
    from edgeguard.scanning.video import VideoScanner


class TrackSkipped(NamedTuple):
    """The scan continues without one of the file's tracks."""

    message: str
    is_error: bool
    """True if the track is unreadable, and False if the camera's models are unavailable."""


class FileScanner:
    """Chooses between the audio and the video scanner. The latter is imported at the first video or image."""

    def __init__(
        self,
        factory: PipelineFactory,
        annotation_file: Path | None = None,
        *,
        always_scan_video: bool = False,
    ) -> None:
        """Video is scanned if a camera label is enabled, `annotation_file` is set, or `always_scan_video` is True."""
        self._factory, self._annotation_file, config = factory, annotation_file, factory.config
        has_camera_label = any(config.rules[label].enabled for label in config.registry.camera_labels)
        self._scans_video = has_camera_label or always_scan_video or annotation_file is not None

    def scan_file(self, path: str, id_prefix: str) -> Iterator[Effect | TrackSkipped]:
        """Yield the effects of a new pipeline. Raise SourceError if no track of `path` can be scanned."""
        with open_file(path, "sound or video") as container:
            # The video scanner opens the file twice, which a pipe does not allow.
            if self._scans_video and find_video_track(container) and os.path.isfile(path):
                video_scanner = self._video_scanner_or_error
                if not isinstance(video_scanner, ModelError):
                    for item in video_scanner.scan_container(container, path, id_prefix):
                        yield TrackSkipped(str(item), is_error=True) if isinstance(item, SourceError) else item
                    return
                if self._annotation_file or not container.streams.audio:
                    raise SourceError(str(video_scanner))
                yield TrackSkipped(f"only its audio is scanned: {video_scanner}", is_error=False)
            elif self._annotation_file:
                raise SourceError("--annotate needs a file that contains a video or an image")
            pipeline = self._factory.create_pipeline(id_prefix)
            for event in read_audio_events(container, path):
                yield from pipeline.step(event)

    @cached_property
    def _video_scanner_or_error(self) -> "VideoScanner | ModelError":
        """The error is cached too, so that a failed download is not retried for each file."""
        from edgeguard.scanning.video import VideoScanner

        try:
            return VideoScanner(self._factory, self._annotation_file)
        except ModelError as error:
            return error
