"""The first paper's semantic branch, before DistilBERT: captions, and their lexicon scores."""

import functools
from collections.abc import Collection
from pathlib import Path

import msgspec
import numpy as np
from scipy.special import expit

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES, Float32Array
from edgeguard.detection.cascade import REQUEST_SAMPLES
from edgeguard.detection.spectrum import FeatureExtractor
from edgeguard.inference import download
from edgeguard.inference.classifier import AudioModels
from edgeguard.labels import MANIFEST_FILE_NAME, MODEL_DIRECTORY, load_class_names, load_registry
from edgeguard.verifier.features import SCORED_WINDOW_COUNT, SLICES_PER_WINDOW, Features, extract_features
from edgeguard.verifier.fusion import HEAD_INPUT
from edgeguard.verifier.head import HEAD_FILE_NAME
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.captioner import PHRASES_PATH, Captioner
from edgeguard.verifier.text.encoders import MiniLm
from edgeguard.verifier.text.lexicon import PROFILES, LexiconScorer, read_lexicon
from edgeguard.verifier.yamnet_tagger import YamnetTagger
from tools.reproductions import windowing
from tools.reproductions.cache import ResultCache, compute_digest
from tools.reproductions.datasets import Clip
from tools.reproductions.splits import DANGER_LABELS

_REQUEST_WINDOW_COUNT = 9


class ClipCaptioner:
    """Captions up to five seconds of a clip, ending at its highest score, which is when a device would send it."""

    def __init__(self, cache: ResultCache, yamnet_path: Path | None) -> None:
        captioner = Captioner(load_class_names(), load_registry())
        self._cache, self._tagger = (
            cache,
            YamnetTagger(yamnet_path, load_registry(), captioner) if yamnet_path else None,
        )
        self.version = compute_digest(
            MODEL_DIRECTORY / HEAD_FILE_NAME, MODEL_DIRECTORY / MANIFEST_FILE_NAME, PHRASES_PATH, bool(yamnet_path)
        )

    def caption_clips(self, clips: list[Clip]) -> list[TaggerOutput]:
        return self._cache.map_clips(
            "captions", self.version, clips, lambda clip: self.caption_samples(clip.read_samples(SAMPLE_RATE_HZ))
        )

    def caption_samples(self, samples: Float32Array) -> TaggerOutput:
        if len(samples) > REQUEST_SAMPLES:
            samples = windowing.fit_length(samples, REQUEST_SAMPLES)
        if not self._tagger:
            return _caption_without_yamnet(samples)
        padding = min(2 * STEP_SAMPLES, (REQUEST_SAMPLES - len(samples)) // 2)
        features = extract_features(self._tagger.yamnet, np.pad(samples, (0, padding)), _REQUEST_WINDOW_COUNT)
        indices = np.arange(len(features.tags))
        delayed_features = (
            Features(*(array[(indices - delay).clip(0)] for array in vars(features).values()))
            for delay in indices[::SCORED_WINDOW_COUNT]
        )
        return max(
            (self._tagger.score_features(delayed, load_registry().model_labels) for delayed in delayed_features),
            key=lambda output: max(scores[HEAD_INPUT] for scores in output.scores.values()),
        )


def _caption_without_yamnet(samples: Float32Array) -> TaggerOutput:
    """For `--quick`: the MFCC model replaces the head, and there are no tags."""
    registry, samples = load_registry(), windowing.fit_length(samples, REQUEST_SAMPLES)
    logits = AudioModels().predict_logits(FeatureExtractor().extract_features(samples)).mfcc.max(axis=0)
    levels_dbfs = 10 * np.log10(
        np.square(samples).reshape(-1, SLICES_PER_WINDOW, STEP_SAMPLES // 4).mean(axis=2) + 1e-10
    )
    empty = np.empty((len(levels_dbfs), 0), np.uint8)
    scores = {label: {HEAD_INPUT: score} for label, score in zip(registry.model_labels, expit(logits), strict=True)}
    return TaggerOutput(scores, Captioner([], registry).generate_caption(Features(empty, empty, levels_dbfs), logits))


class LexiconProfiles:
    """The package's lexicon scorer in each profile, limited to the paper's ten events."""

    def __init__(self, model_directory: Path, class_names: Collection[str]) -> None:
        minilm = MiniLm(
            *(download.fetch_model(model, model_directory) for model in (download.MINILM, download.MINILM_TOKENIZER))
        )
        embed_text = functools.cache(minilm.embed_text)
        lexicon = read_lexicon()
        lexicon = msgspec.structs.replace(lexicon, events={label: lexicon.events[label] for label in DANGER_LABELS})
        self.scorers = {name: LexiconScorer(lexicon, profile, embed_text) for name, profile in PROFILES.items()}
        class_terms = {name: [name.replace("_", " ")] for name in sorted(class_names)}
        class_lexicon = msgspec.structs.replace(lexicon, background=class_terms)
        self._aligner = LexiconScorer(class_lexicon, PROFILES["low"], embed_text)

    def is_aligned(self, caption: str, label: str) -> bool:
        """Return True if `label` is the datasets' class that is most similar to `caption`."""
        return self._aligner.find_nearest_class(caption)[0] == label
