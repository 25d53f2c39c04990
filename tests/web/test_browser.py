"""The overview, the live view and the display mode, in headless Chromium."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np
from msgspec.structs import replace
from playwright.sync_api import expect

from edgeguard.config.loader import load_config
from edgeguard.errors import SourceError
from edgeguard.health import AudioHealth, CameraHealth
from edgeguard.interfaces import AlertClosed, AlertRaised, AudioHealthReported, CameraHealthReported, ConfigApplied
from edgeguard.sources.synthetic import synthesize_demo_scene
from edgeguard.storage.history import History
from edgeguard.web import live_feed
from tests.support.web import FIXED_TIME, add_mark, build_entry, open_history, press_control, store_alert
from tools.testing.audio import build_scene
from tools.testing.polling import wait_until

MARKUP = "<img src=x onerror=alert(1)> & </b>"
TWO_PLACES = "places: {hall: {microphone: hall}, porch: {microphone: porch}}\n"
SMOKE_ALARM_IN_PORCH = "places: {hall: {microphone: hall}, porch: {microphone: porch, sounds: {smoke_alarm: on}}}\n"


def open_live_view(page, url):
    with page.expect_response(re.compile(r"live\?.*place=\w")):
        page.goto(url)


def set_tab_hidden(page, is_hidden):
    page.evaluate(
        "value => { Object.defineProperty(document, 'hidden', {value, configurable: true});"
        "document.dispatchEvent(new Event('visibilitychange')) }",
        is_hidden,
    )


def test_live_view_shows_alert_in_plain_words_and_clears_audio_of_stopped_source(
    page, standalone_client, daemon_harness, monkeypatch
):
    standalone_client.start_daemon(page="password: pä")
    open_live_view(page, standalone_client.url)
    daemon_harness.trigger_alert()
    expect(page.locator("#headline")).to_have_text("Loud noise")
    expect(page).to_have_title("Loud noise · edgeguard")
    expect(page.locator("#announcer")).to_contain_text("Loud noise. hall, since")
    expect(page.locator("#latest")).to_contain_text("Louder than the level that is set.")
    expect(page.locator("#latest")).not_to_contain_text("dBFS")
    press_control(page, "Details")
    expect(page.locator("#latest dl")).to_contain_text(re.compile(r"Loudness, at the start0\.\d\dLevel-\d+ dBFS"))
    meter = page.get_by_role("meter", name="Loud noise")
    expect(meter).to_have_attribute("aria-valuetext", re.compile(r"peak 0\.68, threshold 0\.5"))
    red_values = page.evaluate(
        "spectrogram.getContext('2d').getImageData(0, 10, 640, 1).data.filter((_, i) => i % 4 == 0)"
    )
    assert max(red_values) > 200 > red_values[-1] > 0
    daemon_harness.play_audio(build_scene(11))
    expect(page.locator("#headline")).to_have_text("Listening")
    expect(page.locator("#level")).to_contain_text(re.compile(r"\u2212(59|6[01]) dBFS"))
    monkeypatch.setattr(live_feed, "MAX_LIVE_AGE_SECONDS", 0.1)
    expect(page.locator("#audio-message")).to_be_visible()
    expect(meter).to_have_attribute("aria-valuetext", re.compile("peak \u2013"))
    assert page.evaluate("spectrogram.getContext('2d').getImageData(0, 0, 640, 64).data.some(Boolean)") is False


def test_hidden_tab_stops_polling_and_shows_peak_of_meantime_on_return(page, standalone_client, daemon_harness):
    standalone_client.start_daemon()
    open_live_view(page, standalone_client.url)
    set_tab_hidden(page, True)
    wait_until(lambda: not daemon_harness.daemon.get_live_feed().has_viewer("hall"))
    alert = daemon_harness.trigger_and_end_alert()
    set_tab_hidden(page, False)
    peak_text = f"{daemon_harness.console.ends[0].peak_score:.2f}"
    expect(page.get_by_role("meter", name="Loud noise")).to_have_attribute(
        "aria-valuetext", re.compile(f"peak {peak_text}")
    )
    expect(page.locator("#latest .peak")).to_have_text(f"Peak {peak_text}")
    assert f"{alert.score:.2f}" != peak_text


def test_ended_smoke_alarm_in_other_place_stays_on_screen_until_dismissed(page, standalone_client, daemon_harness):
    standalone_client.start_daemon(places=SMOKE_ALARM_IN_PORCH)
    daemon_harness.play_audio(build_scene(1))
    open_live_view(page, f"{standalone_client.url}/#hall")
    daemon_harness.trigger_alert("porch", build_scene(synthesize_demo_scene()[: 9 * 16_000], 1))
    expect(page.locator("#status-pill")).to_have_text("Smoke alarm")
    daemon_harness.play_audio(build_scene(15), "porch")
    expect(page.locator("#status-pill")).to_have_text("Smoke alarm earlier")
    expect(page.locator("#banner")).to_contain_text("Smoke alarmporch, just now")
    press_control(page, "Dismiss")
    page.reload()
    expect(page.locator("#status-pill")).to_have_text("Listening")
    expect(page.locator("#banner")).to_be_hidden()


def test_overview_with_muted_place_or_stopped_broker_does_not_look_well(
    page, standalone_client, daemon_harness, broker
):
    daemon_harness.broker_port = broker.port
    standalone_client.start_daemon(places=TWO_PLACES)
    for microphone in ("hall", "porch"):
        daemon_harness.play_audio(build_scene(1), microphone)
    page.goto(f"{standalone_client.url}/#porch")
    expect(page.locator("#status")).to_have_attribute("data-status", "ok")
    press_control(page, "Mute")
    press_control(page, "2 hours")
    expect(page.locator("#headline")).to_have_text("Muted")
    press_control(page, "All places", "link")
    expect(page.locator("#status")).to_have_attribute("data-status", "warning")
    expect(page.locator(".tile")).to_have_text(["porchMuted", "hallListening"])
    press_control(page, "Unmute")
    expect(page.locator("#detail")).to_have_text("All 2 places are working")
    broker.stop()
    expect(page.locator("#headline")).to_have_text("Alerts are not being delivered")
    expect(page.locator("#status-pill")).to_have_attribute("data-status", "fault")


def test_lasting_camera_alert_hides_neither_dead_microphone_nor_other_problems(page, standalone_client, daemon_harness):
    standalone_client.start_daemon(places=TWO_PLACES)
    daemon_harness.play_audio(SourceError("it is unplugged"), "porch")
    daemon_harness.daemon._dispatcher.ensure_worker("history").submit_items(
        [AlertRaised(build_entry(1, "overcrowding", "porch").alert, FIXED_TIME)]
    )
    daemon_harness.daemon._dispatcher.ensure_worker("web").submit_items(
        [AudioHealthReported("hall", AudioHealth(None, warning="20% of the audio is lost"))]
    )
    page.goto(standalone_client.url)
    expect(page.locator(".tile")).to_have_text(["porchOvercrowding · Cannot hear", "hallHears poorly"])
    page.locator("#problems").get_by_role("link", name="porch").click()
    expect(page.locator("#headline")).to_have_text("Overcrowding")
    expect(page.locator("#problems li")).to_have_text(
        ["Cannot hearIt is unplugged.", "Hears poorly: hall20% of the audio is lost."]
    )
    # Only the web UI gets the new config, so that no camera starts and reports.
    daemon_harness.write_config(standalone_client.build_config(places="places: {porch: {camera: a.mp4}}\n"))
    daemon_harness.daemon._dispatcher.ensure_worker("web").submit_items(
        [ConfigApplied(load_config(daemon_harness.config_path)), CameraHealthReported("porch", CameraHealth("dark"))]
    )
    expect(page.locator("#problems li")).to_have_text(["Cannot seeDark."])


def test_phone_with_64_places_escapes_names_fits_both_themes_and_shows_disconnection(
    page, standalone_client, daemon_harness
):
    old_model_history = History(daemon_harness.state_dir, "an earlier model")
    store_alert(open_history(daemon_harness.state_dir), 1, "siren", MARKUP + "w" * 200, MARKUP)
    add_mark(old_model_history, store_alert(old_model_history, 2))
    names = [MARKUP, "w" * 64, *(f"room {index}" for index in range(62))]
    places = f"places: {{{', '.join(f'{name!r}: {{microphone: mic{index}}}' for index, name in enumerate(names))}}}\n"
    standalone_client.start_daemon(places=places)
    daemon_harness.play_audio(SourceError("it is unplugged"), "mic63")
    page.set_viewport_size({"width": 320, "height": 640})
    for view, selector in (
        ("history", "#timeline"),
        ("settings", "#settings-place"),
        ("teach", "#teach-place"),
        ("", "#tiles"),
    ):
        page.goto(f"{standalone_client.url}/#/{view}")
        expect(page.locator(selector)).to_contain_text(MARKUP)
        assert page.evaluate("document.documentElement.scrollWidth") == 320 and not page.locator("img[src=x]").count()
    expect(page.locator("#notes")).to_contain_text("A mark is void")
    expect(page.locator(".tile").first).to_have_text("room 61Cannot hear")
    page.get_by_role("button", name="Dismiss").click()
    assert sum(page.locator(name).bounding_box()["height"] for name in ("header", "#views")) < 0.2 * 640
    brightness = {}
    for theme in ("light", "dark"):
        page.emulate_media(color_scheme=theme)
        brightness[theme] = np.median(cv2.imdecode(np.frombuffer(page.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE))
    assert brightness["dark"] < 60 and brightness["light"] > 200
    page.get_by_label("Find a place").fill("room 1")
    expect(page.locator(".tile")).to_have_count(11)
    page.locator("footer").scroll_into_view_if_needed()
    daemon_harness.stop()
    expect(page.locator("#banner")).to_contain_text("No connection")
    expect(page.locator("#banner")).to_be_in_viewport()
    expect(page.locator("#tiles")).not_to_contain_text("Cannot hear")


def test_changed_password_asks_for_reload_and_sends_no_more_attempts(page, standalone_client, daemon_harness):
    standalone_client.start_daemon(page="password: pä")
    open_live_view(page, standalone_client.url)
    daemon_harness.reload_config(standalone_client.build_config(page="password: other"))
    expect(page.locator("#banner")).to_contain_text("Signed outThe password has changed")
    daemon_harness.reload_config(standalone_client.build_config(page="password: pä"))
    wait_until(lambda: (response := standalone_client.try_get_index()) and response.status == 401)
    expect(page.get_by_role("button", name="Reload")).to_be_visible()


def test_live_view_with_camera_preview_shows_image_and_scores(page, standalone_client, daemon_harness):
    standalone_client.start_daemon()
    open_live_view(page, standalone_client.url)
    expect(page.locator("#camera")).to_be_hidden()
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64, 3), np.uint8))[1].tobytes()
    daemon_harness.daemon.get_live_feed().set_preview("hall", jpeg, 0.47, 0.3, 0.55, threshold=0.5)
    expect(page.locator("#camera-image")).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#camera-image")).to_be_visible()
    assert page.locator("#camera-scores [role=meter]").all_text_contents() == ["Sound0.47", "Visual0.30", "Fused0.55"]
    expect(page.locator("#camera-scores .above-threshold")).to_have_text("Fused0.55")


def test_display_mode_flashes_within_limits_and_is_loud_about_lost_connection(page, standalone_client, daemon_harness):
    def get_flash_durations_ms():
        return page.evaluate("document.getAnimations().map(animation => animation.effect.getTiming().duration)")

    page.clock.install()
    page.add_init_script(
        "window.beepCount = 0; OscillatorNode.prototype.start = OscillatorNode.prototype.stop = () => beepCount++"
    )
    standalone_client.start_daemon()
    daemon_harness.play_audio(build_scene(1))
    page.goto(standalone_client.url)
    page.get_by_role("link", name="Display").click()
    expect(page.locator("#display-headline")).to_have_text("Listening")
    wait_until(lambda: page.evaluate("Boolean(document.fullscreenElement)"))
    daemon_harness.trigger_alert()
    expect(page.locator("#display-view")).to_have_class("flashing")
    assert get_flash_durations_ms() == []
    page.emulate_media(reduced_motion="no-preference")
    assert get_flash_durations_ms() == [1000]
    press_control(page, "Stop flashing")
    assert get_flash_durations_ms() == []
    daemon_harness.end_alert()
    expect(page.locator("#display-detail")).to_have_text("hall, just now")
    press_control(page, "Dismiss")
    expect(page.locator("#display-view")).to_have_attribute("data-display", "ok")
    daemon_harness.stop()
    expect(page.locator("#display-headline")).to_have_text("No connection")
    beep_count = page.evaluate("beepCount")
    page.clock.fast_forward(21_000)
    expect(page.locator("#display-view")).to_have_class("flashing")
    wait_until(lambda: page.evaluate("beepCount") > beep_count)
    standalone_client.start_daemon()
    daemon_harness.play_audio(build_scene(1))
    expect(page.locator("#display-headline")).to_have_text("Listening")
    assert get_flash_durations_ms() == []


def test_web_ui_in_frame_of_ingress_proxy_works_under_its_prefix(page, standalone_client, daemon_harness, exit_stack):
    class IngressHandler(BaseHTTPRequestHandler):
        """Like Home Assistant, it serves a page with a frame, and strips a prefix from the frame's requests."""

        def forward_request(self):
            status, headers, body = (
                200,
                {"Content-Type": "text/html"},
                b'<iframe src="/ingress/token/" width=900 height=600>',
            )
            if self.path.startswith("/ingress/token/"):
                request_body = self.rfile.read(int(self.headers.get("Content-Length", 0))) or None
                path = self.path.removeprefix("/ingress/token")
                response = standalone_client.send_request(path, self.command, request_body, **self.headers)
                status, headers, body = response.status, response.headers, response.body
            self.send_response_only(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_PUT = forward_request

    standalone_client.start_daemon(page="password: unknown to the browser, ingress_proxy: 127.0.0.1")
    proxy = exit_stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), IngressHandler))
    threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
    exit_stack.callback(proxy.shutdown)
    page.goto(f"http://127.0.0.1:{proxy.server_port}/")
    frame = page.frame_locator("iframe")
    frame.get_by_role("button", name="Away").click()
    expect(frame.get_by_role("button", name="Away")).to_have_attribute("aria-pressed", "true")
    frame.get_by_role("link", name="History").click()
    expect(frame.locator("#timeline")).to_have_text("No alerts yet.")
    page.goto("about:blank")


def test_smoke_alarm_keeps_display_headline_among_other_critical_alerts(page, standalone_client, daemon_harness):
    smoke_entry = build_entry(0, "smoke_alarm", age_seconds=60)
    other_entries = [build_entry(index, "baby_crying") for index in range(1, 26)]
    other_alerts = [replace(entry.alert, priority="critical") for entry in other_entries]
    standalone_client.start_daemon()
    history_worker = daemon_harness.daemon._dispatcher.ensure_worker("history")
    history_worker.submit_items([AlertRaised(alert, FIXED_TIME) for alert in (smoke_entry.alert, *other_alerts)])
    page.goto(f"{standalone_client.url}/#/display")
    expect(page.locator("#display-detail")).to_contain_text("Also: Baby crying")
    expect(page.locator("#display-headline")).to_have_text("Smoke alarm")
    history_worker.submit_items([AlertClosed(entry.end, FIXED_TIME) for entry in (smoke_entry, *other_entries)])
    expect(page.locator("#display-headline")).to_have_text("Smoke alarm earlier")
