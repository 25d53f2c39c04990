"""Runs the real daemon in a thread, with fake microphones and a clock that the test can set."""

import queue
import threading
from collections import defaultdict

from edgeguard.audio_types import SAMPLE_RATE_HZ
from edgeguard.config.loader import load_config
from edgeguard.daemon import clock
from edgeguard.daemon.app import Daemon
from edgeguard.daemon.dependencies import DaemonDependencies
from edgeguard.errors import SourceError
from edgeguard.events import Timestamp
from edgeguard.inference.classifier import SoundClassifier
from edgeguard.interfaces import AlertClosed, AlertRaised
from edgeguard.sources.resampler import Capture
from edgeguard.storage.database import ALERT_KIND, Database, decode_records
from edgeguard.storage.outbox_record import OutboxRecord
from edgeguard.storage.state_format import STATE_FORMAT
from tools.testing.audio import ONLY_LOUD_NOISE, build_scene, generate_noise_burst
from tools.testing.polling import wait_until

HALL_CONFIG = "places: {hall: {microphone: hall}}\n"


class FakeClock:
    def __init__(self):
        self._boot_id = "first boot"
        self._uptime_offset_seconds = self._unix_offset_seconds = 0.0

    def get_time(self):
        real_time = clock.get_time()
        return Timestamp(
            self._boot_id,
            real_time.uptime_seconds + self._uptime_offset_seconds,
            real_time.unix_seconds + self._unix_offset_seconds,
        )

    def advance_time(self, seconds):
        self._uptime_offset_seconds += seconds
        self._unix_offset_seconds += seconds

    def step_date(self, seconds):
        self._unix_offset_seconds += seconds

    def simulate_reboot(self, uptime_seconds):
        self._boot_id = "second boot"
        self._uptime_offset_seconds = uptime_seconds - clock.get_time().uptime_seconds


class RecordingSink:
    def __init__(self):
        self.starts, self.ends = [], []

    def handle_event(self, event):
        match event:
            case AlertRaised(alert):
                self.starts.append(alert)
            case AlertClosed(end):
                self.ends.append(end)

    def close(self):
        pass


class DaemonHarness:
    def __init__(self, directory, broker_port, device_id="pi"):
        self.clock = FakeClock()
        self.console = RecordingSink()
        self.create_classifier = SoundClassifier
        self.load_verifier = None
        self.state_dir = directory / "state"
        self.config_path = directory / "home.yaml"
        self.broker_port = broker_port
        self.opened_microphones = []
        self.are_microphones_exclusive = False
        """If True, a microphone cannot be opened twice, like an ALSA card."""
        self.uncaught_error = None
        self.daemon = None
        self._device_id = device_id
        self._busy_microphones = set()
        self._audio_queues = defaultdict(queue.SimpleQueue)
        self._thread = None

    def write_config(self, text=HALL_CONFIG + ONLY_LOUD_NOISE, mqtt=""):
        mqtt_section = f"mqtt: {{host: 127.0.0.1, port: {self.broker_port}, {mqtt}}}\n" if self.broker_port else ""
        self.config_path.write_text(f"{text}state_dir: {self.state_dir}\ndevice_id: {self._device_id}\n{mqtt_section}")

    def start(self, *args, **kwargs):
        """Takes the arguments of `write_config`."""
        self.write_config(*args, **kwargs)
        dependencies = DaemonDependencies(
            self.create_classifier,
            self._open_source,
            self.console,
            self.clock.get_time,
            load_verifier=self.load_verifier,
        )
        self.daemon = Daemon(load_config(self.config_path), dependencies)
        self._thread = threading.Thread(target=self._run_daemon)
        self._thread.start()

    def reload_config(self, *args, **kwargs):
        """Takes the arguments of `write_config`."""
        self.write_config(*args, **kwargs)
        self.daemon.request_reload(lambda: load_config(self.config_path))

    def stop(self):
        if self._thread:
            self.daemon.stop()
            self._thread.join()
            self._thread = None
        for name in list(self._audio_queues):
            self._audio_queues.pop(name).put(None)
        error, self.uncaught_error = self.uncaught_error, None
        if error:
            raise error

    def play_audio(self, samples, microphone="hall"):
        """`samples` may be an exception, which the microphone then raises."""
        self._audio_queues[microphone].put(samples)

    def trigger_alert(self, microphone="hall", samples=None):
        """Play `samples`, or by default a loud noise, and return the alert."""
        samples = build_scene(0.6, generate_noise_burst(), 0.6) if samples is None else samples
        return self._play_until_recorded(samples, microphone, self.console.starts)

    def end_alert(self, microphone="hall"):
        return self._play_until_recorded(build_scene(11), microphone, self.console.ends)

    def trigger_and_end_alert(self, samples=None):
        alert = self.trigger_alert(samples=samples)
        self.end_alert()
        return alert

    def read_outbox_records(self):
        return list(
            decode_records(Database(self.state_dir, STATE_FORMAT).read_records(ALERT_KIND), OutboxRecord).values()
        )

    def list_stored_alert_ids(self):
        return [record.alert.id for record in self.read_outbox_records()]

    def _play_until_recorded(self, samples, microphone, recorded_items):
        initial_count = len(recorded_items)
        self.play_audio(samples, microphone)
        return wait_until(lambda: recorded_items[initial_count:], "the daemon to react")[0]

    def _run_daemon(self):
        try:
            self.daemon.run()
        except Exception as error:
            self.uncaught_error = error

    def _open_source(self, microphone):
        name = microphone.address
        audio_queue = self._audio_queues[name]
        self.opened_microphones.append(name)
        if self.are_microphones_exclusive and name in self._busy_microphones:
            raise SourceError("another program holds it")
        self._busy_microphones.add(name)
        try:
            while (samples := audio_queue.get()) is not None:
                if isinstance(samples, Exception):
                    raise samples
                yield Capture(SAMPLE_RATE_HZ, samples[:, None])
        finally:
            self._busy_microphones.discard(name)
