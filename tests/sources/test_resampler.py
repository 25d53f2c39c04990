import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.audio_types import SAMPLE_RATE_HZ, STEP_SAMPLES
from edgeguard.detection.spectrum import compute_step_levels
from edgeguard.errors import SourceError
from edgeguard.sources.resampler import Capture, convert_to_blocks
from edgeguard.sources.synthetic import synthesize_co_alarm, synthesize_room_noise, synthesize_smoke_alarm
from tests.support.pipeline import detect_alerts, detect_labels
from tools.testing.audio import build_scene, generate_noise_burst, resample_to_frames

ALARM = resample_to_frames(build_scene(1, synthesize_smoke_alarm(tone_hz=3000), 1), 48_000)[:, 0]


def convert_to_mono(*captures):
    return np.concatenate([block.samples for block in convert_to_blocks(captures)])


def build_capture(*channels, rate_hz=48_000):
    return Capture(rate_hz, np.stack(channels, axis=1).astype(np.float32))


@pytest.mark.parametrize(
    "channels",
    [(0 * ALARM, ALARM), (ALARM, 0 * ALARM), (ALARM, -ALARM), (ALARM, np.roll(ALARM, 8)), (np.nan * ALARM, ALARM)],
    ids=["dead left", "dead right", "inverted", "half a period late", "NaN left"],
)
def test_faulty_channel_does_not_attenuate_the_working_one(channels):
    assert convert_to_mono(build_capture(*channels)).std() == pytest.approx(ALARM.std(), rel=0.02)
    assert "smoke_alarm" in detect_labels([build_capture(*channels)])


def test_switch_between_channels_with_different_dc_offsets_makes_no_click():
    steady = synthesize_room_noise(4)
    rising = steady * np.linspace(0, 4, len(steady))
    mono = convert_to_mono(build_capture(steady + 0.3, rising, rate_hz=SAMPLE_RATE_HZ))
    assert mono[0] > 0.29 > 0.02 > mono[-1]
    assert np.abs(np.diff(mono)).max() < 0.02


def scale_to_dbfs(samples, level_dbfs):
    return samples / samples.std() * 10 ** (level_dbfs / 20)


INTERFERENCE = {
    "hum": lambda seconds: np.sin(2 * np.pi * 50 * seconds),
    "buzz": lambda seconds: (seconds * 60) % 1 - 0.5,
    "varying buzz": lambda seconds: ((seconds * 50) % 1 - 0.5) * (1 + 0.5 * np.sin(np.pi * seconds)),
    "clicks": lambda seconds: 1.0 * (np.random.default_rng(0).random(len(seconds)) < 4 / SAMPLE_RATE_HZ),
    "whine": lambda seconds: np.sin(2 * np.pi * 1000 * seconds),
    "hiss": lambda seconds: np.random.default_rng(0).normal(size=len(seconds)),
}


@pytest.mark.parametrize("interference", INTERFERENCE)
@pytest.mark.parametrize(
    ("label", "synthesize", "order"),
    [("smoke_alarm", synthesize_smoke_alarm, 1), ("co_alarm", synthesize_co_alarm, -1)],
)
def test_quiet_alarm_is_detected_beside_a_channel_with_louder_interference(interference, label, synthesize, order):
    alarm = build_scene(2, synthesize(cycles=3, peak_dbfs=-45), 1)
    noise = scale_to_dbfs(INTERFERENCE[interference](np.arange(len(alarm)) / SAMPLE_RATE_HZ), -35)
    [(_, expected_seconds)] = detect_alerts([build_capture(alarm, rate_hz=SAMPLE_RATE_HZ)])
    alerts = detect_alerts([build_capture(*[alarm, noise][::order], rate_hz=SAMPLE_RATE_HZ)])
    # Hiss or a click right before the switch may mask the start of the first cycle.
    assert alerts == [(label, pytest.approx(expected_seconds, abs=6 if interference in ("hiss", "clicks") else 1))]


@pytest.mark.parametrize("rate_hz", [8000, 22_050, 44_100, 96_000])
def test_quiet_alarm_is_detected_beside_louder_hum_at_any_rate(rate_hz):
    alarm = resample_to_frames(build_scene(1, synthesize_smoke_alarm(cycles=2, peak_dbfs=-45)), rate_hz)[:, 0]
    hum = scale_to_dbfs(INTERFERENCE["hum"](np.arange(len(alarm)) / rate_hz), -35)
    assert detect_labels([build_capture(hum, alarm, rate_hz=rate_hz)]) == ["smoke_alarm"]


