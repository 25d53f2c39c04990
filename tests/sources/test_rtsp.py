import itertools
import signal
from contextlib import closing

import numpy as np
import pytest

from edgeguard.config.schema import Microphone
from edgeguard.errors import SourceError
from edgeguard.sources import ffmpeg, rtsp
from edgeguard.sources.synthetic import synthesize_co_alarm, synthesize_smoke_alarm
from tests.support.cameras import GStreamerCamera, ScriptedRtspServer
from tests.support.pipeline import run_edgeguard
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until
from tools.testing.process import list_child_pids


@pytest.fixture
def camera(tmp_path, exit_stack):
    return exit_stack.enter_context(closing(GStreamerCamera(tmp_path, build_scene(0.5, synthesize_smoke_alarm(), 30))))


@pytest.fixture
def start_server(exit_stack):
    return lambda *scripts, **options: exit_stack.enter_context(closing(ScriptedRtspServer(scripts, **options)))


@pytest.fixture
def short_timeouts(monkeypatch):
    monkeypatch.setattr(rtsp, "STALL_TIMEOUT_SECONDS", 1.5)
    monkeypatch.setattr(rtsp, "OPEN_TIMEOUT_SECONDS", 3.0)


def build_config(broker, **urls):
    places = "".join(f"  {name}: {{microphone: '{url}'}}\n" for name, url in urls.items())
    return f"mqtt: {{host: 127.0.0.1, port: {broker.port}}}\nplaces:\n{places}"


def read_url(url):
    return rtsp.read_stream(Microphone("stream", url, "camera"))


def test_smoke_alarm_is_detected_from_real_server_in_g711_and_aac(camera, broker, mqtt_subscriber, run_daemon):
    paths = ("alaw", "mulaw", "aac")
    run_daemon(build_config(broker, **{path: camera.build_url(path) for path in paths}))
    for path in paths:
        alert = mqtt_subscriber.wait_for_json(f"edgeguard/{path}/alert", label="smoke_alarm")
        assert alert["source"] == f"rtsp://127.0.0.1:{camera.port}"


def test_co_alarm_with_20_percent_packet_loss_is_on_time_and_loss_is_reported(
    tmp_path, exit_stack, broker, mqtt_subscriber, run_daemon
):
    camera = exit_stack.enter_context(
        closing(GStreamerCamera(tmp_path, build_scene(1, synthesize_co_alarm(cycles=4), 5)))
    )
    daemon = run_daemon(build_config(broker, lossless=camera.build_url("alaw"), lossy=camera.build_url("lossy-alaw")))
    lossless, lossy = (
        mqtt_subscriber.wait_for_json(f"edgeguard/{slug}/alert", label="co_alarm") for slug in ("lossless", "lossy")
    )
    assert lossy["offset"] == pytest.approx(lossless["offset"], abs=3)
    daemon.wait_for_log("lossy has degraded audio")
    assert "lossless has degraded audio" not in daemon.log


def test_daemon_recovers_from_stall_and_from_dropped_connection(camera, broker, mqtt_subscriber, run_daemon):
    def is_healthy():
        return mqtt_subscriber.get_json_payloads("edgeguard/porch/health")[-1]["hearing"]

    daemon = run_daemon(build_config(broker, porch=camera.build_url("alaw")))
    mqtt_subscriber.wait_for_json("edgeguard/porch/alert", label="smoke_alarm")
    camera.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not is_healthy(), "the stall to be reported")
    camera.close()
    camera.start()
    wait_until(is_healthy, "the recovery")
    camera.close()
    camera.start()
    daemon.wait_for_log("closed by the other end")
    first_offset = daemon.alerts[0]["offset"]
    assert wait_until(
        lambda: any(alert["label"] == "smoke_alarm" and alert["offset"] > first_offset for alert in daemon.alerts)
    )


