"""Explains an alert in plain words. `Alert.reason` has the technical form, with the scores."""

from edgeguard import labels
from edgeguard.detection.alarms.signals import AMBIGUITY_NOTE
from edgeguard.labels import LabelRegistry
from edgeguard.schemas.alerts import Alert

LOUD_DBFS, FAINT_DBFS = -25.0, -45.0

_RHYTHM_DESCRIPTIONS = {
    labels.SMOKE_ALARM: "A smoke alarm's rhythm",
    labels.CO_ALARM: "A CO alarm's rhythm",
    "low_battery_chirp": "A short chirp that repeats at long intervals",
}
_MIN_RHYTHM_SCORE = 0.5


def describe_alert(alert: Alert, registry: LabelRegistry) -> str:
    """Return a phrase such as "A smoke alarm's rhythm, loud"."""
    if alert.level_dbfs is None:
        # The reason of a camera alert or a test is plain already, apart from its scores.
        text = alert.reason.rpartition(" (")[0] or alert.reason
        return text[:1].upper() + text[1:]
    if alert.detector == "level":
        return "Louder than the level that is set"
    loudness = ", loud" if alert.level_dbfs >= LOUD_DBFS else ", faint" if alert.level_dbfs < FAINT_DBFS else ""
    confirmation = ", confirmed by a second opinion" if alert.detector == "second_opinion" else ""
    return f"{_describe_sound(alert, registry)}{loudness}{confirmation}"


def _describe_sound(alert: Alert, registry: LabelRegistry) -> str:
    # Whoever reads this must also look for the other danger.
    if AMBIGUITY_NOTE in alert.reason:
        return f"An alarm that {AMBIGUITY_NOTE}"
    if alert.scores.get("cadence", 0.0) >= _MIN_RHYTHM_SCORE and alert.label in _RHYTHM_DESCRIPTIONS:
        return _RHYTHM_DESCRIPTIONS[alert.label]
    if alert.detector == "custom":
        return "Matches a sound that you taught"
    if (spec := registry.get(alert.label)) and spec.caption:
        return f"Sounds like {spec.caption}"
    return f"Sounds like “{alert.title or registry.get_title(alert.label)}”"
