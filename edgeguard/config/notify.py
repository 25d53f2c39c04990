"""The config sections `notify` and `heartbeat`."""

import re
import zlib
from typing import Annotated
from urllib.parse import urlsplit

from edgeguard.config.keys import Section, describe_key
from edgeguard.labels import PRIORITIES, Priority

MAX_DESTINATIONS = 16

_HTTP_SCHEMES = ("http", "https")


def _parse_url(text: str) -> str:
    scheme, separator, remainder = text.strip().partition("://")
    if not (separator and re.fullmatch(r"[A-Za-z0-9]{2,32}", scheme)):
        raise ValueError("the URL has no scheme")
    url = f"{scheme.lower()}://{remainder}"
    return _parse_http_url(url) if scheme.lower() in _HTTP_SCHEMES else url


def _parse_http_url(text: str) -> str:
    parts = urlsplit(url := text.strip())
    # urlsplit validates the port only when it is read.
    if parts.scheme not in _HTTP_SCHEMES or not parts.hostname or parts.port == 0 or not re.fullmatch(r"[!-~]+", url):
        raise ValueError("not an HTTP URL")
    return url


class NotifyConfig(Section, frozen=True):
    """A list of up to 16 [notification destinations](../guides/notifications.md), each a URL or a section."""

    url: Annotated[
        str,
        describe_key(
            "`http://` and `https://` are webhooks. Any other scheme is an Apprise URL, and needs the extra `notify`.",
            parse=_parse_url,
            expected="a URL such as https://example.org/hook or ntfys://ntfy.sh/topic, with special characters "
            "percent-encoded",
            default_text="required",
            secret=True,
        ),
    ] = ""
    min_priority: Annotated[Priority, describe_key("Alerts of a lower priority are not sent here.")] = "normal"
    attach_clip: Annotated[
        bool, describe_key("Whether each alert's audio clip follows it. This does not need `clips`.")
    ] = False
    faults: Annotated[
        bool, describe_key("Whether to notify when a place cannot hear or see, and when it recovers.")
    ] = True
    repeat_seconds: Annotated[
        float, describe_key("The interval at which a smoke or CO alarm is repeated while it sounds.", ge=10, le=600)
    ] = 30.0
    name: (
        Annotated[
            str,
            describe_key(
                "The destination's name in logs and status. With one, waiting alerts survive a change of `url`.",
                pattern=r"(?!(mqtt|console|history|web|monitoring|heartbeat)\Z)[A-Za-z0-9_-]{1,32}",
                expected="1 to 32 letters, digits, `_` or `-`, and not the name of a built-in output such as mqtt",
                default_text="the URL's scheme and a checksum",
            ),
        ]
        | None
    ) = None

    def accepts_alert(self, priority: Priority | None, is_test: bool) -> bool:
        return is_test or PRIORITIES.index(priority or "normal") >= PRIORITIES.index(self.min_priority)

    @property
    def is_webhook(self) -> bool:
        return self.url.startswith(("http://", "https://"))

    @property
    def display_name(self) -> str:
        """Identifies the destination, whatever its index. Even the host is omitted, because it can be a token."""
        # A checksum that covered the password would let its reader test guesses.
        checksum = zlib.crc32(re.sub(r"^(\w+://[^/:@]*):(?:[^/?]*|[^/]*)@", r"\1@", self.url).encode()) & 0xFFFFFF
        return self.name or f"{'webhook' if self.is_webhook else self.url.partition(':')[0]}-{checksum:06x}"


class HeartbeatConfig(Section, frozen=True):
    """A [heartbeat](../guides/notifications.md#heartbeat) for an uptime monitor: a URL, `off` or a section."""

    url: Annotated[
        str,
        describe_key(
            "Requested with GET, and only while every place can hear.",
            parse=_parse_http_url,
            expected="a URL such as https://example.org/ping, with special characters percent-encoded",
            default_text="required",
            secret=True,
        ),
    ] = ""
    interval_seconds: Annotated[float, describe_key("The time between requests.", ge=1, le=86_400)] = 60.0
