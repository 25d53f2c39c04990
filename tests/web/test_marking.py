"""Marks and clips, through the running daemon."""

import errno
import io
import json
import os
import threading

import soundfile

from edgeguard.cli.check_state import check_marks
from edgeguard.config.loader import load_config
from edgeguard.daemon import history_writer
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history import History
from edgeguard.storage.history_limits import SECONDS_PER_DAY
from tests.support.pipeline import run_edgeguard
from tests.support.web import FIXED_TIME, add_mark, open_history, play_noise_burst, store_alert
from tools.testing.audio import generate_noise_burst
from tools.testing.polling import wait_until

MARKS_TOPIC = "edgeguard/hall/marks"


def test_mark_from_mqtt_suppresses_survives_restart_and_can_be_removed(web_client, daemon_harness, mqtt_subscriber):
    web_client.start_daemon()
    alert_id = web_client.trigger_stored_alert()
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, active=[])
    mqtt_subscriber.publish("edgeguard/hall/set/false_alarm", "PRESS")
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, active=[alert_id])
    daemon_harness.stop()
    web_client.start_daemon()
    web_client.wait_for_state("marks")
    web_client.wait_for_state("alerts")
    wait_until(lambda: len(mqtt_subscriber.get_payloads("homeassistant/device/+/config")) >= 2)
    web_client.trigger_stored_alert()
    assert mqtt_subscriber.wait_for_json("edgeguard/hall/suppressed")["mark"] == alert_id
    assert len(daemon_harness.console.starts) == 1

    mqtt_subscriber.received.clear()
    mqtt_subscriber.publish("edgeguard/hall/set/undo_false_alarm", alert_id)
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, active=[])
    web_client.trigger_stored_alert()
    assert len(daemon_harness.console.starts) == 2


def test_mark_command_without_id_rejects_smoke_alarm_and_old_alert(web_client, daemon_harness, mqtt_subscriber):
    history = open_history(daemon_harness.state_dir)
    store_alert(history, 1, "siren")
    store_alert(history, 2, "smoke_alarm")
    daemon_harness.clock.step_date(FIXED_TIME.unix_seconds - daemon_harness.clock.get_time().unix_seconds)
    web_client.start_daemon()
    web_client.wait_for_state("alerts")
    mqtt_subscriber.wait_for_json(MARKS_TOPIC)
    mqtt_subscriber.publish("edgeguard/hall/set/false_alarm", "PRESS")
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, notice="smoke and CO alarms are never suppressed", active=[])
    daemon_harness.clock.step_date(90_000)
    mqtt_subscriber.publish("edgeguard/hall/set/false_alarm", "PRESS")
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, notice="there is no such recent alert here", active=[])
    mqtt_subscriber.publish("edgeguard/hall/set/false_alarm", "a-1")
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, active=["a-1"])


def test_daemon_applies_marks_changed_on_command_line(web_client, daemon_harness, tmp_path):
    web_client.start_daemon("clips: on")
    alert_id = web_client.trigger_stored_alert()
    assert alert_id in run_edgeguard("marks", "add", "last", "-c", daemon_harness.config_path).stdout
    web_client.wait_for_state("marks")
    web_client.trigger_stored_alert()
    marked, suppressed = map(
        json.loads, run_edgeguard("alerts", "--json", "-c", daemon_harness.config_path).stdout.splitlines()
    )
    assert marked["marked"] and suppressed["mark"] == alert_id and soundfile.info(suppressed["clip"]).duration > 10
    assert "suppressed 1 of" in run_edgeguard("-c", daemon_harness.config_path, "marks").stdout
    assert run_edgeguard("marks", "-c", daemon_harness.config_path, "export", tmp_path / "out").returncode == 0
    assert (tmp_path / f"out/not_loud_noise/{alert_id}.wav").exists()
    result = run_edgeguard("marks", "undo", "nonsense", "-c", daemon_harness.config_path)
    assert (result.returncode, result.stderr) == (1, "Cannot undo: no mark has that id.\n")
    run_edgeguard("marks", "undo", alert_id, "-c", daemon_harness.config_path)
    web_client.wait_for_state("marks", lambda marks: not marks)


