"""What the routes under /api share: the daemon's state, JSON, and waiting for the disk."""

import asyncio
import secrets
import threading
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TypeVar

import msgspec
from tornado.web import Finish

from edgeguard.config.schema import Config, Place
from edgeguard.errors import EdgeguardError, StoreError
from edgeguard.interfaces import SettingsController
from edgeguard.web.base_handler import BaseHandler
from edgeguard.web.live_feed import LiveFeed
from edgeguard.web.overview import format_sentence, remove_state_dir
from edgeguard.web.state import HistoryProvider, StatusSnapshot

DISK_TIMEOUT_SECONDS = 10.0
MAX_BLOCKING_JOBS = 32

T = TypeVar("T")


@dataclass(frozen=True)
class RequestContext:
    get_status: Callable[[], StatusSnapshot]
    history: HistoryProvider
    controller: SettingsController
    live_feed: LiveFeed
    run_id: str = field(default_factory=lambda: secrets.token_hex(4))
    """Lets a client detect that the server has restarted, which resets the versions and the sequence numbers."""
    job_slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_BLOCKING_JOBS))


class ApiHandler(BaseHandler):
    @property
    def context(self) -> RequestContext:
        context: RequestContext = self.settings["context"]
        return context

    @property
    def config(self) -> Config:
        return self.context.get_status().config

    def write_json(self, value: object) -> None:
        self.write_content("application/json", msgspec.json.encode(value))

    def decode_body(self, body_type: type[T]) -> T:
        try:
            return msgspec.json.decode(self.request.body, type=body_type)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise self.reject_request(400, f"The request is invalid: {error}.") from None

    def get_integer_argument(self, name: str, default: int = 0, min_value: int = 0, max_value: int = 2**62) -> int:
        try:
            if min_value <= (value := int(self.get_query_argument(name, str(default)))) <= max_value:
                return value
        except ValueError:
            pass
        raise self.reject_request(400, f"{name} must be an integer from {min_value} to {max_value}.")

    def select_places(self, slug: str | None) -> list[Place]:
        """Return a list of the place `slug`, or of every place if `slug` is empty."""
        if places := [place for place in self.config.places if not slug or place.slug == slug]:
            return places
        raise self.reject_request(404, "That place is no longer in the config.")

    def reject_with_error(self, status_code: int, error: Exception, prefix: str = "") -> Finish:
        cause = remove_state_dir(getattr(error, "strerror", None) or str(error), self.config.state_dir)
        return self.reject_request(status_code, format_sentence(prefix + cause))

    async def wait_for_disk(self, result: Awaitable[T], timeout_seconds: float = DISK_TIMEOUT_SECONDS) -> T:
        try:
            return await asyncio.wait_for(result, timeout_seconds)
        except TimeoutError:
            raise self.reject_request(503, f"The disk gave no response within {timeout_seconds:g} s.") from None
        except FileNotFoundError:
            raise self.reject_request(404, "Its file has been deleted.") from None
        except (StoreError, OSError) as error:
            raise self.reject_with_error(503, error, "The disk failed: ") from None
        except EdgeguardError as error:
            raise self.reject_with_error(409, error) from None

    async def run_blocking(self, job: Callable[[], T], timeout_seconds: float = DISK_TIMEOUT_SECONDS) -> T:
        """Run `job` off the server's thread. It keeps its slot until it returns, even after a timeout."""
        if not self.context.job_slots.acquire(blocking=False):
            raise self.reject_request(503, f"The disk is too slow: {MAX_BLOCKING_JOBS} requests are already waiting.")
        result = asyncio.get_running_loop().run_in_executor(None, job)
        result.add_done_callback(lambda _: self.context.job_slots.release())
        return await self.wait_for_disk(asyncio.shield(result), timeout_seconds)
