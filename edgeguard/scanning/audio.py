"""Runs the audio of a file through a new pipeline, as fast as possible."""

import os
from collections.abc import Iterator

from av.container import InputContainer

from edgeguard.api import convert_to_events
from edgeguard.config.schema import Config
from edgeguard.errors import SourceError
from edgeguard.events import AudioBlock, SourceEnded
from edgeguard.scanning.config import FilePath, resolve_config
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.scanning.results import Alert, Analysis, join_analyses, sort_alerts
from edgeguard.scanning.stream_analyzer import BLOCK_SECONDS, StreamAnalyzer
from edgeguard.sources.display import sanitize_file_name
from edgeguard.sources.ffmpeg import open_file, read_packets, select_audio_track


def scan_file(path: FilePath, config: Config | FilePath | None = None) -> list[Alert]:
    """Return the alerts in the audio or video file `path`, in order of `start`. Memory does not grow with its length.

    Raise SourceError if the file has no readable audio.
    """
    return sort_alerts([alert for analysis in _analyze_named_file(path, config) for alert in analysis.alerts])


def analyze_file(path: FilePath, config: Config | FilePath | None = None) -> Analysis:
    """Return the alerts, the scores and the embeddings of the audio or video file `path`.

    Raise SourceError if the file has no readable audio.
    """
    return join_analyses(list(_analyze_named_file(path, config)))


def analyze_file_blocks(path: str, factory: PipelineFactory) -> Iterator[Analysis]:
    """Yield the analysis of each BLOCK_SECONDS of the file `path`."""
    with open_file(path) as container:
        yield from map(StreamAnalyzer(factory).process_event, read_audio_events(container, path))


def read_audio_events(container: InputContainer, path: str) -> Iterator[AudioBlock | SourceEnded]:
    """Yield a pipeline's input for the first decodable audio track of `container`."""
    return convert_to_events(read_packets(container.demux(select_audio_track(container)), path, BLOCK_SECONDS))


def _analyze_named_file(path: FilePath, config: Config | FilePath | None) -> Iterator[Analysis]:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a str or a Path, but is a {type(path).__name__}. For arrays: analyze_samples.")
    factory = PipelineFactory(resolve_config(config))
    try:
        yield from analyze_file_blocks(os.fspath(path), factory)
    except SourceError as error:
        raise SourceError(f"{sanitize_file_name(os.fspath(path))}: {error}") from None
