"""Requests a URL at an interval while every place can hear, so that an uptime monitor notices when that stops."""

import logging
from math import inf

from edgeguard.config.notify import HeartbeatConfig
from edgeguard.interfaces import AudioHealthReported, ConfigApplied, SinkContext, SinkEvent, TimerTick
from edgeguard.notify.http import HttpEndpoint
from edgeguard.notify.notification import DeliveryError
from edgeguard.notify.request_pool import RequestPool

HEALTH_TIMEOUT_SECONDS = 100.0
"""A working pipeline reports its health every 30 s."""
RETRY_SECONDS = 10.0

log = logging.getLogger(__name__)


class HeartbeatSink:
    def __init__(self, config: HeartbeatConfig, context: SinkContext) -> None:
        self._interval_seconds, self._get_time = config.interval_seconds, context.get_time
        self._endpoint = HttpEndpoint(config.url)
        self._pool = RequestPool("heartbeat", context.post, context.get_time)
        self._healthy_until: dict[str, float] = {}
        """By the slug of each place with a microphone: the uptime at which its last good report expires."""
        self._next_request_at = -inf
        self._has_failed = False

    def handle_event(self, event: SinkEvent) -> None:
        now = self._get_time().uptime_seconds
        match event:
            case ConfigApplied(config):
                slugs = (place.slug for place in config.places if place.microphone)
                self._healthy_until = {slug: self._healthy_until.get(slug, -inf) for slug in slugs}
            case AudioHealthReported(slug, health):
                self._healthy_until[slug] = -inf if health.error else now + HEALTH_TIMEOUT_SECONDS
            case TimerTick():
                self._pool.expire_requests()
                can_hear = all(now < expires_at for expires_at in self._healthy_until.values())
                if can_hear and self._pool.is_idle and now >= self._next_request_at:
                    self._next_request_at = now + self._interval_seconds
                    self._pool.start_request(self._endpoint.send_request, self._handle_result)

    def close(self) -> None:
        self._pool.close()

    def _handle_result(self, error: DeliveryError | None) -> None:
        if error:
            self._next_request_at = min(self._next_request_at, self._get_time().uptime_seconds + RETRY_SECONDS)
            if not self._has_failed:
                log.warning("the heartbeat failed: %s", error)
        elif self._has_failed:
            log.info("the heartbeat works again")
        self._has_failed = error is not None
