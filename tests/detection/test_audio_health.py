import numpy as np
import pytest

from edgeguard.audio_types import STEP_SAMPLES, STEP_SECONDS
from edgeguard.detection.audio_health import AudioHealthMonitor
from edgeguard.detection.spectrum import SILENCE_DBFS, compute_step_levels
from edgeguard.health import AudioHealth, HealthCode, SourceStatistics


def feed_audio(monitor, seconds, level_dbfs=-60.0, **statistics):
    monitor.statistics = SourceStatistics(**statistics)
    step = np.array([level_dbfs], np.float32)
    return [report for _ in range(round(seconds / STEP_SECONDS)) for report in monitor.process_levels(step)]


def feed_idle_time(monitor, seconds):
    return [report for _ in range(seconds) for report in monitor.record_idle(1.0)]


def get_codes(reports):
    assert all((report.error is None) == (report.error_code is None) for report in reports)
    return [report.error_code for report in reports]


@pytest.fixture
def monitor():
    monitor = AudioHealthMonitor(silence_is_fault=True)
    assert get_codes(feed_audio(monitor, 1)) == [None]
    return monitor


def test_digital_silence_is_reported_within_11_seconds_and_clears_within_3(monitor):
    assert get_codes(feed_audio(monitor, 11, SILENCE_DBFS)) == [HealthCode.DIGITAL_SILENCE]
    assert set(get_codes(feed_audio(monitor, 590, SILENCE_DBFS))) == {HealthCode.DIGITAL_SILENCE}
    assert get_codes(feed_audio(monitor, 3))[-1] is None


def test_gated_source_reports_a_stall_and_a_repeating_buffer_but_no_kind_of_silence():
    monitor = AudioHealthMonitor(silence_is_fault=False)
    reports = feed_audio(monitor, 120, SILENCE_DBFS) + feed_audio(monitor, 60, signal_fault=HealthCode.DITHER_ONLY)
    for _ in range(6):
        reports += feed_audio(monitor, 8, SILENCE_DBFS) + feed_audio(monitor, 2)
    assert set(get_codes(reports)) == {None}
    assert get_codes(feed_idle_time(monitor, 10))[-1] is HealthCode.STALLED
    reports = feed_audio(monitor, 1, signal_fault=HealthCode.REPEATING_BUFFER)
    assert get_codes(reports) == [HealthCode.REPEATING_BUFFER]


def test_level_far_past_full_scale_is_reported_but_clipping_is_not(monitor):
    reports = feed_audio(monitor, 60, 0.0) + feed_audio(monitor, 2, 9.0) + feed_audio(monitor, 60)
    assert set(get_codes(reports)) == {None}
    assert get_codes(feed_audio(monitor, 11, 60.0))[-1] is HealthCode.OVERLOADED
    assert get_codes(feed_audio(monitor, 3))[-1] is None


def test_source_that_never_opens_is_reported_immediately():
    expected = AudioHealth("no such microphone", error_code=HealthCode.SOURCE_FAILED)
    assert AudioHealthMonitor(True).record_failure("no such microphone") == [expected]


def test_source_that_never_delivers_is_not_reported_healthy_before_its_timeout():
    assert get_codes(feed_idle_time(AudioHealthMonitor(True), 10)) == [HealthCode.STALLED]


def test_quick_reconnection_is_not_reported_and_slow_one_is_with_its_cause(monitor):
    assert monitor.record_failure("dropped") + feed_idle_time(monitor, 3) + feed_audio(monitor, 2) == []
    reports = monitor.record_failure("wrong password") + feed_idle_time(monitor, 10)
    assert [report.error for report in reports] == ["wrong password"]


def test_occasional_blocks_do_not_clear_a_stall(monitor):
    reports = [report for _ in range(30) for report in feed_idle_time(monitor, 5) + feed_audio(monitor, STEP_SECONDS)]
    assert set(get_codes(reports)) == {HealthCode.STALLED}


def test_end_of_recording_remains_the_reported_cause(monitor):
    assert set(get_codes(monitor.record_end() + feed_idle_time(monitor, 100))) == {HealthCode.ENDED}


def test_level_is_reported_every_30_seconds(monitor):
    assert [report.level_dbfs for report in feed_audio(monitor, 61)] == pytest.approx([-60, -60], abs=0.01)


def test_packet_loss_is_a_warning_then_a_fault_and_does_not_flap(monitor):
    assert feed_audio(monitor, 1, loss_fraction=0.03) == []
    [report] = feed_audio(monitor, 1, loss_fraction=0.2)
    assert (report.error, report.warning_code) == (None, HealthCode.PACKET_LOSS) and "20%" in report.warning
    assert feed_audio(monitor, 1, loss_fraction=0.03) == []
    [report] = feed_audio(monitor, 1, loss_fraction=0.5) + feed_audio(monitor, 5, loss_fraction=0.4)
    assert (report.error_code, report.warning) == (HealthCode.PACKET_LOSS, None)
    [report] = feed_audio(monitor, 3)
    assert (report.error, report.warning, report.warning_code) == (None, None, None)


@pytest.mark.parametrize(
    ("measured_hz", "is_corrected", "is_fault"), [(16_000, True, False), (6000, False, True), (4000, True, True)]
)
def test_wrong_rate_is_a_warning_if_corrected_and_usable_else_a_fault(monitor, measured_hz, is_corrected, is_fault):
    [report] = feed_audio(
        monitor, 1, declared_rate_hz=8000, measured_rate_hz=measured_hz, is_rate_corrected=is_corrected
    )
    assert (report.error_code if is_fault else report.warning_code) is HealthCode.WRONG_SAMPLE_RATE
    assert f"declared 8000 Hz, measured {measured_hz} Hz" in (report.error or report.warning)


@pytest.mark.parametrize("offset", [0.0, 0.05, 0.9])
def test_dc_offset_does_not_count_toward_the_level(offset):
    tone = 0.1 * np.sin(np.arange(STEP_SAMPLES) * np.pi / 8)
    levels = compute_step_levels((np.concatenate([tone, 0 * tone]) + offset).astype(np.float32))
    assert levels == pytest.approx([-23.01, SILENCE_DBFS], abs=0.01)
