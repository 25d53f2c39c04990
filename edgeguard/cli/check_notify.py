"""The checks of `notify` and `heartbeat` in `edgeguard check`."""

import secrets
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from edgeguard import labels
from edgeguard.cli.check_findings import Finding, Findings
from edgeguard.config.notify import HeartbeatConfig, NotifyConfig
from edgeguard.config.schema import Config
from edgeguard.daemon import clock
from edgeguard.daemon.call_queue import CallQueue
from edgeguard.notify.http import HttpEndpoint
from edgeguard.notify.notification import CLIP_ID_SUFFIX, DeliveryError, Notification
from edgeguard.notify.request_pool import RequestPool
from edgeguard.notify.transports import create_transport
from edgeguard.schemas.alerts import Alert
from edgeguard.sources.synthetic import synthesize_beeps
from edgeguard.storage.clips import encode_wav


def build_notify_checks(config: Config, send_test_alert: bool) -> dict[str, Callable[[], Findings]]:
    """Return the checks by the subject that starts their lines."""
    checks: dict[str, Callable[[], Findings]] = {
        f"notify[{number}] {destination.display_name}": partial(
            _check_destination, config, destination, send_test_alert
        )
        for number, destination in enumerate(config.notify, 1)
    }
    if config.heartbeat:
        checks["heartbeat"] = partial(_check_heartbeat, config.heartbeat, send_test_alert)
    return checks


def _check_destination(config: Config, destination: NotifyConfig, send_test_alert: bool) -> Findings:
    transport = create_transport(destination)
    if destination.attach_clip and not transport.supports_clips:
        yield Finding("note", "this service takes no attachments, so attach_clip has no effect")
    if not send_test_alert:
        yield Finding("ok", "the URL is valid. To send a notification, add --test-alert")
        return
    place = config.places[0]
    alert = Alert.create_test_alert(secrets.token_hex(8), place.get_source_name(labels.TEST))
    alert = alert.with_place_and_time(place, clock.get_time()).with_title_and_priority(config.registry, place.rules)
    _run_with_deadline(partial(transport.send_notification, Notification(alert)))
    yield Finding("ok", "it accepted a test alert")
    if destination.attach_clip and transport.supports_clips:
        # The audio is a synthesized beep, so that a check never transmits recorded audio.
        beep = synthesize_beeps(1000.0, [0.5, 0.5])
        notification = Notification(replace(alert, id=alert.id + CLIP_ID_SUFFIX), clip=encode_wav(beep))
        try:
            _run_with_deadline(partial(transport.send_notification, notification))
        except DeliveryError as error:
            yield Finding("FAIL", f"it refuses a clip: {error}. Allow attachments there, or remove attach_clip")
        else:
            yield Finding("ok", "it accepted a test clip")


def _check_heartbeat(heartbeat: HeartbeatConfig, send_request: bool) -> Findings:
    if send_request:
        _run_with_deadline(HttpEndpoint(heartbeat.url).send_request)
    yield Finding(
        "ok", "it accepted a request" if send_request else "the URL is valid. To request it, add --test-alert"
    )


def _run_with_deadline(request: Callable[[], None]) -> None:
    """Run `request` as the daemon does, and raise its DeliveryError."""
    calls = CallQueue()
    results: list[DeliveryError | None] = []
    pool = RequestPool("check", calls.post, clock.get_time)
    pool.start_request(request, results.append)
    while not results:
        calls.run_pending(1.0, lambda: bool(results))
        pool.expire_requests()
    if results[0]:
        raise results[0]
