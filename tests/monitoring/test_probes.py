from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeguard.config.camera import Camera
from edgeguard.config.schema import Config, MqttConfig, Place
from edgeguard.daemon.clock import get_time
from edgeguard.events import SourceIdle, VerificationRequested, VerificationResult
from edgeguard.health import AudioHealth, CameraHealth, HealthCode
from edgeguard.interfaces import AudioHealthReported, CameraHealthReported, ConfigApplied
from edgeguard.monitoring import probes
from edgeguard.monitoring.monitor import Monitor
from edgeguard.monitoring.probes import Histogram, PipelineProbe


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(probes, "time", SimpleNamespace(monotonic=lambda: clock.seconds))
    return clock


def create_monitor(config, probe):
    monitor = Monitor(lambda: {"hall": probe}, dict, get_time)
    monitor.handle_event(ConfigApplied(config))
    monitor.handle_event(AudioHealthReported("hall", AudioHealth(None)))
    return monitor


@given(st.lists(st.sampled_from([0.1, 1.0]) | st.floats(0, 2)))
def test_histogram_bucket_counts_values_up_to_its_bound(values):
    histogram = Histogram((0.1, 1.0))
    for value in values:
        histogram.add_value(value)
    expected = [(bound, sum(value <= float(bound) for value in values)) for bound in ("0.1", "1.0", "+Inf")]
    assert histogram.get_buckets_and_sum() == (expected, pytest.approx(sum(values)))


def test_each_request_counts_once_as_result_error_or_timeout(clock):
    probe = PipelineProbe()
    requests = [VerificationRequested(name, np.zeros(1), {}, 1.0) for name in ("answered", "failed", "late")]
    assert probe.measure_step(lambda _: requests, SourceIdle(1.0), 0) is requests
    for clock.seconds, event in [
        (0.25, VerificationResult("answered")),
        (0.5, VerificationResult("failed", error="no worker")),
        (1.5, SourceIdle(1.0)),
        (2.0, VerificationResult("late")),
    ]:
        probe.measure_step(lambda _: [], event, 0)
    buckets, total_seconds = probe.verification_seconds.get_buckets_and_sum()
    assert (buckets[-1][1], total_seconds) == (1, 0.25)
    assert (probe.verification_error_count, probe.verification_timeout_count, probe.pending_request_count) == (1, 1, 0)


def test_stalled_pipeline_fails_despite_its_last_healthy_report(clock):
    monitor = create_monitor(Config(places=(Place("hall"),)), PipelineProbe())
    assert monitor.build_report().is_healthy
    clock.seconds += probes.STALL_TIMEOUT_SECONDS + 1
    assert not monitor.build_report().is_healthy and not monitor.build_report().is_live


def test_report_fails_until_every_source_and_destination_has_reported():
    assert not Monitor(dict, dict, get_time).build_report().is_healthy
    for config in (Config(places=(Place("hall"), Place("porch"))), Config(places=(Place("hall"),), mqtt=MqttConfig())):
        assert not create_monitor(config, PipelineProbe()).build_report().is_healthy


@pytest.mark.parametrize(("code", "is_healthy"), [(HealthCode.DARK, True), (HealthCode.FROZEN, False)])
def test_camera_fault_fails_unless_the_room_is_dark(code, is_healthy):
    place = Place("hall", camera=Camera("device", "/dev/video0", "/dev/video0"))
    monitor = create_monitor(Config(places=(place,)), PipelineProbe())
    monitor.handle_event(CameraHealthReported("hall", CameraHealth("a fault", code)))
    assert monitor.build_report().is_healthy == is_healthy
