"""The messages on the control socket, through which a command line reaches the running daemon."""

import msgspec

from edgeguard.config.hours import Mode


class ControlRequest(msgspec.Struct, frozen=True):
    name: str
    arguments: msgspec.Raw


class ControlResponse(msgspec.Struct, frozen=True):
    result: msgspec.Raw
    error: str | None = None


class ModeRequest(msgspec.Struct, frozen=True):
    mode: Mode | None = None
    """None only reads the mode."""


class MuteRequest(msgspec.Struct, frozen=True):
    is_muted: bool
    places: tuple[str, ...] = ()
    """Names or slugs. If empty, every place."""
    minutes: float | None = None


class MuteResult(msgspec.Struct, frozen=True):
    place_name: str
    muted_until_unix_seconds: float | None
