"""Builds history entries, and sends HTTP requests to the web UI of a test daemon."""

import http.client
import json
import time
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np

from edgeguard.config.schema import Place
from edgeguard.events import AlertEnded, AlertStarted, Timestamp
from edgeguard.labels import load_manifest, load_registry
from edgeguard.schemas.alerts import Alert, AlertEnd
from edgeguard.storage.history import History, HistoryEntry
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst
from tools.testing.polling import find_free_port, wait_until

FIXED_TIME = Timestamp("boot", 100.0, 1_800_000_000.0)
EMBEDDINGS = np.random.default_rng(0).random((3, 8), np.float32)


def build_alert(index, label="siren", caption=None, place="hall"):
    start = AlertStarted(f"a-{index}", label, 1.0, "nets", {"nets": 0.9}, -20.0, caption)
    return Alert.from_event(start, "USB").with_place_and_time(Place(place), FIXED_TIME)


def build_entry(index, label="siren", place="hall", age_seconds=0.0, peak_score=0.95, mark=None):
    """Return an ended alert that started `age_seconds` ago."""
    now = Timestamp("boot", 100.0, time.time() - age_seconds)
    alert = build_alert(index, label).with_place_and_time(Place(place), now)
    ended = AlertEnded(alert.id, label, 15.0, peak_score, 4.0, 10.0)
    return HistoryEntry(alert.with_mark(mark, 0.9) if mark else alert, AlertEnd.from_alert(alert, now, ended))


def open_history(state_dir):
    """Return the history with the embedding version of the shipped model."""
    return History(state_dir, load_manifest().embedding_version)


def store_alert(history, index, *alert_fields):
    """Store an alert with its embeddings, and return its ID."""
    history.save_entry(HistoryEntry(build_alert(index, *alert_fields)))
    history.save_embeddings(f"a-{index}", EMBEDDINGS)
    return f"a-{index}"


def add_mark(history, alert_id):
    return history.add_mark(alert_id, FIXED_TIME, load_registry())


def play_noise_burst(harness):
    """Play a noise burst and the silence that ends its alert. It starts at the same offset in a step each time."""
    harness.play_audio(build_scene(1.024, generate_noise_burst(0.512), 12.8))


@dataclass
class HttpResponse:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class WebClient:
    """Starts the daemon of `harness` with the web UI on a free port, and sends requests to it."""

    def __init__(self, harness):
        self._harness, self.port = harness, find_free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def build_config(self, extra_yaml="", page="", places=HALL_CONFIG):
        return f"{places}{ONLY_LOUD_NOISE}page: {{port: {self.port}, {page}}}\n{extra_yaml}\n"

    def start_daemon(self, *args, **kwargs):
        """Takes the arguments of `build_config`."""
        self._harness.start(self.build_config(*args, **kwargs))
        wait_until(self.try_get_index, "the web UI")

    def try_get_index(self):
        """Return the response for /, or None if the server is not listening."""
        with suppress(OSError):
            return self.send_request("/")

    def send_request(self, path, method="GET", body=None, **headers):
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return HttpResponse(response.status, response.headers, response.read())

    def send_command(self, path, method, body=None):
        """Send a request under /api as the page does."""
        return self.send_request(f"/api/{path}", method, None if body is None else json.dumps(body), Origin=self.url)

    def get_json(self, path):
        response = self.send_request(f"/api/{path}")
        assert response.status == 200, response.body
        return json.loads(response.body)

    def get_live_state(self, query=""):
        return self.get_json(f"live?{query}")

    def wait_for_state(self, key, predicate=bool):
        return wait_until(lambda: [value] if predicate(value := self.get_live_state()["state"][key]) else None, key)[0]

    def trigger_stored_alert(self):
        """Raise an alert, and return its ID once it has ended and its history and clip are written."""
        initial_ids = {entry["alert"]["id"] for entry in self.get_live_state()["state"]["alerts"]}
        play_noise_burst(self._harness)
        entries = self.wait_for_state(
            "alerts", lambda rows: rows and rows[0]["alert"]["id"] not in initial_ids and not rows[0]["sounding"]
        )
        # The writer runs its jobs in order, so this request returns after the alert's writes.
        self.send_request("/api/marks/none-0", "PUT", Origin=self.url)
        return entries[0]["alert"]["id"]


def press_control(page, name, role="button", key="Enter"):
    """Focus the control `name` using only the Tab key, and press `key`."""
    control = page.get_by_role(role, name=name).first
    control.wait_for()
    for _ in range(60):
        if control.evaluate("control => control === document.activeElement"):
            return page.keyboard.press(key)
        page.keyboard.press("Tab")
    raise AssertionError(f"the {role} {name!r} is not reachable with Tab")
