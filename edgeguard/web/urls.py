"""The URLs at which the web UI is reached."""

import ipaddress
import socket

from edgeguard.config.schema import Config, WebConfig
from edgeguard.schemas.alerts import Alert


def format_url(address: str, port: int) -> str:
    """Return the URL for a browser on this machine."""
    parsed_address = ipaddress.ip_address(address)
    host = "localhost" if parsed_address.is_unspecified else f"[{address}]" if parsed_address.version == 6 else address
    return f"http://{host}:{port}/"


def build_clip_url(config: Config, alert: Alert) -> str | None:
    """Return the URL of the clip of `alert`, or None if the web UI will not serve one."""
    if not (config.page and config.clips and alert.label in config.registry.audio_labels):
        return None
    base_url = _get_base_url(config.page)
    return base_url and f"{base_url}api/clips/{alert.id}"


def _get_base_url(page: WebConfig) -> str | None:
    if page.public_url:
        return page.public_url.rstrip("/") + "/"
    if page.host_name:
        return f"http://{page.host_name}:{page.port}/"
    if page.ingress_proxy:
        # An ingress URL is valid only within a session of the proxy.
        return None
    if ipaddress.ip_address(page.address).is_unspecified:
        return f"http://{socket.gethostname().removesuffix('.local')}.local:{page.port}/"
    return format_url(page.address, page.port)
