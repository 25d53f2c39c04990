"""The sink that starts and stops the web server, and keeps the status that it shows."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

from edgeguard.config.schema import Config, WebConfig
from edgeguard.errors import ConfigError
from edgeguard.events import Effect
from edgeguard.interfaces import (
    AudioHealthReported,
    CameraHealthReported,
    ConfigApplied,
    DeliveryReported,
    SettingsController,
    SettingsReported,
    SinkEvent,
    TimerTick,
)
from edgeguard.web.state import Endpoint, EndpointResponse, HistoryProvider, StatusSnapshot

if TYPE_CHECKING:
    from edgeguard.web.live_feed import LiveFeed
    from edgeguard.web.server import WebServer

_CLOSE_TIMEOUT_SECONDS = 0.3

T = TypeVar("T")

log = logging.getLogger(__name__)


class WebService:
    """Any thread may use `live_feed` and the effect observers. The rest belongs to the sink's thread."""

    def __init__(self, history: HistoryProvider, controller: SettingsController) -> None:
        self.live_feed: LiveFeed | None = None
        """The live audio and video, or None while the web UI is off."""
        self._history, self._controller = history, controller
        self._status: StatusSnapshot | None = None
        self._server: WebServer | None = None
        self._server_settings: tuple[WebConfig, str | None] | None = None
        self._endpoints: dict[str, Endpoint] = {}

    def add_endpoint(self, path: str, get_response: Callable[[], EndpointResponse], is_public: bool = False) -> None:
        """Serve `path` on the web UI's port. Call this before the first config is applied."""
        self._endpoints[path] = Endpoint(get_response, is_public)

    def handle_event(self, event: SinkEvent) -> None:
        match event:
            case ConfigApplied(config):
                self._apply_config(config)
            case SettingsReported(slug):
                status = self._get_status()
                settings = {**status.settings, slug: event}
                self._update_status(settings=settings, mode=event.mode, settings_version=status.settings_version + 1)
            case AudioHealthReported(slug, health):
                # The level differs in each periodic report, and the live feed has a newer one.
                audio_health = {**self._get_status().audio_health, slug: replace(health, level_dbfs=None)}
                self._update_status(audio_health=audio_health)
            case CameraHealthReported(slug, camera_health):
                self._update_status(camera_errors={**self._get_status().camera_errors, slug: camera_health.error})
            case DeliveryReported(statuses):
                self._update_status(deliveries=statuses)
            case TimerTick() if self.live_feed:
                self.live_feed.recorder.delete_expired_recordings()
                self._update_status(stalled_slugs=self.live_feed.list_stalled_slugs())

    def close(self) -> None:
        if self._server:
            self._server.close(_CLOSE_TIMEOUT_SECONDS)
        self._server = self._server_settings = self.live_feed = None

    def create_effect_observer(self, slug: str) -> Callable[[Sequence[Effect]], None]:
        """Return a non-blocking callback, which the pipeline thread of `slug` calls with the effects of each step."""

        def append_effects(effects: Sequence[Effect]) -> None:
            if live_feed := self.live_feed:
                live_feed.append_effects(slug, effects)

        return append_effects

    def _get_status(self) -> StatusSnapshot:
        assert self._status, "no config has been applied"
        return self._status

    def _update_status(self, **changes: Any) -> None:
        status = self._get_status()
        if any(getattr(status, name) != value for name, value in changes.items()):
            self._status = replace(status, version=status.version + 1, **changes)

    def _apply_config(self, config: Config) -> None:
        self._status = status = self._status or StatusSnapshot(config)
        self._update_status(
            config=config,
            settings_version=status.settings_version + 1,
            places={place.slug: place for place in config.places},
            settings=_select_keys(status.settings, [place.slug for place in config.places]),
            audio_health=_select_keys(status.audio_health, [place.slug for place in config.places if place.microphone]),
            camera_errors=_select_keys(status.camera_errors, [place.slug for place in config.places if place.camera]),
        )
        settings = _read_server_settings(config.page) if config.page else None
        if settings != self._server_settings:
            self.close()
            if settings:
                self._start_server(*settings)
        elif self.live_feed:
            self.live_feed.retain_places(self._get_status().places)

    def _start_server(self, web_config: WebConfig, password: str | None) -> None:
        # Imported here, so that a daemon without the web UI does not load Tornado.
        from edgeguard.web.api_handler import RequestContext
        from edgeguard.web.auth import AccessControl
        from edgeguard.web.handlers import create_ui_application
        from edgeguard.web.live_feed import LiveFeed
        from edgeguard.web.server import WebServer

        self._server_settings, self.live_feed = (web_config, password), LiveFeed()
        self.live_feed.retain_places(self._get_status().places)
        context = RequestContext(self._get_status, self._history, self._controller, self.live_feed)
        application = create_ui_application(AccessControl(web_config, password), self._endpoints, context)
        self._server = WebServer(web_config, password, application)
        self._server.start()


def _read_server_settings(web_config: WebConfig) -> tuple[WebConfig, str | None] | None:
    """Without its password the web UI stays off, and detection continues."""
    from edgeguard.web.auth import read_password

    try:
        return web_config, read_password(web_config)
    except ConfigError as error:
        log.error("the web UI is off: %s", error)
        return None


def _select_keys(mapping: Mapping[str, T], keys: Sequence[str]) -> dict[str, T]:
    return {key: mapping[key] for key in keys if key in mapping}
