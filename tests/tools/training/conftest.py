import numpy as np
import pytest

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.verifier.yamnet import EMBEDDING_WIDTH, TAG_COUNT
from tools.datasets.clips import Clip, Recording
from tools.training.audio.recipe import load_recipe
from tools.training.audio.teacher import HOP_SAMPLES


@pytest.fixture(scope="session")
def recipe_registry():
    return load_recipe().build_registry()


@pytest.fixture
def make_clip(tmp_path, recipe_registry):
    """Return a factory of clips of noise. `scores` gives YAMNet's score by label, and is 0.5 for `label` by default."""
    random = np.random.default_rng(0)

    def make_clip(name, label="door", split="train", *, samples=None, group=None, origin=None, scores=None):
        samples = random.normal(0, 0.1, SAMPLE_RATE_HZ) if samples is None else samples
        (samples * 32767).astype(np.int16).tofile(tmp_path / name)
        hop_count = len(samples) // HOP_SAMPLES + 1
        tags = np.zeros((hop_count, TAG_COUNT), np.uint8)
        for scored_label, score in (scores or {label: 0.5}).items():
            if scored_label in recipe_registry:
                tags[:, list(recipe_registry[scored_label].audioset_classes[:1])] = round(score * 255)
        recording = Recording(name, origin or f"origin of {split}", label, group or name, split, split != "test")
        embeddings = random.integers(0, 255, (hop_count, EMBEDDING_WIDTH), np.uint8)
        return Clip(recording, tmp_path / name, 0, len(samples), tags, embeddings)

    return make_clip
