import pytest

from edgeguard.config.notify import NotifyConfig
from tests.support.daemon import HALL_CONFIG
from tools.testing.audio import ONLY_LOUD_NOISE
from tools.testing.polling import wait_until


@pytest.mark.parametrize("restarts", [False, True])
def test_corrected_url_receives_waiting_alert_and_has_own_name(harness, start_daemon, webhook, restarts):
    webhook.get_status = lambda request: 200 if request.path == "/hook" else 404
    start_daemon(f"{webhook.url}/hok")
    alert = harness.trigger_and_end_alert()
    harness.console.wait_for_status(lambda status: status.error)
    if restarts:
        harness.stop()
    (harness.start if restarts else harness.reload_config)(
        f"{HALL_CONFIG}{ONLY_LOUD_NOISE}notify: {webhook.url}/hook\n"
    )
    webhook.wait_for_payload(id=alert.id)
    expected_name = NotifyConfig(f"{webhook.url}/hook").display_name
    harness.console.wait_for_status(lambda status: status.name == expected_name and status.is_healthy)
    harness.reload_config(f"{HALL_CONFIG}{ONLY_LOUD_NOISE}notify: ['{webhook.url}/hok', '{webhook.url}/hook']\n")
    wait_until(lambda: len({status.name for status in harness.console.statuses}) == 2)


def test_removed_destination_logs_its_waiting_alerts(harness, start_daemon, create_webhook, caplog):
    start_daemon(create_webhook().url)
    harness.trigger_and_end_alert()
    harness.stop()
    start_daemon("off")
    wait_until(lambda: "its 1 waiting alerts are not sent" in caplog.text)
