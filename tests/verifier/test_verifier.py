import pytest
from msgspec.structs import replace

from edgeguard.config.schema import SecondOpinionConfig, WorkerConfig, Zone
from edgeguard.errors import RequestError
from edgeguard.labels import load_registry
from edgeguard.verifier import loader
from edgeguard.verifier.calibration import ANY_AUDIOSET_CLASS, Calibration, read_calibration
from edgeguard.verifier.fusion import LEARNED_RULE
from edgeguard.verifier.tagger import TaggerOutput
from edgeguard.verifier.text.caption_scorer import CaptionScorer, load_lexicon_scorer
from edgeguard.verifier.verifier import Verifier
from tests.support.verifier import make_request

CALIBRATED_LABELS = ("siren", "gunshot", ANY_AUDIOSET_CLASS)
CALIBRATION = Calibration(
    LEARNED_RULE,
    zones=dict.fromkeys(CALIBRATED_LABELS, Zone(0.1, 0.9)),
    weights={label: {"fake": 1.0} for label in CALIBRATED_LABELS},
    offsets={LEARNED_RULE: dict.fromkeys(CALIBRATED_LABELS, 0.0), "distilbert_only": {"gunshot": 0.0}},
)


class FakeTagger:
    """An `AudioTagger` with its own input name, which gives every label a score of 0.8."""

    def __init__(self, caption):
        self._caption = caption

    def predict_scores(self, samples, labels):
        return TaggerOutput({label: {"fake": 0.8} for label in labels}, self._caption)


@pytest.fixture(scope="module")
def caption_scorer(minilm_directory):
    return CaptionScorer(load_lexicon_scorer(WorkerConfig(), minilm_directory, load_registry()))


@pytest.fixture
def verify_labels(caption_scorer):
    def run_verifier(labels, caption=None, generate_caption=None, rule_name=LEARNED_RULE):
        verifier = Verifier(FakeTagger(caption), caption_scorer, CALIBRATION, rule_name, generate_caption)
        return verifier.verify_request(make_request(labels=labels, score=0.4))

    return run_verifier


def test_verifier_with_unsupported_labels_scores_remaining_labels(verify_labels):
    result = verify_labels(["unknown", "siren", "scream", "doorbell", "thunder", ANY_AUDIOSET_CLASS])
    assert result.scores == pytest.approx({"siren": 0.8, "thunder": 0.8}) and result.error is None


def test_verifier_with_only_unsupported_labels_raises_request_error(verify_labels):
    with pytest.raises(RequestError, match="none of the request's labels"):
        verify_labels(["unknown", "scream"])


def test_verifier_with_caption_of_another_label_does_not_cap_learned_rule(verify_labels):
    result = verify_labels(["siren", "gunshot"], "A siren is wailing.")
    assert result.scores == pytest.approx({"siren": 0.8, "gunshot": 0.8}) and result.caption == "A siren is wailing."


def test_fixed_rule_without_offset_for_label_falls_back_to_learned_rule(verify_labels):
    result = verify_labels(["thunder", "gunshot"], "A siren is wailing.", rule_name="distilbert_only")
    assert result.scores == pytest.approx({"thunder": 0.8, "gunshot": 0}, abs=1e-5)


def test_verifier_with_external_captioner_replaces_caption_of_tagger(verify_labels):
    result = verify_labels(["gunshot"], "A siren is wailing.", lambda samples: "Gunshots ring out", "distilbert_only")
    assert result.scores["gunshot"] > 0.5 and result.caption == "Gunshots ring out"


def test_cascade_config_with_uncalibrated_label_has_no_zone_for_it():
    shipped = read_calibration()
    calibration = replace(shipped, weights={label: shipped.weights[label] for label in ("siren", "scream")})
    user_zone = Zone(0.2, 0.7)
    cascade_config = loader.build_cascade_config(
        SecondOpinionConfig("local", zones={"siren": user_zone, "gunshot": user_zone}), calibration
    )
    assert cascade_config.zones == {"siren": user_zone, "scream": shipped.zones["scream"]}
