"""Gap filling and rate measurement, on simulated packets with a simulated clock."""

from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edgeguard.sources.ffmpeg import decode_packets
from edgeguard.sources.gap_detector import GapDetector
from edgeguard.sources.rtsp import assemble_captures
from edgeguard.sources.stream_clock import MAX_GAP_SECONDS
from edgeguard.sources.synthetic import synthesize_co_alarm, synthesize_smoke_alarm
from tests.support.pipeline import detect_alerts, detect_labels
from tools.testing.audio import build_scene, resample_to_frames, write_audio_file

PACKET_SIZE = 160
PACKET_SECONDS = 0.02
TIME_BASE = Fraction(1, 48_000_000)


def receive_packets(timestamps, arrivals, payloads=None, declared_rate_hz=8000, read_seconds=0.0):
    """Return the captures of a reader that needs `read_seconds` for each. A NaN timestamp is a missing one."""
    now = 0.0
    payloads = np.tile(np.float32([0.1, -0.1]), (len(arrivals), PACKET_SIZE // 2)) if payloads is None else payloads

    def generate_frames():
        nonlocal now
        for timestamp, arrival, payload in zip(timestamps, arrivals, payloads, strict=True):
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(payload[None]), "flt", "mono")
            frame.sample_rate, frame.time_base = declared_rate_hz, TIME_BASE
            frame.pts = None if np.isnan(timestamp) else round(timestamp / TIME_BASE)
            now = max(now, arrival)
            yield frame

    captures, stream = [], assemble_captures(generate_frames(), lambda: now)
    for capture in stream:
        captures.append(capture)
        now += read_seconds
    return captures


def split_into_packets(samples, rate_hz=8000):
    resampled = resample_to_frames(samples, rate_hz)[:, 0]
    return resampled[: len(resampled) // PACKET_SIZE * PACKET_SIZE].reshape(-1, PACKET_SIZE)


def build_timeline(seconds, packet_seconds=PACKET_SECONDS):
    return np.arange(round(seconds / packet_seconds)) * packet_seconds


def count_inserted_seconds(captures, packet_count):
    return (sum(len(capture.samples) for capture in captures) - packet_count * PACKET_SIZE) / 8000


def collect_rates(captures):
    return list(dict.fromkeys(capture.rate_hz for capture in captures))


@settings(max_examples=20)
@given(st.integers(0, 2**32), st.floats(0, 0.7), st.floats(0, 0.3))
def test_random_loss_leaves_every_sample_at_its_own_time(seed, loss_fraction, network_jitter_seconds):
    rng, times = np.random.default_rng(seed), build_timeline(12)
    payloads = rng.uniform(-1, 1, (len(times), PACKET_SIZE)).astype(np.float32)
    is_received = rng.random(len(times)) >= loss_fraction
    is_received[:20] = is_received[-1] = True
    arrivals = times + rng.uniform(0, network_jitter_seconds, len(times)) * (times > 0.1)
    captures = receive_packets(times[is_received], arrivals[is_received], payloads[is_received])
    packets = np.concatenate([capture.samples for capture in captures]).reshape(payloads.shape)
    np.testing.assert_array_equal(packets[is_received], payloads[is_received])
    assert not np.ptp(packets[~is_received], axis=1).any()
    assert collect_rates(captures) == [8000]


@pytest.mark.parametrize("pattern", ["random", "periodic"])
def test_co_alarm_with_lost_packets_is_detected_within_3_seconds_of_lossless(pattern):
    payloads = split_into_packets(build_scene(2, synthesize_co_alarm(), 1))
    times = build_timeline(len(payloads) * PACKET_SECONDS)
    is_received = np.random.default_rng(0).random(len(times)) >= 0.2 if pattern == "random" else times % 3 < 2.8
    [(_, expected_seconds)] = detect_alerts(receive_packets(times, times, payloads))
    captures = receive_packets(times[is_received], times[is_received], payloads[is_received])
    assert detect_alerts(captures) == [("co_alarm", pytest.approx(expected_seconds, abs=3))]


@pytest.mark.parametrize("loss_fraction", [0.05, 0.2, 0.6])
def test_loss_fraction_is_measured(loss_fraction):
    times = build_timeline(120)
    times = times[np.random.default_rng(0).random(len(times)) >= loss_fraction]
    assert receive_packets(times, times)[-1].statistics.loss_fraction == pytest.approx(loss_fraction, rel=0.2)


def test_lost_aac_packets_do_not_move_the_end_of_a_beep_after_the_gap(tmp_path):
    beep = np.sin(np.arange(16 * 1024), dtype=np.float32) * 0.5
    path = write_audio_file(tmp_path / "beep.aac", np.concatenate([beep, 0 * beep]), codec="aac")
    with av.open(str(path)) as container:
        # The encoder delays the audio by one packet, so the beep ends with packet 16.
        packets = [packet for index, packet in enumerate(container.demux()) if index not in (16, 17, 18)]
        frames = decode_packets(packets, "beep", "sound")
        samples = np.concatenate([capture.samples for capture in assemble_captures(frames, lambda: 0.0, True)])
    peaks = np.abs(samples).reshape(-1, 1024).max(axis=1)
    assert peaks[16] > 0.3 and peaks[17:19].max() < 0.01
    assert peaks[19] < peaks[16] / 2


def test_gap_is_filled_at_the_dc_offset():
    times = np.delete(build_timeline(1), [20, 21])
    captures = receive_packets(times, times, np.full((len(times), PACKET_SIZE), 0.25, np.float32))
    assert np.concatenate([capture.samples for capture in captures]).ravel().tolist() == [0.25] * 8000


@pytest.mark.parametrize(
    "distort",
    [
        lambda times, rng: times + rng.uniform(-0.015, 0.015, len(times)),
        lambda times, rng: times + rng.normal(0, 0.04, len(times)),
        lambda times, rng: (times + 0.001) // 0.16 * 0.16,
        lambda times, rng: times * 1.002,
        lambda times, rng: times * 0.998,
        lambda times, rng: times * 11.25,
        lambda times, rng: times + 3 * (times > 10),
        lambda times, rng: times + 3600 * (times > 10),
        lambda times, rng: times % 7,
        lambda times, rng: 0 * times,
        lambda times, rng: np.where(np.arange(len(times)) % 3, np.nan, times),
        lambda times, rng: rng.uniform(0, 1e5, len(times)),
    ],
    ids=[
        *("jitter", "heavy jitter", "bursts", "fast clock", "slow clock", "90 kHz clock", "jump", "large jump"),
        *("restarts", "constant", "missing", "random"),
    ],
)
def test_faulty_timestamps_without_loss_insert_no_silence_once_learned(distort):
    times = build_timeline(40)
    timestamps = distort(times, np.random.default_rng(0))
    captures = receive_packets(timestamps, times)
    initial_seconds = count_inserted_seconds(receive_packets(timestamps[:100], times[:100]), 100)
    assert count_inserted_seconds(captures, len(times)) - initial_seconds < 0.3
    assert initial_seconds < 2.5
    assert collect_rates(captures) == [8000] and captures[-1].statistics.loss_fraction < 0.03


def test_loss_with_jittered_timestamps_keeps_the_duration():
    rng, times = np.random.default_rng(0), build_timeline(60)
    times = times[rng.random(len(times)) >= 0.2]
    captures = receive_packets(times + rng.uniform(-0.01, 0.01, len(times)), times)
    assert sum(len(capture.samples) for capture in captures) / 8000 == pytest.approx(60, rel=0.02)


@pytest.mark.parametrize(("outage_seconds", "expected_seconds"), [(2, 2), (MAX_GAP_SECONDS + 1, 0)])
def test_outage_is_filled_up_to_the_limit(outage_seconds, expected_seconds):
    times = build_timeline(4)
    times[100:] += outage_seconds
    assert count_inserted_seconds(receive_packets(times, times), len(times)) == expected_seconds


@pytest.mark.parametrize(
    ("declared_hz", "true_hz", "timestamps_count_samples"),
    [(8000, 16_000, True), (8000, 16_000, False), (16_000, 8000, False), (48_000, 44_100, False)],
)
def test_wrong_declared_rate_is_measured_and_used(declared_hz, true_hz, timestamps_count_samples):
    payloads = split_into_packets(build_scene(11, synthesize_smoke_alarm(cycles=2)), true_hz)
    times = np.arange(len(payloads)) * PACKET_SIZE / true_hz
    timestamps = times * true_hz / declared_hz if timestamps_count_samples else times
    arrivals = times + np.random.default_rng(0).exponential(0.03, len(times))
    captures = receive_packets(timestamps, arrivals, payloads, declared_hz)
    statistics = captures[-1].statistics
    assert collect_rates(captures) == [declared_hz, true_hz]
    assert (statistics.declared_rate_hz, statistics.measured_rate_hz) == (declared_hz, true_hz)
    assert statistics.is_rate_corrected and statistics.loss_fraction < 0.02
    assert "smoke_alarm" in detect_labels(captures)


def test_rate_that_halves_mid_stream_and_recovers_is_followed():
    times = np.cumsum([0.01] * 1000 + [0.02] * 600 + [0.01] * 1200)
    captures = receive_packets(times, times, declared_rate_hz=16_000)
    assert collect_rates(captures) == [16_000, 8000]
    assert (captures[-1].rate_hz, captures[-1].statistics.measured_rate_hz) == (16_000, None)


def test_nonstandard_rate_is_reported_and_not_used():
    times = build_timeline(40, PACKET_SIZE / 6000)
    capture = receive_packets(times * 6000 / 8000, times)[-1]
    assert capture.rate_hz == 8000 and not capture.statistics.is_rate_corrected
    assert capture.statistics.measured_rate_hz == pytest.approx(6000, rel=0.01)


@pytest.mark.parametrize(
    ("delay", "read_seconds"),
    [
        (lambda times: np.maximum(times, 4), 0),
        (lambda times: np.ceil(times), 0),
        (lambda times: np.where(times % 10 > 6, np.ceil(times / 10) * 10, times), 0),
        (lambda times: times + 3 * (times > 20), 0),
        (lambda times: times, 0.512),
    ],
    ids=["initial burst", "bursts", "stalls with catch-up", "stall without catch-up", "reader at half speed"],
)
def test_uneven_delivery_is_not_taken_for_a_wrong_rate(delay, read_seconds):
    times = build_timeline(60)
    captures = receive_packets(times, delay(times), read_seconds=read_seconds)
    assert {(capture.rate_hz, capture.statistics.measured_rate_hz) for capture in captures} == {(8000, None)}
    assert count_inserted_seconds(captures, len(times)) == 0


@pytest.mark.parametrize(("declared_hz", "true_hz"), [(16_000, 8000), (48_000, 44_100)])
def test_lower_rate_without_timestamp_evidence_is_reported_and_not_used(declared_hz, true_hz):
    times = build_timeline(36, PACKET_SIZE / true_hz)
    captures = receive_packets(times * true_hz / declared_hz, times, declared_rate_hz=declared_hz)
    assert collect_rates(captures) == [declared_hz] and not captures[-1].statistics.is_rate_corrected
    assert captures[-1].statistics.measured_rate_hz == pytest.approx(true_hz, rel=0.01)


@pytest.mark.parametrize(("speed", "seconds", "catch_up_speed"), [(0.5, 32, 5), (0.5, 32, 2), (0.75, 12, 5)])
def test_congestion_and_catch_up_do_not_change_the_rate(speed, seconds, catch_up_speed):
    times, end_seconds = build_timeline(85, 0.01), 10 + speed * seconds
    delayed = np.where(
        times < end_seconds, 10 + (times - 10) / speed, 10 + seconds + (times - end_seconds) / catch_up_speed
    )
    captures = receive_packets(times, np.maximum(times, delayed), declared_rate_hz=16_000)
    assert collect_rates(captures) == [16_000] and captures[-1].statistics.measured_rate_hz is None
    assert count_inserted_seconds(captures, len(times)) == 0


def delay_periodically(times, period_seconds, delay_seconds, phase_seconds):
    offsets = (times - phase_seconds) % period_seconds
    return times + np.maximum(delay_seconds - offsets, 0)


@settings(max_examples=60, derandomize=True)
@given(
    st.sampled_from([(8000, 160), (8000, 256), (8000, 1024), (16_000, 1024), (44_100, 1024), (48_000, 1024)]),
    st.sampled_from([1e-6, 0.001, 0.01, 1 / 64, 0.03, 0.04, 0.1]),
    st.sampled_from([0, 0.002, 0.01, 0.04]),
    st.sampled_from([0, 0.05, 0.15, 0.3]),
    st.integers(0, 2**32),
)
def test_lossless_stream_gets_under_1_5_percent_silence(
    packet_format, tick_seconds, jitter_seconds, delay_seconds, seed
):
    (rate_hz, packet_size), rng = packet_format, np.random.default_rng(seed)
    times = delay_periodically(build_timeline(90, packet_size / rate_hz), rng.uniform(2, 10), delay_seconds, 1)
    timestamps = (times + rng.uniform(0, jitter_seconds, len(times)) + 1e-7) // tick_seconds * tick_seconds
    detector = GapDetector(rate_hz)
    counts = [detector.count_missing_samples(timestamp, packet_size, rate_hz) for timestamp in timestamps.tolist()]
    assert sum(counts) / rate_hz < 0.015 * 90


@pytest.mark.parametrize("rate_hz", [16_000, 44_100, 48_000])
def test_timestamps_rounded_down_to_10_ms_insert_next_to_no_silence(rate_hz):
    timestamps, detector = (build_timeline(30, 1024 / rate_hz) + 1e-6) // 0.01 * 0.01, GapDetector(rate_hz)
    assert sum(detector.count_missing_samples(timestamp, 1024, rate_hz) for timestamp in timestamps) < 0.05 * rate_hz


@pytest.mark.parametrize("phase_seconds", [0.3, 0.9, 1.9])
def test_co_alarm_with_delayed_send_timestamps_is_detected(phase_seconds):
    payloads = split_into_packets(build_scene(12, synthesize_co_alarm(), 1))
    times = delay_periodically(build_timeline(len(payloads) * PACKET_SECONDS), 2, 0.15, phase_seconds)
    assert detect_labels(receive_packets(times, times, payloads)) == ["co_alarm"]
