"""Checks the client, the host, the origin and the password of each request."""

import base64
import hmac
import ipaddress
import re
import socket
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from edgeguard.config.credentials import read_web_password
from edgeguard.config.schema import WebConfig
from edgeguard.errors import ConfigError
from edgeguard.web.urls import format_url as format_url

MAX_FAILED_LOGINS = 10
"""Per client address, within LOGIN_WINDOW_SECONDS."""
LOGIN_WINDOW_SECONDS = 60.0
LOOPBACK_ONLY_WARNING = (
    "the web UI has no password, so it listens only on loopback. Set page.password to use page.address"
)

_LOOPBACK_ADDRESS = "127.0.0.1"
_MAX_TRACKED_CLIENTS = 256


class Rejection(NamedTuple):
    status_code: int
    message: str


def read_password(web_config: WebConfig) -> str | None:
    """Return the password, or None if none is configured. An empty `password_file` must not turn the password off."""
    password = read_web_password(web_config)
    if web_config.password_file and not password:
        raise ConfigError(f"the first line of {web_config.password_file} is empty, but must be the web UI's password")
    return password


def get_bind_address(web_config: WebConfig, password: str | None) -> str:
    """Return the configured address, or the loopback address if it would expose the web UI without authentication."""
    is_allowed = password or web_config.ingress_proxy or ipaddress.ip_address(web_config.address).is_loopback
    return web_config.address if is_allowed else _LOOPBACK_ADDRESS


class AccessControl:
    def __init__(self, web_config: WebConfig, password: str | None) -> None:
        self._password = password.encode() if password else None
        self._ingress_proxy = web_config.ingress_proxy
        self._allowed_host_names = {"localhost"}
        if password:
            host_name = socket.gethostname()
            names = (host_name, f"{host_name}.local", web_config.host_name, urlsplit(web_config.public_url).hostname)
            self._allowed_host_names |= {name.lower().rstrip(".") for name in names if isinstance(name, str)}
        self._failed_login_counts: dict[str, int] = {}
        self._window_ends_at = 0.0

    def is_ingress_proxy(self, client_address: str) -> bool:
        """`client_address` must be the socket's peer, which no header can change."""
        return client_address == self._ingress_proxy

    def check_request(
        self, method: str, headers: Mapping[str, str], client_address: str, now_seconds: float
    ) -> Rejection | None:
        """Return why the request is rejected, or None if it is allowed. `now_seconds` is monotonic."""
        host = headers.get("Host", "")
        if self.is_ingress_proxy(client_address):
            return _check_origin(method, headers, [host, headers.get("X-Forwarded-Host", host)])
        if self._ingress_proxy and not self._password and not ipaddress.ip_address(client_address).is_loopback:
            return Rejection(403, "Open the web UI through its ingress proxy, or set a password.")
        if not self._is_allowed_host(host.lower()):
            return Rejection(403, "This host name is not allowed. Use the IP address, or set host_name and a password.")
        if rejection := _check_origin(method, headers, [host]):
            return rejection
        return self._check_password(self._password, headers, client_address, now_seconds) if self._password else None

    def _is_allowed_host(self, host: str) -> bool:
        """Prevents DNS rebinding: another site can resolve its own name to this server, but cannot be an IP address."""
        match = re.fullmatch(r"(?:\[(.+)\]|([^:]+?)\.?)(?::\d+)?", host)
        name = (match[1] or match[2]) if match else ""
        try:
            return name in self._allowed_host_names or ipaddress.ip_address(name).is_loopback or bool(self._password)
        except ValueError:
            return False

    def _check_password(
        self, password: bytes, headers: Mapping[str, str], client_address: str, now_seconds: float
    ) -> Rejection | None:
        if now_seconds >= self._window_ends_at:
            self._failed_login_counts, self._window_ends_at = {}, now_seconds + LOGIN_WINDOW_SECONDS
        failure_count = self._failed_login_counts.get(client_address, 0)
        if failure_count >= MAX_FAILED_LOGINS or len(self._failed_login_counts) >= _MAX_TRACKED_CLIENTS:
            return Rejection(429, "Too many wrong passwords. Wait a minute.")
        if authorization := headers.get("Authorization"):
            if hmac.compare_digest(_parse_basic_password(authorization), password):
                return None
            self._failed_login_counts[client_address] = failure_count + 1
        return Rejection(401, "Enter the web UI's password, with any user name.")


def _parse_basic_password(authorization: str) -> bytes:
    scheme, _, token = authorization.partition(" ")
    try:
        return base64.b64decode(token).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _check_origin(method: str, headers: Mapping[str, str], own_hosts: list[str]) -> Rejection | None:
    # Browsers send Origin with each request that changes state, and Sec-Fetch-Site when another site embeds this.
    own_origins = {f"{scheme}://{host.lower()}" for scheme in ("http", "https") for host in own_hosts}
    is_cross_origin = origin.lower() not in own_origins if (origin := headers.get("Origin")) else method != "GET"
    is_cross_site = headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    if is_cross_origin or (is_cross_site and headers.get("Sec-Fetch-Dest") != "document"):
        return Rejection(403, "Cross-origin requests are not allowed.")
    return None