def test_stale_marks_are_reported_everywhere_until_removed(web_client, daemon_harness, mqtt_subscriber, caplog):
    old_model_history = History(daemon_harness.state_dir, "an earlier model")
    add_mark(old_model_history, store_alert(old_model_history, 1))
    web_client.start_daemon()
    mqtt_subscriber.wait_for_json(MARKS_TOPIC, void=["a-1"], active=[])
    assert web_client.wait_for_state("marks")[0]["void"]
    assert caplog.text.count("are void") == 1
    assert "VOID" in run_edgeguard("marks", "-c", daemon_harness.config_path).stdout
    assert "1 void" in next(check_marks(load_config(daemon_harness.config_path))).text
    run_edgeguard("marks", "undo", "void", "-c", daemon_harness.config_path)
    web_client.wait_for_state("marks", lambda marks: not marks)


def test_clips_are_stored_only_after_being_enabled(web_client, daemon_harness):
    web_client.start_daemon()
    alert_id_without_clip = web_client.trigger_stored_alert()
    assert not (daemon_harness.state_dir / "clips").exists()
    daemon_harness.reload_config(web_client.build_config("clips: on"))
    web_client.wait_for_state("clips_on")
    web_client.trigger_stored_alert()
    alert_id_with_clip = web_client.trigger_stored_alert()
    web_client.wait_for_state("alerts", lambda alerts: alerts[0]["clip"])
    samples, sample_rate_hz = soundfile.read(
        io.BytesIO(web_client.send_request(f"/api/clips/{alert_id_with_clip}").body)
    )
    assert 3.5 < (abs(samples) > 0.5).argmax() / sample_rate_hz < 4.1 and len(samples) / sample_rate_hz > 10
    assert web_client.send_request(f"/api/clips/{alert_id_without_clip}").status == 404


def test_full_disk_reports_lost_clip_and_delivers_alert(web_client, mqtt_subscriber, monkeypatch):
    def raise_disk_full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(ClipStore, "write_clip", raise_disk_full)
    web_client.start_daemon("clips: on")
    mqtt_subscriber.wait_for_json("edgeguard/hall/alert", id=web_client.trigger_stored_alert())
    [problem] = web_client.wait_for_state("problems", lambda problems: [item["kind"] for item in problems] == ["disk"])
    assert problem["detail"] == "Cannot save a clip: No space left on device. Alerts are not affected."


def test_blocked_disk_delays_neither_alerts_nor_web_ui(web_client, daemon_harness, monkeypatch, exit_stack, caplog):
    disk_unblocked = threading.Event()
    exit_stack.callback(disk_unblocked.set)
    monkeypatch.setattr(history_writer, "_MAX_QUEUED_JOBS", 16)
    save_items = History.save_items
    monkeypatch.setattr(History, save_items.__name__, lambda *values: disk_unblocked.wait(60) and save_items(*values))
    web_client.start_daemon("clips: on")
    for _ in range(20):
        play_noise_burst(daemon_harness)
    web_client.wait_for_state("alerts", lambda alerts: len(alerts) == 20 and not alerts[0]["sounding"])
    wait_until(lambda: "the disk is too slow" in caplog.text)
    response = web_client.send_request(
        f"/api/marks/{daemon_harness.console.starts[0].id}", "PUT", Origin=web_client.url
    )
    assert (response.status, response.body) == (503, b"The disk failed: 16 writes are already waiting.")
    assert caplog.text.count("the disk is too slow") == 1
    disk_unblocked.set()
    wait_until(lambda: sum(bool(entry.end) for entry in open_history(daemon_harness.state_dir).read_entries()) == 20)


def test_marks_add_with_non_utf8_id_fails_without_traceback(tmp_path, write_config):
    store_alert(open_history(tmp_path), 1)
    result = run_edgeguard("marks", "add", os.fsdecode(b"\xff"), "-c", write_config(f"state_dir: {tmp_path}"))
    assert (result.returncode, result.stderr) == (1, "Cannot add: no recent alert has that id.\n")


def test_reload_without_clips_section_warns_and_deletes_clips_after_one_day(web_client, daemon_harness, caplog):
    clips = ClipStore(daemon_harness.state_dir)
    clips.write_clip("a-1", generate_noise_burst())
    os.utime(clips.get_path("a-1"), (0, daemon_harness.clock.get_time().unix_seconds - 30 * SECONDS_PER_DAY))
    web_client.start_daemon("clips: {keep_days: 90}")
    wait_until(lambda: web_client.send_request("/api/clips/a-1").status == 200)
    daemon_harness.reload_config(web_client.build_config())
    wait_until(lambda: "1 of 1 clips will be deleted at" in caplog.text)
    assert web_client.send_request("/api/clips/a-1").status == 200
    daemon_harness.stop()
    daemon_harness.clock.advance_time(SECONDS_PER_DAY)
    web_client.start_daemon()
    wait_until(lambda: not clips.get_path("a-1").exists())
