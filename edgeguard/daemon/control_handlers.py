"""The control socket's requests that read or change the settings."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import msgspec

from edgeguard.config.hours import Mode
from edgeguard.config.schema import Config, Place, create_slug
from edgeguard.daemon.control_client import ControlError
from edgeguard.daemon.settings_service import SettingsService
from edgeguard.interfaces import PostCall
from edgeguard.schemas.commands import CLI_ORIGIN, Command, Mute, SetMode
from edgeguard.schemas.control import ModeRequest, MuteRequest, MuteResult

MAIN_THREAD_TIMEOUT_SECONDS = 8.0

T = TypeVar("T")


class SettingsHandlers:
    """Each handler returns once the main thread has applied its command."""

    def __init__(
        self,
        settings: SettingsService,
        get_config: Callable[[], Config],
        submit_command: Callable[[str | None, Command, str], None],
        post: PostCall,
    ) -> None:
        """`submit_command` and `post` both enqueue for the main thread, which preserves their order."""
        self._settings, self._get_config, self._submit_command, self._post = settings, get_config, submit_command, post

    def handle_mode_request(self, arguments: bytes) -> Mode:
        if mode := msgspec.json.decode(arguments, type=ModeRequest).mode:
            self._submit_command(None, SetMode(mode), CLI_ORIGIN)
        return self._call_on_main_thread(lambda: self._settings.mode)

    def handle_mute_request(self, arguments: bytes) -> list[MuteResult]:
        request, config = msgspec.json.decode(arguments, type=MuteRequest), self._get_config()
        command = Mute(request.is_muted, request.minutes)
        places = {place.slug: place for place in (_find_place(config, name) for name in request.places)}
        places = places or {place.slug: place for place in config.places}
        for slug in places:
            self._submit_command(slug, command, CLI_ORIGIN)
        deadlines = self._call_on_main_thread(lambda: dict(self._settings.mute_deadlines))
        return [
            MuteResult(place.name, deadlines[slug].unix_seconds if slug in deadlines else None)
            for slug, place in places.items()
        ]

    def _call_on_main_thread(self, function: Callable[[], T]) -> T:
        future: Future[T] = Future()
        self._post(lambda: future.set_result(function()))
        try:
            return future.result(MAIN_THREAD_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ControlError("The daemon is busy. The request is queued, and takes effect later.") from None


def _find_place(config: Config, name: str) -> Place:
    slug = create_slug(name)
    for place in config.places:
        if place.slug == slug:
            return place
    raise ControlError(f"There is no place {name!r}. Choose from {', '.join(place.slug for place in config.places)}.")
