"""Runs the frames and the audio of a video, or a still image, through one pipeline."""

import heapq
import itertools
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeAlias

import av
from av.container import InputContainer

from edgeguard.audio_types import STEP_SECONDS
from edgeguard.errors import SourceError
from edgeguard.events import AudioBlock, CameraChanged, Effect, SourceEnded
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.sources import ffmpeg, video
from edgeguard.sources.resampler import convert_to_blocks
from edgeguard.video_types import CameraScores, Frame, FrameAnalysis
from edgeguard.vision.loader import load_vision_models

_TimedEvents: TypeAlias = Iterator[tuple[float, Frame | AudioBlock | SourceEnded | SourceError]]


class VideoScanner:
    def __init__(self, factory: PipelineFactory, annotation_file: Path | None) -> None:
        """Raise ModelError if the extra `camera` or the face detection model is unavailable."""
        self._factory, self._annotation_file = factory, annotation_file
        self._models = load_vision_models(factory.config.state_dir)

    def scan_container(self, container: InputContainer, path: str, id_prefix: str) -> Iterator[Effect | SourceError]:
        """Process audio and frames in time order. A track's error is yielded if the other remains, else raised."""
        # Imported here because it needs the extra, which `load_vision_models` has checked.
        from edgeguard.vision.analyzer import FrameAnalyzer

        config, has_audio = self._factory.config, bool(container.streams.audio)
        video_track = ffmpeg.find_video_track(container)
        assert video_track
        pipeline = self._factory.create_pipeline(id_prefix, has_audio=has_audio, has_camera=True)
        analyzer, latest_scores = FrameAnalyzer(self._models, config.camera), CameraScores(FrameAnalysis(0.0))
        with ExitStack() as exit_stack:
            writer = None
            if self._annotation_file:
                from edgeguard.vision.video_writer import AnnotatedVideoWriter

                writer = exit_stack.enter_context(
                    closing(AnnotatedVideoWriter(self._annotation_file, path, config.registry))
                )
            frames = _catch_source_error((frame.seconds, frame) for frame in video.read_video(path))
            first_frames = list(itertools.islice(frames, 2))
            is_still_image = len(first_frames) == 1 and not has_audio
            audio_events = _catch_source_error(_read_timed_audio(container, path)) if has_audio else iter(())
            remaining_track_count = 1 + has_audio
            for _, event in heapq.merge(audio_events, itertools.chain(first_frames, frames), key=itemgetter(0)):
                if isinstance(event, SourceError):
                    remaining_track_count -= 1
                    if not remaining_track_count:
                        raise event
                    yield event
                elif not isinstance(event, Frame):
                    yield from pipeline.step(event)
                else:
                    if event.seconds >= analyzer.due_at:
                        effects = pipeline.step(
                            analyzer.analyze_still_image(event) if is_still_image else analyzer.analyze_frame(event)
                        )
                        latest_scores = next(effect for effect in effects if isinstance(effect, CameraScores))
                        yield from effects
                    if writer:
                        writer.write_frame(event, latest_scores, video.get_frame_rate(video_track))
            yield from pipeline.step(CameraChanged(None))
            if writer:
                writer.save_output()


def _read_timed_audio(container: InputContainer, path: str) -> _TimedEvents:
    """Yield each block with the container's timestamp of its end, so that audio gaps do not desynchronize the video."""
    end_seconds, start_seconds = 0.0, (container.start_time or 0) / av.time_base

    def demux_packets() -> Iterator[Any]:
        nonlocal end_seconds
        for packet in container.demux(ffmpeg.select_audio_track(container)):
            if packet.pts is not None and packet.time_base:
                packet_end_seconds = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                end_seconds = max(end_seconds, packet_end_seconds - start_seconds)
            yield packet

    with ffmpeg.translate_errors("sound"):
        for block in convert_to_blocks(ffmpeg.read_packets(demux_packets(), path, STEP_SECONDS)):
            yield end_seconds, block
    yield end_seconds, SourceEnded()


def _catch_source_error(events: _TimedEvents) -> _TimedEvents:
    """Turn a SourceError into a final event, with a timestamp that makes `heapq.merge` deliver it next."""
    try:
        yield from events
    except SourceError as error:
        yield -math.inf, error
