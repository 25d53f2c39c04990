"""The commands that a user interface can send to a place, and their MQTT form."""

import math
import re
from dataclasses import dataclass
from typing import TypeAlias

from edgeguard.config.hours import HOURS_FORMAT, MODES, Mode, normalize_hours
from edgeguard.config.schema import MAX_THRESHOLD, MIN_THRESHOLD
from edgeguard.detection.rules import OverrideKey, OverrideValue, is_adjustable
from edgeguard.errors import CommandError
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.topics import OFF, ON

PRESS = "PRESS"
MAX_COMMAND_BYTES = 32
MIN_MUTE_MINUTES, MAX_MUTE_MINUTES = 1, 1440

# A command's origin is stored with each override. Every command that arrives over MQTT has the first.
HOME_ASSISTANT_ORIGIN, WEB_ORIGIN, CLI_ORIGIN = "home_assistant", "web", "cli"


@dataclass(frozen=True)
class ChangeRule:
    label: str
    key: OverrideKey
    value: OverrideValue


@dataclass(frozen=True)
class ResetRule:
    """Deletes the overrides of `label`, so that the config file applies again."""

    label: str


@dataclass(frozen=True)
class SetMode:
    """Applies to every place, whichever one it is sent to."""

    mode: Mode


@dataclass(frozen=True)
class Mute:
    is_muted: bool
    minutes: float | None = None
    """By default, `home_assistant.mute_minutes`."""

    def __post_init__(self) -> None:
        if self.minutes is not None and not MIN_MUTE_MINUTES <= self.minutes <= MAX_MUTE_MINUTES:
            raise CommandError(f"minutes is {self.minutes:g}, but must be {MIN_MUTE_MINUTES} to {MAX_MUTE_MINUTES}")


@dataclass(frozen=True)
class RaiseTest:
    pass


@dataclass(frozen=True)
class FalseAlarm:
    alert_id: str | None
    """None selects the place's newest alert, or with `undo` its newest mark."""
    undo: bool = False


@dataclass(frozen=True)
class AcknowledgeAlert:
    """The consumer has acted on the alert, so it need not be redelivered."""

    alert_id: str


Command: TypeAlias = ChangeRule | ResetRule | SetMode | Mute | RaiseTest | FalseAlarm | AcknowledgeAlert


def create_rule_change(label: str, key: str, value: object, registry: LabelRegistry) -> ChangeRule:
    """Validate a user's input, or raise CommandError. No error quotes the untrusted input."""
    if label not in registry:
        raise CommandError("the label is unknown")
    if not is_adjustable(label, registry):
        raise CommandError(f"{label} can be changed only in the config file")
    match key, value:
        case "enabled", bool(is_enabled):
            return ChangeRule(label, "enabled", is_enabled)
        case "threshold", int() | float() if not isinstance(value, bool):
            return ChangeRule(label, "threshold", _parse_threshold(str(value)))
        case "hours", str(hours):
            try:
                return ChangeRule(label, "hours", normalize_hours(hours))
            except ValueError:
                raise CommandError(f"hours must be {HOURS_FORMAT}") from None
    raise CommandError("the key must be enabled with a boolean, threshold with a number, or hours with a string")


def parse_command(topic: str, payload: bytes, registry: LabelRegistry) -> tuple[str, Command]:
    """Return the place's slug and the command, or raise CommandError. No error quotes the untrusted input."""
    if len(payload) > MAX_COMMAND_BYTES:
        raise CommandError(f"the payload has {len(payload)} bytes, but the limit is {MAX_COMMAND_BYTES}")
    text = payload.decode(errors="replace").strip().upper()
    match topic.split("/"):
        case ["edgeguard", slug, "set", "mute"]:
            return slug, Mute(_parse_boolean(text))
        case ["edgeguard", slug, "set", "mode"]:
            return slug, SetMode(_parse_mode(text))
        case ["edgeguard", slug, "set", "test"]:
            _require_press(text)
            return slug, RaiseTest()
        case ["edgeguard", slug, "set", "false_alarm" | "undo_false_alarm" as name]:
            if not re.fullmatch(f"{PRESS}|[0-9A-F]+-[0-9]+", text):
                raise CommandError(f"the payload must be {PRESS}, or an alert's id")
            return slug, FalseAlarm(None if text == PRESS else text.lower(), undo=name != "false_alarm")
        case ["edgeguard", slug, "set", "ack"]:
            # A test alert's ID has no counter.
            if not re.fullmatch("[0-9A-F]+(-[0-9]+)?", text):
                raise CommandError("the payload must be an alert's id")
            return slug, AcknowledgeAlert(text.lower())
        case ["edgeguard", _, "set", label, _] if label in registry and not is_adjustable(label, registry):
            raise CommandError(f"{label} can be changed only in the config file")
        case ["edgeguard", slug, "set", label, "enabled"] if label in registry:
            return slug, ChangeRule(label, "enabled", _parse_boolean(text))
        case ["edgeguard", slug, "set", label, "threshold"] if label in registry:
            return slug, ChangeRule(label, "threshold", _parse_threshold(text))
        case ["edgeguard", slug, "set", label, "reset"] if label in registry:
            _require_press(text)
            return slug, ResetRule(label)
    raise CommandError("the topic names no known command")


def _require_press(text: str) -> None:
    if text != PRESS:
        raise CommandError(f"the payload must be {PRESS}")


def _parse_boolean(text: str) -> bool:
    if text not in (ON, OFF):
        raise CommandError(f"the payload must be {ON} or {OFF}")
    return text == ON


def _parse_mode(text: str) -> Mode:
    for mode in MODES:
        if mode.upper() == text:
            return mode
    raise CommandError(f"the payload must be one of {', '.join(MODES)}")


def _parse_threshold(text: str) -> float:
    try:
        threshold = float(text)
    except ValueError:
        threshold = math.nan
    if not MIN_THRESHOLD <= threshold <= MAX_THRESHOLD:
        raise CommandError(f"a threshold must be a number from {MIN_THRESHOLD:g} to {MAX_THRESHOLD:g}")
    return threshold
