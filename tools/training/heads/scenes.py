"""Mix scenes and embed them with the frozen MFCC model. This is the slow part, so each chunk of scenes is cached."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator
from numpy.typing import NDArray

from edgeguard.audio_types import Float32Array
from edgeguard.detection.spectrum import AudioFeatures, FeatureExtractor
from edgeguard.inference.embedding_head import extract_household_inputs
from edgeguard.inference.features import MfccFeatures, compute_mel_levels
from edgeguard.inference.litert import StreamingModel
from edgeguard.labels import SMOKE_ALARM, LabelRegistry, load_household_labels
from tools.datasets.clips import ROOM_LABEL, TAG_OFFSET_SAMPLES, Clip
from tools.training.audio.augmentation import ChannelSimulator, scale_to_level
from tools.training.audio.recipe import Recipe
from tools.training.audio.sampling import ClipSampler
from tools.training.audio.scene_mixer import SCENE_SAMPLES, SceneMixer
from tools.training.audio.teacher import HOP_SAMPLES, HOP_STEPS

Arrays: TypeAlias = dict[str, NDArray[Any]]
SceneGenerator: TypeAlias = Callable[[Generator], Iterator[Arrays]]

# The classifier's own labels occur only as negatives. Crying resembles a cat, and a smoke alarm resembles other beeps.
_OTHER_LABEL_WEIGHTS = {"baby_crying": 0.2, SMOKE_ALARM: 0.15, "siren": 0.1}
_DEFAULT_OTHER_LABEL_WEIGHT = 0.03
_MAX_EXCERPT_HOPS = 5


def embed_samples(samples: Float32Array, model_directory: Path) -> tuple[AudioFeatures, Float32Array]:
    """Return the features and the MFCC model's embedding of `samples`, as the start of a stream."""
    features = FeatureExtractor().extract_features(samples)
    inputs = MfccFeatures().extract_inputs(compute_mel_levels(features.power))
    return features, StreamingModel(model_directory / "mfcc.tflite").run_inference(inputs)[1]


def load_scenes(generate_scenes: SceneGenerator, path_prefix: Path, chunk_count: int, chunk_size: int) -> Arrays:
    """Return arrays with one row per scene. Chunk N is generated with seed N, unless `<path_prefix>-N.npz` exists."""
    paths = [path_prefix.with_name(f"{path_prefix.name}-{seed}.npz") for seed in range(chunk_count)]
    for seed, path in enumerate(paths):
        if not path.exists():
            scenes = list(islice(generate_scenes(np.random.default_rng(seed)), chunk_size))
            arrays: dict[str, Any] = {key: np.stack([scene[key] for scene in scenes]) for key in scenes[0]}
            np.savez(temporary_path := path.with_suffix(".partial.npz"), **arrays)
            temporary_path.replace(path)
    chunks = [dict(np.load(path)) for path in paths]
    return {key: np.concatenate([chunk[key] for chunk in chunks]) for key in chunks[0]}


def create_household_generator(clips: list[Clip], recipe: Recipe, model_directory: Path) -> SceneGenerator:
    """Its scenes have the household model's inputs `main` and `side`, and `targets` for the household labels."""
    household_labels, settings = load_household_labels(), recipe.household_mixer
    registry = LabelRegistry(
        [
            spec
            if name in household_labels
            else replace(spec, training_weight=_OTHER_LABEL_WEIGHTS.get(name, _DEFAULT_OTHER_LABEL_WEIGHT))
            for name, spec in recipe.build_registry().items()
        ]
    )
    sampler = ClipSampler(clips, registry, settings.negative_weights, {})
    columns = [registry.model_labels.index(label) for label in household_labels]

    def generate_scenes(random: Generator) -> Iterator[Arrays]:
        mixer = SceneMixer(sampler, settings, random)
        while True:
            scene = mixer.mix_scene()
            features, embedding = embed_samples(scene.samples, model_directory)
            main, side = extract_household_inputs(features.power, embedding)
            yield {"main": main, "side": side, "targets": scene.targets[:, columns]}

    return generate_scenes


def create_audioset_generator(clips: list[Clip], model_directory: Path, *, is_balanced: bool) -> SceneGenerator:
    """Its scenes have the `embedding` and YAMNet's `tags` of each hop.

    They are made of whole hops of `clips`, so that the tags of the corpus apply and YAMNet need not run again. If
    `is_balanced` is True, a clip is drawn more often the rarer its classes are.
    """
    rooms = [clip.read_samples() for clip in clips if clip.recording.label == ROOM_LABEL]
    clips = [clip for clip in clips if clip.recording.label != ROOM_LABEL]
    weights = np.sqrt([clip.seconds for clip in clips])
    if is_balanced:
        squared_scores = np.square(np.array([clip.tags.max(axis=0) for clip in clips]), dtype=np.float32)
        rarity = squared_scores @ (1 / (squared_scores.sum(axis=0) + 256**2))
        weights = weights / weights.sum() + 2 * rarity / rarity.sum()
    return partial(_generate_tagged_scenes, clips, np.cumsum(weights / weights.sum()), rooms, model_directory)


def _generate_tagged_scenes(
    clips: list[Clip],
    cumulative_weights: NDArray[np.float64],
    rooms: list[Float32Array],
    model_directory: Path,
    random: Generator,
) -> Iterator[Arrays]:
    channel = ChannelSimulator(rooms, SCENE_SAMPLES, 0.5, random)
    hop_count = SCENE_SAMPLES // HOP_SAMPLES
    while True:
        excerpts: list[Float32Array] = []
        tags: list[NDArray[np.uint8]] = []
        while len(tags) < hop_count:
            clip = clips[np.searchsorted(cumulative_weights[:-1], random.random())]
            first_hop = random.integers(max(len(clip.tags) - _MAX_EXCERPT_HOPS, 0) + 1)
            hops = slice(first_hop, first_hop + _MAX_EXCERPT_HOPS)
            padding = TAG_OFFSET_SAMPLES, -(clip.sample_count + TAG_OFFSET_SAMPLES) % HOP_SAMPLES
            excerpt = np.pad(clip.read_samples(), padding).reshape(-1, HOP_SAMPLES)[hops].ravel()
            excerpts.append(scale_to_level(excerpt, random.uniform(-6, 6)))
            tags += list(clip.tags[hops])
        samples = np.concatenate(excerpts)[:SCENE_SAMPLES]
        _, embedding = embed_samples(channel.simulate_recording(samples, np.zeros_like(samples)), model_directory)
        yield {
            "embedding": embedding[HOP_STEPS - 1 :: HOP_STEPS].astype(np.float16),
            "tags": np.stack(tags[:hop_count]),
        }
