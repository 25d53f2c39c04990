"""The routes under /api, and the logic behind the overview."""

import io
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime, timedelta

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeguard.config.schema import Config
from edgeguard.detection.alarms.signals import Match
from edgeguard.detection.alarms.table import UNLISTED_PIEZO_SIGNAL
from edgeguard.errors import CommandError
from edgeguard.health import AudioHealth
from edgeguard.interfaces import SettingsReported
from edgeguard.labels import load_registry
from edgeguard.schemas.status import DeliveryStatus
from edgeguard.storage.history import HistorySnapshot
from edgeguard.storage.history_records import Outage
from edgeguard.web import live_feed, recorder
from edgeguard.web.near_misses import MAX_EPISODES, NearMisses
from edgeguard.web.overview import list_daemon_problems, list_place_problems
from edgeguard.web.reasons import describe_alert
from edgeguard.web.state import StatusSnapshot
from tests.support.web import build_alert, open_history
from tools.testing.audio import build_scene, generate_noise_burst
from tools.testing.polling import wait_until

AMBIGUOUS_REASON = Match(UNLISTED_PIEZO_SIGNAL, 3100.0, 1.0).build_description()


@given(st.lists(st.booleans(), min_size=7, max_size=7))
def test_overview_reports_every_problem_and_is_well_only_without_any(flags):
    is_deaf, is_blind, is_muted, is_undelivered, is_delayed, has_disk_error, is_unreported = flags
    config = Config()
    [place] = config.places
    health = {} if is_unreported and not is_deaf else {place.slug: AudioHealth("unplugged" if is_deaf else None)}
    status = StatusSnapshot(
        config,
        settings={place.slug: SettingsReported(place.slug, place.rules, place.rules, is_muted)},
        audio_health=health,
        camera_errors={place.slug: "dark" if is_blind else None},
        deliveries=[DeliveryStatus("a", error="refused" if is_undelivered else None, is_delayed=is_delayed)],
    )
    history = HistorySnapshot(disk_error=f"{config.state_dir}/history.sqlite: I/O error" if has_disk_error else None)
    problems = [*list_place_problems(place, status), *list_daemon_problems(status, history)]
    expected = {"deaf": is_deaf, "blind": is_blind, "muted": is_muted, "undelivered": is_undelivered or is_delayed}
    expected |= {"disk": has_disk_error, "starting": not health}
    assert {problem.kind for problem in problems if problem.severity != "note"} == set(filter(expected.get, expected))
    assert str(config.state_dir) not in str(problems)


@pytest.mark.parametrize(
    ("label", "changes", "expected"),
    [
        ("smoke_alarm", {"scores": {"nets": 0.9, "cadence": 0.7}}, "A smoke alarm's rhythm, loud"),
        ("smoke_alarm", {"scores": {"nets": 0.9, "cadence": 0.0}}, "Sounds like a smoke alarm is sounding, loud"),
        ("co_alarm", {"reason": AMBIGUOUS_REASON}, "An alarm that may be a smoke alarm or a CO alarm, loud"),
        ("dog_bark", {"level_dbfs": -50.0}, "Sounds like a dog is barking, faint"),
        (
            "siren",
            {"detector": "second_opinion", "level_dbfs": -35.0},
            "Sounds like a siren is wailing, confirmed by a second opinion",
        ),
        ("my_oven", {"detector": "custom"}, "Matches a sound that you taught, loud"),
        ("thunder", {}, "Sounds like “Thunder”, loud"),
        ("overcrowding", {"level_dbfs": None, "reason": "faces in view: 9 (camera 0.80)"}, "Faces in view: 9"),
    ],
)
def test_alert_is_explained_without_scores(label, changes, expected):
    assert describe_alert(replace(build_alert(1, label), **changes), load_registry()) == expected


def test_near_misses_merge_like_alerts_exclude_alerts_and_are_bounded():
    near_misses = NearMisses()
    for seconds, score in ((0, 0.2), (5, 0.4), (14, 0.3), (20, 0.05), (30, 0.25), (50, 0.9)):
        near_misses.add_scores(("a", "b"), np.array([0, score], np.float32), seconds)
    near_misses.record_alert("b")
    assert (near_misses.list_peak_scores("a"), near_misses.list_peak_scores("b")) == ([], [0.4, 0.25])
    for index in range(2 * MAX_EPISODES):
        near_misses.add_scores(("a",), np.ones(1, np.float32), 100.0 * index)
    assert len(near_misses.list_peak_scores("a")) == MAX_EPISODES


def test_recordings_are_bounded_and_expire(monkeypatch):
    store = recorder.Recorder()
    recording_ids = [store.add_recording(np.zeros(1)) for _ in range(recorder.MAX_RECORDINGS + 1)]
    monkeypatch.setattr(recorder, "RECORDING_LIFETIME_SECONDS", 0.0)
    expired_id = store.add_recording(np.zeros(1))
    store.delete_expired_recordings()
    assert len(store.get_recording(recording_ids[-1])) == 1
    for recording_id in (recording_ids[0], expired_id):
        with pytest.raises(CommandError, match="expired"):
            store.get_recording(recording_id)


