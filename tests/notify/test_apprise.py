import io
import logging
import subprocess
import sys

import msgspec
import pytest
import soundfile

from edgeguard.cli.check_broker import check_broker
from edgeguard.cli.check_notify import build_notify_checks
from edgeguard.config.loader import load_config
from edgeguard.config.notify import NotifyConfig
from edgeguard.notify.notification import DeliveryError, FailureKind, Notification
from edgeguard.notify.transports import create_transport
from tools.benchmarks.outbox import build_old_alert
from tools.testing.ntfy import fetch_url
from tools.testing.polling import find_free_port


def send_alert(url, priority="high", clip=None):
    alert = msgspec.structs.replace(build_old_alert(0), priority=priority, title="Siren")
    create_transport(NotifyConfig(url)).send_notification(Notification(alert, clip=clip))


def test_ntfy_gets_alert_and_then_its_clip_without_clips_section(harness, start_daemon, ntfy):
    place_name = "Küche <b>*1*</b> :smile:"
    start_daemon(
        f"[{{url: '{ntfy.get_apprise_url('home')}', attach_clip: on}}]",
        places=f"places: {{'{place_name}': {{microphone: hall}}}}\n",
    )
    harness.trigger_alert()
    [message] = ntfy.wait_for_messages("home", 1)
    assert message["title"] == f"{place_name}: Loud noise" and message["message"].startswith("Detected at ")
    assert not message.keys() & {"attachment", "icon", "content_type"}
    harness.end_alert()
    clip_message = ntfy.wait_for_messages("home", 2)[1]
    assert clip_message["title"] == f"{place_name}: Loud noise (clip)"
    assert soundfile.read(io.BytesIO(fetch_url(clip_message["attachment"]["url"])))[0].max() > 0.6


def test_priority_is_mapped_to_ntfy_and_url_cannot_lower_critical(ntfy):
    for query in ("", "?priority=low"):
        for priority in ("normal", "high", "critical"):
            send_alert(ntfy.get_apprise_url("home") + query, priority)
    assert [message.get("priority", 3) for message in ntfy.fetch_messages("home")] == [3, 4, 5, 2, 2, 5]


@pytest.mark.parametrize(
    ("url", "attribute", "expected"),
    [
        (f"pover://{'u' * 30}@{'a' * 30}", "priority", [0, 1, 2]),
        ("gotify://127.0.0.1/token", "priority", [5, 8, 10]),
        (f"prowl://{'a' * 40}", "priority", [0, 1, 2]),
        (f"join://{'a' * 32}/group.all", "priority", [0, 1, 2]),
        (f"psafers://{'a' * 20}", "priority", [0, 1, 2]),
        ("bark://127.0.0.1/key", "level", ["active", "timeSensitive", "critical"]),
    ],
)
def test_priority_is_mapped_to_each_service(monkeypatch, url, attribute, expected):
    from apprise import Apprise

    values = []
    monkeypatch.setattr(Apprise, "notify", lambda client, *_, **__: not values.append(getattr(client[0], attribute)))
    for priority in ("normal", "high", "critical"):
        send_alert(url, priority)
    assert values == expected


@pytest.mark.parametrize(
    ("settings", "clip", "expected_kind"),
    [
        ({"attachment_cache_dir": None}, b"RIFF\xff\x00", FailureKind.REJECTED),
        ({"auth_default_access": "deny-all"}, None, FailureKind.MISCONFIGURED),
        ({"visitor_request_limit_burst": 1}, None, FailureKind.RATE_LIMITED),
    ],
)
def test_ntfy_refusal_is_classified(stopped_ntfy, tmp_path, settings, clip, expected_kind):
    stopped_ntfy.start(auth_file=str(tmp_path / "users.db"), **settings)
    with pytest.raises(DeliveryError) as caught:
        for _ in range(2):
            send_alert(stopped_ntfy.get_apprise_url("hunter2"), clip=clip)
    assert caught.value.kind is expected_kind and "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("ntfy://192.168.1.300/alerts", "valid host and a topic"),
        ("ntfy://ntfy:8080", "valid host and a topic"),
        ("ntfy://me:pass/word@127.0.0.1/alerts", "valid host and a topic|does not accept"),
        ("ntfy://127.0.0.1/alice/bob", "one URL per recipient"),
        ("tgram://123456789:abcdefg_hijklmnop/1/2", "one URL per recipient"),
        ("mailto://127.0.0.1?from=a@example.org&to=b@example.org,c@example.org", "one URL per recipient"),
    ],
)
def test_url_with_wrong_or_several_recipients_is_refused_when_parsed(url, expected):
    with pytest.raises(DeliveryError, match=expected):
        create_transport(NotifyConfig(url))


