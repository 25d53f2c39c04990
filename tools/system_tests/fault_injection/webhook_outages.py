"""Raise alerts while a webhook fails and the daemon is killed, and count those that the webhook accepts."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from tools.system_tests.fault_injection.daemon_kills import ALL_SOUNDS_OFF, PLACE_COUNT, write_config
from tools.testing.audio import ONLY_LOUD_NOISE
from tools.testing.polling import wait_until
from tools.testing.process import DaemonProcess
from tools.testing.webhook import WebhookServer

OUTAGE_KINDS = ("refused", "hanging", "disconnected", "401", "429", "500", "503")


@dataclass(frozen=True)
class WebhookReport:
    round_count: int
    alert_count: int
    lost_count: int
    changed_time_count: int
    duplicate_count: int

    @property
    def passed(self) -> bool:
        return not (self.lost_count or self.changed_time_count)


def run_webhook_outages(directory: Path, round_count: int, seed: int = 0) -> WebhookReport:
    """In each round every place raises one alert, the webhook has an outage, and the daemon gets SIGKILL."""
    directory.mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    times_by_id: dict[str, str] = {}
    with ExitStack() as cleanup:
        webhook = WebhookServer().start()
        cleanup.callback(webhook.stop)
        notify_section = f"notify: {{url: '{webhook.url}', faults: off}}"
        config_file = write_config(directory, notify_section, ONLY_LOUD_NOISE)
        for _ in range(round_count):
            times_by_id |= _run_round(config_file, webhook, rng)
        # A last daemon, with every label disabled, sends the rest of the outbox.
        write_config(directory, notify_section, ALL_SOUNDS_OFF)
        cleanup.callback(DaemonProcess(config_file).stop)
        with suppress(TimeoutError):
            wait_until(lambda: times_by_id.keys() <= set(webhook.list_accepted_ids()))
    counts = Counter(webhook.list_accepted_ids())
    return WebhookReport(
        round_count=round_count,
        alert_count=len(times_by_id),
        lost_count=len(times_by_id.keys() - counts.keys()),
        changed_time_count=sum(alert["time"] != times_by_id.get(alert["id"]) for alert in webhook.accepted_payloads),
        duplicate_count=counts.total() - len(counts),
    )


def _run_round(config_file: Path, webhook: WebhookServer, rng: random.Random) -> dict[str, str]:
    """Return the `time` of each alert that the daemon printed, by id."""
    alert_count_before_outage, recovers_before_kill = rng.randrange(PLACE_COUNT), rng.random() < 0.5
    daemon = DaemonProcess(config_file)
    try:
        wait_until(lambda: len(daemon.alerts) >= alert_count_before_outage)
        _start_outage(webhook, rng.choice(OUTAGE_KINDS))
        wait_until(lambda: len(daemon.alerts) == PLACE_COUNT)
        if recovers_before_kill:
            _end_outage(webhook)
        time.sleep(rng.choice((0, 0, 0.3, 1.0, 2.0)))
    finally:
        daemon.stop(signal.SIGKILL)
    _end_outage(webhook)
    return {alert["id"]: alert["time"] for alert in daemon.alerts}


def _start_outage(webhook: WebhookServer, kind: str) -> None:
    if kind == "refused":
        webhook.stop()
    elif kind == "hanging":
        webhook.get_status = webhook.block_until_stopped
    else:
        webhook.get_status = lambda _: None if kind == "disconnected" else int(kind)


def _end_outage(webhook: WebhookServer) -> None:
    webhook.stop()
    webhook.get_status = lambda _: 200
    webhook.start()
