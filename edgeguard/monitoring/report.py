"""The health of a running daemon or worker, as `edgeguard status` receives it."""

from typing import Literal, TypeAlias

import msgspec

from edgeguard import __version__

STATUS_REQUEST = "status"
WORKER_SOCKET_NAME = "worker.sock"

CheckKind: TypeAlias = Literal["microphone", "camera", "destination", "verifier", "worker"]
CheckState: TypeAlias = Literal["ok", "warning", "failed"]


class Check(msgspec.Struct, frozen=True):
    """The state of one component. No field contains a secret."""

    kind: CheckKind
    name: str
    """The slug of a place, or the name of a destination."""
    state: CheckState
    message: str


class StatusReport(msgspec.Struct, frozen=True):
    is_healthy: bool = msgspec.field(name="healthy")
    is_live: bool = msgspec.field(name="live")
    """False if a thread of the process has stalled, which only a restart can fix."""
    checks: tuple[Check, ...]
    version: str = __version__

    @classmethod
    def from_checks(cls, checks: list[Check], is_live: bool) -> "StatusReport":
        """With no checks, the process has not applied its config yet, and is not healthy."""
        return cls(bool(checks) and all(check.state != "failed" for check in checks), is_live, tuple(checks))
