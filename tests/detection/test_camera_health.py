import pytest

from edgeguard.detection.camera_health import CameraHealthMonitor
from edgeguard.health import CameraHealth, HealthCode
from edgeguard.video_types import FrameAnalysis


@pytest.mark.parametrize(
    ("record_second", "expected_code"),
    [
        (lambda monitor: monitor.process_frame(FrameAnalysis(0.0, is_dark=True), 1.0), HealthCode.DARK),
        (lambda monitor: monitor.process_frame(FrameAnalysis(0.0, is_duplicate=True), 1.0), HealthCode.FROZEN),
        (lambda monitor: monitor.record_idle(1.0, None), HealthCode.STALLED),
        (lambda monitor: monitor.record_idle(1.0, "connection refused"), HealthCode.SOURCE_FAILED),
        (lambda monitor: monitor.record_idle(1.0, "too slow", HealthCode.LAGGING), HealthCode.LAGGING),
    ],
)
def test_camera_fault_is_reported_with_its_code_and_clears(record_second, expected_code):
    monitor = CameraHealthMonitor(frozen_seconds=10)
    assert monitor.process_frame(FrameAnalysis(0.0), 1.0) == [CameraHealth(None)]
    [report] = [report for _ in range(10) for report in record_second(monitor)]
    assert report.error and report.error_code is expected_code
    assert monitor.process_frame(FrameAnalysis(0.0), 3.0) == [CameraHealth(None)]
