"""Assembles a pipeline from the shipped models, for commands and tools that process recordings."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.config.camera import CameraSettings
from edgeguard.config.schema import Rules
from edgeguard.detection.detector import EmbeddingDetector
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import AudioBlock, Effect, SourceEnded
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.inference.heads import create_heads
from edgeguard.labels import LabelRegistry
from edgeguard.sources.resampler import Capture, convert_to_blocks

if TYPE_CHECKING:
    from edgeguard.detection.cascade import CascadeConfig

_MIN_BLOCK_SAMPLES = 64 * STEP_SAMPLES


def create_pipeline(
    registry: LabelRegistry,
    rules: Rules,
    id_prefix: str,
    *,
    has_audio: bool = True,
    cascade_config: "CascadeConfig | None" = None,
    camera_settings: CameraSettings | None = None,
) -> Pipeline:
    """Return a pipeline whose alert ids start with `id_prefix`."""
    classifier = SoundClassifier() if has_audio else None
    return Pipeline(
        classifier,
        rules,
        id_prefix,
        cascade_config=cascade_config,
        camera_settings=camera_settings,
        registry=registry,
        embedding_detectors=_create_embedding_detectors(registry) if has_audio else (),
    )


def convert_to_events(captures: Iterable[Capture]) -> Iterator[AudioBlock | SourceEnded]:
    """Yield a pipeline's input for all of `captures`, and then the end of the recording.

    Blocks are joined up to _MIN_BLOCK_SAMPLES, so that a short recording takes a single pass through the models.
    """
    pending: AudioBlock | None = None
    for block in convert_to_blocks(captures):
        pending = replace(block, samples=np.concatenate([pending.samples, block.samples])) if pending else block
        if len(pending.samples) >= _MIN_BLOCK_SAMPLES:
            yield pending
            pending = None
    yield SourceEnded(pending)


def _create_embedding_detectors(registry: LabelRegistry) -> list[EmbeddingDetector]:
    detectors = create_heads(registry)
    if registry.custom_sounds:
        # Imported here, to save time without custom sounds.
        from edgeguard.custom_sounds.detector import CustomSoundDetector
        from edgeguard.custom_sounds.store import load_templates

        if templates := load_templates(registry.custom_sounds):
            detectors.append(CustomSoundDetector(templates))
    return detectors


def process_recording(pipeline: Pipeline, captures: Iterable[Capture]) -> Iterator[Effect]:
    """Run each of `captures` through `pipeline` as it arrives, and then end the open alerts."""
    for block in convert_to_blocks(captures):
        yield from pipeline.step(block)
    yield from pipeline.step(SourceEnded())
