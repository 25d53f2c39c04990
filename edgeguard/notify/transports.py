"""Selects a destination's transport, and imports only that one."""

from edgeguard.config.notify import NotifyConfig
from edgeguard.notify.notification import DeliveryError, FailureKind, Transport


def create_transport(destination: NotifyConfig) -> Transport:
    """Raise DeliveryError if the URL is invalid, or needs Apprise and that is not installed."""
    if destination.is_webhook:
        from edgeguard.notify.http import WebhookTransport

        return WebhookTransport(destination.url)
    try:
        from edgeguard.notify.apprise_transport import AppriseTransport
    except ImportError:
        raise DeliveryError(
            "this URL needs Apprise. Run the installer again, or `pip install '.[notify]'` in edgeguard's source "
            "directory, and restart the daemon",
            FailureKind.MISCONFIGURED,
        ) from None
    return AppriseTransport(destination.url)
