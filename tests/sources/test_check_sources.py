"""The source checks and the level meter of `edgeguard check`."""

import numpy as np
import pytest
import soundfile

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.cli.check_sources import check_microphone
from edgeguard.config.schema import Microphone
from edgeguard.sources.microphone import Microphones
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst, write_audio_file
from tools.testing.video import write_video

DITHER = np.random.default_rng(0).integers(-1, 2, 2 * SAMPLE_RATE_HZ) / 32768


@pytest.mark.parametrize(
    ("samples", "expected_statuses", "message"),
    [
        (generate_noise_burst(1.1) * 32768, ["FAIL"], "past full scale"),
        (DITHER, ["ok", "note"], "only dither noise"),
        (np.stack([DITHER, build_scene(2)], axis=1), ["ok"], "gives sound"),
    ],
    ids=["past full scale", "dither", "dither beside a live channel"],
)
def test_microphone_check_describes_the_signal(tmp_path, samples, expected_statuses, message):
    soundfile.write(tmp_path / "hall.wav", samples, SAMPLE_RATE_HZ, subtype="FLOAT")
    findings = list(check_microphone(Microphone("file", str(tmp_path / "hall.wav"), "hall.wav"), Microphones()))
    assert [finding.status for finding in findings] == expected_statuses and message in findings[-1].text


def test_level_meter_prints_the_level_and_the_scores(tmp_path, write_config):
    write_audio_file(tmp_path / "hall.wav", generate_noise_burst(1.1))
    config_path = write_config(f"places: {{hall: {{microphone: hall.wav}}}}\n{ONLY_LOUD_NOISE}")
    result = run_edgeguard("check", "--listen", "-c", config_path)
    assert "hall   -8 dBFS [##################  ] loud_noise 0.68!" in result.stdout


def test_invalid_alsa_config_is_reported_and_other_checks_continue(tmp_path, monkeypatch):
    (tmp_path / "asound.conf").write_text("pcm.!default { type")
    monkeypatch.setenv("ALSA_CONFIG_PATH", str(tmp_path / "asound.conf"))
    result = run_edgeguard("check")
    assert result.returncode == 1
    assert "asound.conf" in result.stdout
    assert "broker:" in result.stdout


def test_camera_check_passes_a_lit_camera_and_fails_a_dark_or_missing_one(mock_models, tmp_path, write_config):
    for name, brightness in (("lit", 120), ("dark", 3)):
        write_video(tmp_path / f"{name}.mp4", [np.full((48, 64, 3), brightness, np.uint8)] * 2)
    config = "places: {a: {camera: lit.mp4}, b: {camera: dark.mp4}, c: {camera: absent.mp4}}"
    result = run_edgeguard("check", "--listen", "0", "-c", write_config(config))
    assert result.returncode == 1 and "ok   camera a: lit.mp4 gives 64 by 48 pixels" in result.stdout
    assert "FAIL camera b: dark.mp4: the picture is dark" in result.stdout
    assert "FAIL camera c: absent.mp4: no such file" in result.stdout