@pytest.mark.parametrize(
    "url",
    [
        "ntfys://ntfy.sh/topic",
        "ntfys://user:password@host/topic",
        "tgram://123456789:abcdefg_hijklmnop/1",
        "mailtos://user:password@example.org?to=me@example.org",
    ],
)
def test_url_forms_of_the_guide_are_accepted_when_parsed(url):
    assert create_transport(NotifyConfig(url)).supports_clips


def test_redirect_is_a_failure(webhook):
    webhook.get_status = lambda request: 301 if request.method == "POST" else 200
    webhook.response_headers = {"Location": f"{webhook.url}/elsewhere"}
    with pytest.raises(DeliveryError, match="Redirects are not followed"):
        send_alert(f"ntfy://127.0.0.1:{webhook.port}/home")


@pytest.mark.parametrize(
    "url", ["ntfy://me:hunter2@127.0.0.1:{port}/hunter2", "gotify://127.0.0.1:{port}/hunter2", "nosuch://hunter2"]
)
def test_failure_puts_no_token_in_log_or_error(url):
    log_stream, root_logger = io.StringIO(), logging.getLogger()
    handler, previous_level = logging.StreamHandler(log_stream), root_logger.level
    root_logger.addHandler(handler)
    root_logger.setLevel(logging.DEBUG)
    try:
        with pytest.raises(DeliveryError) as caught:
            send_alert(url.format(port=find_free_port()))
    finally:
        root_logger.removeHandler(handler)
        root_logger.setLevel(previous_level)
    assert "hunter2" not in log_stream.getvalue() + str(caught.value)


def test_missing_extra_disables_only_its_destination(harness, start_daemon, webhook, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "apprise", None)
    monkeypatch.delitem(sys.modules, "edgeguard.notify.apprise_transport", raising=False)
    start_daemon(f"['ntfy://127.0.0.1:{find_free_port()}/home', '{webhook.url}']")
    webhook.wait_for_payload(id=harness.trigger_alert().id)
    assert "needs Apprise" in harness.console.wait_for_status(lambda status: status.backlog_count == 1).error
    assert "pip install '.[notify]'" in caplog.text


def test_daemon_with_webhook_does_not_import_apprise():
    code = """
import sys, edgeguard.cli.run
from edgeguard.config.notify import NotifyConfig
from edgeguard.notify.transports import create_transport
create_transport(NotifyConfig("http://127.0.0.1/"))
sys.exit("apprise" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("send_test_alert", [False, True])
def test_check_tries_each_destination_only_when_asked(write_config, ntfy, webhook, send_test_alert):
    notify = f"[{{url: '{ntfy.get_apprise_url('home')}', attach_clip: on, min_priority: high}}, '{webhook.url}']"
    config = load_config(write_config(f"notify: {notify}\nheartbeat: {webhook.url}\n"))
    findings = [finding for check in build_notify_checks(config, send_test_alert).values() for finding in check()]
    assert {finding.status for finding in [*findings, *check_broker(config, send_test_alert)]} == {"ok"}
    assert ["attachment" in message for message in ntfy.fetch_messages("home")] == [False, True] * send_test_alert
    assert [request.method for request in webhook.requests] == ["POST", "GET"] * send_test_alert


def test_check_raises_error_of_failing_destination(write_config, webhook):
    webhook.get_status = lambda _: 404
    [check] = build_notify_checks(load_config(write_config(f"notify: {webhook.url}")), send_test_alert=True).values()
    with pytest.raises(DeliveryError, match="HTTP status 404"):
        list(check())