def test_wrong_password_is_reported_as_the_cause_and_never_shown(camera, broker, mqtt_subscriber, run_daemon, tmp_path):
    daemon = run_daemon(build_config(broker, porch=camera.build_url("alaw?token=hunter", password="hunter")))
    health = mqtt_subscriber.wait_for_json("edgeguard/porch/health", hearing=False)
    check = run_edgeguard("check", "-c", tmp_path / "edgeguard.yaml")
    daemon.stop()
    assert all("password was refused" in text for text in (health["problem"], daemon.log, check.stdout))
    assert "hunter" not in f"{mqtt_subscriber.received} {daemon.log} {check.stdout} {check.stderr}"


def test_stream_without_audio_or_at_wrong_path_raises_error_with_cause(camera):
    for path, message in (("mute", "no sound track"), ("absent", "no stream at that path")):
        with pytest.raises(SourceError, match=message):
            next(read_url(camera.build_url(path)))


def test_microphone_stream_decodes_no_video_and_starts_no_camera_process(start_server, monkeypatch, run_daemon):
    server = start_server(*[itertools.cycle(["audio", "audio", "video"]) for _ in range(2)])
    decoded_types, decode_packets = set(), ffmpeg.decode_packets

    def record_types(packets, *arguments):
        return decode_packets((decoded_types.add(packet.stream.type) or packet for packet in packets), *arguments)

    monkeypatch.setattr(ffmpeg, "decode_packets", record_types)
    with closing(read_url(server.url)) as captures:
        list(itertools.islice(captures, 8))
    daemon = run_daemon(f"places: {{hall: {{microphone: '{server.url}'}}}}")
    daemon.wait_for_log("listening to")
    assert decoded_types == {"audio"} and not list_child_pids(daemon.process.pid)


def test_tcp_only_server_with_lost_packets_is_read_with_silence_in_the_gaps(start_server):
    server = start_server(itertools.cycle(["audio"] * 10 + ["video", None, None]))
    with closing(read_url(server.url)) as captures:
        blocks = list(itertools.islice(captures, 12))
    assert [block.rate_hz for block in blocks] == [8000] * 12
    packets = np.concatenate([block.samples for block in blocks])[: 39 * 320].reshape(39, 320)
    assert (np.ptp(packets, axis=1) > 0).tolist() == ([True] * 10 + [False] * 3) * 3


def test_server_that_sends_16_khz_and_declares_8_khz_is_corrected(start_server):
    server = start_server(itertools.repeat("audio"), interval_seconds=0.02)
    with closing(read_url(server.url)) as captures:
        capture = next(capture for capture in itertools.islice(captures, 400) if capture.rate_hz != 8000)
    assert (capture.rate_hz, capture.statistics.declared_rate_hz) == (16_000, 8000)


def test_stalled_server_and_server_that_never_plays_time_out(start_server, short_timeouts):
    server = start_server(["audio", "video"] * 50, [])
    for _ in range(2):
        with pytest.raises(SourceError, match="no sound is arriving"):
            list(read_url(server.url))
    assert server.connection_count == 2


def test_video_that_continues_without_audio_is_a_stall(start_server, short_timeouts):
    server = start_server(itertools.chain(["audio", "video"] * 50, itertools.repeat("video")))
    with pytest.raises(SourceError, match="a picture but no sound"):
        list(read_url(server.url))


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"", "closed the connection without an RTSP reply"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "without an RTSP reply.*the port"),
        (b"RTSP/1.0 453 Not Enough Bandwidth\r\nCSeq: 1\r\n\r\n", "refused the request"),
        (b"RTSP/1.0 503 Service Unavailable\r\nCSeq: 1\r\n\r\n", "refused the request"),
    ],
)
def test_rejected_connection_raises_error_with_cause(start_server, reply, message):
    with pytest.raises(SourceError, match=message):
        next(read_url(start_server(reply).url))


def test_server_that_closes_every_connection_is_retried_with_backoff_and_logged_once(start_server, broker, run_daemon):
    server = start_server(*[b""] * 100)
    daemon = run_daemon(build_config(broker, porch=server.url))
    wait_until(lambda: server.connection_count >= 4)
    assert server.connection_count < 10
    assert 1 <= daemon.log.count("porch: rtsp://") <= 2
