"""Decides what is wrong with each place and with the daemon. Anything deaf, muted or undelivered is a problem."""

from pathlib import Path
from typing import Literal

import msgspec

from edgeguard.config.schema import Place
from edgeguard.storage.history import HistorySnapshot
from edgeguard.web.state import StatusSnapshot


class Problem(msgspec.Struct, frozen=True):
    kind: str
    severity: Literal["fault", "warning", "starting", "note"]
    """Only a note leaves the status well."""
    headline: str
    detail: str


def list_place_problems(place: Place, status: StatusSnapshot) -> list[Problem]:
    """Return every problem of `place`, the most severe first. None hides another."""
    health, settings = status.audio_health.get(place.slug), status.settings.get(place.slug)
    problems = []
    if place.slug in status.stalled_slugs:
        problems.append(
            Problem("stalled", "fault", "Detection has stopped", "Check the CPU load, or restart edgeguard.")
        )
    if health and health.error:
        problems.append(Problem("deaf", "fault", "Cannot hear", format_sentence(health.error)))
    if camera_error := status.camera_errors.get(place.slug):
        problems.append(Problem("blind", "fault", "Cannot see", format_sentence(camera_error)))
    if health and health.warning:
        problems.append(Problem("degraded", "warning", "Hears poorly", format_sentence(health.warning)))
    if settings and settings.is_muted:
        problems.append(Problem("muted", "warning", "Muted", "Only smoke and CO alarms are reported."))
    elif settings and not any(
        rule.enabled for label, rule in settings.effective_rules.items() if label in place.labels
    ):
        problems.append(Problem("idle", "warning", "Every sound is off", "No sound can raise an alert at present."))
    if not settings or (place.microphone and not health) or (place.camera and place.slug not in status.camera_errors):
        problems.append(Problem("starting", "starting", "Starting…", "Waiting for its first sound or image."))
    registry = status.config.registry
    if place.microphone and (off := [name for name in registry.life_safety_labels if not place.rules[name].enabled]):
        detail = f"{' and '.join(map(registry.get_title, off))}: off in the config file."
        problems.append(Problem("alarms_off", "note", "Not every alarm is detected", detail))
    return problems


def list_daemon_problems(status: StatusSnapshot, history: HistorySnapshot) -> list[Problem]:
    problems = []
    for delivery in status.deliveries:
        if not delivery.is_healthy:
            count = delivery.backlog_count
            backlog = f" {count} {'alert is' if count == 1 else 'alerts are'} waiting." if count else ""
            detail = f"{delivery.name}: {(delivery.error or 'nobody has received them').removesuffix('.')}.{backlog}"
            problems.append(Problem("undelivered", "fault", "Alerts are not being delivered", detail))
    if history.disk_error:
        detail = format_sentence(remove_state_dir(history.disk_error, status.config.state_dir))
        problems.append(Problem("disk", "warning", "The disk has a problem", f"{detail} Alerts are not affected."))
    if stale_count := sum(mark.is_stale for mark in history.marks):
        headline = "A mark is void" if stale_count == 1 else f"{stale_count} marks are void"
        detail = (
            "The model has changed or the disk is damaged, so sounds marked as false alarms can raise alerts again."
        )
        problems.append(Problem("void_marks", "note", headline, detail))
    if error := next((health.verifier_error for health in status.audio_health.values() if health.verifier_error), None):
        detail = format_sentence(remove_state_dir(error, status.config.state_dir))
        problems.append(Problem("verifier", "note", "Deciding without a second opinion", detail))
    if not (status.config.mqtt or status.config.notify):
        detail = "To get them on a phone, add notify: or mqtt: to the config file."
        problems.append(Problem("no_destination", "note", "Alerts appear only here", detail))
    return problems


def format_sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def remove_state_dir(message: str, state_dir: Path) -> str:
    """A server's paths mean nothing to the reader of a page. The log has them."""
    return message.replace(f"{state_dir.absolute()}/", "").replace(str(state_dir.absolute()), "state_dir")