@pytest.mark.parametrize("dead_channel", ["zeros", "dither", "hum"])
def test_quiet_room_is_selected_over_a_dead_channel(dead_channel):
    room = synthesize_room_noise(3, -72)
    dead = {
        "zeros": 0 * room,
        "dither": np.random.default_rng(0).integers(-1, 2, len(room)) / 32768,
        "hum": 0.02 * INTERFERENCE["hum"](np.arange(len(room)) / SAMPLE_RATE_HZ),
    }[dead_channel]
    np.testing.assert_array_equal(convert_to_mono(build_capture(dead, room, rate_hz=SAMPLE_RATE_HZ)), room)


def test_recording_shorter_than_a_step_is_read_from_its_live_channel():
    room = synthesize_room_noise(0.1)
    np.testing.assert_array_equal(convert_to_mono(build_capture(0 * room, room, rate_hz=SAMPLE_RATE_HZ)), room)


@settings(max_examples=30)
@given(st.sampled_from([8000, 16_000, 44_100, 48_000]), st.integers(1, 3), st.lists(st.integers(0, 40_000), max_size=6))
def test_samples_are_independent_of_block_boundaries(rate_hz, channel_count, boundaries):
    rng = np.random.default_rng(0)
    samples = (rng.normal(size=(40_000, channel_count)) * rng.random((8, channel_count)).repeat(5000, axis=0)).astype(
        np.float32
    )
    pieces = [Capture(rate_hz, piece) for piece in np.split(samples, sorted(boundaries))]
    expected = convert_to_mono(Capture(rate_hz, samples))
    assert len(expected) == pytest.approx(40_000 * SAMPLE_RATE_HZ / rate_hz, abs=1)
    np.testing.assert_array_equal(convert_to_mono(*pieces), expected)


@pytest.mark.parametrize("block_size", [997, 12_288, 100_000])
def test_alerts_are_independent_of_block_size(block_size):
    pieces = [build_capture(ALARM[start : start + block_size]) for start in range(0, len(ALARM), block_size)]
    assert detect_alerts(pieces) == detect_alerts([build_capture(ALARM)]) != []


@pytest.mark.parametrize("invalid_value", [np.nan, np.inf, -np.inf, 3e38])
def test_invalid_samples_do_not_affect_later_audio(invalid_value):
    invalid_capture = build_capture(np.full(5000, invalid_value))
    assert np.isfinite(convert_to_mono(invalid_capture, build_capture(ALARM))).all()
    assert "smoke_alarm" in detect_labels([invalid_capture, build_capture(ALARM)])


@pytest.mark.parametrize("gain", [1, 10 ** (-30 / 20)])
def test_alarm_is_detected_over_a_larger_dc_offset(gain):
    assert "smoke_alarm" in detect_labels([build_capture(ALARM * gain + 0.05)])


@pytest.mark.parametrize("rate_hz", [SAMPLE_RATE_HZ, 48_000])
def test_dc_offset_alone_is_silent_throughout(rate_hz):
    offset = build_capture(np.full(rate_hz * 3, 0.05), rate_hz=rate_hz)
    assert compute_step_levels(convert_to_mono(offset)[: 11 * STEP_SAMPLES]).max() < -100
    assert detect_labels([offset]) == []


def test_format_change_mid_stream_keeps_the_duration():
    assert (
        len(
            convert_to_mono(
                build_capture(np.zeros(8000), rate_hz=8000), build_capture(np.zeros(48_000), np.zeros(48_000))
            )
        )
        == 2 * SAMPLE_RATE_HZ
    )


def test_rate_below_the_minimum_is_rejected():
    with pytest.raises(SourceError, match="1 Hz"):
        convert_to_mono(build_capture(np.zeros(100_000), rate_hz=1))


@pytest.mark.parametrize("interference", ["hum", "buzz", "varying buzz", "whine"])
def test_noise_burst_is_selected_over_a_channel_with_hum(interference):
    burst = build_scene(3, 0.1 * generate_noise_burst(), 1)
    noise = scale_to_dbfs(INTERFERENCE[interference](np.arange(len(burst)) / SAMPLE_RATE_HZ), -35)
    mono = convert_to_mono(build_capture(noise, burst, rate_hz=SAMPLE_RATE_HZ))
    onset = slice(3 * SAMPLE_RATE_HZ, 3 * SAMPLE_RATE_HZ + 1000)
    assert np.corrcoef(mono[onset], burst[onset])[0, 1] > 0.95
