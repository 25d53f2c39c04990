"""Sends a notification through Apprise. Importing this module loads Apprise, which takes about 26 MB."""

import logging
import mimetypes
import re
from collections.abc import Iterable

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType
from apprise.attachment.memory import AttachMemory

from edgeguard.labels import PRIORITIES
from edgeguard.notify.notification import CLIP_ID_SUFFIX, DeliveryError, FailureKind, Notification

_PUSHOVER_SCHEME = "pover"
# By URL scheme: the service's parameter, and its value for each of PRIORITIES.
_PRIORITY_PARAMETERS = {
    **dict.fromkeys(("ntfy", "ntfys"), ("priority", ("default", "high", "max"))),
    **dict.fromkeys(
        (_PUSHOVER_SCHEME, "gotify", "gotifys", "prowl", "join", "psafer", "psafers"),
        ("priority", ("normal", "high", "emergency")),
    ),
    **dict.fromkeys(("bark", "barks"), ("level", ("active", "timeSensitive", "critical"))),
}
_NOTIFY_TYPES = (NotifyType.INFO, NotifyType.WARNING, NotifyType.FAILURE)

# The records of these libraries quote URLs, topics and tokens. Apprise's are still captured in each result.
for _logger_name in ("apprise", "urllib3", "requests_oauthlib", "oauthlib"):
    logging.getLogger(_logger_name).propagate = False
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


class AppriseTransport:
    def __init__(self, url: str) -> None:
        """Raise DeliveryError if Apprise does not accept `url`."""
        self._url = url
        service = _create_client(url)[0]
        if url.startswith(("ntfy://", "ntfys://")):
            _check_ntfy_target(url, service)
        # Apprise reports one result for all recipients, so each retry for one would repeat the alert to the others.
        if len(service) > 1:
            raise DeliveryError("this URL has several recipients. Use one URL per recipient", FailureKind.MISCONFIGURED)
        self.supports_clips = bool(service.attachment_support)

    def send_notification(self, notification: Notification) -> None:
        file_name = f"{notification.alert.id.removesuffix(CLIP_ID_SUFFIX)}.wav"
        # Apprise accepts only the MIME types that `mimetypes` knows, and WAV's differs between Python versions.
        mime_type = mimetypes.guess_type(file_name)[0]
        attachment = AttachMemory(notification.clip, file_name, mime_type) if notification.clip else None
        result = _create_client(self._build_url(notification)).notify(
            notification.format_body(),
            notification.format_title(),
            _NOTIFY_TYPES[PRIORITIES.index(notification.alert.priority or "normal")],
            body_format=NotifyFormat.TEXT,
            attach=attachment,
        )
        if not result:
            raise _classify_failure(entry.message for entry in result.logs())

    def _build_url(self, notification: Notification) -> str:
        """Return the URL with the service's own priority. A priority in the user's URL holds, except for critical."""
        scheme, priority = self._url.partition(":")[0], notification.alert.priority or "normal"
        if scheme not in _PRIORITY_PARAMETERS:
            return self._url
        parameter, values = _PRIORITY_PARAMETERS[scheme]
        if priority != "critical" and re.search(f"[?&]{parameter}=", self._url, re.IGNORECASE):
            return self._url
        # Pushover itself repeats each emergency message until that message is acknowledged.
        if scheme == _PUSHOVER_SCHEME and priority == "critical" and (notification.is_repeat or notification.clip):
            priority = "high"
        return f"{self._url}{'&' if '?' in self._url else '?'}{parameter}={values[PRIORITIES.index(priority)]}"


def _create_client(url: str) -> Apprise:
    asset = AppriseAsset(
        app_id="edgeguard",
        app_desc="edgeguard",
        # With these, a phone would load Apprise's icon from the internet.
        image_url_mask="",
        image_url_logo="",
        # A redirected POST becomes a GET, whose success would hide that the alert was lost.
        http_redirects=False,
        # With either, Apprise sends from a shared thread pool, which a hanging destination would exhaust.
        async_mode=False,
        service_timeout=0,
    )
    client, service = Apprise(asset=asset), Apprise.instantiate(url, asset)
    if service is None or not client.add(service):
        raise DeliveryError(
            "Apprise does not accept this URL. Compare it with its service's page at https://appriseit.com/services/",
            FailureKind.MISCONFIGURED,
        )
    return client


def _check_ntfy_target(url: str, service: object) -> None:
    """For a URL with an invalid host or no path, Apprise would publish to a guessable topic on the public ntfy.sh."""
    is_implicit_cloud = getattr(service, "mode", None) == "cloud" and not re.search(r"[?&]mode=cloud\b", url)
    if is_implicit_cloud or not getattr(service, "topics", None):
        raise DeliveryError(
            "an ntfy URL needs a valid host and a topic of ASCII letters, digits, `_` or `-`, as in "
            "ntfys://ntfy.sh/TOPIC. Percent-encode any special characters in its password",
            FailureKind.MISCONFIGURED,
        )


def _classify_failure(log_messages: Iterable[str]) -> DeliveryError:
    """Apprise reports a cause only as log text, which can contain a token, so only a status code is taken from it."""
    text = "\n".join(log_messages)
    # ntfy appends two digits of its own to the HTTP status.
    if match := re.search(r"error=([345]\d\d)(\d\d)?\b", text):
        return DeliveryError.from_http_status(int(match[1]))
    if "connection error" in text.lower():
        return DeliveryError("the connection failed or timed out, or the login was refused")
    return DeliveryError("the service did not accept the notification. For details, try the URL with `apprise -vv`")
