import json

import numpy as np
import pytest

from edgeguard.labels import LabelRegistry, LabelSpec, load_class_names, load_registry
from edgeguard.verifier.features import SLICES_PER_WINDOW, Features
from edgeguard.verifier.text.captioner import PHRASES_PATH, Captioner

REGISTRY = load_registry()
TAG_NAMES = ["Speech", "Music", "Television", "Silence", "Siren", "Violin, fiddle"]
STEADY, ONCE, REPEATED = slice(None), (-1, 3), (slice(None), slice(0, None, 4))


def build_caption(logit_by_label, tags=(), burst_index=STEADY, level_dbfs=-30, registry=REGISTRY):
    levels_dbfs = np.full((9, SLICES_PER_WINDOW), -80, np.float32)
    levels_dbfs[burst_index] = level_dbfs
    tag_row = [200 - 10 * tags.index(tag) if tag in tags else 0 for tag in TAG_NAMES]
    tag_scores = np.tile(tag_row, (9, 1)).astype(np.uint8)
    logits = np.array([logit_by_label.get(label, -9) for label in registry.model_labels], np.float32)
    return Captioner(TAG_NAMES, registry).generate_caption(Features(tag_scores, tag_scores, levels_dbfs), logits)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (({"gunshot": 3}, (), ONCE, -10), "A gun is firing loudly and just once."),
        (
            ({"dog_bark": 3}, ("Speech",), REPEATED, -50),
            "A dog is barking faintly and repeatedly while people are talking.",
        ),
        (({"glass_breaking": -1}, (), ONCE), "Glass may be breaking just once."),
        (
            ({"scream": 2}, ("Television", "Music")),
            "Someone is screaming continuously on a television while music is playing.",
        ),
        (({"siren": 2}, ("Siren",)), "A siren is wailing continuously."),
        (({}, ("Siren",)), "A siren may be wailing continuously."),
        (({}, ("Violin, fiddle",)), "There is a sound of violin."),
        (({}, ("Silence",)), "Nothing in particular can be made out."),
    ],
)
def test_captioner_with_logits_and_tags_returns_expected_sentence(arguments, expected):
    assert build_caption(*arguments) == expected


def test_captioner_with_new_labels_uses_manifest_caption_or_title():
    registry = LabelRegistry(
        [LabelSpec("kettle", trained=True, caption="a kettle is whistling"), LabelSpec("door_knock", trained=True)]
    )
    caption = build_caption({"kettle": 2, "door_knock": -1}, registry=registry)
    assert caption == "A kettle is whistling continuously while there may be a sound of door knock."


def test_phrases_file_lists_only_yamnet_tags_once_each():
    phrases = json.loads(PHRASES_PATH.read_bytes())
    tags = [*phrases["media"], *phrases["ignored_tags"], *(tag for tags in phrases["tags"].values() for tag in tags)]
    assert set(tags) - set(load_class_names()) == set() and len(tags) == len(set(tags))
