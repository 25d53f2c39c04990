import pytest
from msgspec.structs import replace

from edgeguard.config.schema import Rule
from edgeguard.detection.embeddings import SignatureExtractor
from edgeguard.events import (
    AlertStarted,
    AudioScores,
    DetectionSuppressed,
    MarksChanged,
    RulesChanged,
    SuppressionTemplate,
)
from edgeguard.health import CameraHealth, HealthCode
from edgeguard.schemas.alerts import Alert
from edgeguard.video_types import FrameAnalysis, FrameTimeout, SceneScores
from tests.support.pipeline import DEFAULT_RULES, REGISTRY
from tests.support.scenes import SceneHarness, arrange_faces

SAD_FACE = arrange_faces("sad")
HAPPY_CROWD = arrange_faces(*["happy"] * 20)
CROWD_WITH_CLUSTER = arrange_faces("sad", "fear", *["happy"] * 6, "fear", "sad", *["neutral"] * 10)


def test_negative_face_with_subthreshold_audio_raises_fused_alert():
    harness = SceneHarness().play_scene(5, SAD_FACE, audio_score=0.47)
    assert harness.started_labels == ["fused_alert"]
    assert harness.last_output.scores.fused == pytest.approx(0.735, abs=0.005)
    alert = Alert.from_event(harness.get_effects(AlertStarted)[0], "hall")
    assert alert.score >= 0.5 and alert.scores["sound"] == 0.47 and "heard and seen together" in alert.reason


@pytest.mark.parametrize(
    ("faces", "audio_score"),
    [
        pytest.param(SAD_FACE, 0.0, id="sad face only"),
        pytest.param([], 0.47, id="audio only"),
        pytest.param(arrange_faces("happy"), 0.47, id="happy face"),
        pytest.param(arrange_faces(*["neutral"] * 30), 0.47, id="neutral crowd"),
        pytest.param(arrange_faces("sad", *["happy"] * 3, "sad", *["happy"] * 2, "fear"), 0.0, id="scattered"),
        pytest.param(arrange_faces("sad", "sad", "fear", "fear", size=20), 0.47, id="too small to classify"),
    ],
)
def test_default_settings_with_weak_evidence_raise_no_alert(faces, audio_score):
    assert SceneHarness().play_scene(8, faces, audio_score).started_labels == []


def test_happy_crowd_above_max_faces_raises_only_overcrowding():
    assert SceneHarness(max_faces=19).play_scene(5, HAPPY_CROWD).started_labels == ["overcrowding"]
    assert SceneHarness(max_faces=20).play_scene(5, HAPPY_CROWD).started_labels == []


def test_crowd_with_negative_cluster_raises_overcrowding_and_emotion_cluster():
    harness = SceneHarness(max_faces=10).play_scene(5, CROWD_WITH_CLUSTER)
    assert harness.started_labels == ["overcrowding", "emotion_cluster"]
    assert harness.last_output.alerts == ("overcrowding", "emotion_cluster")
    label_scores = dict(zip(REGISTRY.camera_labels, harness.last_output.label_scores, strict=True))
    assert [label for label, score in label_scores.items() if score >= 0.5] == harness.started_labels
    assert set(harness.play_scene(12, CROWD_WITH_CLUSTER[2:8]).ended_labels) == {"emotion_cluster", "overcrowding"}


def test_brief_negative_expressions_raise_no_alert():
    harness = SceneHarness().play_scene(2, HAPPY_CROWD).play_scene(1, CROWD_WITH_CLUSTER).play_scene(3, HAPPY_CROWD)
    assert harness.started_labels == []


def test_face_count_excludes_tracks_that_are_not_visible():
    harness = SceneHarness(max_faces=5, lost_seconds=30)
    for row in range(6):
        faces = [(name, x, 20 + 200 * (row % 3), size) for name, x, _, size in arrange_faces(*["happy"] * 4)]
        harness.play_scene(0.6, faces)
    assert harness.started_labels == [] and harness.last_output.scores.faces == 4


def test_fused_alert_with_any_weights_requires_both_modalities():
    assert SceneHarness(sound_weight=0.9).play_scene(5, audio_score=1.0).started_labels == ["scream"]
    assert SceneHarness(sound_weight=0.1).play_scene(5, SAD_FACE).started_labels == []
    video_only = SceneHarness(has_audio=False).play_scene(5, SAD_FACE)
    assert video_only.started_labels == [] and video_only.last_output.scores.fused is None


def test_fused_alert_uses_only_enabled_audio_labels():
    assert SceneHarness(label="dog_bark").play_scene(5, SAD_FACE, audio_score=0.47).started_labels == []
    harness = SceneHarness({**DEFAULT_RULES, "dog_bark": Rule(enabled=True)}, label="dog_bark")
    assert harness.play_scene(5, SAD_FACE, audio_score=0.47).started_labels == ["fused_alert"]