def test_threshold_lowered_to_near_miss_raises_alert_and_survives_restart(standalone_client, daemon_harness):
    quiet_burst = build_scene(1, 0.25 * generate_noise_burst(), 11)
    standalone_client.start_daemon()
    daemon_harness.play_audio(quiet_burst)
    [score] = wait_until(lambda: standalone_client.get_json("rules/loud_noise/peaks")["near_misses"])
    assert 0.2 < score < 0.5 and not daemon_harness.console.starts
    assert standalone_client.send_command("rules/loud_noise?place=hall", "PUT", {"threshold": 0.2}).status == 204
    wait_until(lambda: any(rule["threshold"] == 0.2 for rule in standalone_client.get_json("rules")))
    daemon_harness.stop()
    standalone_client.start_daemon()
    assert daemon_harness.trigger_alert(samples=quiet_burst).score < 0.5
    assert wait_until(lambda: standalone_client.get_json("rules/loud_noise/peaks")["alerts"])


def test_invalid_commands_are_refused_with_their_reason_and_change_nothing(standalone_client, daemon_harness):
    sound_directory = daemon_harness.state_dir / "sounds" / "my_alarm"
    sound_directory.mkdir(parents=True)
    (sound_directory / "sound.json").write_text('{"title": "My alarm", "revision": "a", "target_label": "smoke_alarm"}')
    standalone_client.start_daemon()
    rules = standalone_client.get_json("rules")
    for request, body, status, reason in (
        ("PUT rules/smoke_alarm", {"enabled": False}, 400, "only in the config file"),
        ("PUT rules/co_alarm", {"hours": "07:00-08:00"}, 400, "only in the config file"),
        ("DELETE rules/co_alarm", None, 400, "only in the config file"),
        ("PUT rules/siren", {"enabled": True, "threshold": 80}, 400, "from 0.01 to 1"),
        ("PUT rules/siren", {"enabled": "yes"}, 400, "Expected `bool"),
        ("PUT rules/siren", {"modes": []}, 400, "unknown field"),
        ("PUT rules/nothing", {"enabled": True}, 400, "unknown"),
        ("PUT rules/siren?place=attic", {"enabled": True}, 404, "no longer in the config"),
        ("PUT mode", {"mode": "party"}, 400, "Invalid enum value"),
        ("PUT mode", None, 400, "invalid"),
        ("PUT mute", {"minutes": 1e9}, 400, "must be 1 to 1440"),
        ("POST test", None, 400, "must name the place"),
        ("POST recordings", {"source": {"type": "microphone", "place": "hall", "seconds": 600}}, 400, "<= 10"),
        ("POST recordings", {"source": {"type": "clip", "alert_id": "../history"}}, 404, "does not exist"),
        ("POST sounds", {"name": "a", "recordings": ["gone"]}, 409, "expired"),
        ("POST sounds", {"name": "", "recordings": []}, 409, "0 characters"),
        ("POST sounds", {"name": "a", "recordings": [], "target_label": "smoke_alarm"}, 409, "cannot raise that label"),
        ("POST sounds", {"name": "My Alarm", "recordings": []}, 409, "raises a smoke or CO alarm"),
        ("DELETE sounds/My_Alarm", None, 409, "raises a smoke or CO alarm"),
        ("DELETE sounds/other", None, 409, "not a custom sound"),
    ):
        method, path = request.split()
        response = standalone_client.send_command(path, method, body)
        assert (request, response.status) == (request, status) and reason in response.body.decode()
        assert str(daemon_harness.state_dir) not in response.body.decode()
    assert standalone_client.get_json("rules") == rules and sound_directory.exists()


def test_clip_requested_as_alert_starts_includes_audio_after_it(standalone_client, daemon_harness):
    standalone_client.start_daemon("clips: on")
    alert = daemon_harness.trigger_alert(samples=build_scene(5, generate_noise_burst(), 0.6))
    with ThreadPoolExecutor() as executor:
        response = executor.submit(standalone_client.send_request, alert.clip_url.removeprefix(standalone_client.url))
        standalone_client.wait_for_state("alerts", lambda alerts: alerts and alerts[0]["clip"])
        time.sleep(0.3)
        daemon_harness.play_audio(build_scene(7))
    assert soundfile.info(io.BytesIO(response.result().body)).duration > 10


def test_place_with_hung_pipeline_is_a_fault(standalone_client, daemon_harness, monkeypatch, exit_stack):
    def list_problem_kinds():
        [place] = standalone_client.get_live_state()["state"]["places"]
        return [problem["kind"] for problem in place["problems"] if problem["severity"] != "note"]

    standalone_client.start_daemon()
    daemon_harness.play_audio(build_scene(1))
    wait_until(lambda: not list_problem_kinds())
    monkeypatch.setattr(live_feed, "STALL_TIMEOUT_SECONDS", 2.0)
    is_released = threading.Event()
    exit_stack.callback(is_released.set)
    daemon_harness.daemon._calls.post(is_released.wait)
    daemon_harness.play_audio(generate_noise_burst())
    wait_until(lambda: list_problem_kinds() == ["stalled"])
    is_released.set()
    wait_until(lambda: not list_problem_kinds())


def test_long_outage_is_on_each_day_that_it_covers(standalone_client, daemon_harness):
    start, end = (datetime.now().astimezone() - timedelta(days=days) for days in (5, 3))
    outage = Outage("o", "hall", "hall", "microphone", "unplugged", start.isoformat(), end.isoformat())
    open_history(daemon_harness.state_dir).save_items([outage])
    standalone_client.start_daemon()
    expected = [False, True, True, True, False, False, False]
    assert ["outages" in day for day in standalone_client.get_json("chart?days=7&place=hall")["days"]] == expected
    days = [date.today() - timedelta(offset) for offset in range(6, -1, -1)]
    assert [bool(standalone_client.get_json(f"timeline?day={day}")["items"]) for day in days] == expected
