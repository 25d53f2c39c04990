"""Runs one stream of 16 kHz audio through a new pipeline, and returns the Python API's results."""

from functools import cache

import numpy as np

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, STEP_SECONDS
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.events import AudioBlock, AudioScores, SourceEnded
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.scanning.alert_builder import AlertBuilder
from edgeguard.scanning.pipeline_factory import PipelineFactory
from edgeguard.scanning.results import Analysis

BLOCK_SECONDS = 128 * STEP_SECONDS
"""The most audio that a pipeline takes at once."""


class StreamAnalyzer:
    def __init__(self, factory: PipelineFactory) -> None:
        self._pipeline = factory.create_pipeline(id_prefix="api")
        self._builder = AlertBuilder(factory.config)
        self._labels = factory.config.registry.audio_labels
        self._step_count = self._sample_count = 0

    def process_event(self, event: AudioBlock | SourceEnded) -> Analysis:
        if block := event.last_block if isinstance(event, SourceEnded) else event:
            self._sample_count += len(block.samples)
        effects = self._pipeline.step(event)
        for effect in effects:
            self._builder.record_effect(effect)
        started_alerts, ended_alerts = self._builder.pop_alerts()
        audio = next((effect for effect in effects if isinstance(effect, AudioScores)), None)
        if audio is None:
            # Alerts start and end only at steps.
            return self.build_empty_analysis()
        step_ends = STEP_SAMPLES * (self._step_count + 1 + np.arange(len(audio.scores)))
        self._step_count += len(audio.scores)
        times = np.minimum(step_ends, self._sample_count) / SAMPLE_RATE_HZ
        # Copied, because the pipeline keeps these arrays and the caller may modify them.
        scores = dict(zip(self._labels, audio.scores.T.copy(), strict=True))
        return Analysis(ended_alerts, started_alerts, times, scores, audio.embedding.copy())

    def build_empty_analysis(self) -> Analysis:
        scores = dict.fromkeys(self._labels, np.empty(0, np.float32))
        return Analysis([], [], np.empty(0), scores, np.empty((0, _measure_embedding_width()), np.float32))


@cache
def _measure_embedding_width() -> int:
    prediction = SoundClassifier().predict(FeatureExtractor().extract_features(np.zeros(STEP_SAMPLES, np.float32)))
    assert prediction.embedding is not None
    return int(prediction.embedding.shape[1])
