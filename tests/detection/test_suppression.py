import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeguard.audio_types import STEP_SAMPLES
from edgeguard.config.schema import Zone
from edgeguard.detection.cascade import CascadeConfig
from edgeguard.detection.clip_extractor import POST_ROLL_STEPS, PRE_ROLL_STEPS, ClipExtractor
from edgeguard.detection.detector import CLASSIFIER_NAME, Prediction
from edgeguard.detection.pipeline import Pipeline
from edgeguard.events import (
    AlertStarted,
    AudioBlock,
    DetectionSuppressed,
    MarksChanged,
    SourceEnded,
    SuppressionTemplate,
    VerificationResult,
)
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.sources.synthetic import synthesize_beeps, synthesize_siren
from tests.support.pipeline import DEFAULT_RULES, REGISTRY
from tools.testing.audio import build_scene

KETTLE, DANGER, QUIET = (0.9, 0), (0.9, 1), (0.0, 2)
"""The score of a step, and the index of its sound among three dissimilar ones."""


class ScriptedClassifier:
    """Gives `label` the score of effect of `steps`, and an embedding that identifies its sound."""

    name, labels = CLASSIFIER_NAME, REGISTRY.model_labels

    def __init__(self, steps, label):
        self._steps, self._column = iter(steps), self.labels.index(label)

    def predict(self, features):
        values, sound_indices = zip(*(next(self._steps, QUIET) for _ in range(features.step_count)), strict=True)
        scores = np.zeros((features.step_count, len(self.labels)), np.float32)
        scores[:, self._column] = values
        return Prediction(scores, embedding=np.eye(3, dtype=np.float32)[list(sound_indices)])


def run_pipeline(classifier, samples, templates=(), block_steps=1, rules=DEFAULT_RULES, cascade_config=None):
    """Return the effects, and the final clip of each alert."""
    pipeline, extractor = (
        Pipeline(classifier, rules, "id", cascade_config=cascade_config, registry=REGISTRY),
        ClipExtractor(REGISTRY),
    )
    size = block_steps * STEP_SAMPLES
    blocks = [AudioBlock(samples[start : start + size]) for start in range(0, len(samples), size)]
    steps = [pipeline.step(event) for event in (MarksChanged(tuple(templates)), *blocks, SourceEnded())]
    clips = {clip.alert_id: clip for effects in steps for clip in extractor.extract_clips(effects, keep_samples=True)}
    return [effect for effects in steps for effect in effects], list(clips.values())


def run_script(steps, templates=(), label="scream", **options):
    step_numbers = np.repeat(np.arange(len(steps), dtype=np.float32) / 1024, STEP_SAMPLES)
    return run_pipeline(ScriptedClassifier(steps, label), step_numbers, templates, **options)


def get_effect_types(effects):
    return [type(effect) for effect in effects if isinstance(effect, AlertStarted | DetectionSuppressed)]


def create_kettle_template(label="scream"):
    _, [clip] = run_script([KETTLE] * 8)
    return SuppressionTemplate("kettle", label, clip.embeddings)


def test_suppression_is_reported_once_per_continuous_sound():
    effects, _ = run_script([KETTLE] * 100 + [QUIET] * 45 + [KETTLE], [create_kettle_template()])
    assert get_effect_types(effects) == [DetectionSuppressed, DetectionSuppressed]
    assert {effect.mark_id for effect in effects if isinstance(effect, DetectionSuppressed)} == {"kettle"}


def test_real_event_is_detected_during_marked_sound():
    effects, _ = run_script([KETTLE] * 5 + [DANGER] + [KETTLE] * 5, [create_kettle_template()])
    assert get_effect_types(effects) == [DetectionSuppressed, AlertStarted]


def test_mark_applies_to_its_own_label_only():
    assert get_effect_types(run_script([KETTLE], [create_kettle_template()], label="siren")[0]) == [AlertStarted]


