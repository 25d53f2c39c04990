"""Detects sounds in NumPy arrays."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from edgeguard.audio_types import STEP_SECONDS, Float32Array
from edgeguard.config.schema import Config
from edgeguard.events import SourceEnded
from edgeguard.scanning.config import FilePath, resolve_config
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.scanning.results import Alert, Analysis, join_analyses
from edgeguard.scanning.samples import SampleConverter
from edgeguard.scanning.stream_analyzer import BLOCK_SECONDS, StreamAnalyzer
from edgeguard.sources.resampler import MAX_RATE_HZ, MIN_RATE_HZ, BlockConverter, Capture

_MIN_BATCH_SECONDS = STEP_SECONDS / 4
"""Shorter blocks are joined, because the cost of resampling one is mostly fixed."""


class SoundDetector:
    """Detects sounds in a stream of blocks of any length. Use each instance from one thread at a time."""

    def __init__(
        self,
        sample_rate: float,
        config: Config | FilePath | None = None,
        *,
        channels: int | None = None,
        full_scale: float | None = None,
    ) -> None:
        """`channels` defaults to that of the first block, and `full_scale`, the value of 0 dBFS, to the dtype's."""
        if not (isinstance(sample_rate, int | float | np.number) and MIN_RATE_HZ <= float(sample_rate) <= MAX_RATE_HZ):
            raise ValueError(f"sample_rate is {sample_rate!r}, but must be {MIN_RATE_HZ} to {MAX_RATE_HZ}, in Hz.")
        self._rate_hz, self._channel_count, self._full_scale = round(float(sample_rate)), channels, full_scale
        self._factory = PipelineFactory(resolve_config(config))
        self._start_stream()

    @property
    def labels(self) -> tuple[str, ...]:
        """The keys of `Analysis.scores`."""
        return self._factory.config.registry.audio_labels

    def process_block(self, samples: ArrayLike) -> Analysis:
        """Return the results of the steps that `samples`, shaped (frames,) or (frames, channels), completes.

        Raise TypeError or ValueError, and ignore the block, if its layout or scale is invalid or ambiguous.
        """
        frames, parts = self._samples.validate_block(samples), []
        block_size = round(BLOCK_SECONDS * self._rate_hz)
        for start in range(0, len(frames), block_size):
            self._batch.append(self._samples.convert_frames(frames[start : start + block_size]))
            self._batch_frame_count += len(self._batch[-1])
            if self._batch_frame_count >= _MIN_BATCH_SECONDS * self._rate_hz:
                parts.append(self._process_batch())
        return join_analyses(parts) if parts else self._analyzer.build_empty_analysis()

    def end_stream(self) -> Analysis:
        """Return the remaining results, in which every open alert ends. The next block starts a new stream at 0 s."""
        parts = [self._process_batch()] if self._batch else []
        last_block = self._converter.flush_samples() if self._converter else None
        parts.append(self._analyzer.process_event(SourceEnded(last_block)))
        self._start_stream()
        return join_analyses(parts)

    def scan_blocks(self, blocks: Iterable[ArrayLike]) -> Iterator[Alert]:
        """Process all of `blocks`, end the stream, and yield each alert when it has ended."""
        # An array is iterable too, but its rows are frames and not blocks.
        for block in [blocks] if isinstance(blocks, np.ndarray) else blocks:
            yield from self.process_block(block).alerts
        yield from self.end_stream().alerts

    def _start_stream(self) -> None:
        self._samples = SampleConverter(self._channel_count, self._full_scale)
        self._analyzer = StreamAnalyzer(self._factory)
        self._converter: BlockConverter | None = None
        self._batch: list[Float32Array] = []
        self._batch_frame_count = 0

    def _process_batch(self) -> Analysis:
        frames = np.concatenate(self._batch) if len(self._batch) > 1 else self._batch[0]
        self._batch, self._batch_frame_count = [], 0
        self._converter = self._converter or BlockConverter(self._rate_hz, frames.shape[1])
        return self._analyzer.process_event(self._converter.convert_capture(Capture(self._rate_hz, frames)))


def analyze_samples(
    samples: ArrayLike,
    sample_rate: float,
    config: Config | FilePath | None = None,
    *,
    channels: int | None = None,
    full_scale: float | None = None,
) -> Analysis:
    """Return the alerts, the scores and the embeddings of a whole recording. The arguments are `SoundDetector`'s."""
    detector = SoundDetector(sample_rate, config, channels=channels, full_scale=full_scale)
    return join_analyses([detector.process_block(samples), detector.end_stream()])
