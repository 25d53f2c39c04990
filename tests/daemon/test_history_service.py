"""The history and the clips, through the running daemon."""

import io

import pytest
import soundfile

from edgeguard.config.schema import Place
from edgeguard.daemon import history_writer
from edgeguard.daemon.history_outages import OutageRecorder, build_downtime_outages
from edgeguard.errors import SourceError, StoreError
from edgeguard.interfaces import AlertClosed, AlertRaised
from edgeguard.storage.history import History, LastRun
from edgeguard.storage.history_records import OUTAGE_LABEL
from edgeguard.storage.history_timeline import TimelineFilter
from tests.support.daemon import HALL_CONFIG
from tests.support.web import FIXED_TIME, build_entry, open_history, play_noise_burst
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene
from tools.testing.polling import wait_until


@pytest.fixture
def history(daemon_harness):
    daemon_harness.broker_port = None
    return open_history(daemon_harness.state_dir)


def list_outages(history):
    return list(history.timeline.iterate_items(TimelineFilter(labels=[OUTAGE_LABEL])))


def test_smoke_alarm_stays_in_history_after_ten_places_raise_hundreds_of_alerts(daemon_harness, history):
    daemon_harness.start()
    daemon_harness.trigger_and_end_alert()
    entries = [
        build_entry(0, "smoke_alarm", "attic"),
        *(build_entry(1 + i, place=f"room {i % 10}") for i in range(300)),
    ]
    # The smoke alarm outlasts the others.
    events = [AlertRaised(entry.alert, FIXED_TIME) for entry in entries]
    events += [AlertClosed(entry.end, FIXED_TIME) for entry in reversed(entries)]
    daemon_harness.daemon._dispatcher.ensure_worker("history").submit_items(events)
    wait_until(lambda: entries[0] in history.read_entries())
    daemon_harness.stop()
    first_entry, *other_entries = history.timeline.iterate_items(TimelineFilter())
    assert first_entry.end.peak_score >= first_entry.alert.score and first_entry.end.duration > 0
    assert other_entries == entries


def test_history_records_period_in_which_place_could_not_hear(daemon_harness, history):
    daemon_harness.start()
    daemon_harness.play_audio(SourceError("it is unplugged"))
    [outage] = wait_until(lambda: list_outages(history))
    assert (outage.place, outage.source, outage.reason, outage.end) == ("hall", "microphone", "it is unplugged", None)
    daemon_harness.clock.advance_time(600)
    daemon_harness.play_audio(build_scene(3))
    assert wait_until(lambda: list_outages(history)[0].duration_seconds) >= 600


def test_history_records_time_between_runs(daemon_harness, history):
    daemon_harness.start()
    daemon_harness.trigger_alert()
    wait_until(history.read_entries)
    assert history.read_last_run() == LastRun(None)
    daemon_harness.stop()
    wait_until(lambda: history.read_last_run().stopped_at_unix_seconds)
    daemon_harness.clock.advance_time(3600)
    daemon_harness.start()
    [outage] = wait_until(lambda: [outage for outage in list_outages(history) if outage.source == "daemon"])
    assert outage.reason == "edgeguard was stopped" and outage.duration_seconds >= 3600


def test_downtime_is_unknown_after_crash_and_ignored_after_quick_restart():
    [outage] = build_downtime_outages(LastRun(None), FIXED_TIME)
    assert "crash or a power cut" in outage.reason and outage.duration_seconds is None
    assert build_downtime_outages(LastRun(FIXED_TIME.unix_seconds - 3), FIXED_TIME) == []


def test_outages_in_quick_succession_are_one_and_end_when_place_is_removed():
    recorder, outages = OutageRecorder(), {}
    for seconds, error in ((0, "a"), (5, "a"), (10, None), (20, "b"), (30, None), (40, None), (95, "c")):
        changes = recorder.record_health(Place("hall"), "microphone", error, FIXED_TIME.subtract_seconds(-seconds))
        outages |= {outage.id: outage for outage in changes}
    outages |= {outage.id: outage for outage in recorder.retain_places([], FIXED_TIME.subtract_seconds(-100))}
    summaries = [(outage.reason, outage.duration_seconds, outage.interruption_count) for outage in outages.values()]
    assert summaries == [("a", 30, 2), ("c", 5, 1)] and not recorder.list_open_outages()


def test_alert_raised_while_disk_is_full_is_saved_once_it_is_not(daemon_harness, history, monkeypatch, caplog):
    def raise_disk_full(*_):
        raise StoreError("database or disk is full")

    monkeypatch.setattr(history_writer, "SAVE_RETRY_SECONDS", 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(History, "save_items", raise_disk_full)
        daemon_harness.start()
        alert = daemon_harness.trigger_and_end_alert()
        wait_until(lambda: "cannot save the history" in caplog.text)
    assert wait_until(history.read_entries)[0].id == alert.id


def test_clip_consumer_gets_complete_clip_once_and_none_is_stored(daemon_harness, history):
    daemon_harness.start(HALL_CONFIG + ONLY_LOUD_NOISE)
    daemon_harness.trigger_and_end_alert()
    clips = []
    daemon_harness.daemon._history.clip_consumer = lambda *clip: clips.append(clip)
    daemon_harness.play_audio(build_scene(5))
    play_noise_burst(daemon_harness)
    wait_until(lambda: len(daemon_harness.console.ends) == 2)
    [(alert_id, wav)] = wait_until(lambda: clips)
    assert alert_id == daemon_harness.console.starts[1].id and soundfile.info(io.BytesIO(wav)).duration > 10
    assert not (daemon_harness.state_dir / "clips").exists()