def test_fused_alert_ignores_audio_that_mark_suppresses():
    extractor = SignatureExtractor()
    extractor.update_audio(SceneHarness().play_scene(1, audio_score=0.9).get_effects(AudioScores)[-1])
    harness = SceneHarness()
    harness.pipeline.step(MarksChanged((SuppressionTemplate("mark", "scream", extractor.compute_signature(0)[None]),)))
    assert harness.play_scene(5, SAD_FACE, audio_score=0.9).started_labels == [] and harness.get_effects(
        DetectionSuppressed
    )


def test_fused_score_oscillating_around_threshold_raises_one_alert():
    harness = SceneHarness()
    for duration_seconds, audio_score in ((5, 0.45), (15, 0.33), (2, 0.45)):
        harness.play_scene(duration_seconds, SAD_FACE, audio_score)
    assert (harness.started_labels, harness.ended_labels) == (["fused_alert"], [])
    assert harness.play_scene(13, SAD_FACE).ended_labels == ["fused_alert"]
    assert SceneHarness().play_scene(15, SAD_FACE, audio_score=0.33).started_labels == []


def test_alert_offset_is_independent_of_frame_rate():
    harnesses = [SceneHarness(looks_per_second=fps).play_scene(5, CROWD_WITH_CLUSTER, fps=fps) for fps in (2, 5, 25)]
    offsets = [harness.get_effects(AlertStarted)[0].offset_seconds for harness in harnesses]
    assert max(offsets) - min(offsets) <= 0.6


def test_high_noise_floor_reduces_audio_weight():
    noisy_room = SceneHarness().play_scene(90, fps=1, level_dbfs=-20)
    assert noisy_room.play_scene(5, SAD_FACE, audio_score=0.47, level_dbfs=-20).started_labels == []
    assert SceneHarness().play_scene(5, SAD_FACE, audio_score=0.47, level_dbfs=-20).started_labels == ["fused_alert"]


def test_low_image_quality_reduces_visual_weight():
    harness = SceneHarness().play_scene(5, SAD_FACE, audio_score=0.35)
    analysis = harness.last_output.analysis
    clear, dim = (harness.pipeline.step(replace(analysis, quality=quality))[-1].scores for quality in (1, 0.4))
    assert dim.sound < dim.fused < clear.fused - 0.1


def test_audio_score_after_microphone_failure_decays_to_zero():
    harness = SceneHarness().play_scene(1, audio_score=0.47)
    assert harness.pipeline.step(FrameAnalysis(harness.now_seconds + 10))[-1].scores.sound < 0.01


def test_dark_camera_is_reported_after_timeout_and_recovers():
    harness = SceneHarness().play_scene(1).play_scene(5, background_level=5).play_scene(2)
    assert harness.health_codes == [None]
    assert harness.play_scene(11, background_level=5).play_scene(3).health_codes == [None, HealthCode.DARK, None]


def test_lit_face_in_dark_image_is_not_reported_as_dark():
    assert SceneHarness().play_scene(11, SAD_FACE, background_level=2).health_codes == [None]


def test_frozen_camera_is_reported_and_ends_open_alert():
    harness = SceneHarness(max_faces=5, frozen_seconds=5).play_scene(17, HAPPY_CROWD, is_frozen=True)
    assert harness.health_codes == [None, HealthCode.FROZEN] and harness.ended_labels == ["overcrowding"]


@pytest.mark.parametrize(
    ("error", "expected_code"), [(None, HealthCode.STALLED), ("connection refused", HealthCode.SOURCE_FAILED)]
)
def test_camera_without_frames_is_reported_and_ends_open_alert(error, expected_code):
    harness = SceneHarness(max_faces=5).play_scene(3, HAPPY_CROWD)
    for offset_seconds in range(4, 16):
        harness.effects += harness.pipeline.step(FrameTimeout(offset_seconds, error))
    assert harness.health_codes == [None, expected_code] and harness.ended_labels == ["overcrowding"]
    assert error in (None, harness.get_effects(CameraHealth)[-1].error)


def test_disabling_label_ends_its_alert():
    harness = SceneHarness(max_faces=5).play_scene(3, HAPPY_CROWD)
    harness.effects += harness.pipeline.step(RulesChanged({**DEFAULT_RULES, "overcrowding": Rule(enabled=False)}))
    assert harness.play_scene(2, HAPPY_CROWD).started_labels == harness.ended_labels == ["overcrowding"]


def test_scene_scores_without_change_are_reported_once():
    assert len(SceneHarness().play_scene(25).get_effects(SceneScores)) == 1
