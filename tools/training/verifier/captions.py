"""Build DistilBERT's training captions. They are model-labelled, by the lexicon scorer."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from edgeguard.audio_types import Float32Array
from edgeguard.labels import load_class_names
from edgeguard.verifier.features import Features
from edgeguard.verifier.text.captioner import Captioner
from edgeguard.verifier.text.lexicon import LexiconScorer
from tools.datasets.sources import hash_to_fraction
from tools.evaluation.audio.scenes import Scenes
from tools.training.verifier.candidates import Requests, select_features

CALIBRATION_SOURCE = "calibration"
"""The source of the captions that only set DistilBERT's threshold. They are neither trained on nor reported."""

_HOLDOUT_FRACTION = 0.15
# By source, and by whether the captions are held out.
_MAX_CAPTIONS = {
    ("audiocaps", False): 13_000,
    ("clotho", False): 6000,
    ("audiocaps", True): 2000,
    ("clotho", True): 1500,
}
_CALIBRATION_CAPTIONS_PER_SOURCE = 2000
_LOCATION_PAIR_COUNT = 700
_PLAYBACK_LOCATIONS = ("on a television", "on the tv", "on the radio", "in a film", "in a movie", "in a video game")
_LIVE_LOCATIONS = ("nearby", "close by", "in the room", "in the foreground", "outside", "in the street")
_POSITIVE_AUDIOSET_CLASSES = {
    *("Smoke detector, smoke alarm", "Fire alarm", "Shatter", "Gunshot, gunfire", "Machine gun", "Fusillade"),
    *("Screaming", "Siren", "Civil defense siren", "Police car (siren)", "Ambulance (siren)", "Emergency vehicle"),
    *("Fire engine, fire truck (siren)", "Baby cry, infant cry", "Bark", "Bow-wow", "Chainsaw", "Cough", "Sneeze"),
    *("Vehicle horn, car horn, honking", "Air horn, truck horn", "Toot"),
}


@dataclass(frozen=True)
class Caption:
    text: str
    source: str
    is_held_out: bool
    lexicon_score: float
    positive_fraction: float | None
    """The fraction of the caption's clips whose true class is a model label, or None if that is unknown."""

    @property
    def target(self) -> float:
        """A soft target, so that the lexicon's modifiers for loudness and distance are learned too."""
        lexicon_target = 0.0 if self.lexicon_score <= 0 else min(1.0, 0.7 + self.lexicon_score / 10)
        return lexicon_target if self.positive_fraction is None else 0.4 * lexicon_target + 0.6 * self.positive_fraction


def label_captions(
    directory: Path, scene_captions: dict[str, float | None], scorer: LexiconScorer, random: Generator
) -> list[Caption]:
    """Score `scene_captions`, and the audiocaps, clotho and conette_outputs .csv.gz files in `directory`."""
    entries = [
        (text, "scenes", hash_to_fraction(text) < _HOLDOUT_FRACTION, fraction)
        for text, fraction in scene_captions.items()
    ]
    calibration_texts: list[str] = []
    for (source, is_held_out), max_count in _MAX_CAPTIONS.items():
        rows = _read_rows(directory / f"{source}.csv.gz")
        rows = [row for row in rows if is_held_out == (row["split"] in ("test", "evaluation"))]
        rows = [rows[index] for index in random.permutation(len(rows))]
        entries += [(row["caption"], source, is_held_out, _get_positive_fraction(row)) for row in rows[:max_count]]
        if not is_held_out:
            calibration_texts += [row["caption"] for row in rows[max_count:][:_CALIBRATION_CAPTIONS_PER_SOURCE]]
    rows = _read_rows(directory / "conette_outputs.csv.gz")
    entries += [(row["caption"], "conette", True, _get_positive_fraction(row)) for row in rows]
    captions = [
        Caption(text, source, is_held_out, scorer.score_caption(text), fraction)
        for text, source, is_held_out, fraction in tqdm(entries, disable=None)
    ]
    positive_texts = [caption.text for caption in captions if caption.lexicon_score > 1.5 and not caption.is_held_out]
    captions += _generate_location_pairs(positive_texts, scorer, random)
    held_out_texts = {_normalize_text(caption.text) for caption in captions if caption.is_held_out}
    used_texts = {_normalize_text(caption.text) for caption in captions}
    captions += [
        Caption(text, CALIBRATION_SOURCE, True, scorer.score_caption(text), None)
        for text in calibration_texts
        if _normalize_text(text) not in used_texts
    ]
    return [
        caption for caption in captions if caption.is_held_out or _normalize_text(caption.text) not in held_out_texts
    ]


def caption_requests(
    scenes: Scenes, requests: Requests, features: Features, head_logits: Float32Array
) -> dict[str, float | None]:
    """Caption the mined requests. Return the `positive_fraction` of each distinct caption."""
    captioner, outcomes_by_text = Captioner(load_class_names(), scenes.registry), defaultdict(list)
    for index, label in enumerate(scenes.row_labels[scenes.step_rows[requests.steps]]):
        text = captioner.generate_caption(select_features(features, index), head_logits[index].max(axis=0))
        outcomes_by_text[text].append(label in scenes.labels)
    return {text: float(np.mean(outcomes)) for text, outcomes in outcomes_by_text.items()}


def _generate_location_pairs(texts: list[str], scorer: LexiconScorer, random: Generator) -> Iterator[Caption]:
    """Yield pairs of captions that differ only in the sound's location, which few real captions state."""
    for text in random.choice([text.rstrip(". ") for text in texts if len(text.split()) <= 8], _LOCATION_PAIR_COUNT):
        for locations, positive_fraction in ((_PLAYBACK_LOCATIONS, 0.0), (_LIVE_LOCATIONS, None)):
            located_text = f"{text} {random.choice(locations)}"
            yield Caption(located_text, "locations", False, scorer.score_caption(located_text), positive_fraction)


def _get_positive_fraction(row: dict[str, str]) -> float | None:
    class_names = row.get("audioset_labels")
    return float(not _POSITIVE_AUDIOSET_CLASSES.isdisjoint(class_names.split(";"))) if class_names else None


def _normalize_text(text: str) -> str:
    return "".join(filter(str.isalpha, text.lower()))


def _read_rows(path: Path) -> list[dict[str, str]]:
    with gzip.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
