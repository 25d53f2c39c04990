"""Tests the lexicon scorer with the real MiniLM, and the shipped DistilBERT."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.schema import LEXICON_PROFILES, WorkerConfig
from edgeguard.errors import ConfigError
from edgeguard.labels import MODEL_DIRECTORY, LabelRegistry, LabelSpec, load_registry
from edgeguard.verifier.fusion import compute_sigmoid
from edgeguard.verifier.text.caption_scorer import load_lexicon_scorer
from edgeguard.verifier.text.captioner import PHRASES_PATH, get_label_phrase
from edgeguard.verifier.text.encoders import DISTILBERT_FILE_NAME, DistilBert
from edgeguard.verifier.text.lexicon import (
    DEFAULT_LEXICON_PATH,
    PROFILES,
    Lexicon,
    LexiconEntry,
    LexiconScorer,
    read_lexicon,
)

REGISTRY = load_registry()
POSITIVE_CAPTIONS = [
    "A window shatters",
    "A woman screams for help",
    "Several gunshots ring out",
    "An ambulance siren goes by",
]
NEGATIVE_CAPTIONS = [
    "Rain falls on a roof",
    "Someone types on a keyboard",
    "Birds chirp close by",
    "Water is running loudly",
]


@pytest.fixture(scope="module")
def scorer(minilm_directory):
    return load_lexicon_scorer(WorkerConfig(), minilm_directory, REGISTRY)


@pytest.fixture(scope="module")
def distilbert():
    return DistilBert()


@pytest.fixture(scope="module")
def playback_scores(distilbert: DistilBert):
    """DistilBERT's probabilities for pairs of captions: a gunshot that is played back, and one that is nearby."""
    with (Path(__file__).parents[2] / "tools/training/verifier/playback.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    return np.array(
        [
            [compute_sigmoid(distilbert.predict_logit(row[column])) for column in ("played_back", "nearby")]
            for row in rows
        ]
    )


def test_lexicon_score_is_weighted_sum_with_clipped_modifiers():
    words = ["shot", "loud", "near", "tv"]

    def embed_text(text):
        indicators = np.isin(words, text.split()).astype(np.float32)
        return indicators / np.linalg.norm(indicators)

    events, intensity, context, media = (
        {word: LexiconEntry(weight, [word])} for word, weight in zip(words, (4, 4, 4, -2), strict=True)
    )
    scorer = LexiconScorer(Lexicon(events, intensity, context, media, {}), PROFILES["low"], embed_text)
    assert scorer.score_caption("shot loud near tv") == pytest.approx(4 * 0.5 + 3 - 2 * 0.5)
    assert scorer.score_caption("loud near") == 0


def test_profiles_match_config_choices():
    assert tuple(PROFILES) == LEXICON_PROFILES


def test_lexicon_and_distilbert_score_only_positive_captions_above_zero(scorer: LexiconScorer, distilbert: DistilBert):
    for score_text in (scorer.score_caption, distilbert.predict_logit):
        assert [text for text in POSITIVE_CAPTIONS + NEGATIVE_CAPTIONS if score_text(text) > 0] == POSITIVE_CAPTIONS


def test_match_classes_with_each_captioner_phrase_returns_only_its_label(scorer: LexiconScorer):
    label_by_phrase = {get_label_phrase(label, REGISTRY): label for label in REGISTRY.model_labels}
    for phrase in {*json.loads(PHRASES_PATH.read_bytes())["tags"], *label_by_phrase}:
        expected = {label_by_phrase[phrase]} if phrase in label_by_phrase else set()
        for clause in {phrase, phrase.replace(" is ", " may be ")} if expected else {phrase}:
            for adverbs in ("", " faintly and just once", " loudly", " continuously", " repeatedly"):
                classes = scorer.match_classes(f"{clause}{adverbs} while people are talking.")
                assert classes.intersection(REGISTRY.model_labels) == expected, clause + adverbs


def test_match_classes_with_several_clauses_returns_class_of_each(scorer: LexiconScorer):
    classes = scorer.match_classes("A police siren is blaring and a dog barks, then rain falls")
    assert classes == {"siren", "dog_bark", "weather"}


def test_default_lexicon_with_new_model_label_matches_its_manifest_caption(minilm_directory):
    registry = LabelRegistry([*REGISTRY.values(), LabelSpec("kettle", trained=True, caption="a kettle is boiling")])
    scorer = load_lexicon_scorer(WorkerConfig(), minilm_directory, registry)
    assert scorer.match_classes("A kettle may be boiling loudly.") == {"kettle"}
    assert scorer.score_caption("A kettle is boiling.") > 0


def test_distilbert_scores_played_back_gunshots_below_nearby_gunshots(playback_scores):
    assert (playback_scores[:, 0] < playback_scores[:, 1]).all()


def test_shipped_distilbert_matches_size_and_scores_of_model_card(playback_scores):
    assert (MODEL_DIRECTORY / DISTILBERT_FILE_NAME).stat().st_size <= 25e6
    assert len(playback_scores) == 10
    assert playback_scores.mean(axis=0) == pytest.approx([0.71, 0.95], abs=0.02)


def test_onnx_session_writes_no_telemetry_files(tmp_path):
    program = f"from {DistilBert.__module__} import {DistilBert.__name__} as Model; Model()"
    subprocess.run([sys.executable, "-c", program], env={"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.iterdir()) == []


@given(st.text(max_size=300) | st.just("gun " * 300))
def test_distilbert_with_any_text_returns_finite_logit(distilbert: DistilBert, text):
    assert np.isfinite(distilbert.predict_logit(text))


@pytest.mark.parametrize(
    "content",
    [None, b"", b"\xff", b'{"events": {}}', b" " * 70_000],
    ids=["missing", "empty", "not UTF-8", "no events", "too large"],
)
def test_read_lexicon_with_invalid_file_names_it_in_error(tmp_path, content):
    if content is not None:
        (tmp_path / "custom.json").write_bytes(content)
    with pytest.raises(ConfigError, match=r"custom\.json: "):
        read_lexicon(tmp_path / "custom.json")


def test_read_lexicon_with_bom_and_crlf_returns_same_lexicon(tmp_path):
    (tmp_path / "custom.json").write_bytes(b"\xef\xbb\xbf" + DEFAULT_LEXICON_PATH.read_bytes().replace(b"\n", b"\r\n"))
    assert read_lexicon(tmp_path / "custom.json") == read_lexicon()