def test_stored_mark_never_suppresses_smoke_alarm(ungated_classifier):
    effects, [clip] = run_script([KETTLE], [create_kettle_template("smoke_alarm")], label="smoke_alarm")
    assert get_effect_types(effects) == [AlertStarted]
    assert clip.embeddings is None


@pytest.mark.parametrize("embeddings", [np.ones((2, 7)), np.full((2, 53), np.nan)])
def test_corrupt_mark_suppresses_nothing(embeddings):
    assert get_effect_types(
        run_script([KETTLE], [SuppressionTemplate("bad", "scream", embeddings.astype(np.float32))])[0]
    ) == [AlertStarted]


def test_verification_result_does_not_override_mark():
    config = CascadeConfig(
        {"scream": Zone(0.1, 0.95)}, 1.0, False, lambda: "q", lambda _: VerificationResult("q", {"scream": 0.9})
    )
    _, [clip] = run_script([(0.2, 0)] * 3, cascade_config=config)
    effects, _ = run_script(
        [(0.2, 0)] * 3, [SuppressionTemplate("m", "scream", clip.embeddings)], cascade_config=config
    )
    assert get_effect_types(effects) == [DetectionSuppressed]


def test_mark_excludes_steps_with_low_scores():
    _, [clip] = run_script([KETTLE] * 2 + [(0.0, 1)] * 20)
    assert get_effect_types(run_script([DANGER] * 8, [SuppressionTemplate("m", "scream", clip.embeddings)])[0]) == [
        AlertStarted
    ]


@given(st.integers(0, 40), st.integers(1, 50))
def test_clip_is_independent_of_block_size(lead_steps, block_steps):
    _, [clip] = run_script([QUIET] * lead_steps + [KETTLE] + [QUIET] * 50, block_steps=block_steps)
    first_step = max(0, lead_steps + 1 - PRE_ROLL_STEPS)
    assert (clip.samples[::STEP_SAMPLES] * 1024).tolist() == list(range(first_step, lead_steps + 1 + POST_ROLL_STEPS))


@settings(max_examples=40)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2)), min_size=1, max_size=20), st.integers(1, 9))
def test_suppression_is_independent_of_block_size(steps, block_steps):
    def run_in_blocks(size):
        effects, _ = run_script(steps, [create_kettle_template()], block_steps=size)
        similarities = [
            (effect.start.offset_seconds, effect.similarity)
            for effect in effects
            if isinstance(effect, DetectionSuppressed)
        ]
        return similarities, [effect.offset_seconds for effect in effects if isinstance(effect, AlertStarted)]

    assert run_in_blocks(block_steps) == run_in_blocks(1)


def run_shipped_models(samples, label, templates=()):
    rules = {name: replace(rule, enabled=name == label, level_dbfs=-30) for name, rule in DEFAULT_RULES.items()}
    return run_pipeline(SoundClassifier(), samples, templates, 16, rules)


def test_marked_siren_is_suppressed_at_lower_level():
    _, [clip] = run_shipped_models(build_scene(1, synthesize_siren(6), 1), "siren")
    effects, _ = run_shipped_models(
        build_scene(2.1, synthesize_siren(6, -22), 1), "siren", [SuppressionTemplate("m", "siren", clip.embeddings)]
    )
    assert get_effect_types(effects) == [DetectionSuppressed]


def test_mark_on_beeper_does_not_suppress_another_pitch():
    _, [clip] = run_shipped_models(build_scene(1, synthesize_beeps(2000, [1.0]), 1), "loud_noise")
    marks = [SuppressionTemplate("m", "loud_noise", clip.embeddings)]
    assert get_effect_types(
        run_shipped_models(build_scene(1, synthesize_beeps(2000, [1.0], -18), 1), "loud_noise", marks)[0]
    ) == [DetectionSuppressed]
    assert get_effect_types(
        run_shipped_models(build_scene(1, synthesize_beeps(2400, [1.0]), 1), "loud_noise", marks)[0]
    ) == [AlertStarted]
