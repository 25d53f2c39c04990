from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.schema import FUSION_RULES, Zone
from edgeguard.labels import load_registry
from edgeguard.verifier.calibration import read_calibration
from edgeguard.verifier.fusion import LEARNED_RULE, FusionEvidence, compute_sigmoid, fuse_learned, get_learned_inputs
from edgeguard.verifier.text.fusion_rules import FIXED_RULES

CALIBRATION = read_calibration()

PROBABILITIES = st.floats(0, 1)
EVIDENCE = st.builds(
    FusionEvidence,
    PROBABILITIES,
    st.just(Zone(0.1, 0.9)),
    st.fixed_dictionaries({"head": PROBABILITIES, "tags": PROBABILITIES}),
    st.booleans(),
    st.floats(-5, 9),
    PROBABILITIES,
)
RULE_NAMES, LABELS = st.sampled_from(FUSION_RULES), st.sampled_from(load_registry().model_labels)


def make_evidence(device_score, distilbert_score, head_score=0.5, lexicon_score=1.0):
    tagger_scores = {"head": head_score, "tags": 0.5}
    return FusionEvidence(device_score, Zone(0.17, 0.6), tagger_scores, True, lexicon_score, distilbert_score)


def test_shipped_calibration_covers_every_rule_and_model_label():
    assert len(FIXED_RULES) == 12
    assert (*FIXED_RULES, LEARNED_RULE) == FUSION_RULES == tuple(CALIBRATION.offsets)
    tables = CALIBRATION.zones, CALIBRATION.weights, *CALIBRATION.offsets.values()
    assert all(set(table) >= set(load_registry().model_labels) for table in tables)
    assert all(0 < zone.low < 0.5 <= zone.high < 1 for zone in CALIBRATION.zones.values())
    input_names = get_learned_inputs(make_evidence(0.5, 0.5)).keys()
    assert all(CALIBRATION.weights[label].keys() == input_names for label in load_registry().model_labels)


@given(RULE_NAMES, LABELS, EVIDENCE)
def test_fused_score_with_any_evidence_is_probability(rule_name, label, evidence):
    assert 0 <= CALIBRATION.fuse_scores(rule_name, label, evidence) <= 1


@given(RULE_NAMES, LABELS, EVIDENCE, PROBABILITIES)
def test_fused_score_with_mismatched_caption_is_capped_if_rule_is_fixed_and_ignores_text_scores(
    rule_name, label, evidence, text_score
):
    evidence = replace(evidence, caption_matches=False)
    score = CALIBRATION.fuse_scores(rule_name, label, evidence)
    assert score <= evidence.device_score or rule_name == LEARNED_RULE
    changed_evidence = replace(evidence, distilbert_score=text_score, lexicon_score=text_score)
    assert score == CALIBRATION.fuse_scores(rule_name, label, changed_evidence)


@given(RULE_NAMES, LABELS, EVIDENCE, PROBABILITIES)
def test_fused_score_is_monotonic_in_distilbert_score(rule_name, label, evidence, other_score):
    lower_evidence = replace(evidence, distilbert_score=min(other_score, evidence.distilbert_score))
    assert (
        CALIBRATION.fuse_scores(rule_name, label, lower_evidence)
        <= CALIBRATION.fuse_scores(rule_name, label, evidence) + 1e-6
    )


@given(LABELS, EVIDENCE, PROBABILITIES)
def test_learned_score_is_monotonic_in_tag_score(label, evidence, other_score):
    lower_scores = evidence.tagger_scores | {"tags": min(other_score, evidence.tagger_scores["tags"])}
    lower_score = CALIBRATION.fuse_scores(LEARNED_RULE, label, replace(evidence, tagger_scores=lower_scores))
    assert lower_score <= CALIBRATION.fuse_scores(LEARNED_RULE, label, evidence) + 1e-6


def test_fuse_learned_matches_weights_to_inputs_by_name():
    evidence = FusionEvidence(
        compute_sigmoid(1), Zone(0.1, 0.9), {"head": compute_sigmoid(5), "other": compute_sigmoid(-2)}, True, 3, 0.5
    )
    weights = {"distilbert": 4, "other": 0.5, "lexicon": 0.1, "device": 0.25}
    assert fuse_learned(weights, evidence) == pytest.approx(compute_sigmoid(4 * 0.5 - 0.5 * 2 + 0.1 * 3 + 0.25))


@pytest.mark.parametrize(
    ("rule_name", "evidence", "expected"),
    [
        ("cnn_only", make_evidence(0.3, 0.9), 0.3),
        ("distilbert_only", make_evidence(0.1, 0.9), 0.9),
        ("custom_uncertain", make_evidence(0.55, 0.1), 0.1),
        ("custom_uncertain", make_evidence(0.1, 0.9), 0.1),
        ("custom_uncertain", make_evidence(0.7, 0.1), 0.7),
        ("rescue", make_evidence(0.3, 0.9), 0.9),
        ("rescue", make_evidence(0.55, 0.1), 0.55),
        ("mean", make_evidence(0.3, 0.9), 0.6),
        ("geometric_mean", make_evidence(0.1, 0.9), 0.3),
        ("either", make_evidence(0.5, 0.5), 0.75),
        ("both", make_evidence(0.3, 0.9), 0.3),
        ("dempster_shafer", make_evidence(1, 1), 0.98),
        ("dempster_shafer", make_evidence(1, 0), 0.5),
        ("dempster_shafer_adaptive", make_evidence(0.5, 1), 0.9),
        ("cascade_lexicon", make_evidence(0.4, 1, lexicon_score=0), 0.2),
        ("cascade_head", make_evidence(0.4, 1, head_score=0.01), 0.01),
        ("cascade_head", make_evidence(0.4, 1), 0.7),
    ],
)
def test_fixed_rule_returns_value_of_its_formula(rule_name, evidence, expected):
    assert FIXED_RULES[rule_name](evidence) == pytest.approx(expected)
