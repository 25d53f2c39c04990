"""The HTTP requests of webhooks and of the heartbeat."""

import base64
import http.client
import ssl
import time
import urllib.error
import urllib.request
from email.utils import parsedate_to_datetime
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec

from edgeguard import __version__
from edgeguard.notify.notification import CLIP_ID_SUFFIX, DeliveryError, Notification

SOCKET_TIMEOUT_SECONDS = 10.0


class HttpEndpoint:
    """Follows no redirect: urllib would repeat a POST as a GET, whose success would hide that the alert was lost."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        user_info, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host).geturl()
        self._headers = {"User-Agent": f"edgeguard/{__version__}"}
        if user_info:
            credentials = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._opener = urllib.request.OpenerDirector()
        self._opener.add_handler(urllib.request.ProxyHandler())
        self._opener.add_handler(urllib.request.HTTPHandler())
        if parts.scheme == "https":
            self._opener.add_handler(urllib.request.HTTPSHandler(context=ssl.create_default_context()))

    def send_request(self, json_body: bytes | None = None) -> None:
        """POST `json_body`, or GET if it is None. Raise DeliveryError unless the status is 2xx."""
        headers = self._headers | ({"Content-Type": "application/json"} if json_body else {})
        request = urllib.request.Request(self._url, json_body, headers)
        try:
            with self._opener.open(request, timeout=SOCKET_TIMEOUT_SECONDS) as response:
                status, retry_after = response.status, response.headers.get("Retry-After", "")
        except (OSError, http.client.HTTPException, ValueError) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            raise DeliveryError(_describe_error(cause)) from None
        if not 200 <= status < 300:
            raise DeliveryError.from_http_status(status, _parse_retry_after(retry_after))


class WebhookTransport:
    supports_clips = True

    def __init__(self, url: str) -> None:
        self._endpoint = HttpEndpoint(url)

    def send_notification(self, notification: Notification) -> None:
        payload = msgspec.to_builtins(notification.alert)
        if notification.is_repeat:
            payload["repeat"] = True
        if notification.clip:
            # msgspec encodes bytes as Base64.
            payload |= {"alert_id": notification.alert.id.removesuffix(CLIP_ID_SUFFIX), "clip": notification.clip}
        self._endpoint.send_request(msgspec.json.encode(payload))


def _describe_error(error: object) -> str:
    match error:
        case TimeoutError():
            return f"no answer within {SOCKET_TIMEOUT_SECONDS:g} s"
        case ssl.SSLCertVerificationError():
            return "its TLS certificate is untrusted, expired or for another host. Name a private CA in SSL_CERT_FILE"
        case ssl.SSLError():
            return f"the TLS handshake failed ({error.reason})"
        case OSError(strerror=str(reason)):
            return reason
        case OSError():
            return "the connection was closed without an answer"
        case ValueError():
            return "the URL's host is invalid"
    return "the answer is not valid HTTP"


def _parse_retry_after(header: str) -> float:
    """The header has either a number of seconds or a date. Return 0 if it has neither."""
    try:
        return float(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
