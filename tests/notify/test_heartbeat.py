from types import SimpleNamespace

from edgeguard.config.notify import HeartbeatConfig
from edgeguard.config.schema import Config, Place
from edgeguard.daemon.call_queue import CallQueue
from edgeguard.health import AudioHealth
from edgeguard.interfaces import AudioHealthReported, ConfigApplied, TimerTick
from edgeguard.notify.heartbeat import HeartbeatSink
from tests.support.daemon import HALL_CONFIG, FakeClock
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until


def test_daemon_requests_heartbeat_url(harness, webhook):
    harness.start(f"{HALL_CONFIG}heartbeat: {webhook.url}/ping\n")
    harness.play_audio(build_scene(2))
    request = wait_until(lambda: webhook.requests)[0]
    assert (request.method, request.path) == ("GET", "/ping")


def test_heartbeat_needs_recent_good_report_from_every_place(webhook):
    clock, calls = FakeClock(), CallQueue()
    sink = HeartbeatSink(HeartbeatConfig(webhook.url), SimpleNamespace(post=calls.post, get_time=clock.get_time))
    sink.handle_event(ConfigApplied(Config(places=(Place("hall"), Place("attic")))))

    def count_requests(elapsed_seconds, **errors_by_slug):
        initial_count = len(webhook.requests)
        clock.advance_time(elapsed_seconds)
        for slug, error in errors_by_slug.items():
            sink.handle_event(AudioHealthReported(slug, AudioHealth(error)))
        sink.handle_event(TimerTick())
        calls.run_pending(60, lambda: sink._pool.is_idle)
        return len(webhook.requests) - initial_count

    assert count_requests(0, hall=None) == 0
    assert count_requests(0, attic=None) == 1
    assert count_requests(30, hall=None, attic=None) == 0
    assert count_requests(31, hall=None, attic=None) == 1
    assert count_requests(61, hall=None, attic="unplugged") == 0
    assert count_requests(1, attic=None) == 1
    assert count_requests(120, hall=None) == 0
    webhook.get_status = lambda _: 503
    assert count_requests(1, attic=None) == 1
    assert count_requests(11) == 1
