"""The history, the settings and "Teach a sound", in headless Chromium."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from edgeguard.errors import SourceError
from edgeguard.storage.clips import ClipStore
from edgeguard.storage.history_limits import SECONDS_PER_DAY
from tests.support.web import add_mark, build_entry, open_history, play_noise_burst, press_control, store_alert
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until


def test_keyboard_plays_clip_and_adds_and_removes_mark(page, standalone_client, daemon_harness):
    standalone_client.start_daemon("clips: on")
    alert_id = standalone_client.trigger_stored_alert()
    page.goto(f"{standalone_client.url}/#/history")
    with page.expect_response(re.compile("api/clips/")):
        press_control(page, "Play")
    press_control(page, "Stop")
    ClipStore(daemon_harness.state_dir).get_path(alert_id).unlink()
    press_control(page, "Play")
    expect(page.locator("#toast")).to_have_text("The clip cannot be played. Its file has been deleted.")
    expect(page.get_by_role("button", name="Play")).to_have_count(0)
    press_control(page, "False alarm")
    press_control(page, "Mark it")
    expect(page.locator(":focus")).to_have_text("Undo mark")
    play_noise_burst(daemon_harness)
    expect(page.locator("#timeline .item").first).to_contain_text("Suppressed")
    expect(page.locator("#marks")).to_contain_text("It has suppressed 1 alert.")
    press_control(page, "Undo mark")
    press_control(page, "Undo it")
    expect(page.locator("#marks")).to_contain_text("None.")
    assert len(daemon_harness.console.starts) == 1


def test_undo_mark_tapped_twice_removes_no_other_mark(page, standalone_client, daemon_harness):
    history = open_history(daemon_harness.state_dir)
    for index in range(3):
        add_mark(history, store_alert(history, index))
    standalone_client.start_daemon()
    page.goto(f"{standalone_client.url}/#/history")
    box = page.locator("#marks button").first.bounding_box()
    for _ in range(2):
        page.mouse.click(box["x"] + 5, box["y"] + 5)
        expect(page.locator("#confirm")).to_be_visible()
    page.get_by_role("button", name="Undo it").dblclick()
    expect(page.locator("#marks .item")).to_have_count(2)
    assert [mark.alert.id for mark in history.read_marks()[0]] == ["a-0", "a-1"]


def test_timeline_lists_renamed_place_and_outage_and_filters_by_place_sound_and_day(
    page, standalone_client, daemon_harness
):
    entries = [build_entry(index, "dog_bark", age_seconds=5 * SECONDS_PER_DAY) for index in range(60)]
    open_history(daemon_harness.state_dir).save_items(
        [*entries, build_entry(99, "smoke_alarm", "Old Name", 2 * SECONDS_PER_DAY)]
    )
    standalone_client.start_daemon()
    daemon_harness.play_audio(SourceError("it is unplugged"))
    page.goto(f"{standalone_client.url}/#/history")
    rows = page.locator("#timeline .item")
    expect(rows.first).to_contain_text("Cannot hearhallNow")
    expect(rows.nth(1)).to_contain_text("Smoke alarmOld Name4 s")
    expect(page.locator("#chart-title")).to_have_text("61 alerts in 30 days")
    page.get_by_role("button", name="Show older").click()
    expect(rows).to_have_count(62)
    page.get_by_role("radio", name="1 alert, 1 critical").check()
    expect(rows).to_have_count(1)
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#timeline")).to_have_text("Nothing matches these filters.")
    page.get_by_role("button", name="Clear the filters").click()
    page.locator("#filter-place").select_option("old_name")
    expect(page.locator("#chart-title")).to_have_text("1 alert in 30 days")
    page.locator("#filter-label").select_option("dog_bark")
    expect(rows).to_have_count(0)


def test_settings_by_keyboard_show_threshold_effect_and_change_rules_and_mode(page, standalone_client, daemon_harness):
    peak_scores = (0.91, 0.95, 0.99)
    open_history(daemon_harness.state_dir).save_items(
        build_entry(index, "glass_breaking", peak_score=score) for index, score in enumerate(peak_scores)
    )
    standalone_client.start_daemon()
    page.goto(f"{standalone_client.url}/#/settings")
    expect(page.get_by_role("region", name="Smoke and CO")).to_contain_text("Smoke alarm")
    assert page.get_by_role("region", name="Smoke and CO").locator("button, input").count() == 0
    expect(page.get_by_role("switch", name="Doorbell")).not_to_be_checked()
    press_control(page, "Night")
    expect(page.get_by_role("button", name="Night")).to_have_attribute("aria-pressed", "true")
    press_control(page, "Glass breaking", "switch", "Space")
    expect(page.locator(":focus")).to_be_checked()
    page.keyboard.press("Shift+Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#effect-text")).to_contain_text("3 of 3 alerts")
    page.get_by_role("slider").fill("5")
    expect(page.locator("#effect-text")).to_contain_text("2 of 3 alerts")
    press_control(page, "Limit the hours")
    page.get_by_label("Until").fill("07:00")
    press_control(page, "Save")
    expect(page.locator("#rule-error")).to_contain_text("start and end differ")
    page.get_by_label("Until").fill("00:00")
    press_control(page, "Save")
    row = page.locator(".rule", has_text="Glass breaking")
    expect(row).to_contain_text("Sensitivity 5 · 07:00\u201300:00")
    expect(page.locator(":focus")).to_have_accessible_name("Adjust Glass breaking")
    page.keyboard.press("Enter")
    press_control(page, "Use the config file")
    expect(row).to_contain_text("Off")


@pytest.mark.usefixtures("standalone_client")
def test_sound_taught_from_microphone_and_clip_raises_alert_until_removed(page, web_client, daemon_harness):
    melody = build_scene(1, generate_melody(), 4)
    web_client.start_daemon("clips: on")
    daemon_harness.trigger_and_end_alert(melody)
    page.goto(f"{web_client.url}/#/history")
    page.get_by_role("button", name="Details").click()
    page.get_by_role("button", name="Teach a sound from this clip").click()
    for number in (2, 3):
        expect(page.locator("#teach-message")).to_have_text(f"Example {number - 1} is added.")
        press_control(page, "Record")
        wait_until(lambda: daemon_harness.daemon.get_live_feed().recorder._captures)
        daemon_harness.play_audio(build_scene(melody, 11))
    expect(page.locator("#examples li")).to_have_count(3)
    page.get_by_label("Name", exact=True).fill("<b>Küche</b> timer")
    page.keyboard.press("Enter")
    expect(page.locator("#teach-message")).to_contain_text("“<b>Küche</b> timer” is learned")
    expect(page.locator("#taught-sounds b")).to_have_text("<b>Küche</b> timer")

    def is_detected():
        daemon_harness.trigger_and_end_alert(melody)
        return any(alert.title == "<b>Küche</b> timer" for alert in daemon_harness.console.starts)

    wait_until(is_detected)
    press_control(page, "Remove <b>")
    press_control(page, "Remove it")
    expect(page.locator("#taught-sounds")).to_have_text("None yet.")


def generate_melody():
    time_seconds = np.arange(4800) / 16_000
    notes = [0.6 * np.sin(2 * np.pi * hz * time_seconds) * np.exp(-4 * time_seconds) for hz in (880, 1320, 990, 1480)]
    return np.concatenate(notes).astype(np.float32)
