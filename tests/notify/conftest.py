import pytest

from edgeguard.detection import audio_health
from edgeguard.interfaces import DeliveryReported
from tests.support.daemon import HALL_CONFIG, RecordingSink
from tools.testing.audio import ONLY_LOUD_NOISE
from tools.testing.ntfy import Ntfy, find_ntfy
from tools.testing.polling import wait_until
from tools.testing.webhook import WebhookServer


class DeliveryRecorder(RecordingSink):
    def __init__(self):
        super().__init__()
        self.statuses = ()

    def handle_event(self, event):
        super().handle_event(event)
        if isinstance(event, DeliveryReported):
            self.statuses = event.statuses

    def wait_for_status(self, predicate):
        """Return the first destination's status, once it satisfies `predicate`."""
        return wait_until(lambda: next(filter(predicate, self.statuses[:1]), None), "the delivery status")


@pytest.fixture
def harness(daemon_harness, monkeypatch):
    """A daemon harness with no broker. Its idle microphones cause no fault notification, however slow the test is."""
    monkeypatch.setattr(audio_health, "OUTAGE_TIMEOUT_SECONDS", 3600.0)
    daemon_harness.broker_port, daemon_harness.console = None, DeliveryRecorder()
    return daemon_harness


@pytest.fixture
def start_daemon(harness):
    def start_with_notify(notify, sounds=ONLY_LOUD_NOISE, places=HALL_CONFIG):
        harness.start(f"{places}{sounds}notify: {notify}\n")

    return start_with_notify


@pytest.fixture
def advance_until(harness):
    def advance_clock(condition, step_seconds=1.0):
        return wait_until(lambda: condition() or harness.clock.advance_time(step_seconds))

    return advance_clock


@pytest.fixture
def create_webhook(exit_stack):
    def create_server():
        server = WebhookServer()
        exit_stack.callback(server.stop)
        return server

    return create_server


@pytest.fixture
def webhook(create_webhook):
    return create_webhook().start()


@pytest.fixture
def stopped_ntfy(tmp_path, exit_stack):
    if not find_ntfy():
        pytest.skip("ntfy is not installed")
    server = Ntfy(tmp_path / "ntfy")
    exit_stack.callback(server.stop)
    return server


@pytest.fixture
def ntfy(stopped_ntfy):
    return stopped_ntfy.start()
