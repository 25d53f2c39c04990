import pytest

from edgeguard.config.schema import Microphone
from edgeguard.labels import load_registry


@pytest.fixture
def load_place(load_text):
    return lambda keys, top_level="": load_text(f"places: {{hall: {{{keys}}}}}\n{top_level}").places[0]


def test_place_with_camera_has_microphone_only_if_named(load_place):
    assert load_place("camera: picamera2").microphone is None
    assert load_place("camera: picamera2, microphone: off").microphone is None
    assert load_place("camera: picamera2, microphone: ").microphone == Microphone()


def test_place_labels_depend_on_sources(load_place):
    registry, general_settings = load_registry(), "camera: {max_faces: 9}"
    assert load_place("camera: picamera2").labels == ("emotion_cluster",)
    assert load_place("camera: {source: picamera2, max_faces: 9, expressions: off}").labels == ("overcrowding",)
    assert load_place("camera: picamera2, microphone: USB", general_settings).labels == registry.all_labels
    assert load_place("microphone: USB", general_settings).labels == registry.audio_labels


def test_place_source_name_is_camera_only_for_camera_labels(load_place):
    place = load_place("camera: picamera2, microphone: USB")
    expected = {label: "picamera2" if spec.source == "camera" else "USB" for label, spec in load_registry().items()}
    assert {label: place.get_source_name(label) for label in expected} == expected


def test_place_camera_settings_override_general_ones_by_key(load_place):
    place = load_place(
        "camera: {source: picamera2, max_faces: off, fused_on: 0.5}", "camera: {max_faces: 9, size: 960}"
    )
    settings = place.camera.settings
    assert (settings.max_faces, settings.size, settings.fused_on) == (None, 960, 0.5)
    assert settings.fused_off == pytest.approx(0.5 * 0.6 / 0.7)
